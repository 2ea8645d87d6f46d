"""Takes and measures the rows of conformed tables, and the values of leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfgraph.sources.blocks import Block
from tfgraph.sources.tables.leaves import flags, is_text, is_view

# A smaller dictionary is not worth searching for unused entries.
_SMALL_BYTES = 2**16
# In a dictionary of no longer strings than this, each counts as the longest.
_SHORT_BYTES = 64


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a lone chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def taken(table: pa.Table, positions: np.ndarray) -> pa.Table:
    """As `table.take`, which copies a list item by item."""

    def rows(column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            return pruned(column.take(positions))
        if not pa.types.is_large_list(column.type) or not len(positions):
            return column.take(positions)
        offsets = flags(column.offsets)
        starts, lengths = offsets[positions], offsets[positions + 1] - offsets[positions]
        values = pa.LargeListViewArray.from_arrays(starts, lengths, column.values).flatten()
        return pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), values)

    return pa.Table.from_arrays([rows(in_one_piece(each)) for each in table.columns], schema=table.schema)


def pruned(array: pa.DictionaryArray) -> pa.DictionaryArray:
    """A slice of a dictionary column keeps all its entries, which may be far larger than the rows are."""
    if array.dictionary.nbytes < _SMALL_BYTES:
        return array
    used = array.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, array.dictionary.take(used.dictionary), safe=False)


def row_sizes(table: pa.Table) -> np.ndarray:
    """The bytes of each row, with its dictionaries expanded."""
    found = []
    for batch in table.to_batches():
        # The numbers come first, since adding them costs nothing.
        sizes = sorted(map(_sizes, batch.columns), key=lambda each: not isinstance(each, int))
        found.append(np.broadcast_to(np.asarray(sum(sizes), np.int64), len(batch)))
    return found[0] if len(found) == 1 else np.concatenate([np.zeros(0, np.int64), *found])


def expanded_bytes(values: pa.Array) -> int:
    """Of a leaf's values. Unlike `nbytes`, it counts a shared string each time that it is used."""
    sizes = _sizes(values) if len(values) else 0
    return sizes * len(values) if isinstance(sizes, int) else int(sizes.sum())


def offset_type(kind: pa.DataType) -> np.dtype:
    return np.dtype(np.int64 if str(kind).startswith("large") else np.int32)


def _sizes(array: pa.Array) -> np.ndarray | int:
    """One number stands for items that all have that size."""
    kind, start = array.type, array.offset
    if pa.types.is_null(kind) or not len(array):
        return 0
    if pa.types.is_primitive(kind):
        return max(int(kind.bit_width) // 8, 1)
    if pa.types.is_dictionary(kind):
        entries = _sizes(array.dictionary)
        if (longest := int(np.max(entries))) <= _SHORT_BYTES or isinstance(entries, int):
            return longest
        indices = array.indices.fill_null(0) if array.indices.null_count else array.indices
        return np.take(entries, flags(indices).astype(np.intp))
    if is_view(kind):
        return np.frombuffer(array.buffers()[1], np.int32, 4 * len(array), 16 * start)[::4] + np.int64(8)
    if is_text(kind) and not pa.types.is_fixed_size_binary(kind):
        offsets = np.frombuffer(array.buffers()[1], offset_type(kind), start + len(array) + 1)
        return np.diff(offsets[start:]) + 8
    if not pa.types.is_nested(kind):
        return max(int(kind.bit_width) // 8, 1)
    items, is_fixed = _sizes(array.flatten()), pa.types.is_fixed_size_list(kind)
    if is_fixed and isinstance(items, int):
        return items * int(kind.list_size)
    bounds = np.arange(len(array) + 1) * kind.list_size if is_fixed else flags(array.offsets)
    ends = bounds * items if isinstance(items, int) else np.append(0, items.cumsum())[bounds - bounds[0]]
    return np.diff(ends) + 8


@dataclass(frozen=True)
class TableBlock(Block):
    ids: np.ndarray
    sizes: np.ndarray
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "TableBlock":
        return cls(flags(table.column(0).combine_chunks()), row_sizes(table), table)

    def __reduce__(self) -> tuple[object, ...]:
        """The pickle of a slice would hold the whole table."""
        table, sink = taken(self.table, np.arange(len(self))), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return _unpickled, (self.ids, self.sizes, sink.getvalue().to_pybytes())

    @cached_property
    def columns(self) -> dict[str, pa.ChunkedArray]:
        """Finding each by its name would take long in a wide table."""
        return dict(zip(self.table.column_names, self.table.columns, strict=True))

    def take(self, rows: np.ndarray | slice) -> "TableBlock":
        ids = self.ids[rows]
        table = self.table.slice(rows.start, len(ids)) if isinstance(rows, slice) else taken(self.table, rows)
        return TableBlock(ids, self.sizes[rows], table)

    def followed_by(self, others: Sequence["TableBlock"]) -> "TableBlock":
        ids, sizes, tables = zip(
            *((each.ids, each.sizes, each.table) for each in (self, *others)), strict=True
        )
        return TableBlock(np.concatenate(ids), np.concatenate(sizes), pa.concat_tables(tables))


def _unpickled(ids: np.ndarray, sizes: np.ndarray, stream: bytes) -> TableBlock:
    return TableBlock(ids, sizes, pa.ipc.open_stream(stream).read_all())
