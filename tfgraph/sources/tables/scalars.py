"""The scalar columns of a table's blocks, for statistics that need no graph."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfgraph.sources.tables.conform import presence_of
from tfgraph.sources.tables.leaves import flags
from tfgraph.sources.tables.rows import TableBlock

# Strings are merged only once so many have come since the last time.
_FEWEST_MERGED = 2**18


def _chunks(block: TableBlock, key: str) -> Iterator[tuple[pa.Array, np.ndarray | None]]:
    """Each with where it is present, unless that is everywhere."""
    chunks = block.columns[key].chunks
    if presence_of(key) not in block.columns:
        return ((each, None) for each in chunks)
    marks = block.columns[presence_of(key)].chunks
    return ((each, flags(own) if own.false_count else None) for each, own in zip(chunks, marks, strict=True))


def numbers_in(block: TableBlock, key: str, fill: object) -> np.ndarray:
    """Those that are present. A `fill` takes the place of the others, and of NaN."""
    parts = []
    for chunk, present in _chunks(block, key):
        values = flags(chunk)
        if fill is not None and values.dtype.kind == "f" and math.isnan(values.max(initial=0)):
            present = ~np.isnan(values) & (True if present is None else present)
        if present is not None:
            values = (
                values[present] if fill is None else np.where(present, values, np.array(fill, values.dtype))
            )
        parts.append(values)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def strings_in(block: TableBlock, key: str, fill: object) -> list[pa.Table]:
    """Each string and its `count`. One may come several times."""
    found = []
    for chunk, present in _chunks(block, key):
        if pa.types.is_dictionary(chunk.type):
            indices = flags(chunk.indices)
            counts = np.bincount(
                indices if present is None else indices[present], minlength=len(chunk.dictionary)
            )
            strings, counts = chunk.dictionary.filter(counts > 0), counts[counts > 0]
        else:
            strings = chunk if present is None else chunk.filter(present)
            counts = np.ones(len(strings), np.int64)
        found.append(pa.table({"string": strings, "count": counts}))
        if fill is not None and present is not None:
            found.append(
                pa.table({"string": pa.array([fill], strings.type), "count": [np.count_nonzero(~present)]})
            )
    return found


class StringCounts:
    """Adds up what `strings_in` gives, without a Python object for each string."""

    def __init__(self) -> None:
        self._parts: list[pa.Table] = []
        self._fresh = self._fresh_bytes = 0
        # As of the last merge.
        self.distinct = self.size = 0

    def add(self, parts: list[pa.Table]) -> None:
        self._parts += parts
        self._fresh, self._fresh_bytes = (
            self._fresh + sum(map(len, parts)),
            self._fresh_bytes + sum(each.nbytes for each in parts),
        )
        is_due = self._fresh > max(2 * self.distinct, _FEWEST_MERGED) or self._fresh_bytes > max(
            2 * self.size, 64 * _FEWEST_MERGED
        )
        if is_due or len(self._parts) > max(self.distinct // 64, 256):
            self._merge()

    def _merge(self) -> pa.Table:
        # pyarrow's `group_by` takes several times as long on large strings.
        parts = pa.concat_tables(self._parts)
        encoded = parts["string"].combine_chunks().dictionary_encode()
        counts = np.bincount(flags(encoded.indices), parts["count"].to_numpy(), len(encoded.dictionary))
        self._parts = [merged := pa.table({"string": encoded.dictionary, "count": counts.astype(np.int64)})]
        self._fresh, self._fresh_bytes, self.distinct, self.size = 0, 0, len(merged), merged["string"].nbytes
        return self._parts[0]

    def taken(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct strings in ascending order, and their counts. It is then empty."""
        if not self._parts:
            return np.zeros(0, object), np.zeros(0, np.int64)
        merged = self._merge()
        merged, self._parts, self.distinct, self.size = (
            merged.take(pc.sort_indices(merged["string"])),
            [],
            0,
            0,
        )
        return merged["string"].to_numpy(), merged["count"].to_numpy()
