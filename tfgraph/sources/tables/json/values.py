"""The values at one place of some JSON objects, as a leaf."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.json
import tensorflow as tf

from tfgraph.decoding.datetime_formats import DATE_FIX, looks_like_date
from tfgraph.errors import quote
from tfgraph.sources.tables.digits import WHOLE_IN_FLOAT64
from tfgraph.sources.tables.json.tree import Way
from tfgraph.sources.tables.leaves import LEAVE_OUT, Leaf, leaf_of

WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class MismatchError(Exception):
    """Why a value is not what its feature says."""


def _plucked(value: Any, way: Way, dtype: tf.DType) -> Any:
    if value is None or not way:
        return None if value is None else _scalar(value, dtype)
    if way[0] is None and isinstance(value, list):
        return [_plucked(each, way[1:], dtype) for each in value]
    if way[0] is not None and isinstance(value, dict):
        return _plucked(value.get(way[0]), way[1:], dtype)
    raise _other_kind(value, list if way[0] is None else dict)


def _scalar(value: Any, dtype: tf.DType) -> Any:
    if dtype == tf.string:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return text.encode(errors="surrogatepass")
    if isinstance(value, str) and looks_like_date(value):
        raise MismatchError(f"holds {quote(value[:40])}, which is no {dtype.name}. {DATE_FIX}")
    if type(value) not in ((bool,) if dtype == tf.bool else (int, float)):
        raise _other_kind(value, bool if dtype == tf.bool else float if dtype.is_floating else int)
    if dtype == tf.bool:
        return value
    if dtype.is_floating:
        with suppress(OverflowError):
            return float(value)
    elif (
        isinstance(value, int) or (value.is_integer() and abs(value) <= WHOLE_IN_FLOAT64)
    ) and dtype.min <= value <= dtype.max:
        return int(value)
    raise MismatchError(
        f"holds {str(value)[:40]}, which {dtype.name} cannot. Declare a type that can in schema=, or infer from "
        "all records with sample=None (--sample all)."
    )


def _other_kind(value: object, expected: type) -> MismatchError:
    fix = "To read them all as text, declare it a string in schema=. " * (expected in (bool, int, float))
    return MismatchError(
        f"holds {WORDS[type(value)]} where other rows have {WORDS[expected]}. {fix}{LEAVE_OUT}"
    )


def _leaf_type(dtype: tf.DType) -> pa.DataType:
    """Wide, so that narrowing can be checked."""
    others = {tf.string: pa.large_binary(), tf.bool: pa.bool_(), tf.uint64: pa.uint64()}
    return pa.float64() if dtype.is_floating else others.get(dtype, pa.int64())


def type_for(leaves: Sequence[tuple[Way, tf.DType]]) -> pa.DataType:
    """The one type that holds all these. It raises if they disagree."""
    by_step: dict[Way, list[tuple[Way, tf.DType]]] = {}
    for way, dtype in leaves:
        by_step.setdefault(way[:1], []).append((way[1:], dtype))
    if by_step.keys() == {()} and len(leaves) == 1:
        return pa.string() if leaves[0][1] == tf.string else _leaf_type(leaves[0][1])
    if by_step.keys() == {(None,)}:
        return pa.list_(type_for(by_step[None,]))
    if by_step.keys() & {(), (None,)}:
        raise MismatchError
    return pa.struct({step[0]: type_for(own) for step, own in by_step.items()})


def by_pyarrow(rows: Sequence[bytes], kind: pa.StructType, other_keys: str) -> pa.StructArray | None:
    """The objects in that type, if they fit it. `other_keys` is "ignore" or "error"."""
    data = b"\n".join(rows)
    # pyarrow also takes several objects on a line, and one on several.
    if rows and all(each[:1] == b"{" and each[-1:] == b"}" for each in rows):
        with suppress(pa.ArrowException):
            table = pyarrow.json.read_json(
                io.BytesIO(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=pa.schema(list(kind)), unexpected_field_behavior=other_keys
                ),
            )
            if len(table) == len(rows):
                table.validate()
                return table.to_batches()[0].to_struct_array()
    return None


def leaf_at(objects: Sequence[Mapping[str, Any]], way: Way, dtype: tf.DType) -> Leaf:
    values, problems, kind = [None] * len(objects), {}, _leaf_type(dtype)
    for row, each in enumerate(objects):
        try:
            values[row] = _plucked(each, way, dtype)
        except MismatchError as error:
            problems[row] = str(error)
    for _ in range(way.count(None)):
        kind = pa.large_list(kind)
    leaf = leaf_of(pa.array(values, kind))
    leaf.problems |= problems
    return leaf
