"""The rows that a pipeline is about to pad, for a profile of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.plan import Node, Phase, Plan
from tfgraph.compiler.planner import describe_step, make_plan
from tfgraph.compiler.program import Program
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step
from tfgraph.compiler.values import Port, Value
from tfgraph.dataset.assembly import Assembly
from tfgraph.dataset.delivery import Delivery, Roles
from tfgraph.dataset.options import Options
from tfgraph.errors import SchemaError, quote
from tfgraph.notices import warn
from tfgraph.sources.blocks import USUAL_ROWS
from tfgraph.sources.source import Source
from tfgraph.tensors import AnyTensor

# No key starts like this.
_PRESENT = "\0present "


@dataclass(frozen=True, repr=False)
class _Look(Step):
    """Notes the features where it stands. The later steps are planned too, since they decide what is a list."""

    seen: dict[str, Value] = field(default_factory=dict)
    grouped: list[str] = field(default_factory=list)

    def plan(self, scope: Scope) -> None:
        self.seen.clear()
        self.seen.update(scope.features)
        self.grouped[:] = scope.grouped


class _KeepAll(Op):
    """A Map before a filter runs in the source, which can then name the record that it fails on."""

    traits = replace(ROW_WISE, rows="fewer")

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(tf.range(context.rows))]


def _before_padding(steps: Sequence[Step], whole: Plan) -> tuple[Plan, dict[str, Value], list[str]]:
    """The plan up to there, its features, and those that share a Pack or Buckets."""
    look, last = _Look(), _Look()
    settle_widths = [node.step for node in whole.nodes if any(each.per_batch for each in node.outputs)]
    end = min(settle_widths, default=len(steps))
    plan = make_plan([*steps[:end], look, *steps[end:], last], whole.schema, whole.limits, training=False)
    nodes = [node for node in plan.nodes if node.step < end]
    if maps := [node for node in nodes if node.phase is Phase.RECORDS and not node.op.traits.per_row]:
        keep_all = Node(_KeepAll(), (), (), maps[-1].step, Phase.RECORDS, has_effect=True)
        nodes.insert(nodes.index(maps[-1]) + 1, keep_all)
    return (
        replace(plan, nodes=tuple(nodes), observations=()),
        look.seen,
        [key for key in last.grouped if key in look.seen],
    )


def _cuts(plan: Plan) -> dict[Value, Node]:
    """The nodes that may cut a variable axis, by their result. Those that do more make its flag along with it."""
    return {
        value: node
        for node in plan.nodes
        for value in node.outputs
        if (node.op.only_cuts or value.truncated in node.outputs) and None in value.feature.shape
    }


class Unpadded:
    """The evaluation steps before the first Pad or Pack, without the cuts that lead straight to it."""

    def __init__(self, steps: Sequence[Step], whole: Plan) -> None:
        """`whole` is their plan for evaluation."""
        plan, values, self.grouped = _before_padding(steps, whole)
        if not values:
            raise SchemaError("The pipeline leaves no feature to profile. Select one.")
        cuts, ports = _cuts(plan), {}
        for key, value in values.items():
            while value in cuts and cuts[value].op.only_cuts:
                value = cuts[value].inputs[0]
            ports[key] = Port(value)
            if value.shows_presence:
                ports[_PRESENT + key] = Port(value, presence=True)
        self.features = {key: ports[key].value.feature for key in values}
        self.program = Program(replace(plan, outputs=ports))

    def warn_of_cuts(self) -> None:
        plan, tasks = self.program.plan, self.program.records.tasks
        cuts = _cuts(plan)
        needed = {port.value for port in plan.outputs.values()}
        # Filters are passed over: what only they read shows in no length.
        for task in reversed(tasks):
            if needed.intersection(task.outputs.values()):
                needed.update(task.inputs.values())
        for node, key in {cuts[each]: each.key for each in reversed(list(cuts)) if each in needed}.items():
            cause, fix = (
                (
                    "a later step works on the cut",
                    "move the Truncate to just before the Pad or Pack, or leave it out",
                )
                if node.op.only_cuts
                else ("it may cut", "leave its max_length out")
            )
            warn(
                f"{describe_step(plan.steps, node.step)}: {cause} {quote(key)}, so the profile has its lengths after "
                f"the cut. For the whole lengths, {fix}."
            )

    def batch_size(self, source: Source, most_rows: int | None) -> int:
        bounds = filter(None, [most_rows, self.program.records.most_rows])
        return source.block_size(self.program.features, most_rows=min([*bounds, USUAL_ROWS])).rows

    def batches(self, source: Source, most_rows: int | None) -> tf.data.Dataset:
        delivery = Delivery(self.program, Roles(tuple(self.program.outputs)), training=False)
        return Assembly(
            delivery, source, Options(batch_size=self.batch_size(source, most_rows), seed=0)
        ).build()

    def as_lists(self, batch: Mapping[str, AnyTensor]) -> dict[str, Column]:
        """Each feature as a list of scalars or, if it has more axes, as steps that are such lists."""
        columns = {}
        for key, feature in self.features.items():
            column = replace(Column.of(batch[key]), present=batch.get(_PRESENT + key)).as_list(feature.shape)
            columns[key] = column.inner(1).flat().nested(column.splits[0]) if feature.shape[1:] else column
        return columns
