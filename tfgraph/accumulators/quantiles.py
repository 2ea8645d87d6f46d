"""Ranks in bounded memory: exact for few distinct values, and close to it for many.

A level is sorted values with weights. Two of one height merge into the next, as a binary counter carries. One
that outgrows the capacity is thinned, which moves a rank by at most a share of 1 / capacity. So after n values,
the error is about log2(n / capacity) / capacity at worst.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays


class Weighted(NamedTuple):
    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, parts: list["Weighted"]) -> "Weighted":
        """Sorted, with each value once."""
        values, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
        order = np.argsort(values, kind="stable")
        values = values[order]
        firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        return cls(values[firsts], np.add.reduceat(weights[order], firsts))

    def thinned(self, capacity: int) -> "Weighted":
        """Runs of about equal weight each become their median. Both ends stay as they are."""
        if len(self.values) <= capacity:
            return self
        upto = self.weights.cumsum()
        runs = ((upto - self.weights / 2) * (capacity / upto[-1])).astype(np.int64)
        runs[0], runs[-1] = -1, capacity
        weights = np.add.reduceat(self.weights, np.flatnonzero(np.append(True, runs[1:] != runs[:-1])))
        return Weighted(self.values[np.searchsorted(upto, weights.cumsum() - weights // 2)], weights)


class Quantiles(Accumulator):
    """It gives the edges of `buckets` buckets of equal weight."""

    needs_no_graph = True

    def __init__(self, buckets: int, capacity: int = 2**16) -> None:
        self._buckets, self._capacity = buckets, capacity
        self._fresh: list[Weighted] = []
        self._levels: dict[int, Weighted] = {}
        # The most by which thinning has moved a rank.
        self.rank_error = 0

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        values = tf.reshape(comparable(values), [-1])
        if values.dtype.is_floating:
            values = tf.boolean_mask(values, tf.math.is_finite(values))
        found = tf.unique_with_counts(values, tf.int64)
        return [found.y, found.count]

    def summary_in_numpy(self, values: np.ndarray) -> Sequence[np.ndarray]:
        is_wide = tf.as_dtype(values.dtype).is_floating or values.dtype == np.uint64
        values = values.astype(np.float64 if is_wide else np.int64, copy=False)
        return np.unique(values[np.isfinite(values)] if is_wide else values, return_counts=True)

    def add(self, *summary: np.ndarray) -> None:
        if len(summary[0]):
            self._fresh.append(Weighted(*summary))
        if len(self._fresh) > 64 or sum(len(each.values) for each in self._fresh) > self._capacity:
            self._carry(0, Weighted.joined(self._fresh))
            self._fresh = []

    def _carry(self, height: int, level: Weighted) -> None:
        while height in self._levels:
            height, level = height + 1, Weighted.joined([self._levels.pop(height), level])
        if len(level.values) > self._capacity:
            self.rank_error += int(level.weights.sum()) // self._capacity + 1
        self._levels[height] = level.thinned(self._capacity)

    def merge(self, later: Self) -> None:
        self.rank_error += later.rank_error
        for height, level in sorted(later._levels.items()):
            self._carry(height, level)
        for each in later._fresh:
            self.add(*each)

    def ranks(self) -> Weighted:
        parts = [*self._levels.values(), *self._fresh]
        return Weighted.joined(parts) if parts else Weighted(np.zeros(0, np.int64), np.zeros(0, np.int64))

    def result(self) -> Arrays | None:
        values, weights = self.ranks()
        if not len(values):
            return None
        below, total = weights.cumsum() - weights, int(weights.sum())
        needed = [-(-total * k // self._buckets) for k in range(1, self._buckets)]
        edges = np.unique(values[np.minimum(np.searchsorted(below, needed), len(values) - 1)])
        return {"edges": edges[edges > values[0]]}


def comparable(values: tf.Tensor) -> tf.Tensor:
    """In a type that keeps their order: int64 where that holds them, since float64 would round large ones."""
    return tf.cast(values, tf.float64 if values.dtype.is_floating or values.dtype == tf.uint64 else tf.int64)
