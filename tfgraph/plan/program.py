"""The part of a plan that some outputs need, found by one backward pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tfgraph.errors import SchemaError, quote_all
from tfgraph.plan import nodes
from tfgraph.plan.nodes import Node, Plan, Port, Value
from tfgraph.plan.padding import INDEPENDENT, Buckets


@dataclass(frozen=True)
class Task:
    """A node, with the inputs that it must read and the outputs that are used, by position."""

    node: Node
    inputs: Mapping[int, Value]
    outputs: Mapping[int, Value]

    @property
    def op(self) -> nodes.Op:
        return self.node.op


def _tasks(plan_nodes: Iterable[Node], live: set[Value], serving: bool) -> list[Task]:
    """Walks backward from the `live` values, and adds to them all that they depend on."""
    tasks = []
    for node in reversed(list(plan_nodes)):
        outputs = {position: value for position, value in enumerate(node.outputs) if value in live}
        if not outputs and not node.has_effect:
            continue
        read: Iterable[int] = range(len(node.inputs))
        # A request has no labels, so in serving they cannot share in choosing a width.
        if node.reads is not None and (serving or not _couples_features(node.op)):
            read = sorted(node.always_reads.union(*(node.reads[position] for position in outputs)))
        inputs = {position: node.inputs[position] for position in read}
        live.update(inputs.values())
        tasks.append(Task(node, inputs, outputs))
    return tasks[::-1]


def _couples_features(op: nodes.Op) -> bool:
    if isinstance(op, nodes.Densify):
        return any(type(each.strategy) not in INDEPENDENT for each in op.widths)
    return isinstance(op, nodes.PackRows)


def is_sealed(task: Task) -> bool:
    """Whether it pads host values, so that the host can compute and check its widths."""
    return isinstance(task.op, nodes.Densify | nodes.PackRows) and not any(
        value.late for value in task.inputs.values()
    )


def padded_inputs(tasks: Iterable[Task]) -> list[tuple[Task, int]]:
    """Each sealed task, with the position of each of its inputs."""
    return [(task, position) for task in filter(is_sealed, tasks) for position in task.inputs]


def uses_seed(tasks: Iterable[Task]) -> bool:
    return any(isinstance(task.op, nodes.Apply) and task.op.code.seeded for task in tasks)


class Program:
    """`host` runs on records. `device` runs on a batch; `observed_device` also feeds late histograms."""

    def __init__(
        self,
        plan: Plan,
        outputs: Iterable[str] | None = None,
        *,
        monitored: bool = False,
        serving: bool = False,
    ) -> None:
        self.plan = plan
        self.outputs: dict[str, Port] = {
            name: plan.outputs[name] for name in (plan.outputs if outputs is None else sorted(outputs))
        }
        results = {port.value for port in self.outputs.values()}
        live = set(results)
        tasks = _tasks(plan.nodes, live, serving)
        self.device = [task for task in tasks if task.node.late]
        self.histograms = [node for node in plan.nodes if monitored and isinstance(node.op, nodes.Observe)]
        flagged = [value for value in live if value.truncated] if monitored else []
        last_flags = {
            value.truncated.key: value.truncated for value in sorted(flagged, key=_id) if value.truncated
        }
        self.flags = list(last_flags.values())
        self.observes_late = any(node.late for node in self.histograms) or any(
            flag.late for flag in self.flags
        )
        observed = [node.outputs[0] for node in self.histograms] + self.flags
        if observed:
            live.update(observed)
            tasks = _tasks(plan.nodes, live, serving)
        self.host = [task for task in tasks if not task.node.late]
        self.observed_device = [task for task in tasks if task.node.late]
        self.parsed = {key: value for key, value in plan.parsed.items() if value in live}
        self.grouping = next(filter(_groups, self.observed_device), None)
        self.packing = (
            self.grouping if self.grouping and isinstance(self.grouping.op, nodes.PackRows) else None
        )
        self._check_packing(results)

        # A histogram that a Filter follows is counted on the spot; the others travel with their rows.
        self.last_filter = max(
            (i for i, task in enumerate(self.host) if isinstance(task.op, nodes.DropRows)), default=-1
        )
        self.counted_early = [
            task.node for task in self.host[: self.last_filter + 1] if isinstance(task.op, nodes.Observe)
        ]
        travelling = set(observed) - {node.outputs[0] for node in self.counted_early}
        self._last_use = {
            value: index for index, task in enumerate(self.host) for value in task.inputs.values()
        }
        for value in (
            *results,
            *travelling,
            *(v for task in self.observed_device for v in task.inputs.values()),
        ):
            self._last_use[value] = len(self.host)
        self._made_at = dict.fromkeys(self.parsed.values(), -1)
        self._made_at.update(
            {value: i for i, task in enumerate(self.host) for value in task.outputs.values()}
        )

    def live_before(self, index: int) -> list[Value]:
        """The host values that exist before task `index`, and that it or something later reads."""
        return [
            value for value, made in self._made_at.items() if made < index <= self._last_use.get(value, -1)
        ]

    def _check_packing(self, results: set[Value]) -> None:
        if self.packing is None:
            return
        others = [task for task in self.observed_device if task is not self.grouping]
        used = results.union(*(task.inputs.values() for task in others))
        if loose := sorted({value.key for value in used if not value.late}):
            raise SchemaError(
                f"Pack puts several records in one row, which leaves no place for {quote_all(loose)}. "
                "Add to Pack's keys, or leave out with a Select before the Pack."
            )


def _id(value: Value) -> int:
    return value.id


def _groups(task: Task) -> bool:
    if isinstance(task.op, nodes.Densify):
        return isinstance(task.op.widths[0].strategy, Buckets)
    return isinstance(task.op, nodes.PackRows)
