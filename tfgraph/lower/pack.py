"""Best-fit packing: the host plans the rows, and the device half lays them out."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.lower.batch import Batch
from tfgraph.lower.checks import checked, largest
from tfgraph.lower.column import Column, even_splits, size_of, splits_of
from tfgraph.lower.densify import cell_indexes
from tfgraph.plan import nodes
from tfgraph.plan.program import Task

# XLA compiles once for each size, so sizes are rounded up to a multiple of this.
_SIZE_STEP = 256


def _sizes(task: Task, batch: Batch) -> list[Any]:
    assert isinstance(task.op, nodes.PackRows)
    sizes = []
    for position, value in task.inputs.items():
        lengths, room = batch[value].as_list(value.feature.shape).lengths(), task.op.lengths[position]
        message = (
            f"{quote(value.key)} has a record of length ",
            largest(lengths),
            f", longer than the row of {room}",
        )
        sizes.append(checked(lengths, lengths <= room, *message, ". Add a Truncate before the Pack."))
    return sizes


def plan_rows(task: Task, batch: Batch) -> tuple[Any, Any]:
    """The records in row order, and the splits of the rows. The row that was opened last comes last."""
    assert isinstance(task.op, nodes.PackRows)
    sizes = tf.cast(tf.stack(_sizes(task, batch), axis=1), tf.int32)
    room = [task.op.lengths[position] for position in task.inputs]
    count = tf.shape(sizes)[0]
    longest_first = tf.argsort(tf.reduce_sum(sizes / room, axis=1), direction="DESCENDING", stable=True)
    sizes = tf.gather(sizes, longest_first)
    if task.op.max_segments is not None:
        sizes, room = tf.pad(sizes, [[0, 0], [0, 1]], constant_values=1), [*room, task.op.max_segments]
    sizes = tf.pad(
        sizes,
        [[0, _SIZE_STEP - 1 - (count - 1) % _SIZE_STEP + _SIZE_STEP * tf.cast(count < 1, tf.int32)], [0, 0]],
    )
    rows = best_fit(tf.ensure_shape(sizes, [None, len(room)]), tuple(room), len(task.inputs))[:count]
    # Rows follow the record that opened them, so that batches do not run from long records to short.
    opened = largest(rows + 1)
    opener = tf.gather(longest_first, tf.math.unsorted_segment_min(tf.range(count), rows, opened))
    opener = tf.where(tf.equal(tf.range(opened), opened - 1), count, opener)
    place = tf.gather(tf.gather(opener, rows), tf.math.invert_permutation(longest_first))
    order = tf.argsort(place, stable=True)
    return tf.cast(order, tf.int64), splits_of(tf.unique_with_counts(tf.gather(place, order), tf.int64).count)


@tf.function(jit_compile=True, autograph=False, reduce_retracing=True)
def best_fit(sizes: Any, room: Sequence[int], features: int) -> Any:
    """Puts each record in the fullest row that takes it. Unused rows are the emptiest, so they come last."""
    count = tf.shape(sizes)[0]
    slots = tf.range(count)

    def place(index: Any, rows: Any, free: list[Any]) -> tuple[Any, Any, list[Any]]:
        needs = tf.unstack(tf.gather(sizes, index))
        fits = tf.reduce_all([left >= need for left, need in zip(free, needs, strict=True)], axis=0)
        slack = tf.where(fits, tf.add_n(free[:features]), tf.int32.max)
        # Two plain reductions, which XLA vectorizes; it does not vectorize argmin.
        row = tf.reduce_min(tf.where(tf.equal(slack, tf.reduce_min(slack)), slots, count))
        free = [
            tf.tensor_scatter_nd_sub(left, [[row]], [need]) for left, need in zip(free, needs, strict=True)
        ]
        return index + 1, tf.tensor_scatter_nd_update(rows, [[index]], [row]), free

    start = 0, tf.zeros_like(slots), [tf.zeros_like(slots) + size for size in room]
    return tf.while_loop(lambda index, *_: index < count, place, start)[1]


def group(task: Task, batch: Batch, rows: Any) -> Batch:
    """From records in row order to a batch of rows. Each column gains an axis of records."""
    columns = {**batch.columns, **{v.id: batch[v].as_list(v.feature.shape) for v in task.inputs.values()}}
    return Batch(batch.rows, columns).each(size_of(rows) - 1, lambda column: column.solid().nested(rows))


def pack_all(task: Task, batch: Batch) -> Batch:
    order, rows = plan_rows(task, batch)
    return group(task, batch.take(order), rows)


def pack_apart(task: Task, batch: Batch) -> Batch:
    """One row for each record."""
    with tf.control_dependencies(_sizes(task, batch)):
        return group(task, batch, even_splits(batch.rows, 1))


def segments(column: Column, length: int) -> tuple[Any, Any]:
    """The segment ids and positions of a column of packed rows."""
    rows, records = column.splits
    index, mask = cell_indexes([column.bounds()], [length], False)
    after = tf.searchsorted(records[None], tf.reshape(index, [1, -1]), side="right", out_type=tf.int64)
    after = tf.reshape(after, [-1, length])
    found = after - rows[:-1, None], index - tf.gather(records, after - 1)
    ids, positions = (tf.cast(tf.where(mask, each, tf.zeros([], tf.int64)), tf.int32) for each in found)
    return ids, positions
