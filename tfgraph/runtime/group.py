"""Regroups blocks of records into batches: by count, by bucket, or into packed rows.

Each grouping is a scan whose state is the records that still wait. It gives chunks of whole batches.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfgraph.lower import pack
from tfgraph.lower.batch import Batch
from tfgraph.lower.checks import checked
from tfgraph.lower.column import positions_of, size_of, splits_of
from tfgraph.lower.widths import list_shape
from tfgraph.plan.program import Task
from tfgraph.runtime.attempt import Block
from tfgraph.runtime.stream import Stream, loosened


class Chunk(NamedTuple):
    """Batch i is the rows of the block from `bounds[i]` to `bounds[i + 1]`."""

    block: Block
    bounds: Any
    first: Any = ()  # The number of its first batch, counted over all epochs.


def _either(condition: Any, if_true: Any, if_false: Any) -> Any:
    """tf.cond for functions that return structures with Batches in them."""
    made = []

    def flat(branch: Any) -> Any:
        def run() -> list[Any]:
            made.append(branch())
            return tf.nest.flatten(made[-1])

        return run

    parts = tf.compat.v1.cond(condition, flat(if_true), flat(if_false), strict=True)
    return tf.nest.pack_sequence_as(made[0], parts)


def _pool(waiting: Batch, block: Block) -> Batch:
    """Most blocks find nothing waiting, and are not copied."""
    return _either(waiting.rows > 0, lambda: waiting.followed_by(block.batch), lambda: block.batch)


def refill(blocks: Stream, size: int, drop_remainder: bool) -> Stream:
    def step(waiting: Batch, block: Block) -> tuple[Batch, Chunk]:
        pool = _pool(waiting, block)
        whole = pool.rows // size * size
        end = whole if drop_remainder else tf.where(block.last, pool.rows, whole)
        bounds = tf.minimum(tf.range(0, end + size, size), end)
        return pool.between(tf.where(block.last, pool.rows, end), pool.rows), Chunk(
            block._replace(batch=pool), bounds
        )

    return blocks.scan(blocks.spec.batch.emptied(), step)


def bucket(
    blocks: Stream, task: Task, edges: Sequence[int], sizes: Sequence[int], drop_remainder: bool
) -> Stream:
    """A batch comes when its last record does, as it would if the records came one by one."""

    def step(waiting: Batch, block: Block) -> tuple[Batch, Chunk]:
        pool = _pool(waiting, block)
        lengths = [
            pool[value].as_list(value.feature.shape).record_lengths(list_shape(task, position))
            for position, value in task.inputs.items()
        ]
        buckets = tf.reduce_sum(
            tf.cast(tf.reduce_max(lengths, 0)[:, None] > tf.constant(edges[:-1], tf.int64), tf.int32), 1
        )
        order = tf.argsort(buckets, stable=True)
        buckets = tf.gather(buckets, order)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(buckets), buckets, len(edges))
        start, count, size = (
            tf.gather(each, buckets) for each in (tf.cumsum(counts, exclusive=True), counts, sizes)
        )
        # For each record, how many of its bucket must have come to fill its batch.
        needed = ((tf.range(tf.size(order)) - start) // size + 1) * size
        ready = needed <= count if drop_remainder else (needed <= count) | block.last
        closer = tf.gather(order, start + tf.minimum(needed, count) - 1)
        leaving, closer = (tf.gather(each, positions_of(ready)) for each in (order, closer))
        by_closer = tf.argsort(closer, stable=True)
        bounds = splits_of(tf.unique_with_counts(tf.gather(closer, by_closer), tf.int64).count)
        staying = tf.gather(order, positions_of(~ready & ~block.last))
        return pool.take(staying), Chunk(
            block._replace(batch=pool.take(tf.gather(leaving, by_closer))), bounds
        )

    return blocks.scan(blocks.spec.batch.emptied(), step)


def pack_rows(blocks: Stream, task: Task, window: int) -> Stream:
    """Blocks of packed rows. The last row of a window is the emptiest, so its records wait for the next."""

    def step(waiting: Batch, block: Block) -> tuple[Batch, Block]:
        pool = _pool(waiting, block)

        def plan() -> tuple[Batch, Any, Any]:
            order, rows = pack.plan_rows(task, pool)
            # A window that fills only one row must move on, or empty records could pile up without end.
            rows = rows[: size_of(rows) - tf.cast(~block.last & (size_of(rows) > 2), tf.int64)]
            return pool.take(order[rows[-1] :]), order[: rows[-1]], rows

        def wait() -> tuple[Batch, Any, Any]:
            return pool, tf.zeros([0], tf.int64), tf.zeros([1], tf.int64)

        waiting, order, rows = _either((pool.rows >= window) | (block.last & (pool.rows > 0)), plan, wait)
        return waiting, block._replace(batch=pack.group(task, pool.take(loosened(order)), loosened(rows)))

    return blocks.scan(blocks.spec.batch.emptied(), step)


def number(chunks: Stream, start_batch: int, endless: bool) -> Stream:
    """Numbers the batches, and passes over the first `start_batch` before they are padded."""

    def step(state: tuple[Any, Any], chunk: Chunk) -> tuple[Any, Chunk]:
        seen, epoch_start = state
        after, block = seen + size_of(chunk.bounds) - 1, chunk.block
        if endless:
            after = checked(
                after,
                ~block.last | (after > epoch_start),
                "An epoch gave no batch, so epochs=None would never end. Check the files, the filters, "
                "drop_remainder and the shard.",
            )
        first = tf.clip_by_value(tf.constant(start_batch, tf.int64), seen, after)
        # Tallies of records that a resumed run has already seen must not count again.
        counted = tf.cast((after > start_batch) | (seen >= start_batch), tf.int64)
        block = block._replace(tallies=tuple(each[: counted * size_of(each)] for each in block.tallies))
        return (after, tf.where(block.last, after, epoch_start)), Chunk(
            block, chunk.bounds[first - seen :], first
        )

    return chunks.scan((tf.zeros([], tf.int64), tf.zeros([], tf.int64)), step)
