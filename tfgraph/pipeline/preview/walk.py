"""Runs a plan on a few records, one step at a time, and keeps what each step leaves."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.plan import Node, Plan
from tfgraph.compiler.planner import plan_step, review_steps
from tfgraph.compiler.program import needed_tasks
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.stages import Stage
from tfgraph.compiler.step import Step
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import Value
from tfgraph.seeds import Seeds
from tfgraph.sources.running import failure_of


class Outlined(NamedTuple):
    """Boxes that are tied to an image."""

    boxes: Value
    has_corners: bool


class Planned(NamedTuple):
    """One step's nodes, and the features and companions that it leaves, by name."""

    nodes: Sequence[Node]
    features: Mapping[str, Value]
    # By the name of an image.
    outlined: Mapping[str, Sequence[Outlined]]


@dataclass(frozen=True)
class Moment:
    """The rows after a step."""

    rows: Sequence[str]  # Their labels, such as "record 0".
    # Only what some output needs was read, so not every feature has a column.
    columns: Mapping[Value, Column]
    # For each row, its position before the step. None if the step made its rows anew.
    parents: Sequence[int] | None = None
    tasks: Sequence[Task] = ()
    filtered: Sequence[str] = ()
    chunks_left_out: int = 0
    # By the label of the row, or of all of them if none fails alone.
    failures: Mapping[str, str] = field(default_factory=dict)

    def only(self, positions: Sequence[int]) -> "Moment":
        taken = tf.constant(list(positions), tf.int64)
        columns = {value: column.take(taken) for value, column in self.columns.items()}
        return Moment([self.rows[each] for each in positions], columns, positions)


class Walk:
    """It plans the steps again, since a Plan does not keep the names between them."""

    def __init__(self, steps: Sequence[Step], plan: Plan, training: bool, seeds: Seeds) -> None:
        self._limits, self._seeds = plan.limits, seeds
        scope = Scope({key: value.feature for key, value in plan.parsed.items()}, plan.schema)
        self.stored, self.record_id = dict(scope.features), scope.record_id
        self.planned: list[Planned] = []
        for scope.step, step in enumerate(steps):
            first = len(scope.nodes)
            plan_step(step, scope, training)
            companions = {
                key + suffix: value for key, own in scope.companions.items() for suffix, value in own.items()
            }
            self.planned.append(Planned(scope.nodes[first:], scope.features | companions, _outlined(scope)))
        review_steps(steps, scope)
        shown = {value for each in self.planned for value in each.features.values()}
        self._useful = shown | {value.mask for value in shown if value.mask}
        needed_tasks(scope.nodes, self._useful, serving=False)

    def __call__(self, moment: Moment) -> Iterator[Moment]:
        """One for each step, until no row is left."""
        for planned in self.planned:
            if not moment.rows:
                return
            yield (moment := self._surviving(self._tasks(planned.nodes, moment), moment))

    def leaves_rows(self, moment: Moment) -> bool:
        return bool([moment, *self(moment)][-1].rows)

    def _tasks(self, nodes: Sequence[Node], before: Moment) -> list[Task]:
        """Those that make what can be shown from the columns at hand."""
        held, made = set(before.columns), set()
        for node in nodes:
            has_all = held.issuperset(node.inputs)
            for position, value in enumerate(node.outputs):
                if has_all or (
                    node.reads is not None
                    and not node.joint
                    and all(node.inputs[each] in held for each in node.always_reads | node.reads[position])
                ):
                    made.add(value)
            held.update(made.intersection(node.outputs))
        able = [node for node in nodes if node.guards is None or held.issuperset(node.inputs)]
        return needed_tasks(able, made & self._useful, serving=False)

    def _surviving(self, tasks: Sequence[Task], before: Moment) -> Moment:
        """A row on which the step fails is noted, and the others go on."""
        results: list[Moment] = []

        def failure(given: Moment) -> str | None:
            return failure_of(lambda: results.append(self._after(tasks, given)))

        if (shared := failure(before)) is None:
            return results[-1]
        own = [failure(before.only([position])) for position in range(len(before.rows))]
        failures = {row: each for row, each in zip(before.rows, own, strict=True) if each}
        good = [position for position, each in enumerate(own) if each is None]
        if good and (again := failure(before.only(good)) if failures else shared):
            failures["the records together"], good = again, []
        if not good:
            return Moment([], {}, tasks=tasks, failures=failures)
        parents = results[-1].parents
        return replace(results[-1], parents=parents and [good[each] for each in parents], failures=failures)

    def _after(self, tasks: Sequence[Task], before: Moment) -> Moment:
        packs = next((task for task in tasks if task.op.packing), None)
        given = _packed(packs, before) if packs else before
        # What a step makes before it changes the rows serves only that change.
        first = max((index for index, task in enumerate(tasks) if task.traits.rows != "same"), default=0)
        results = tuple(
            value for task in tasks[first:] for value in task.outputs.values() if not value.per_batch
        )
        batch = Batch(
            tf.constant(len(given.rows), tf.int64), {value.id: each for value, each in given.columns.items()}
        )
        outcome = Stage(tuple(tasks), results, self._limits, {})(batch, self._seeds)
        made = {value: outcome.batch.columns[value.id].solid() for value in results}
        if outcome.kept is None:
            carried = {} if packs else before.columns
            return Moment(given.rows, {**carried, **made}, None if packs else range(len(given.rows)), tasks)
        kept = outcome.kept.numpy().tolist()
        if not any(task.traits.rows == "more" for task in tasks):
            filtered = [row for position, row in enumerate(before.rows) if position not in kept]
            rest = before.only(kept)
            return replace(rest, columns={**rest.columns, **made}, tasks=tasks, filtered=filtered)
        return _chunked(tasks, before, kept, made)


def _outlined(scope: Scope) -> dict[str, list[Outlined]]:
    found: dict[str, list[Outlined]] = {}
    for tie in scope.ties:
        if tie.image and tie.boxes and not tie.doubt:
            found.setdefault(tie.image, []).append(Outlined(scope[tie.boxes], tie.has_corners))
    return found


def _packed(task: Task, before: Moment) -> Moment:
    """The inputs of a Pack, with one more axis, of the records in each row."""
    assert task.op.packing is not None
    inputs = {position: before.columns[value] for position, value in task.inputs.items()}
    order, splits = task.op.packing.rows(task.op.packing.sizes(inputs))
    rows = [" + ".join(before.rows[each] for each in order.numpy()[a:b]) for a, b in pairwise(splits.numpy())]
    columns = {
        value: before.columns[value].as_list(value.feature.shape).take(order).nested(splits)
        for value in task.inputs.values()
    }
    return Moment(rows, columns)


def _chunked(
    tasks: Sequence[Task], before: Moment, parents: list[int], made: Mapping[Value, Column]
) -> Moment:
    """Follows the first two chunks of each row, and the last, which may be short."""
    counts, joins = Counter(parents), any(task.op.joining for task in tasks)
    numbers = np.arange(len(parents)) - np.searchsorted(parents, parents)
    followed = [at for at, number in enumerate(numbers) if number < 2 or number == counts[parents[at]] - 1]
    rows = []
    for at in followed:
        chunk = f"chunk {numbers[at] + 1:,} of {counts[parents[at]]:,}"
        rows.append(chunk if joins else f"{before.rows[parents[at]]} ({chunk})")
    carried = {} if joins else before.only([parents[at] for at in followed]).columns
    own = {value: column.take(tf.constant(followed, tf.int64)) for value, column in made.items()}
    return Moment(rows, {**carried, **own}, tasks=tasks, chunks_left_out=len(parents) - len(followed))
