"""The streaming pass behind a profile."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.graph_errors import python_errors
from tfgraph.profiling.distribution import Collector
from tfgraph.profiling.stats import HASH_BUCKETS, FeatureProfile, Profile
from tfgraph.schema import Feature
from tfgraph.sources.files import Files
from tfgraph.sources.opening import as_source
from tfgraph.sources.source import Source
from tfgraph.stream import tuned

# Enough of a string to tell categories apart, without hashing whole images.
_HASHED_BYTES = 256

Numbers = dict[str, tuple[tf.Tensor, ...]]


def profile(
    source: Source | Files | object,
    *,
    records: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Profile:
    """Reads a source once, in memory that does not grow with the data.

    Args:
        source: A `Source`, or whatever `read` takes.
        records: Stops after about this many.
        progress: Called with the number of records read since its last call.
    """
    source = as_source(source)
    scan = Scan(source)
    blocks = source.in_order(scan.relaxed, most_rows=records)
    with python_errors():
        for count, numbers in tuned(
            blocks.finish(lambda block: (block.batch.rows, scan.numbers(block.batch.columns)), parallel=1)
        ):
            scan.add(int(count), numbers)
            if progress:
                progress(int(count))
            if records is not None and scan.records >= records:
                break
    return scan.result()


class Scan:
    """A profile in the making. `numbers` condenses a block in the graph, and `add` counts that in Python."""

    def __init__(self, source: Source) -> None:
        lists = source.schema.sequence_keys
        # Every feature is read as a list, so that a record unlike the sample is counted and not refused.
        self.relaxed = {
            key: Feature(each.dtype, (None, None) if key in lists else (None,))
            for key, each in source.readable_features().items()
        }
        self.records = 0
        self._features = {
            key: FeatureProfile(
                each.dtype.name,
                step_lengths=Counter() if key in lists else None,
                hashes=[0] * HASH_BUCKETS if each.dtype == tf.string else None,
            )
            for key, each in self.relaxed.items()
        }
        self._collectors = {key: Collector() for key in self.relaxed}

    def numbers(self, columns: Mapping[int, Column]) -> Numbers:
        return {key: _numbers(columns[n].solid()) for n, key in enumerate(sorted(self.relaxed))}

    def add(self, records: int, numbers: Numbers) -> None:
        self.records += records
        for key, parts in numbers.items():
            _add(self._features[key], self._collectors[key], *map(np.asarray, parts))

    def result(self) -> Profile:
        for key, each in self._collectors.items():
            self._features[key].distribution = each.result()
        return Profile(self.records, self._features)


def _numbers(column: Column) -> tuple[tf.Tensor, ...]:
    """Its lengths on each axis, and its numbers. For strings: their sizes, and then each distinct one's details."""
    lengths, values = [column.lengths(axis) for axis in range(len(column.splits))], column.values
    if values.dtype != tf.string:
        return *lengths, tf.cast(values, tf.float32) if values.dtype == tf.bfloat16 else values
    hashes, positions, counts = tf.unique_with_counts(tf.bitcast(tf.fingerprint(values), tf.int64), tf.int64)
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(values)), positions, tf.size(hashes))
    starts = tf.gather(tf.strings.substr(values, 0, _HASHED_BYTES), firsts)
    buckets = tf.strings.to_hash_bucket_fast(starts, HASH_BUCKETS)
    return *lengths, tf.strings.length(values), buckets, hashes, starts, counts


def _distinct(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The finite ones in order, as int64 or float64, and their counts."""
    if numbers.dtype.kind in "iu" and numbers.size and numbers.min() >= 0 and numbers.max() < numbers.size:
        # Token ids repeat so often that counting them is faster than sorting.
        counts = np.bincount(numbers.astype(np.intp, copy=False))
        return np.flatnonzero(counts), counts[counts > 0]
    is_float = numbers.dtype.kind == "f"
    ordered, counts = np.unique(numbers[np.isfinite(numbers)] if is_float else numbers, return_counts=True)
    return ordered.astype(np.float64 if is_float or numbers.dtype == np.uint64 else np.int64), counts


def _count(counter: Counter[int], lengths: np.ndarray) -> None:
    found, times = _distinct(lengths)
    counter.update(dict(zip(found.tolist(), times.tolist(), strict=True)))


def _add(feature: FeatureProfile, collector: Collector, *arrays: np.ndarray) -> None:
    lengths, *rest = arrays
    _count(feature.lengths, lengths)
    if feature.step_lengths is not None:
        _count(feature.step_lengths, rest.pop(0))
    numbers, *strings = rest
    ordered, counts = _distinct(numbers)
    feature.values.non_finite += numbers.size - int(counts.sum())
    if not len(ordered):
        return
    feature.values._add_sorted(ordered.astype(np.float64), counts.astype(np.float64))
    if feature.hashes is None:
        collector.add_numbers(ordered, counts)
    else:
        buckets, hashes, starts, times = strings
        collector.add_ranks(ordered, counts)
        collector.add_strings(hashes, starts.copy(), times)
        feature.hashes = (
            np.bincount(buckets, times, HASH_BUCKETS).astype(np.int64) + feature.hashes
        ).tolist()
