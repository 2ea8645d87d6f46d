"""What becomes of the records that fill no batch when an epoch ends."""

import warnings

import numpy as np
import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.dataset.options import Options
from tfgraph.stream import call_if


class Remainder:
    """`unit` is the word for a row: a packed one holds several records."""

    def __init__(self, options: Options, unit: str) -> None:
        self.drops, self.carries = options.remainder == "drop", options.remainder == "carry"
        # Whether one iteration hands its last records to the next. Python holds them in between.
        self.outlasts_pass = self.carries and options.epochs is not None and not options.repeatable
        self._unit, self._warned = unit, False
        self._waiting: list[list[np.ndarray]] = []

    def warn_if_starved(self, rows: tf.Tensor) -> tf.Operation:
        """`rows` were dropped from groups that gave no batch in a whole epoch, so no shuffle will bring them."""

        def warn(count: np.int64) -> None:
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"Dropping the remainder leaves out {count} {self._unit}s that never come, because their bucket or "
                    'shard holds less than one batch. Use remainder="carry" or remainder="pad" instead.',
                    stacklevel=1,
                )

        return call_if(rows > 0, warn, rows)

    def leave(self, waiting: Batch, pass_ends: tf.Tensor) -> tf.Operation:
        """Counts what a finite stream leaves over, and keeps it for the next iteration."""

        def keep(*arrays: np.ndarray) -> None:
            if self.outlasts_pass:
                self._waiting[:] = [[np.array(each) for each in arrays]]
            fate = (
                "They open the next iteration, if there is one" if self.outlasts_pass else "They are left out"
            )
            warnings.warn(
                f"{arrays[0]} {self._unit}s at the end of the stream fill no batch. {fate}; "
                'remainder="pad" would give them now.',
                stacklevel=1,
            )

        return call_if(pass_ends & (waiting.rows > 0), keep, *tf.nest.flatten(waiting))

    def inherited(self, empty: Batch) -> Batch:
        """What the last iteration left, or else `empty`."""
        parts = tf.nest.flatten(empty)

        def take(*nothing: np.ndarray) -> list[np.ndarray]:
            return self._waiting.pop() if self._waiting else list(nothing)

        found = tf.numpy_function(take, parts, [each.dtype for each in parts], stateful=False)
        shapes = [[None, *each.shape[1:]] if each.shape.rank else [] for each in parts]
        return tf.nest.pack_sequence_as(empty, list(map(tf.ensure_shape, tf.nest.flatten(found), shapes)))
