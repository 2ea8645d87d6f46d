"""The streaming pass behind a profile."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.graph.traced import plain
from tfgraph.profiling.stats import HASH_BUCKETS, FeatureProfile, Profile
from tfgraph.runtime.preprocessor import Pipeline
from tfgraph.runtime.rescue import python_errors
from tfgraph.schema import Feature, Schema
from tfgraph.sources.files import Files
from tfgraph.sources.source import Source, as_source

_BATCH_BYTES = 2**23
_BATCH_ROWS = 4096
# Enough of a string to tell categories apart, without hashing whole images.
_HASHED_BYTES = 256


def profile(
    source: Source | Files, *, records: int | None = None, progress: Callable[[int], None] | None = None
) -> Profile:
    """Reads a source once, or its first `records`, in memory that does not grow with the data.

    `progress` is called with the number of records read since its last call.
    """
    source = as_source(source)
    lists = source.schema.sequence_keys
    # Every feature is read as a list, so that a record unlike the sample is counted and not refused.
    relaxed = {
        key: Feature(each.dtype, (None, None) if key in lists else (None,))
        for key, each in source.schema.items()
    }
    features = {
        key: FeatureProfile(
            each.dtype.name,
            step_lengths=Counter() if key in lists else None,
            hashes=[0] * HASH_BUCKETS if each.dtype == tf.string else None,
        )
        for key, each in relaxed.items()
    }
    rows = max(
        1, min(_BATCH_ROWS, int(_BATCH_BYTES / source._reader.mean_record_bytes), records or _BATCH_ROWS)
    )
    # A source with no features still has records to count.
    schema = Schema(relaxed or {"": Feature(tf.int64, (None,))}, lists)
    batches = Pipeline().compile(schema).dataset(source, batch_size=rows).map(plain(_numbers)).prefetch(1)
    found = Profile(0, features)
    with python_errors():
        for batch in batches:
            for key, parts in batch.items():
                lengths, *rest = (np.asarray(each) for each in parts)
                if key in features:
                    _add(features[key], lengths, rest)
            found.records += len(lengths)
            if progress:
                progress(len(lengths))
            if records is not None and found.records >= records:
                break
    return found


def _numbers(batch: dict[str, Any]) -> dict[str, tuple[Any, ...]]:
    """For each feature: its lengths on each axis, its numbers, and for strings their hash counts."""
    found = {}
    for key, ragged in batch.items():
        values = ragged.flat_values
        if values.dtype == tf.string:
            buckets = tf.strings.to_hash_bucket_fast(
                tf.strings.substr(values, 0, _HASHED_BYTES), HASH_BUCKETS
            )
            found[key] = (*ragged.nested_row_lengths(), tf.strings.length(values), buckets)
        else:
            found[key] = (*ragged.nested_row_lengths(), values)
    return found


def _count(counter: Counter[int], lengths: np.ndarray) -> None:
    found, times = np.unique(lengths, return_counts=True)
    counter.update(dict(zip(found.tolist(), times.tolist(), strict=True)))


def _add(feature: FeatureProfile, lengths: np.ndarray, rest: list[np.ndarray]) -> None:
    _count(feature.lengths, lengths)
    if feature.step_lengths is not None:
        _count(feature.step_lengths, rest.pop(0))
    feature.values.add(rest[0])
    if feature.hashes is not None:
        feature.hashes = (np.bincount(rest[1], minlength=HASH_BUCKETS) + feature.hashes).tolist()
