"""Runs a step that joins records end to end, so that the size of a block never shows in its rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAlias, cast

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column
from tfgraph.compiler.stages import Stage
from tfgraph.dataset.computed import Computed, Layout
from tfgraph.graph.calling import Function
from tfgraph.monitor.metrics import Tallies
from tfgraph.order.order import Epoch
from tfgraph.sources.blocks import concatenated
from tfgraph.tensors import Seed
from tfgraph.threads import cores, parallel_map

# Rows, or None, and by tag what a monitor has counted of the records that they come from.
Fed: TypeAlias = tuple[Any, Mapping[str, np.ndarray]]
# Takes a stage, its batch, the epoch's seed and the batch's number in the epoch.
OnBlock: TypeAlias = Callable[[Stage, Batch, Seed, tf.Tensor], tuple[Batch, Tallies]]

# A row's id holds its number in so many bits and its shard above those, so that shards draw differently.
_ROW_BITS = 40


def split_at_join(stage: Stage) -> tuple[Stage, Stage]:
    return stage.split(lambda task: task.op.joining is not None)


def as_fed(function: Function, layout: Layout, tensors: Sequence[tf.Tensor]) -> Fed:
    """From a call that gave a Batch and its tallies."""
    tags = sorted(function.spec[1])
    return layout.rows(tensors), dict(
        zip(tags, map(np.asarray, tensors[len(tensors) - len(tags) :]), strict=True)
    )


class Joiner:
    """Runs the first part of a stage that starts with such a step. `rest` starts at the next one.

    Where it draws by group, it gets `group_rows` rows at a time.
    """

    def __init__(self, given: Layout, stage: Stage, run: OnBlock, group_rows: int, shard_index: int) -> None:
        task = stage.tasks[0]
        own, self.rest = stage.split(lambda each: each is not task and each.op.joining is not None)
        *keys, record_id = (value.id for value in task.inputs.values())
        assert task.op.joining is not None
        self._joining, self._first_id = task.op.joining, shard_index << _ROW_BITS
        self._unit = group_rows if own.draws_by_group else 1
        self._most_rows = self._unit if own.draws_by_group else own.most_rows or 2**_ROW_BITS

        def as_items(batch: Batch) -> Batch:
            lists = batch.unbundled().only(keys).solid()
            return lists.each(
                lists.columns[keys[0]].solid().splits[0][-1], lambda column: column.solid().inner(1)
            )

        def cut(items: Batch, numbers: tf.Tensor, seed: Seed) -> tuple[Batch, Tallies]:
            start, stop, first_id, number = tf.unstack(numbers)
            items = items.between(start, stop)
            columns = {
                key: each.solid().nested(tf.stack([0, items.rows])) for key, each in items.columns.items()
            }
            columns[record_id] = Column(first_id[None])
            return run(own, Batch(tf.ones([], tf.int64), columns), seed, number)

        self._as_items = Function(as_items, [given.spec])
        self._items = Layout(self._as_items.spec, given.natively)
        self._cut = Function(
            cut, [self._items.spec, tf.TensorSpec([4], tf.int64), tf.TensorSpec([2], tf.int64)]
        )
        self.layout = Layout(self._cut.spec[0], given.natively)

    def __call__(self, fed: Iterable[Fed], epoch: Epoch) -> Iterator[Fed]:
        def cut(piece: tuple[Computed, int] | Fed) -> Fed:
            items, first = piece
            if items is None or not isinstance(first, int):
                return cast(Fed, piece)
            tensors, start = items.tensors()
            numbers = np.array([start, start + len(items), self._first_id + first, first // self._unit])
            return as_fed(self._cut, self.layout, self._cut(*tensors, numbers, epoch.seed))

        return parallel_map(cut, self._pieces(fed), cores())

    def _pieces(self, fed: Iterable[Fed]) -> Iterator[tuple[Computed, int] | Fed]:
        """Some items with the number of their first row, and the tallies that came. Other items wait for more."""
        waiting: list[Computed] = []
        first = 0
        for block in chain(fed, [None]):
            if block is not None:
                yield None, block[1]
                if block[0] is not None:
                    waiting.append(self._items.rows(self._as_items(*block[0].tensors()[0])))
            if not waiting:
                continue
            pool = concatenated(waiting)
            rows = self._joining.rows_in(len(pool), block is None, first > 0)
            rows = rows if block is None else rows // self._unit * self._unit
            for start in range(0, rows, self._most_rows):
                yield (
                    pool.take(slice(*self._joining.span(start, min(rows - start, self._most_rows)))),
                    first + start,
                )
            waiting, first = [pool.take(slice(self._joining.span(rows, rows)[0], len(pool)))], first + rows


def joiners_for(given: Layout, stage: Stage, run: OnBlock, group_rows: int, shard_index: int) -> list[Joiner]:
    """For the second part of `split_at_join`."""
    if not stage.tasks:
        return []
    first = Joiner(given, stage, run, group_rows, shard_index)
    return [first, *joiners_for(first.layout, first.rest, run, group_rows, shard_index)]


def through(joiners: Sequence[Joiner], fed: Iterator[Fed], epoch: Epoch) -> Iterator[Fed]:
    for joiner in joiners:
        fed = joiner(fed, epoch)
    return fed
