"""Data in memory as an Arrow table."""

import os
from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.sources.files.named_splits import ALL
from tfgraph.sources.tables import times
from tfgraph.sources.tables.leaves import LEAVE_OUT
from tfgraph.sources.tables.typed import MemoryReader
from tfgraph.times import TIME_TYPES, holds_times

_MISMATCH = pa.ArrowException, OverflowError, TypeError, ValueError


def _array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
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
    first = next((each for each in values if each is not None), None)
    if isinstance(first, os.PathLike):
        return pa.array([os.fspath(each) if isinstance(each, os.PathLike) else each for each in values])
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


def split_of(data: object, split: str | None) -> object:
    """Hugging Face's DatasetDict holds several datasets."""
    if isinstance(data, Mapping) and any(hasattr(each, "with_format") for each in data.values()):
        if split == ALL and all(hasattr(each, "__len__") for each in data.values()):
            tables = [each.with_format("arrow")[:] for each in data.values()]
            return pa.concat_tables(tables, promote_options="default")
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
        # Hugging Face's own table lacks the effect of its `shuffle`, `select` and `filter`.
        return MemoryReader(data.with_format("arrow")[:], {}, limits)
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
    return MemoryReader(pa.Table.from_arrays(arrays, names=names), problems, limits)
