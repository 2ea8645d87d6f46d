"""Regroups blocks of records into batches: by count, by bucket, or into packed rows.

Each grouping is a scan whose state is the records that still wait. It gives what it would give if the
records came one by one, so the size of a block never shows.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import positions_of, size_of, splits_of
from tfgraph.compiler.program import Program
from tfgraph.compiler.tasks import Task
from tfgraph.dataset.remainder import Remainder
from tfgraph.sources.blocks import PLACES, Block
from tfgraph.stream import Stream, either, loosened


class Lot(NamedTuple):
    """Some whole batches. Batch i is the rows of the block from `bounds[i]` to `bounds[i + 1]`."""

    block: Block
    bounds: tf.Tensor
    first: tf.Tensor = ()  # The number of its first batch in the epoch, once they are numbered.
    left: Batch | tuple[()] = ()  # The records that wait after it, if they are carried over epochs.


def _pool(waiting: Batch, block: Block) -> Batch:
    """Most blocks find nothing waiting, and are not copied. Places are too small to be worth the question."""
    if PLACES in waiting.columns:
        return waiting.followed_by(block.batch)
    return either(waiting.rows > 0, lambda: waiting.followed_by(block.batch), lambda: block.batch)


# The records that wait, which groups have had a batch in this epoch, and whether any block has come.
_State = tuple[Batch, tf.Tensor, tf.Tensor]


class _Cut(NamedTuple):
    """A pool of records, divided. The last two have an entry for each bucket, or a single one."""

    leaving: Batch
    bounds: tf.Tensor
    staying: Batch
    has_batch: tf.Tensor
    staying_rows: tf.Tensor


def _grouped(
    blocks: Stream, cut: Callable[[Batch, tf.Tensor], _Cut], groups: int, remainder: Remainder | None
) -> Stream:
    """`cut` takes the records so far, and whether they must all leave. By default, they do when an epoch ends."""
    drops, carries = (remainder.drops, remainder.carries) if remainder else (False, False)

    def step(state: _State, block: Block) -> tuple[_State, Lot]:
        waiting, had_batch, started = state
        if remainder and remainder.outlasts_pass:
            waiting = either(started, lambda: state[0], lambda: remainder.inherited(state[0]))
        made = cut(_pool(waiting, block), block.last & (not (drops or carries)))
        staying, had_batch = made.staying, had_batch | made.has_batch
        if remainder and drops:
            starved = tf.reduce_sum(made.staying_rows * tf.cast(block.last & ~had_batch, tf.int64))
            with tf.control_dependencies([remainder.warn_if_starved(starved)]):
                staying = staying.between(0, staying.rows * tf.cast(~block.last, tf.int64))
        lot = Lot(block._replace(batch=made.leaving), made.bounds, left=staying if carries else ())
        return (staying, had_batch & ~block.last, tf.constant(True)), lot

    return blocks.scan((blocks.spec.batch.emptied(), tf.zeros([groups], tf.bool), tf.constant(False)), step)


def by_count(blocks: Stream, size: int, remainder: Remainder | None = None) -> Stream:
    def cut(pool: Batch, flush: tf.Tensor) -> _Cut:
        end = tf.where(flush, pool.rows, pool.rows // size * size)
        bounds = tf.minimum(tf.range(0, end + size, size), end)
        return _Cut(pool, bounds, pool.between(end, pool.rows), end > 0, pool.rows - end)

    return _grouped(blocks, cut, 1, remainder)


def by_bucket(blocks: Stream, task: Task, sizes: Sequence[int], remainder: Remainder) -> Stream:
    """A batch comes when its last record does. `sizes` has the rows for each bucket."""

    def cut(pool: Batch, flush: tf.Tensor) -> _Cut:
        buckets = buckets_of(task, pool.unbundled())
        order = tf.argsort(buckets, stable=True)
        buckets = tf.gather(buckets, order)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(buckets), buckets, len(sizes))
        start, count, size = (
            tf.gather(each, buckets) for each in (tf.cumsum(counts, exclusive=True), counts, sizes)
        )
        # For each record, how many of its bucket must have come to fill its batch.
        needed = ((tf.range(tf.size(order)) - start) // size + 1) * size
        ready = (needed <= count) | flush
        closer = tf.gather(order, start + tf.minimum(needed, count) - 1)
        leaving, closer = (tf.gather(each, positions_of(ready)) for each in (order, closer))
        by_closer = tf.argsort(closer, stable=True)
        bounds = splits_of(tf.unique_with_counts(tf.gather(closer, by_closer), tf.int64).count)
        staying = pool.take(tf.gather(order, positions_of(~ready)))
        leaving = pool.take(tf.gather(leaving, by_closer))
        return _Cut(leaving, bounds, staying, counts >= sizes, tf.cast(counts % sizes, tf.int64))

    return _grouped(blocks, cut, len(sizes), remainder)


def buckets_of(task: Task, batch: Batch) -> tf.Tensor:
    assert task.op.bucketing is not None
    return task.op.bucketing.buckets(task.columns(batch))


def packed(blocks: Stream, program: Program) -> Stream:
    """Blocks of packed rows. The last row of a window is the emptiest, so its records wait for the next."""
    task = program.packing
    assert task is not None and task.op.packing is not None
    packing = task.op.packing

    def step(waiting: Batch, piece: tuple[Lot, tf.Tensor, tf.Tensor]) -> tuple[Batch, Block]:
        lot, start, stop = piece
        block = lot.block._replace(batch=lot.block.batch.between(start, stop)).tallied_if(tf.equal(start, 0))
        pool = _pool(waiting, block)

        def plan() -> tuple[Batch, tf.Tensor, tf.Tensor]:
            order, rows = packing.rows(task.columns(pool))
            # A window that fills only one row must move on, or empty records could pile up without end.
            rows = rows[: size_of(rows) - tf.cast(~block.last & (size_of(rows) > 2), tf.int64)]
            return pool.take(order[rows[-1] :]), order[: rows[-1]], rows

        def wait() -> tuple[Batch, tf.Tensor, tf.Tensor]:
            return pool, tf.zeros([0], tf.int64), tf.zeros([1], tf.int64)

        waiting, order, rows = either((stop > start) | (block.last & (pool.rows > 0)), plan, wait)
        return waiting, block._replace(batch=program.in_rows(pool.take(loosened(order)), loosened(rows)))

    def windows(lot: Lot) -> tuple[tf.Tensor, tf.Tensor]:
        # A lot without a window still has tallies to hand on, or an epoch to end.
        bounds = tf.pad(lot.bounds, [[0, tf.maximum(2 - tf.size(lot.bounds), 0)]])
        return bounds[:-1], bounds[1:]

    return by_count(blocks, packing.window).pieces(windows).scan(blocks.spec.batch.emptied(), step)
