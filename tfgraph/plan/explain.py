"""A program as text."""

from tfgraph.errors import printable
from tfgraph.plan import nodes, steps
from tfgraph.plan.program import Program, Task
from tfgraph.plan.rules.code import port_spec


def explain(program: Program) -> str:
    plan = program.plan
    lines = ["Parsed:"]
    for key, value in program.parsed.items():
        note = "" if value.feature == plan.schema[key] else f"  (a list; the schema has {plan.schema[key]})"
        lines.append(f"  {key}: {value.feature}{note}")
    skipped = [key for key in plan.schema if key not in program.parsed]
    lines += [f"Skipped: {', '.join(skipped) or 'nothing'}", "Steps:"]
    by_step: dict[int, list[Task]] = {}
    for task in program.host + program.device:
        by_step.setdefault(task.node.step, []).append(task)
    observed_late = {node.step for node in plan.nodes if isinstance(node.op, nodes.Observe) and node.late}
    for index, step in enumerate(plan.steps):
        tasks = by_step.get(index, [])
        lines.append(f"  {index + 1}. {step!r}  [{_place(step, tasks, index in observed_late)}]")
        for task in tasks:
            if not isinstance(task.op, nodes.Test | nodes.AskPython):
                lines += [f"       {value.key}: {value.feature}" for value in task.outputs.values()]
    lines.append("Outputs:")
    for name, port in program.outputs.items():
        spec = port_spec(port)
        sizes = ", ".join(["batch", *("?" if size is None else str(size) for size in spec.shape[1:])])
        lines.append(
            f"  {name}: {spec.dtype.name}[{sizes}]{' ragged' if hasattr(spec, 'ragged_rank') else ''}"
        )
    return "\n".join(map(printable, lines))


def _place(step: steps.Step, tasks: list[Task], observed_late: bool) -> str:
    if isinstance(step, steps.Histogram):
        return f"{'device half' if observed_late else 'host'}, only with a monitor"
    if not tasks:
        return (
            "compile time" if isinstance(step, steps.Select | steps.Rename | steps.Filter) else "not needed"
        )
    if any(isinstance(task.op, nodes.AskPython) for task in tasks):
        return "host, in Python: parses everything and runs per record; cannot be exported"
    return " and ".join(sorted({"device" if task.node.late else "host" for task in tasks}, reverse=True))
