"""Puts conformed tables in order, and cuts them into blocks. Its sizes shape the order, so they must stay."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from tfgraph import permutation
from tfgraph.sources import blocks
from tfgraph.sources.tables.rows import row_sizes, taken

_LEAST_DRAW = 4096


def _bytes(table: pa.Table) -> int:
    return int(row_sizes(table).sum())


def recut(tables: Iterable[pa.Table], rows: int, unit: int | None = None) -> Iterator[pa.Table]:
    """Tables of `rows`, but for the last. With `unit`, large rows make them end early, at a multiple of that."""
    waiting: list[pa.Table] = []
    count = size = 0
    for table in tables:
        waiting.append(table)
        count, size = count + len(table), size + (_bytes(table) if unit else 0)
        while count >= rows or (unit and size >= blocks.BLOCK_BYTES and count >= unit):
            whole, cut = pa.concat_tables(waiting), min(rows, count)
            while (
                unit
                and cut > unit
                and size > blocks.BLOCK_BYTES
                and _bytes(whole.slice(0, cut)) > blocks.BLOCK_BYTES
            ):
                cut //= 2
            cut = max(cut // unit, 1) * unit if unit else cut
            yield whole.slice(0, cut)
            waiting, count = [whole.slice(cut)], count - cut
            size = _bytes(waiting[0]) if unit and count else 0
    if count:
        yield pa.concat_tables(waiting)


def buffered(tables: Iterable[pa.Table], buffer: int, key: int) -> Iterator[pa.Table]:
    """Each draw of new rows is mixed with the `buffer` rows that wait, and any of them may wait again."""
    waiting = None
    for number, draw in enumerate(recut(tables, max(buffer, min(_LEAST_DRAW, 4 * buffer)))):
        pool = draw if waiting is None else pa.concat_tables([waiting, draw])
        pool = taken(pool, permutation.permuted(key + number, len(pool), np.arange(len(pool))))
        waiting = pool.slice(0, buffer)
        if len(pool) > buffer:
            yield pool.slice(buffer)
    if waiting is not None:
        yield waiting
