"""The streaming pass behind a profile."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.graph_errors import python_errors
from tfgraph.profiling.stats import HASH_BUCKETS, FeatureProfile, Profile
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.files import Files
from tfgraph.sources.opening import as_source
from tfgraph.sources.source import Source
from tfgraph.stream import tuned

# Enough of a string to tell categories apart, without hashing whole images.
_HASHED_BYTES = 256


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
    lists = source.schema.sequence_keys
    # Every feature is read as a list, so that a record unlike the sample is counted and not refused.
    relaxed = {
        key: Feature(each.dtype, (None, None) if key in lists else (None,))
        for key, each in source.readable_features().items()
    }
    features = {
        key: FeatureProfile(
            each.dtype.name,
            step_lengths=Counter() if key in lists else None,
            hashes=[0] * HASH_BUCKETS if each.dtype == tf.string else None,
        )
        for key, each in relaxed.items()
    }

    def numbers(block: Block) -> tuple[tf.Tensor, dict[str, tuple[tf.Tensor, ...]]]:
        columns = block.batch.columns
        return block.batch.rows, {key: _numbers(columns[n].solid()) for n, key in enumerate(sorted(relaxed))}

    blocks = source.in_order(relaxed, most_rows=records)
    found = Profile(0, features)
    with python_errors():
        for count, columns in tuned(blocks.finish(numbers, parallel=1)):
            for key, parts in columns.items():
                _add(features[key], *map(np.asarray, parts))
            found.records += int(count)
            if progress:
                progress(int(count))
            if records is not None and found.records >= records:
                break
    return found


def _numbers(column: Column) -> tuple[tf.Tensor, ...]:
    """Its lengths on each axis, its numbers, and for strings their hash buckets."""
    lengths, values = [column.lengths(axis) for axis in range(len(column.splits))], column.values
    if values.dtype != tf.string:
        return *lengths, values
    buckets = tf.strings.to_hash_bucket_fast(tf.strings.substr(values, 0, _HASHED_BYTES), HASH_BUCKETS)
    return *lengths, tf.strings.length(values), buckets


def _count(counter: Counter[int], lengths: np.ndarray) -> None:
    found, times = np.unique(lengths, return_counts=True)
    counter.update(dict(zip(found.tolist(), times.tolist(), strict=True)))


def _add(feature: FeatureProfile, *arrays: np.ndarray) -> None:
    lengths, *rest = arrays
    _count(feature.lengths, lengths)
    if feature.step_lengths is not None:
        _count(feature.step_lengths, rest.pop(0))
    feature.values.add(rest[0])
    if feature.hashes is not None:
        feature.hashes = (np.bincount(rest[1], minlength=HASH_BUCKETS) + feature.hashes).tolist()
