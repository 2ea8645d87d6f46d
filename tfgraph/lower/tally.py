"""Counts for a Monitor, in the graph. One pass counts several batches, and gives a row for each."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.buckets import DBL_MAX, bucket_limits
from tfgraph.lower.batch import Batch
from tfgraph.lower.column import lengths_of, size_of, splits_of
from tfgraph.lower.deferred import Deferred
from tfgraph.lower.stages import Sealed
from tfgraph.lower.widths import static_widths
from tfgraph.monitor.monitor import FractionMeter, HistogramMeter, Meter
from tfgraph.plan import nodes
from tfgraph.plan.nodes import Node
from tfgraph.plan.program import Program, is_sealed

Tallies = dict[Meter, Any]

# Integers below this find their bucket in a table, which is several times faster than a search.
_TABLE_SIZE = 2**18


def histogram_meter(node: Node) -> HistogramMeter:
    assert isinstance(node.op, nodes.Observe)
    suffix = node.op.tag.rpartition("/")[2].removeprefix("values")
    non_finite = None if node.op.lengths else f"{node.outputs[0].key}/non_finite{suffix}"
    return HistogramMeter(node.op.tag, node.op.limits, non_finite)


def count_early(program: Program, counted: Sequence[Any]) -> tuple[Any, ...]:
    """One row for each of the histograms that a filter follows."""
    return tuple(
        _histogram(values, tf.stack([0, size_of(values)]), histogram_meter(node))
        for node, values in zip(program.counted_early, counted, strict=True)
    )


def count(program: Program, batch: Batch, bounds: Any, sealed: Sealed | None = None) -> Tallies:
    """`bounds` cuts `batch` into batches. Without `sealed`, every width must be static."""
    tallies: Tallies = {}
    for node in program.histograms:
        if node not in program.counted_early:
            column = batch[node.outputs[0]]
            meter = histogram_meter(node)
            tallies[meter] = _histogram(column.values, tf.gather(column.bounds(), bounds), meter)
    for flag in program.flags:
        column = batch[flag]
        records = tf.gather(column.bounds(), bounds)
        cut = _sums(tf.cast(column.values, tf.int64), records)
        tallies[FractionMeter(f"{flag.key}/truncated_fraction")] = _fraction(cut, lengths_of(records))
    for task in filter(is_sealed, program.observed_device):
        for position, value in task.inputs.items():
            column, widths = batch[value], static_widths(task, position)
            if isinstance(task.op, nodes.Densify):
                column = column.as_list(value.feature.shape)
                widths = sealed.widths[task.node.step, position] if sealed else widths
            if isinstance(column, Deferred):
                real = _sums(column.lengths(), bounds)
            else:
                real = lengths_of(tf.gather(column.bounds(), bounds))
            cells = lengths_of(bounds) * math.prod(widths)
            key = task.node.outputs[position * len(task.node.outputs) // len(task.node.inputs)].key
            tallies[FractionMeter(f"{key}/padding_fraction")] = _fraction(cells - real, cells)
    return tallies


def _sums(values: Any, bounds: Any) -> Any:
    return lengths_of(tf.gather(splits_of(values), bounds))


def _fraction(part: Any, whole: Any) -> Any:
    return tf.cast(tf.stack([part, whole], axis=1), tf.float64)


@cache
def _bucket_table(limits: tuple[float, ...] | None) -> np.ndarray:
    edges = bucket_limits(limits)[:-1]
    return np.searchsorted(edges, np.arange(_TABLE_SIZE), side="right").astype(np.int32)


def _histogram(values: Any, bounds: Any, meter: HistogramMeter) -> Any:
    edges = bucket_limits(meter.limits)
    values, bounds = values[bounds[0] : bounds[-1]], bounds - bounds[0]
    batches = tf.size(bounds) - 1
    # The number of the batch, for each value.
    starts = tf.scatter_nd(bounds[1:, None], tf.ones([batches], tf.int32), size_of(values)[None] + 1)
    owner = tf.cumsum(starts)[:-1]
    numbers = tf.cast(values, tf.float64)
    finite = tf.math.is_finite(numbers) if values.dtype.is_floating else None

    def reduced(op: Any, data: Any, neutral: float) -> Any:
        data = data if finite is None else tf.where(finite, data, tf.constant(neutral, tf.float64))
        # These ops give 0 for an empty batch, and nothing for empty ones at the end.
        found = tf.concat([op(data, owner), tf.zeros([batches], tf.float64)], 0)[:batches]
        return tf.where(lengths_of(bounds) > 0, found, tf.constant(neutral, tf.float64))

    def search() -> Any:
        return tf.searchsorted(tf.constant(edges[None, :-1]), numbers[None], side="right")[0]

    low, high = (
        reduced(tf.math.segment_min, numbers, DBL_MAX),
        reduced(tf.math.segment_max, numbers, -DBL_MAX),
    )
    moments = [reduced(tf.math.segment_sum, each, 0) for each in (numbers, numbers * numbers)]
    if values.dtype in (tf.int32, tf.int64):
        small = (tf.reduce_min(low) >= 0) & (tf.reduce_max(high) < _TABLE_SIZE)
        buckets = tf.cond(small, lambda: tf.gather(_bucket_table(meter.limits), values), search)
    else:
        buckets = search() if finite is None else tf.where(finite, search(), len(edges))
    # One more bucket takes the values that are not finite.
    counts = tf.raw_ops.RaggedBincount(
        splits=bounds, values=buckets, size=len(edges) + 1, weights=tf.zeros([0], tf.float64)
    )
    counts = tf.reshape(counts, [batches, len(edges) + 1])
    return tf.concat([counts[:, :-1], tf.stack([*moments, counts[:, -1], -low, high], axis=1)], axis=1)
