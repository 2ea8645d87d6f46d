"""Exact counts of strings or integers."""

from collections import Counter
from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.errors import DataError
from tfgraph.limits import Limits

# A long string counts as one more value for each of so many bytes.
_BYTES_OF_A_VALUE = 128


class Counts(Accumulator):
    """It gives the values by falling count, with ties in ascending order."""

    def __init__(self, dtype: tf.DType, limits: Limits, top_k: int | None, min_count: int) -> None:
        self._dtype, self._limits, self._top_k, self._min_count = dtype, limits, top_k, min_count
        self._counts: Counter[bytes | int] = Counter()
        self._bytes = 0

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        found = tf.unique_with_counts(tf.reshape(tf.cast(values, self._dtype), [-1]), tf.int64)
        return [found.y, found.count]

    def add(self, *summary: np.ndarray) -> None:
        self._absorb(dict(zip(summary[0].tolist(), summary[1].tolist(), strict=True)))

    def merge(self, later: Self) -> None:
        self._absorb(later._counts)

    def _absorb(self, counts: dict[bytes | int, int]) -> None:
        new = [each for each in counts if each not in self._counts]
        self._bytes += sum(len(each) for each in new if isinstance(each, bytes))
        if len(self._counts) + len(new) + self._bytes // _BYTES_OF_A_VALUE > self._limits.distinct_values:
            raise DataError(
                f"has a number of distinct values {self._limits.exceeded('distinct_values')} Otherwise use Hash, "
                "which needs no vocabulary."
            )
        self._counts.update(counts)

    def result(self) -> Arrays | None:
        if not self._counts:
            return None
        frequent = sorted(value for value, count in self._counts.items() if count >= self._min_count)
        if not frequent:
            raise DataError(
                f"has no value that occurs {self._min_count} times, so all would be unknown. Lower min_count to "
                f"{max(self._counts.values())} or less."
            )
        # The sort is stable, also in reverse.
        values = sorted(frequent, key=self._counts.__getitem__, reverse=True)[: self._top_k]
        return {"values": np.array(values, self._dtype.as_numpy_dtype)}
