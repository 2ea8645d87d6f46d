"""A nested column as one JSON text for each row, which is how a `Whole` feature asks for it."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfgraph.sources.tables.leaves import Leaf, is_text, leaf_of
from tfgraph.sources.values import as_json


def _restorer(kind: pa.DataType) -> Callable[[Any], Any] | None:
    """From what `to_pylist` gives, unless that is right as it is. A struct holds a null for a field that is absent."""
    if getattr(kind, "extension_name", None) == "arrow.json":
        return _unless_null(json.loads)
    if pa.types.is_struct(kind):
        fields = {each.name: _restorer(each.type) for each in kind}
        return _unless_null(
            lambda row: {
                name: own(each) if (own := fields[name]) else each
                for name, each in row.items()
                if each is not None
            }
        )
    if pa.types.is_map(kind):
        value = _restorer(kind.item_type) or (lambda each: each)
        return _unless_null(lambda pairs: {str(key): value(each) for key, each in pairs})
    item = _restorer(kind.value_type) if hasattr(kind, "value_type") else None
    return _unless_null(lambda items: list(map(item, items))) if item and pa.types.is_nested(kind) else None


def _unless_null(restore: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else restore(value)


def _as_text(value: object) -> str:
    """For what JSON lacks, such as a time or a picture's bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def whole_leaf(column: pa.Array, name: str, key: str) -> Leaf:
    """`key` is the column's `name`, or that of a field in its structs. Text stays as it is."""
    while name != key and pa.types.is_struct(column.type):
        field = next(each.name for each in column.type if f"{key}.".startswith(f"{name}.{each.name}."))
        column, name = pc.struct_field(column, [field]), f"{name}.{field}"
    if is_text(column.type):
        return leaf_of(column)
    texts, problems, restore = list[bytes | None](), {}, _restorer(column.type)
    for row, each in enumerate(column.to_pylist()):
        try:
            texts.append(as_json(restore(each) if restore else each, _as_text))
        except ValueError as error:
            texts.append(None)
            problems[row] = f"has a field of the type JSON that is none ({error}). Correct it."
    leaf = leaf_of(pa.array(texts, pa.large_binary()))
    leaf.problems |= problems
    return leaf


def _is_nothing(row: object) -> bool:
    """pandas has NaN for an absent list."""
    return (
        row is None
        or (isinstance(row, float) and math.isnan(row))
        or (isinstance(row, list | tuple) and not row)
    )


def texts_of(rows: Any) -> pa.Array | None:
    """For Python's lists of dicts. Arrow would give all those the same keys in the same order, or refuse them."""
    if isinstance(rows, list | tuple) or str(getattr(rows, "dtype", None)) == "object":
        first = next((each for each in rows if not _is_nothing(each)), None)
        with suppress(TypeError, ValueError, RecursionError):
            if isinstance(first, list | tuple) and isinstance(first[0], dict):
                texts = [None if isinstance(each, float) else as_json(each) for each in rows]
                return pa.array(texts, pa.large_binary())
    return None
