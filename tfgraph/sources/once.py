"""One pass over a source, for whatever looks at the data and does not train on it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of
from tfgraph.graph_errors import python_errors
from tfgraph.monitor.metrics import Tallies
from tfgraph.stream import Stream, tuned

_NOT_IN_TEXT = re.compile(r"[\0-\x08\x0e-\x1a]")


def by_position(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> tuple[Batch, Tallies]:
    """A stage that keeps the columns, numbered in the order of their sorted keys."""
    return Batch(size_of(ids), {position: columns[key] for position, key in enumerate(sorted(columns))}), {}


def counted(blocks: Stream) -> int:
    with python_errors():
        return sum(map(int, tuned(blocks.finish(lambda block: block.batch.rows))))


def as_arrays(blocks: Stream, keys: Sequence[str]) -> Iterator[tuple[int, dict[str, Column]]]:
    """From blocks that `by_position` made: each one's count of rows, and its columns with NumPy arrays for parts."""
    positions = {key: position for position, key in enumerate(sorted(keys))}
    with python_errors():
        for parts in tuned(
            blocks.finish(lambda block: tuple(tf.nest.flatten(block.batch)))
        ).as_numpy_iterator():
            batch = tf.nest.pack_sequence_as(blocks.spec.batch, list(parts))
            yield int(batch.rows), {key: batch.columns[positions[key]] for key in keys}


def as_dicts(blocks: Stream, keys: Sequence[str]) -> Iterator[dict[str, object]]:
    """Values are Python's, in nested lists, and None where absent."""
    for rows, columns in as_arrays(blocks, keys):
        lists = {key: _as_list(column) for key, column in columns.items()}
        yield from ({key: each[row] for key, each in lists.items()} for row in range(rows))


def _as_list(column: Column) -> list[object]:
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
