"""What a Monitor counts, in the graph. One pass counts several batches, and gives a row for each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.buckets import DBL_MAX, bucket_limits
from tfgraph.columns.column import lengths_of, size_of, sums_between
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.densify import Kernels
from tfgraph.monitor.lengths import fine_limits
from tfgraph.native import ops
from tfgraph.schema import Shape
from tfgraph.tensors import Size

# By tag: float64 rows, whose meaning is their metric's.
Tallies: TypeAlias = dict[str, tf.Tensor]

# Integers below this find their bucket in a table, which is several times faster than a search.
_TABLE_SIZE = 2**18


@dataclass(frozen=True)
class HistogramMetric:
    """Its row is the bucket counts, the sum, the sum of squares and the non-finite count, then -min and max."""

    tag: str
    limits: tuple[float, ...] | None
    non_finite_tag: str | None  # None for lengths, which are always finite.

    @property
    def of_lengths(self) -> bool:
        return self.non_finite_tag is None

    @property
    def counted_limits(self) -> tuple[float, ...] | None:
        """Those of the buckets in its row."""
        return fine_limits(self.limits) if self.of_lengths else self.limits

    def count(self, columns: Sequence[AnyColumn], bounds: tf.Tensor, kernels: Kernels) -> tf.Tensor:
        """Takes a list of numbers for each record."""
        numbers = columns[0].solid()
        bounds = tf.gather(numbers.bounds(), bounds)
        if kernels is Kernels.NATIVE:
            return ops.histogram(numbers.values, bounds, bucket_limits(self.counted_limits)[:-1])
        return _histogram(numbers.values, bounds, self)

    def combine(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.concatenate([rows[:, :-2].sum(axis=0), rows[:, -2:].max(axis=0, initial=-np.inf)])


@dataclass(frozen=True)
class FlagMetric:
    """The share of the records whose flag is set. Its row is a part and the whole."""

    tag: str
    _: KW_ONLY
    # The scalar that it adds to, if several metrics share one. Only one of them then counts the whole.
    shown: str | None = None
    counts_whole: bool = True

    def count(self, columns: Sequence[AnyColumn], bounds: tf.Tensor, kernels: Kernels) -> tf.Tensor:
        flags = columns[0].solid()
        records = tf.gather(flags.bounds(), bounds)
        return _fraction(
            sums_between(tf.cast(flags.values, tf.int64), records),
            lengths_of(records) * int(self.counts_whole),
        )

    def combine(self, rows: np.ndarray) -> np.ndarray:
        return rows.sum(axis=0)


@dataclass(frozen=True)
class PaddingMetric(FlagMetric):
    """The share of the cells that are padding."""

    # The feature's before the padding. None if it is packed, and so a list already.
    shape: Shape | None
    widths: Shape

    def count(self, columns: Sequence[AnyColumn], bounds: tf.Tensor, kernels: Kernels) -> tf.Tensor:
        """Takes the feature and, unless all are known, its widths in the one batch."""
        lists = columns[0] if self.shape is None else columns[0].as_list(self.shape)
        widths: Sequence[Size] = (
            columns[1].solid().widths(self.widths) if None in self.widths else self.widths
        )
        cells = lengths_of(bounds) * math.prod(tf.cast(width, tf.int64) for width in widths)
        return _fraction(cells - sums_between(lists.item_counts(), bounds), cells)


Metric: TypeAlias = HistogramMetric | FlagMetric


def _fraction(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.stack([part, whole], axis=1), tf.float64)


@cache
def _bucket_table(limits: tuple[float, ...] | None) -> np.ndarray:
    edges = bucket_limits(limits)[:-1]
    return np.searchsorted(edges, np.arange(_TABLE_SIZE), side="right").astype(np.int32)


def _histogram(values: tf.Tensor, bounds: tf.Tensor, metric: HistogramMetric) -> tf.Tensor:
    edges = bucket_limits(metric.counted_limits)
    values, bounds = values[bounds[0] : bounds[-1]], bounds - bounds[0]
    batches = tf.size(bounds) - 1
    # The number of the batch, for each value.
    starts = tf.scatter_nd(bounds[1:, None], tf.ones([batches], tf.int32), size_of(values)[None] + 1)
    owner = tf.cumsum(starts)[:-1]
    numbers = tf.cast(values, tf.float64)
    finite = tf.math.is_finite(numbers) if values.dtype.is_floating else None

    def reduced(op: Callable[..., tf.Tensor], data: tf.Tensor, neutral: float) -> tf.Tensor:
        data = data if finite is None else tf.where(finite, data, tf.constant(neutral, tf.float64))
        # These ops give 0 for an empty batch, and nothing for empty ones at the end.
        found = tf.concat([op(data, owner), tf.zeros([batches], tf.float64)], 0)[:batches]
        return tf.where(lengths_of(bounds) > 0, found, tf.constant(neutral, tf.float64))

    def search() -> tf.Tensor:
        return tf.searchsorted(tf.constant(edges[None, :-1]), numbers[None], side="right")[0]

    low, high = (
        reduced(tf.math.segment_min, numbers, DBL_MAX),
        reduced(tf.math.segment_max, numbers, -DBL_MAX),
    )
    moments = [reduced(tf.math.segment_sum, each, 0) for each in (numbers, numbers * numbers)]
    if values.dtype in (tf.int32, tf.int64):
        small = (tf.reduce_min(low) >= 0) & (tf.reduce_max(high) < _TABLE_SIZE)
        buckets = tf.cond(small, lambda: tf.gather(_bucket_table(metric.counted_limits), values), search)
    else:
        buckets = search() if finite is None else tf.where(finite, search(), len(edges))
    # One more bucket takes the values that are not finite.
    counts = tf.raw_ops.RaggedBincount(
        splits=bounds, values=buckets, size=len(edges) + 1, weights=tf.zeros([0], tf.float64)
    )
    counts = tf.reshape(counts, [batches, len(edges) + 1])
    return tf.concat([counts[:, :-1], tf.stack([*moments, counts[:, -1], -low, high], axis=1)], axis=1)
