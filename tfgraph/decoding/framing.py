"""Overlapping frames of one clip, which resampling and spectrograms both work on."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.looping import end_to_end
from tfgraph.tensors import Size

# Frames hold a sample several times, so a long clip goes in stretches of about this many values.
_VALUES_AT_ONCE = 2**20


class Frames(NamedTuple):
    """All are int32. Frames are copied a unit at a time, which is far faster than sample by sample."""

    unit: Size  # In samples.
    hop: Size  # In units.
    width: Size  # In units.
    lead: Size  # How many samples before the clip the first begins. Zeros lie around the clip.

    def each(
        self, change: Callable[[tf.Tensor], tf.Tensor], samples: tf.Tensor, count: tf.Tensor
    ) -> tf.Tensor:
        """What `change` makes of `count` frames, as float32 scalars end to end. It gets a row for each."""
        unit, hop, width, lead = self
        at_once = tf.maximum(_VALUES_AT_ONCE // (unit * width), 1)

        def stretch(index: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            rows = tf.minimum(count - index * at_once, at_once)
            start, size = index * at_once * hop * unit - lead, ((rows - 1) * hop + width) * unit
            own = samples[tf.maximum(start, 0) : start + size]
            before = tf.maximum(-start, 0)
            grid = tf.reshape(tf.pad(own, [[before, size - before - tf.size(own)]]), [-1, unit])
            frames = tf.gather(grid, tf.range(rows)[:, None] * hop + tf.range(width))
            return [change(tf.reshape(frames, [rows, unit * width]))]

        return end_to_end(stretch, -(-count // at_once), [tf.float32], at_once=1)[0]
