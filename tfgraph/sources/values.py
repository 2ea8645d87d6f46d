"""Columns as Python's own values, for whatever shows the data."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from tfgraph.columns.column import Column

_NOT_IN_TEXT = re.compile(r"[\0-\x08\x0e-\x1a]")


def as_list(column: Column) -> list[object]:
    """Of a column whose parts are NumPy arrays."""
    items = column.values.tolist()
    for splits in reversed(column.splits):
        items = [items[start:stop] for start, stop in pairwise(splits.tolist())]
    if column.present is None:
        return list(items)
    return [each if held else None for each, held in zip(items, column.present.tolist(), strict=True)]


def is_text(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return not _NOT_IN_TEXT.search(data.decode())
    return False


def with_text(records: list[dict[str, object]]) -> list[dict[str, object]]:
    """Decodes each feature that holds only text."""
    for key in records[0] if records else ():
        values = [each[key] for each in records]
        if all(is_text(each) for each in tf.nest.flatten(values) if isinstance(each, bytes)):
            decoded = tf.nest.map_structure(
                lambda each: each.decode() if isinstance(each, bytes) else each, values
            )
            for record, value in zip(records, decoded, strict=True):
                record[key] = value
    return records


def as_json(value: object, default: Callable[[object], object] | None = None) -> bytes | None:
    """For a `Whole` feature. Text is taken for JSON already."""
    if value is None or isinstance(value, bytes):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=default)
    return text.encode(errors="surrogatepass")
