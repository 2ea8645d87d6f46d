"""Exact counts of strings or integers."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.errors import DataError
from tfgraph.limits import Limits

# A long string counts as one more value for each of so many bytes.
BYTES_OF_A_VALUE = 128


class Counts(Accumulator):
    """It gives the values by falling count, with ties in ascending order."""

    needs_no_graph = True

    def __init__(self, dtype: tf.DType, limits: Limits, top_k: int | None, min_count: int) -> None:
        self._dtype, self._limits, self._top_k, self._min_count = dtype, limits, top_k, min_count
        self._counts: Counter[bytes | int] = Counter()
        self._bytes = 0

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        found = tf.unique_with_counts(tf.reshape(tf.cast(values, self._dtype), [-1]), tf.int64)
        return [found.y, found.count]

    def summary_in_numpy(self, values: np.ndarray) -> Sequence[np.ndarray]:
        return np.unique(values.astype(np.int64, copy=False), return_counts=True)

    def add(self, *summary: np.ndarray) -> None:
        self._absorb(dict(zip(summary[0].tolist(), summary[1].tolist(), strict=True)))

    def merge(self, later: Self) -> None:
        self._absorb(later._counts)

    def _absorb(self, counts: dict[bytes | int, int]) -> None:
        new = counts.keys() - self._counts.keys() if self._counts else counts.keys()
        self._bytes += sum(map(len, new)) if self._dtype == tf.string else 0  # type: ignore[arg-type]
        if len(self._counts) + len(new) + self._bytes // BYTES_OF_A_VALUE > self._limits.distinct_values:
            raise DataError(
                f"has a number of distinct values {self._limits.exceeded('distinct_values')} Otherwise use Hash, "
                "which needs no vocabulary."
            )
        self._counts.update(counts)

    def result(self) -> Arrays | None:
        if not self._counts:
            return None
        counts = np.fromiter(self._counts.values(), np.int64, len(self._counts))
        given = list(self._counts)
        ascending = np.array(sorted(range(len(given)), key=given.__getitem__))
        frequent = ascending[counts[ascending] >= self._min_count]
        if not len(frequent):
            raise DataError(
                f"has no value that occurs {self._min_count} times, so all would be unknown. Lower min_count to "
                f"{max(self._counts.values())} or less."
            )
        kept = frequent[np.argsort(-counts[frequent], kind="stable")[: self._top_k]]
        return {"values": np.array(given, self._dtype.as_numpy_dtype)[kept], "counts": counts[kept]}
