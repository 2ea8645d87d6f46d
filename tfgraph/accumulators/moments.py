"""The mean, the deviation and the range of each channel."""

from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays

# Floats that lie this many times their precision apart may differ by rounding alone.
_ROUNDING_STEPS = 4
# Those of no values, in the order that `moments_of` gives.
NO_MOMENTS = np.array([0, 0, 0, np.inf, -np.inf])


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


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Squares are taken about the mean, since sums of squares lose a small spread around a large one."""
    count, mean, squares, low, high = second
    share, shift = count / np.maximum(first[0] + count, 1), mean - first[1]
    with np.errstate(over="ignore"):
        squares = first[2] + squares + shift * (shift * first[0] * share)
    ends = np.minimum(first[3], low), np.maximum(first[4], high)
    return np.array([first[0] + count, first[1] + shift * share, squares, *ends])


def described(moments: np.ndarray, dtype: tf.DType) -> Arrays:
    """Rounding, here or where the data was made, must not give a constant a spread."""
    count, mean, squares, low, high = moments
    # The half types are so coarse that a real spread can be one step.
    precision = float(np.finfo(dtype.as_numpy_dtype).eps) if dtype in (tf.float32, tf.float64) else 0
    are_whole = (low == np.floor(low)) & (high == np.floor(high))
    is_constant = (low == high) | (~are_whole & (high <= low + _ROUNDING_STEPS * precision * np.abs(low)))
    return {
        "mean": np.where(is_constant, low, mean),
        "stddev": np.where(is_constant, 0, np.sqrt(squares / np.maximum(count, 1))),
        "min": low,
        "max": np.where(is_constant, low, high),
    }


class Moments(Accumulator):
    """`channels` is the size of the last axis, or None to take all the values together."""

    needs_no_graph = True

    def __init__(self, dtype: tf.DType, channels: int | None = None) -> None:
        self._dtype, self._shape = dtype, () if channels is None else (channels,)
        self._moments = np.tile(NO_MOMENTS[:, None], channels or 1)

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        return [moments_of(tf.reshape(values, [-1, self._moments.shape[1]]))]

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
            self._moments = merged(self._moments, summary[0])

    def merge(self, later: Self) -> None:
        self.add(later._moments)

    def result(self) -> Arrays | None:
        if not self._moments[0].all():
            return None
        return {
            name: each.reshape(self._shape) for name, each in described(self._moments, self._dtype).items()
        }
