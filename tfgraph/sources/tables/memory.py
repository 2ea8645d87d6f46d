"""Data in memory as an Arrow table."""

import math
import os
import sys
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.sources.class_names import agreed
from tfgraph.sources.files.named_splits import ALL
from tfgraph.sources.tables import times
from tfgraph.sources.tables.leaves import LEAVE_OUT
from tfgraph.sources.tables.typed import MemoryReader, class_names_in
from tfgraph.sources.tables.whole import texts_of
from tfgraph.times import TIME_TYPES, holds_times

_NULL_TYPES = ("NAType", "NaTType")
_MISMATCH = pa.ArrowException, OverflowError, TypeError, ValueError


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _is_null(value: object) -> bool:
    """pandas has three more ways to say so."""
    return (
        value is None
        or type(value).__name__ in _NULL_TYPES
        or (isinstance(value, float) and math.isnan(value))
    )


def _with_nones(values: Any, keeps_nan: bool) -> Any:
    """Among anything but numbers, NaN stands for an absent value."""
    kinds = {each.__name__ for each in set(map(type, values))}
    if kinds.isdisjoint(_NULL_TYPES) and (keeps_nan or kinds.isdisjoint(("float", "float64"))):
        return values
    return [None if _is_null(each) else each for each in values]


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if _library(values) == "polars":
        # NaN is absent, as in a pandas column.
        return (values.fill_nan(None) if values.dtype.is_float() else values).to_arrow()
    if _library(values) == "pandas" and not hasattr(values, "iloc"):
        # An index or an array, which has the nulls of a column.
        values = sys.modules["pandas"].Series(values)
    if isinstance(values, tf.RaggedTensor):
        return pa.LargeListArray.from_arrays(
            values.row_splits.numpy().astype(np.int64), _array(values.values)
        )
    # A pandas column has nulls of its own, which an array would lose.
    if tf.is_tensor(values) or (hasattr(values, "__array__") and not hasattr(values, "to_frame")):
        values = np.asanyarray(values)
        if values.ndim > 1:
            items = _array(values.reshape(len(values) * values.shape[1], *values.shape[2:]))
            return pa.Array.from_buffers(
                pa.list_(items.type, values.shape[1]), len(values), [None], children=[items]
            )
        if values.dtype.kind in "mM":
            return times.of_array(values)
        if values.dtype.kind in "SU":
            # pyarrow would end each at its first NUL.
            return pa.array(
                values.tolist(), pa.large_binary() if values.dtype.kind == "S" else pa.large_string()
            )
    first = next((each for each in values if not _is_null(each)), None)
    is_number = isinstance(first, int | float | np.number | None) and not isinstance(first, bool)
    if getattr(values, "dtype", object) == object and not hasattr(values, "iloc"):  # noqa: E721
        values = _with_nones(values, keeps_nan=is_number)
    if isinstance(first, os.PathLike):
        return pa.array([os.fspath(each) if isinstance(each, os.PathLike) else each for each in values])
    if isinstance(first, range):
        return _array([list(each) if isinstance(each, range) else each for each in values])
    if getattr(first, "ndim", 0) > 1:
        return _of_arrays([None if each is None else np.asarray(each) for each in values])
    # A pandas column of a time's type has a unit of its own.
    if getattr(values, "dtype", object) == object and holds_times(values):  # noqa: E721
        if isinstance(first, TIME_TYPES):
            return times.of_objects(values)
        return _in_lists(values, [item for each in values if each is not None for item in each])
    return pa.array(values)


def _of_arrays(rows: list[np.ndarray | None]) -> pa.Array:
    """pyarrow takes arrays as rows only if they are flat."""
    held = [each for each in rows if each is not None]
    items = (
        [item for each in held for item in each]
        if len({each.shape[1:] for each in held}) > 1
        else np.concatenate(held)
    )
    return _in_lists(rows, items)


def _in_lists(rows: Sequence[Sized | None], items: Any) -> pa.Array:
    splits = np.cumsum([0, *(0 if each is None else len(each) for each in rows)])
    return pa.LargeListArray.from_arrays(
        splits, _array(items), mask=pa.array([each is None for each in rows])
    )


def _of_hugging_face(dataset: Any) -> pa.Table:
    """Its own table lacks the effect of its `shuffle`, `select` and `filter`."""
    table = dataset.with_format("arrow")[:]
    noted = getattr(getattr(dataset, "features", None), "arrow_schema", table.schema)
    return table.replace_schema_metadata(noted.metadata)


def split_of(data: object, split: str | None) -> object:
    """Hugging Face's DatasetDict holds several datasets."""
    if isinstance(data, Mapping) and any(hasattr(each, "with_format") for each in data.values()):
        if split == ALL and all(hasattr(each, "__len__") for each in data.values()):
            tables = {quote(name): _of_hugging_face(each) for name, each in data.items()}
            agreed((name, class_names_in(each.schema)) for name, each in tables.items())
            return pa.concat_tables(tables.values(), promote_options="default")
        if split not in data:
            raise SchemaError(f"This holds the splits {quote_all(data)}. Choose one with split=.")
        return data[split]
    if split not in (None, ALL):
        raise SchemaError("read: this table has no named splits. Leave split= out, and call source.split.")
    return data


def part_of(data: Any, limits: Limits) -> MemoryReader:
    if hasattr(data, "with_format") and not hasattr(data, "__len__"):
        raise SchemaError(
            "A streaming dataset cannot be read twice or in another order. Download its files, and read those."
        )
    if isinstance(data, list | tuple):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    # A DataFrame's index is data only if it has a name.
    if levels := [
        each
        for each in getattr(getattr(data, "index", None), "names", ())
        if each is not None and each not in data
    ]:
        data = data.reset_index(levels)
    if hasattr(data, "with_format"):
        return MemoryReader(_of_hugging_face(data), {}, limits)
    if _library(data) == "polars":
        if not hasattr(data, "get_columns"):
            raise SchemaError(
                "A LazyFrame holds no rows yet. Pass frame.collect(), or sink it to Parquet and read that."
            )
        data = {each.name: each for each in data.get_columns()}
    if not hasattr(data, "items"):
        return MemoryReader(pa.table(data), {}, limits)
    names, arrays, problems = [], [], {}
    for name, values in data.items():
        is_scalar = getattr(getattr(values, "shape", None), "rank", getattr(values, "ndim", 1)) == 0
        if isinstance(values, str | bytes | Mapping) or is_scalar or not hasattr(values, "__getitem__"):
            raise SchemaError(f"{quote(name)} is no list or array. Give one with an entry for each record.")
        try:
            array = _array(values)
        except _MISMATCH as error:
            problems[str(name)] = f"cannot be held as one type: {storage.reason(error)}. {LEAVE_OUT}"
            array = pa.nulls(len(values))
        names.append(str(name))
        arrays.append(array)
    if len(set(map(len, arrays))) > 1:
        sizes = ", ".join(f"{quote(name)} has {len(each)}" for name, each in zip(names, arrays, strict=True))
        raise SchemaError(f"The columns differ in length: {sizes}. Give each an entry for each record.")
    part = MemoryReader(pa.Table.from_arrays(arrays, names=names), problems, limits)
    part.texts = {str(name): found for name, each in data.items() if (found := texts_of(each)) is not None}
    return part
