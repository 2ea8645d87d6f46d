"""A profile in the making."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, size_of
from tfgraph.errors import quote
from tfgraph.notices import warn
from tfgraph.profiling.distribution import Collector
from tfgraph.profiling.feature import HASH_BUCKETS, FeatureProfile
from tfgraph.profiling.joint import JointCollector, Together, groups_of
from tfgraph.profiling.stats import Profile
from tfgraph.schema import Feature
from tfgraph.sources.source import Source
from tfgraph.tensors import Nest

# Enough of a string to tell categories apart, without hashing whole images.
_HASHED_BYTES = 256

Numbers = dict[str, tuple[tf.Tensor, ...]]


class Counts:
    """It counts in Python what `condensed` has made of each block in the graph."""

    def __init__(self, features: Mapping[str, Feature], together: Together | None) -> None:
        self.records = 0
        self._features = {
            key: FeatureProfile(
                each.dtype.name,
                step_lengths=Counter() if each.shape[1:] else None,
                hashes=[0] * HASH_BUCKETS if each.dtype == tf.string else None,
                unit=each.unit,
            )
            for key, each in features.items()
        }
        self._collectors = {key: Collector() for key in features}
        self._groups = [] if together is None else list(map(JointCollector, groups_of(together, features)))

    def add(self, records: int, numbers: Numbers) -> None:
        self.records += records
        for key, parts in numbers.items():
            _add(self._features[key], self._collectors[key], *map(np.asarray, parts))
        for group in self._groups:
            group.add([np.asarray(numbers[key][0]) for key in group.joint.keys])

    @property
    def grouped(self) -> list[str]:
        return list(dict.fromkeys(key for group in self._groups for key in group.joint.keys))

    def merge(self, share: "Share") -> None:
        self.records += share.counts.records
        for key, later in share.counts._features.items():
            self._collectors[key].merge(share.counts._collectors[key])
            own = self._features[key]
            own.values.merge(later.values)
            own.lengths.update(later.lengths)
            if own.step_lengths is not None:
                own.step_lengths.update(later.step_lengths)
            if own.hashes and later.hashes:
                own.hashes = np.add(own.hashes, later.hashes).tolist()
        for group in self._groups:
            for lengths in share.lengths:
                group.add([lengths[key] for key in group.joint.keys])

    def result(self) -> Profile:
        for key, each in self._collectors.items():
            self._features[key].distribution = each.result()
        for key in self.grouped:
            if self._features[key].hashes and max(self._features[key].lengths, default=0) == 1:
                warn(
                    f"{quote(key)} is one string in each record, so the advice is not in tokens. Pass the "
                    "pipeline that splits it, with pipeline= (--pipeline)."
                )
        return Profile(self.records, self._features, [group.joint for group in self._groups])


class Share(NamedTuple):
    """What a worker has counted. A joint sample goes by the records' positions, so the client takes that."""

    counts: Counts
    # For each block, the lengths of the features that are in a group.
    lengths: list[dict[str, np.ndarray]]

    @classmethod
    def of(cls, features: Mapping[str, Feature], grouped: Sequence[str], blocks: Iterable[Nest]) -> "Share":
        share = cls(Counts(features, None), [])
        for records, numbers in blocks:
            share.counts.add(int(records), numbers)
            share.lengths.append({key: np.asarray(numbers[key][0]) for key in grouped})
        return share


def as_lists(source: Source) -> dict[str, Feature]:
    """Every feature is read as a list, so that a record unlike the sample is counted and not refused."""
    lists = source.schema.sequence_keys
    return {
        key: Feature(each.dtype, (None, None) if key in lists else (None,), unit=each.unit)
        for key, each in source.readable_features().items()
    }


def of_columns(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, Numbers]:
    return size_of(ids), {key: condensed(each.solid()) for key, each in columns.items()}


def condensed(column: Column) -> tuple[tf.Tensor, ...]:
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
