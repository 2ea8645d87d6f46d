"""A program as text."""

from tfgraph.compiler.plan import Phase
from tfgraph.compiler.program import Program
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import Value
from tfgraph.errors import printable
from tfgraph.schema import Whole


def explain(program: Program, device: str) -> str:
    """`device` is the name of what runs the device half."""
    plan = program.plan
    lines = ["Parsed:"]
    for key, value in program.parsed.items():
        if value.hidden:
            continue
        if isinstance(value.feature, Whole):
            lines.append(f"  {key}: whole, as JSON text")
            continue
        why = "for a Fill" if value.feature.shape == plan.schema[key].shape else "a list"
        note = "" if value.feature == plan.schema[key] else f"  ({why}; the schema has {plan.schema[key]})"
        lines.append(f"  {key}: {value.feature}{note}")
    lines += [f"Skipped: {', '.join(program.skipped) or 'nothing'}", "Steps:"]
    by_step: dict[int, list[Task]] = {}
    for task in program.records.tasks + program.measure.tasks + program.device.tasks:
        if not task.outputs or not all(value.per_batch for value in task.outputs.values()):
            by_step.setdefault(task.node.step, []).append(task)
    for index, step in enumerate(plan.steps):
        tasks = by_step.get(index, [])
        lines.append(
            f"  {index + 1}. {step}  [{where_it_runs(tasks, device) if tasks else why_idle(program, index)}]"
        )
        made = made_by(tasks)
        lines += [
            f"       {value.key}: {value.feature}{learnt and f'  ({learnt})'}" for value, learnt in made
        ]
    lines.append("Outputs:")
    for name, port in program.outputs.items():
        sizes = ", ".join(["batch", *("?" if size is None else str(size) for size in port.spec.shape[1:])])
        lines.append(f"  {name}: {port.spec.dtype.name}[{sizes}]{' ragged' if port.is_ragged else ''}")
    return "\n".join(map(printable, lines))


def made_by(tasks: list[Task]) -> list[tuple[Value, str]]:
    """Each feature as the tasks of one step leave it, with what they have learnt of it."""
    made: dict[str, tuple[Value, str]] = {}
    for task in tasks:
        for value in [each for each in task.outputs.values() if not each.hidden]:
            made[value.key] = value, task.op.learnt or made.get(value.key, (value, ""))[1]
    return list(made.values())


def where_it_runs(tasks: list[Task], device: str) -> str:
    places = {f"device half, on {device}" if task.phase is Phase.DEVICE else "host" for task in tasks}
    remarks = {task.remark for task in tasks} - {""}
    return ", ".join([" and ".join(sorted(places, reverse=True)), *sorted(remarks)])


def why_idle(program: Program, step: int) -> str:
    if step in program.plan.left_out:
        return "left out in evaluation"
    if observed := [each for each in program.plan.observations if each.step == step and each.subject is None]:
        late = any(value.late for each in observed for value in each.values)
        return f"host, only with a monitor{', from a second run of the device half' if late else ''}"
    strings = {node.inputs[0] for node in program.plan.nodes if node.step == step and node.op.decoder}
    for task in program.records.tasks:
        if any(task.inputs.get(position) in strings for position in task.node.decoders):
            return f"joined with step {task.node.step + 1}: a large JPEG is decoded as a draft"
    return "not needed" if any(node.step == step for node in program.plan.nodes) else "compile time"
