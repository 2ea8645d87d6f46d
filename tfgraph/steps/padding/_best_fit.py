"""Plans packed rows: longest record first, each into the fullest row that takes it."""

from collections.abc import Sequence

import tensorflow as tf

from tfgraph.columns.checks import largest
from tfgraph.columns.column import splits_of

# XLA compiles once for each size, so sizes are rounded up to a multiple of this.
_SIZE_STEP = 256


def plan_rows(
    sizes: tf.Tensor, lengths: Sequence[int], max_segments: int | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """The records in row order, and the splits of the rows. The row that was opened last comes last.

    `sizes` is int32, with a row for each record and a column for each of the `lengths`.
    """
    room = list(lengths)
    count = tf.shape(sizes)[0]
    longest_first = tf.argsort(tf.reduce_sum(sizes / room, axis=1), direction="DESCENDING", stable=True)
    sizes = tf.gather(sizes, longest_first)
    if max_segments is not None:
        sizes, room = tf.pad(sizes, [[0, 0], [0, 1]], constant_values=1), [*room, max_segments]
    sizes = tf.pad(
        sizes,
        [[0, _SIZE_STEP - 1 - (count - 1) % _SIZE_STEP + _SIZE_STEP * tf.cast(count < 1, tf.int32)], [0, 0]],
    )
    rows = best_fit(sizes, tuple(room), len(lengths))[:count]
    # Rows follow the record that opened them, so that batches do not run from long records to short.
    opened = largest(rows + 1)
    opener = tf.gather(longest_first, tf.math.unsorted_segment_min(tf.range(count), rows, opened))
    opener = tf.where(tf.equal(tf.range(opened), opened - 1), count, opener)
    place = tf.gather(tf.gather(opener, rows), tf.math.invert_permutation(longest_first))
    order = tf.argsort(place, stable=True)
    return tf.cast(order, tf.int64), splits_of(tf.unique_with_counts(tf.gather(place, order), tf.int64).count)


def best_fit(sizes: tf.Tensor, room: Sequence[int], features: int) -> tf.Tensor:
    """Puts each record in the fullest row that takes it. Unused rows are the emptiest, so they come last."""
    # A plain call would warn of retracing, when advice tries several widths.
    return _best_fit.get_concrete_function(tf.TensorSpec([None, len(room)], tf.int32), room, features)(sizes)


@tf.function(jit_compile=True, autograph=False)
def _best_fit(sizes: tf.Tensor, room: Sequence[int], features: int) -> tf.Tensor:
    count = tf.shape(sizes)[0]
    slots = tf.range(count)

    def place(
        index: tf.Tensor, rows: tf.Tensor, free: list[tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor, list[tf.Tensor]]:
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
