"""Takes and measures the rows of conformed tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfgraph.sources.tables.leaves import flags


def taken(table: pa.Table, positions: np.ndarray) -> pa.Table:
    """As `table.take`, which copies a list item by item."""

    def rows(column: pa.Array) -> pa.Array:
        if not pa.types.is_large_list(column.type) or not len(positions):
            return column.take(positions)
        offsets = flags(column.offsets)
        starts, lengths = offsets[positions], offsets[positions + 1] - offsets[positions]
        values = pa.LargeListViewArray.from_arrays(starts, lengths, column.values).flatten()
        return pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), values)

    return pa.Table.from_arrays([rows(each.combine_chunks()) for each in table.columns], schema=table.schema)


def row_sizes(table: pa.Table) -> np.ndarray:
    """The bytes of each row, with its dictionaries expanded."""
    sizes = np.zeros(len(table), np.int64)
    for column in table.columns:
        start = 0
        for chunk in filter(len, column.chunks):
            sizes[start : start + len(chunk)] += _sizes(chunk)
            start += len(chunk)
    return sizes


def _sizes(array: pa.Array) -> np.ndarray | int:
    """One number stands for items that all have that size."""
    if pa.types.is_dictionary(array.type):
        return np.take(_sizes(array.dictionary), flags(array.indices))
    if pa.types.is_large_binary(array.type):
        return flags(pc.binary_length(array)) + 8
    if not pa.types.is_nested(array.type):
        return max(int(array.type.bit_width) // 8, 1)
    items = _sizes(array.flatten())
    is_fixed = pa.types.is_fixed_size_list(array.type)
    if is_fixed and isinstance(items, int):
        return items * int(array.type.list_size)
    bounds = np.arange(len(array) + 1) * array.type.list_size if is_fixed else flags(array.offsets)
    ends = bounds * items if isinstance(items, int) else np.append(0, items.cumsum())[bounds - bounds[0]]
    return np.diff(ends) + 8
