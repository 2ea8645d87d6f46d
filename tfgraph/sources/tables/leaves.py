"""An Arrow column may nest structs and lists. Each plain type at the bottom of it, a leaf, is one feature."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Shape
from tfgraph.sources.tables.times import unit_of

# By position in a piece: why a row is bad, with the fix.
Problems: TypeAlias = dict[int, str]

LEAVE_OUT = "Leave that column out with Select, or correct the data."
NAMED_TWICE = "is the name of two columns. Rename one, or leave them out with Select."


class Leaf:
    """Flat values, and for each level of lists their lengths. An absent row has no list or value.

    Only a value inside a list may be null. Strings may be in a dictionary.
    """

    def __init__(
        self,
        values: pa.Array,
        lengths: list[np.ndarray],
        present: np.ndarray,
        problems: Problems | None = None,
    ) -> None:
        """Scalars may be given with a null for each absent row."""
        self.lengths, self.present, self.problems = lengths, present, problems or {}
        # Leaving the nulls out takes time, which a column of scalars seldom needs to spend.
        self.stored = values
        self.unit: str | None = None  # Of a time, as it is stored.

    @property
    def values(self) -> pa.Array:
        if self.stored.null_count and not self.lengths:
            self.stored = _only(self.stored, self.present)
        return self.stored

    @values.setter
    def values(self, values: pa.Array) -> None:
        self.stored = values

    @classmethod
    def absent(cls, rows: int) -> "Leaf":
        return cls(pa.nulls(0), [], np.zeros(rows, bool))

    def rows_of(self, level: int, positions: np.ndarray) -> np.ndarray:
        """The rows that hold these lists of `level`. The values are one level below the last lists."""
        for lengths in reversed(self.lengths[:level]):
            positions = np.searchsorted(lengths.cumsum(), positions, side="right")
        return np.flatnonzero(self.present)[positions]

    def blame(self, level: int, positions: np.ndarray, causes: list[str] | str) -> None:
        if len(positions):
            for number, row in enumerate(self.rows_of(level, positions).tolist()):
                self.problems.setdefault(row, causes if isinstance(causes, str) else causes[number])


class Untyped(NamedTuple):
    """A column that shows no type, since it has no values."""

    shape: Shape = ()
    is_absent: bool = True  # Otherwise it holds only words such as NA, which are values among other words.


class Path(NamedTuple):
    """The way from a column to one of its leaves."""

    column: int
    fields: tuple[int, ...]  # One for each struct on the way.
    feature: Feature | Untyped
    problem: str = ""


def flags(array: pa.Array) -> np.ndarray:
    if pa.types.is_boolean(array.type) and len(array) and not array.null_count:
        # This is many times faster than pyarrow's own way.
        bits = np.frombuffer(array.buffers()[1], np.uint8, offset=array.offset // 8)
        return np.unpackbits(bits, count=array.offset % 8 + len(array), bitorder="little")[
            array.offset % 8 :
        ].view(bool)
    found: np.ndarray = array.to_numpy(zero_copy_only=False)
    return found


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and hasattr(kind, "value_type"))


def is_text(kind: pa.DataType) -> bool:
    is_flat = not (pa.types.is_primitive(kind) or pa.types.is_nested(kind))
    return is_flat and any(word in str(kind) for word in ("string", "binary"))


def is_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Without the wrappings that change no value."""
    if isinstance(kind, pa.FixedShapeTensorType):
        inner = kind.value_type
        for axis in reversed(_axes(kind)):
            inner = pa.list_(inner, kind.shape[axis])
        return inner if kind.shape else kind.storage_type
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if pa.types.is_map(kind):
        return pa.list_(pa.struct([("key", kind.key_type), ("value", kind.item_type)]))
    is_encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return _plain_type(kind.value_type) if is_encoded else kind


def _axes(kind: pa.FixedShapeTensorType) -> list[int]:
    """For each axis of the tensor, the one along which it is stored."""
    return list(kind.permutation or range(len(kind.shape)))


def _as_lists(tensors: pa.FixedShapeTensorArray) -> pa.Array:
    kind, rows = tensors.type, tensors.storage
    order = np.arange(rows.type.list_size).reshape(kind.shape).transpose(_axes(kind))
    positions = (rows.offset + np.arange(len(rows)))[:, None] * order.size + order.ravel()
    values = (
        rows.values.take(positions.ravel())
        if kind.permutation
        else rows.values[rows.offset * order.size :][: positions.size]
    )
    for size in order.shape[:0:-1]:
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return pa.FixedSizeListArray.from_arrays(
        values, order.shape[0], mask=rows.is_null() if rows.null_count else None
    )


def _plain(array: pa.Array) -> pa.Array:
    if pa.types.is_primitive(array.type):
        return array
    if isinstance(array, pa.FixedShapeTensorArray) and array.type.shape and all(array.type.shape):
        return _as_lists(array)
    if pa.types.is_run_end_encoded(array.type):
        # Strings become a dictionary, since they may be far larger without it.
        runs = np.searchsorted(flags(array.run_ends), array.offset + np.arange(len(array)), "right")
        first, values = runs[0] if len(runs) else 0, array.values
        used = values[first : runs.max(initial=-1) + 1]
        return _plain(pa.DictionaryArray.from_arrays((runs - first).astype(np.int32), used))
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    if pa.types.is_map(array.type):
        return array.cast(_plain_type(array.type))
    if not pa.types.is_dictionary(array.type):
        return array
    entries = _plain(array.dictionary)
    if not is_text(entries.type) or pa.types.is_dictionary(entries.type):
        return _plain(array.dictionary_decode())
    # Strings stay in their dictionary, since they may be far larger without it. Only indices are then null.
    indices = array.indices
    if entries.null_count:
        indices = pc.if_else(entries.is_valid().take(indices), indices, None)
    # This checks the indices, which a damaged Parquet file may have wrong.
    return pa.DictionaryArray.from_arrays(indices, entries)


def _dtype_of(kind: pa.DataType) -> tf.DType | None:
    # No number type holds a decimal exactly, so it comes as text.
    if is_text(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return tf.string
    if pa.types.is_temporal(kind):
        return None if pa.types.is_interval(kind) else tf.int64
    return tf.as_dtype(kind.to_pandas_dtype()) if pa.types.is_primitive(kind) else None


def paths_of(schema: pa.Schema, limits: Limits) -> dict[str, Path]:
    def descend(
        kind: pa.DataType, key: str, column: int, fields: tuple[int, ...], shape: Shape
    ) -> Iterator[tuple[str, Path]]:
        kind = _plain_type(kind)
        if len(fields) + len(shape) > limits.nesting:
            raise DataError(f"{quote(key)} is nested to a depth {limits.exceeded('nesting')}")
        if pa.types.is_struct(kind):
            for number, each in enumerate(kind):
                yield from descend(each.type, f"{key}.{each.name}", column, (*fields, number), shape)
        elif _is_list(kind):
            yield from descend(
                kind.value_type, key, column, fields, (*shape, getattr(kind, "list_size", None))
            )
        elif (dtype := _dtype_of(kind)) is None:
            yield (
                key,
                Path(
                    column, fields, Untyped(), f"has the type {kind}, which no tensor can hold. {LEAVE_OUT}"
                ),
            )
        else:
            feature = Feature(dtype, shape, unit=unit_of(kind, schema.field(column)))
            yield key, Path(column, fields, Untyped(shape) if pa.types.is_null(kind) else feature)

    paths: dict[str, Path] = {}
    for number, each in enumerate(schema):
        for key, path in descend(each.type, each.name, number, (), ()):
            paths[key] = path._replace(problem=NAMED_TWICE) if key in paths else path
    return paths


def refused(rows: int, problem: str) -> Leaf:
    """Of a column that no row can give."""
    return Leaf(pa.nulls(0), [], np.zeros(rows, bool), dict.fromkeys(range(rows), problem))


def _only(values: pa.Array, present: np.ndarray) -> pa.Array:
    """Without its nulls. pyarrow cannot filter views."""
    if not is_view(values.type):
        return values.drop_null()
    _, views, *data = values.buffers()
    kept = np.frombuffer(views, "V16", len(values), 16 * values.offset)[present]
    return pa.Array.from_buffers(values.type, len(kept), [None, pa.py_buffer(kept), *data])


def leaf_of(array: pa.Array, fields: tuple[int, ...] = ()) -> Leaf:
    waiting, leaf = iter(fields), None
    while True:
        array = _plain(array)
        if pa.types.is_struct(array.type):
            array = pc.struct_field(array, [next(waiting)])
            continue
        if leaf is None:
            present = flags(array.is_valid()) if array.null_count else np.ones(len(array), bool)
            leaf = Leaf(array, [], present)
        if not _is_list(array.type):
            leaf.values = array
            return leaf
        lacks_rows = array.null_count and not leaf.lengths
        lengths = flags(pc.list_value_length(array).fill_null(0)).astype(np.int64)
        leaf.lengths.append(lengths[leaf.present] if lacks_rows else lengths)
        array = array.flatten()


class Piece(NamedTuple):
    """Some rows of a file."""

    indexes: np.ndarray
    # By key. One that the file lacks is left out.
    leaves: Mapping[str, Leaf]
    # Of whole rows, such as a line that is not JSON.
    problems: Problems
