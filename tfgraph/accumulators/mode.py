"""The commonest value."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.counts import Counts
from tfgraph.errors import DataError
from tfgraph.limits import Limits


class Mode(Counts):
    """Of tied values it gives the smallest. NaN and infinity do not count."""

    def __init__(self, dtype: tf.DType, limits: Limits) -> None:
        wide = dtype if dtype == tf.string else tf.float64 if dtype.is_floating else tf.int64
        super().__init__(wide, limits, top_k=1, min_count=1)
        self._own_dtype = dtype.as_numpy_dtype

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        if values.dtype.is_floating:
            values = tf.reshape(tf.cast(values, tf.float64), [-1])
            values = tf.boolean_mask(values, tf.math.is_finite(values))
        return super().summary(values)

    def summary_in_numpy(self, values: np.ndarray) -> Sequence[np.ndarray]:
        values = values.astype(self._dtype.as_numpy_dtype, copy=False)
        return np.unique(
            values[np.isfinite(values)] if self._dtype.is_floating else values, return_counts=True
        )

    def _absorb(self, counts: dict[bytes | int, int]) -> None:
        try:
            super()._absorb(counts)
        except DataError:
            raise DataError(
                f"has a number of distinct values {self._limits.exceeded('distinct_values')} Otherwise give Fill a "
                'value, or for numbers using="median".'
            ) from None

    def result(self) -> Arrays | None:
        if not self._counts:
            return None
        most = max(self._counts.values())
        tied = np.array(
            [each for each, count in self._counts.items() if count == most], self._dtype.as_numpy_dtype
        )
        # Counted as int64, a large uint64 is negative.
        own = tied.astype(self._own_dtype) if self._dtype == tf.int64 else tied
        return {"mode": np.array(own.min(), own.dtype)}
