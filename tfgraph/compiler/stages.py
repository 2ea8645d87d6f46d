"""A stage is a run of tasks that is called on a batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, size_of, sums_between
from tfgraph.columns.deferred import AnyColumn, byte_lengths
from tfgraph.columns.densify import Kernels
from tfgraph.columns.dictionary import Dictionary
from tfgraph.columns.gather import taken
from tfgraph.compiler import fusing
from tfgraph.compiler.memory import Memory
from tfgraph.compiler.op import Context
from tfgraph.compiler.plan import Node, Observation
from tfgraph.compiler.tasks import Task
from tfgraph.compiler.values import REAL_ROWS, Value
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.monitor.metrics import Tallies
from tfgraph.seeds import Seeds


class Outcome(NamedTuple):
    batch: Batch
    # The side output for a Monitor: one row for each observation whose records a later task may drop.
    tallies: Tallies
    # The positions that the rows had before the stage; None if no task could drop or add any.
    kept: tf.Tensor | None


def last_row_change(tasks: Sequence[Task]) -> int:
    return max((task.node.step for task in tasks if task.traits.rows != "same"), default=-1)


def tally(
    observations: Sequence[Observation], batch: Batch, kernels: Kernels, bounds: tf.Tensor | None = None
) -> Tallies:
    """A row of counts for each of the batches into which `bounds` cuts the rows; by default, for all as one."""
    if bounds is None and observations:
        bounds = tf.stack([0, batch.rows])
    return {
        each.metric.tag: each.metric.count(
            [batch.columns[value.id] for value in each.values], bounds, kernels
        )
        for each in observations
    }


def _row_sizes(column: Column) -> tf.Tensor:
    """The numbers in each row, or the bytes of its strings."""
    flat = column.flat()
    if flat.values.dtype != tf.string:
        return flat.lengths()
    return sums_between(byte_lengths(flat.values), flat.bounds())


@dataclass(frozen=True)
class Stage:
    tasks: tuple[Task, ...]
    results: tuple[Value, ...]
    limits: Limits
    # By the node that makes what they count.
    counts: Mapping[Node, Observation]

    @cached_property
    def needs(self) -> tuple[Value, ...]:
        """The values that it reads or hands on, and does not make."""
        made = {value for task in self.tasks for value in task.outputs.values()}
        used = [*self.results, *(value for task in self.tasks for value in task.inputs.values())]
        return tuple(value for value in dict.fromkeys(used) if value not in made)

    @property
    def last_row_change(self) -> int:
        """The last step that may drop or add rows, or -1."""
        return last_row_change(self.tasks)

    @property
    def is_random(self) -> bool:
        return any(task.traits.random for task in self.tasks)

    @property
    def can_fail(self) -> bool:
        return any(task.op.can_fail for task in self.tasks)

    @property
    def reads_files(self) -> bool:
        return any(task.op.reads_files or task.decoders for task in self.tasks)

    @property
    def draws_by_group(self) -> bool:
        """Whether a record's random numbers depend on the records that it is called with."""
        return any(task.traits.random and not task.traits.per_row for task in self.tasks)

    @property
    def most_rows(self) -> int | None:
        return min(filter(None, (task.op.most_rows for task in self.tasks)), default=None)

    @property
    def joins(self) -> bool:
        """Whether a row may hold items of several records."""
        return any(task.op.joining for task in self.tasks)

    def split(self, is_first: Callable[[Task], bool]) -> tuple["Stage", "Stage"]:
        """Two stages that together do the same. The second starts at the first task that `is_first`."""
        cut = next((index for index, task in enumerate(self.tasks) if is_first(task)), len(self.tasks))
        second = self.from_task(cut)
        return Stage(self.tasks[:cut], second.needs, self.limits, self.counts), second

    def split_keeping_pairs(self, is_first: Callable[[Task], bool]) -> tuple["Stage", "Stage"]:
        """Like `split`, but no image is left whole between the two. The second must not change the rows."""
        first, second = fusing.gathered(*(each.tasks for each in self.split(is_first)))
        rest = replace(self, tasks=second)
        return replace(self, tasks=first, results=rest.needs), rest

    def from_task(self, index: int) -> "Stage":
        return Stage(self.tasks[index:], self.results, self.limits, self.counts)

    def _at_rows(
        self, column: AnyColumn, rows: tf.Tensor, value: Value, task: Task, kernels: Kernels
    ) -> AnyColumn:
        """A whole text beside each of its chunks grows with the square of its length."""
        if task.traits.rows == "more":
            column = column.solid()
            size = tf.reduce_sum(tf.gather(_row_sizes(column), rows))
            rows = checked(
                rows,
                size <= self.limits.batch_elements,
                f"Step {task.node.step + 1} would repeat {quote(value.key)} to ",
                size,
                f" elements, {self.limits.exceeded('batch_elements')} Otherwise, leave it out with Select.",
            )
        return taken(column, rows, kernels is Kernels.NATIVE)

    def __call__(
        self,
        batch: Batch,
        seeds: Seeds | None,
        *,
        most_rows: int | None = None,
        kernels: Kernels = Kernels.CPU,
        memory: Memory | None = None,
        keeps_dictionaries: bool = False,
    ) -> Outcome:
        """`seeds` is needed if the stage is random. The others are handed to each op, in its Context.

        Its results hold no Dictionary, unless it `keeps_dictionaries`.
        """
        columns, tallies, kept = dict(batch.columns), {}, None
        if REAL_ROWS in self.needs and REAL_ROWS.id not in columns:
            columns[REAL_ROWS.id] = Column(tf.ones([batch.rows], tf.bool))
        batch, stage = Batch(batch.rows, columns), replace(self, tasks=fusing.fused(self.tasks))
        for index, task in enumerate(stage.tasks):
            step, inputs, outputs = task.node.step, task.inputs, task.outputs
            context = Context(
                step,
                inputs,
                outputs,
                batch.rows,
                self.limits,
                seeds,
                most_rows,
                kernels,
                task.decoders,
                memory,
            )
            with tf.name_scope(task.name):
                made = task.op.lower(task.columns(batch), context)
            own = {value.id: made[position] for position, value in task.outputs.items()}
            if task.traits.rows != "same":
                rows = made[len(task.node.outputs)].solid().values
                columns = {
                    value.id: self._at_rows(columns[value.id], rows, value, task, kernels)
                    for value in stage.from_task(index + 1).needs
                    if value.id not in own
                }
                batch, kept = Batch(size_of(rows), columns), rows if kept is None else tf.gather(kept, rows)
            columns.update(own)
            if task.node in self.counts:
                tallies.update(tally([self.counts[task.node]], batch, kernels))
        if not keeps_dictionaries:
            columns.update(
                {key: each.solid() for key, each in columns.items() if isinstance(each, Dictionary)}
            )
        return Outcome(batch.only(value.id for value in self.results), tallies, kept)
