"""The mean, the deviation and the range of each channel."""

from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays

# Floats that lie this many times their precision apart may differ by rounding alone.
_ROUNDING_STEPS = 4


def moments_of(table: tf.Tensor) -> tf.Tensor:
    """For each column's finite values, in five rows: the count, the mean, the squares about it, and both ends."""
    values = tf.cast(table, tf.float64)
    finite = tf.math.is_finite(values)

    def real(tensor: tf.Tensor, neutral: float = 0) -> tf.Tensor:
        return tf.where(finite, tensor, tf.constant(neutral, tf.float64))

    count = tf.math.count_nonzero(finite, 0, dtype=tf.float64)
    mean = tf.math.divide_no_nan(tf.reduce_sum(real(values), 0), count)
    squares = tf.reduce_sum(real(tf.square(values - mean)), 0)
    ends = tf.reduce_min(real(values, np.inf), 0), tf.reduce_max(real(values, -np.inf), 0)
    return tf.stack([count, mean, squares, *ends])


class Moments(Accumulator):
    """`channels` is the size of the last axis, or None to take all the values together."""

    needs_no_graph = True

    def __init__(self, dtype: tf.DType, channels: int | None = None) -> None:
        # The half types are so coarse that a real spread can be one step.
        precision = np.finfo(dtype.as_numpy_dtype).eps if dtype in (tf.float32, tf.float64) else 0
        self._rounding = _ROUNDING_STEPS * float(precision)
        self._shape = () if channels is None else (channels,)
        # Squares are taken about the mean, since sums of squares lose a small spread around a large one.
        self._count, self._mean, self._squares = np.zeros((3, channels or 1))
        self._low, self._high = np.full(channels or 1, np.inf), np.full(channels or 1, -np.inf)

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        return [moments_of(tf.reshape(values, [-1, len(self._count)]))]

    def summary_in_numpy(self, values: np.ndarray) -> list[np.ndarray]:
        values = values.astype(np.float64, copy=False)
        with np.errstate(over="ignore", invalid="ignore"):
            if not np.isfinite(total := values.sum()):
                total = (values := values[np.isfinite(values)]).sum()
            if not len(values):
                return [np.zeros(0)]
            about = values - (mean := total / len(values))
            return [
                np.array([len(values), mean, np.einsum("i,i", about, about), values.min(), values.max()])[
                    :, None
                ]
            ]

    def add(self, *summary: np.ndarray) -> None:
        if len(summary[0]):
            count, mean, squares, low, high = summary[0]
            share, shift = count / np.maximum(self._count + count, 1), mean - self._mean
            with np.errstate(over="ignore"):
                self._squares = self._squares + squares + shift * (shift * self._count * share)
            self._count, self._mean = self._count + count, self._mean + shift * share
            self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)

    def merge(self, later: Self) -> None:
        self.add(np.stack([later._count, later._mean, later._squares, later._low, later._high]))

    def result(self) -> Arrays | None:
        if not self._count.all():
            return None
        # Rounding, here or where the data was made, must not give a constant a spread.
        low, high = self._low, self._high
        are_whole = (low == np.floor(low)) & (high == np.floor(high))
        is_constant = (low == high) | (~are_whole & (high <= low + self._rounding * np.abs(low)))
        found = {
            "mean": np.where(is_constant, low, self._mean),
            "stddev": np.where(is_constant, 0, np.sqrt(self._squares / self._count)),
            "min": low,
            "max": np.where(is_constant, low, high),
        }
        return {name: each.reshape(self._shape) for name, each in found.items()}
