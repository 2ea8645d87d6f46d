"""The streaming pass behind a profile."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, size_of
from tfgraph.errors import SchemaError, quote
from tfgraph.graph.traced import no_autograph
from tfgraph.graph_errors import python_errors
from tfgraph.notices import warn
from tfgraph.pipeline.pipeline import Pipeline
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.profiling.distribution import Collector
from tfgraph.profiling.feature import HASH_BUCKETS, FeatureProfile
from tfgraph.profiling.joint import JointCollector, Together, groups_of
from tfgraph.profiling.stats import Profile
from tfgraph.profiling.unpadded import Unpadded
from tfgraph.schema import Feature
from tfgraph.sources.files.names import Files
from tfgraph.sources.read import as_source, read
from tfgraph.sources.source import Source
from tfgraph.tensors import AnyTensor, Nest

# Enough of a string to tell categories apart, without hashing whole images.
_HASHED_BYTES = 256

Numbers = dict[str, tuple[tf.Tensor, ...]]


def profile(
    source: Source | Files | object,
    *,
    pipeline: Pipeline | Preprocessor | None = None,
    together: Together | None = None,
    records: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> Profile:
    """Reads a source once, in memory that does not grow with the data.

    Args:
        source: A `Source`, or whatever `read` takes.
        pipeline: Profiles the features as its evaluation steps leave them before the first `Pad` or `Pack`,
            without a `Truncate` that comes last. A `Pipeline` is fitted first, in passes of its own.
        together: The keys that share one `Pad` or `Pack`, or several lists of them. They get joint advice.
            By default, those of the pipeline's `Pack` or `Buckets` do.
        records: Stops after about this many.
        progress: Called with the number of records read since its last call.
    """
    counts, blocks = (
        _of_stored(as_source(source), together, records)
        if pipeline is None
        else _of_pipeline(*_compiled(pipeline, source, records), together, records)
    )
    with python_errors():
        for count, numbers in blocks:
            counts.add(int(count), numbers)
            if progress:
                progress(int(count))
            if records is not None and counts.records >= records:
                break
    return counts.result()


class Counts:
    """A profile in the making. `_numbers` condenses a block in the graph, and `add` counts that in Python."""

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

    def result(self) -> Profile:
        for key, each in self._collectors.items():
            self._features[key].distribution = each.result()
        for key in dict.fromkeys(key for group in self._groups for key in group.joint.keys):
            if self._features[key].hashes and max(self._features[key].lengths, default=0) == 1:
                warn(
                    f"{quote(key)} is one string in each record, so the advice is not in tokens. Pass the "
                    "pipeline that splits it, with pipeline= (--pipeline)."
                )
        return Profile(self.records, self._features, [group.joint for group in self._groups])


class Scan(Counts):
    """Of the stored features."""

    def __init__(self, source: Source, together: Together | None = None) -> None:
        lists = source.schema.sequence_keys
        # Every feature is read as a list, so that a record unlike the sample is counted and not refused.
        self.relaxed = {
            key: Feature(each.dtype, (None, None) if key in lists else (None,), unit=each.unit)
            for key, each in source.readable_features().items()
        }
        super().__init__(self.relaxed, together)

    def numbers(
        self, columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor
    ) -> tuple[tf.Tensor, Numbers]:
        return size_of(ids), {key: _numbers(columns[key].solid()) for key in self.relaxed}


def _of_stored(
    source: Source, together: Together | None, records: int | None
) -> tuple[Counts, Iterable[Nest]]:
    scan = Scan(source, together)
    return scan, source.scan(source.request(scan.relaxed, records), scan.numbers)


def _compiled(pipeline: object, files: object, records: int | None) -> tuple[Preprocessor, Source]:
    if isinstance(pipeline, Preprocessor):
        return pipeline, files if isinstance(files, Source) else read(files, schema=pipeline.schema)
    if not isinstance(pipeline, Pipeline):
        raise SchemaError(
            f"pipeline= takes a Pipeline or a Preprocessor, not a {type(pipeline).__name__}. Put steps in "
            "tg.Pipeline(...), and open a saved one with tg.load."
        )
    source = as_source(files)
    return pipeline.fit(source, records=records, limits=source.limits), source


def _of_pipeline(
    prep: Preprocessor, source: Source, together: Together | None, records: int | None
) -> tuple[Counts, tf.data.Dataset]:
    rows = Unpadded(prep)
    counts = Counts(rows.features, rows.grouped if together is None and rows.grouped[1:] else together)

    def condensed(batch: Mapping[str, AnyTensor]) -> tuple[tf.Tensor, Numbers]:
        columns = rows.as_lists(batch)
        return next(iter(columns.values())).rows, {key: _numbers(each) for key, each in columns.items()}

    return counts, rows.batches(source, records).map(no_autograph(condensed)).prefetch(1)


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
