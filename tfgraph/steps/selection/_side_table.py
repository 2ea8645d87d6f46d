"""A small table that is stored with the steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.step import storable
from tfgraph.errors import DataError, SchemaError, quote, suggest
from tfgraph.schema import Feature, Shape
from tfgraph.sources.read import read
from tfgraph.sources.source import Source


@storable
@dataclass(frozen=True, eq=False)
class SideColumn:
    """The fields of a Feature and of a Column. Its last row is an absent one, for a key that the table lacks."""

    dtype: tf.DType
    shape: Shape
    unit: str | None
    values: np.ndarray
    splits: tuple[np.ndarray, ...]
    present: np.ndarray

    @property
    def feature(self) -> Feature:
        return Feature(self.dtype, self.shape, optional=True, unit=self.unit)

    def column(self) -> Column:
        return Column(
            tf.constant(self.values, self.dtype),
            tuple(map(tf.constant, self.splits)),
            tf.constant(self.present),
        )


@storable
@dataclass(frozen=True, eq=False, repr=False)
class SideTable:
    keys: np.ndarray  # Strings or int64, each once.
    unit: str | None  # Theirs, if they are times.
    columns: Mapping[str, SideColumn]

    def __repr__(self) -> str:
        return f"<{len(self.keys)} rows>"


def bytes_in(array: np.ndarray) -> int:
    return array.nbytes + (sum(map(len, array.flat)) if array.dtype == object else 0)


def _features(source: Source, on: str, names: Sequence[str] | None) -> dict[str, Feature]:
    schema = source.schema
    for name in (each for each in (on, *(names or ())) if each not in schema):
        fix = " If its key has another name, pass on=." * (name == on)
        raise SchemaError(f"Lookup: the side table has no column {quote(name)}. {suggest(name, schema)}{fix}")
    if schema[on].shape or schema[on].dtype.is_floating:
        raise SchemaError(
            f"Lookup: the side table's {quote(on)} is {schema[on]}, but a key is one string or integer. Declare it "
            "as that in the schema= of tg.read."
        )
    return {name: replace(schema[name], optional=True) for name in dict.fromkeys([on, *(names or schema)])}


def _whole(source: Source, features: Mapping[str, Feature]) -> dict[str, Column]:
    parts, size = {name: [Column.absent(each, 0)] for name, each in features.items()}, 0
    for _, columns in source.as_arrays(features):
        if (size := size + sum(map(bytes_in, tf.nest.flatten(columns)))) > source.limits.side_table_bytes:
            raise DataError(
                f"Lookup: the side table has a size {source.limits.exceeded('side_table_bytes')} That goes to the "
                "tg.read of the side table. Otherwise, name fewer columns=."
            )
        for name, each in columns.items():
            parts[name].append(replace(each, values=tf.constant(each.values, features[name].dtype)))
    return {name: Column.joined(each) for name, each in parts.items()}


def side_table(table: object, on: str, names: Sequence[str] | None) -> SideTable:
    """Reads it at once. A row without a key can match nothing, and is left out."""
    source = table if isinstance(table, Source) else read(table)
    features = _features(source, on, names)
    with tf.device("CPU:0"):
        columns = _whole(source, features)
        rows = np.flatnonzero(np.asarray(columns[on].present))
        keys = np.asarray(columns[on].values)[rows].astype(
            object if features[on].dtype == tf.string else np.int64
        )
        _refuse_repeats(keys, on)
        stored = {}
        for name in names or [each for each in features if each != on]:
            own = features[name]
            found = columns[name].take(tf.constant(rows)).with_empty_rows(tf.constant(1, tf.int64), own.shape)
            values, *splits, present = map(np.asarray, tf.nest.flatten(found))
            stored[name] = SideColumn(own.dtype, own.shape, own.unit, values, tuple(splits), present)
    if not stored or not len(keys):
        raise DataError(
            f"Lookup: the side table has no {'row with a key' if stored else 'column but its key'}. Check it."
        )
    return SideTable(keys, features[on].unit, stored)


def _refuse_repeats(keys: np.ndarray, on: str) -> None:
    distinct, _, counts = map(np.asarray, tf.unique_with_counts(keys)) if len(keys) else (keys, keys, keys)
    if len(distinct) < len(keys):
        key = distinct[counts.argmax()]
        raise DataError(
            f"Lookup: {quote(key.decode(errors='replace') if isinstance(key, bytes) else str(key))} is the "
            f"{quote(on)} of {counts.max()} rows of the side table, so its columns are in doubt. Keep one of them."
        )
