"""A block is some records that Python holds and the graph has not yet seen. No result depends on its size."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np

# Python is called once for a block, at a cost of about a millisecond.
BLOCK_ROWS = 2**17
BLOCK_BYTES = 2**24
# Records of more than a quarter of BLOCK_BYTES for this many come this many at a time, while they fit.
USUAL_ROWS = 4096
# An epoch's first batch waits for so many blocks, to know whether it is the last. So those have few rows.
FIRST_BLOCKS, _FIRST_ROWS = 2, 256
# Locations stand for the records of this many blocks, since they take little memory themselves.
_BLOCKS_IN_LOCATIONS = 4

# Some ascending positions in an epoch. It takes how many to pass over, and how many to give at most.
Positions: TypeAlias = Callable[[int, int], np.ndarray]


class Rows(Protocol):
    """Rows that can be cut, picked and joined, in whatever form they are held."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray | slice) -> Self:
        """A slice has a start and a stop, and costs no copy."""

    def followed_by(self, others: Sequence[Self]) -> Self: ...


_Rows = TypeVar("_Rows", bound=Rows)


def concatenated(parts: Sequence[_Rows]) -> _Rows:
    first, *others = [each for each in parts if len(each)] or parts[:1]
    return first.followed_by(others) if others else first


class Block(ABC):
    ids: np.ndarray
    sizes: np.ndarray  # The bytes of each record.

    def __len__(self) -> int:
        return len(self.ids)

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Self: ...

    @abstractmethod
    def followed_by(self, others: Sequence[Self]) -> Self: ...

    def where(self, kept: np.ndarray) -> Self:
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def ids_for_draws(self) -> np.ndarray:
        """Random steps draw from these, so a record that comes again in one epoch has another."""
        return self.ids


@dataclass(eq=False)
class ObjectBlock(Block):
    """A Python object for each record, such as the bytes of an Example."""

    ids: np.ndarray
    sizes: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, items: Sequence[Any], size_of: Callable[[Any], int] = len) -> "ObjectBlock":
        count = len(items)
        return cls(ids, np.fromiter(map(size_of, items), np.int64, count), np.fromiter(items, object, count))

    def take(self, rows: np.ndarray | slice) -> "ObjectBlock":
        return ObjectBlock(self.ids[rows], self.sizes[rows], self.items[rows])

    def followed_by(self, others: Sequence["ObjectBlock"]) -> "ObjectBlock":
        parts = ((each.ids, each.sizes, each.items) for each in (self, *others))
        return ObjectBlock(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class BlockSize:
    record_bytes: float  # What a record is expected to hold.
    unit: int = 1  # Blocks that hold a multiple of this many records need no copy to become batches.
    most_rows: int | None = None
    # Whether the graph reads each batch for itself, so that blocks hold only locations.
    is_lazy: bool = False
    # Whether the records are held as columns. Each of those costs calls, so fewer and larger blocks pay.
    is_by_column: bool = False

    @property
    def most_bytes(self) -> int:
        return BLOCK_BYTES * (_BLOCKS_IN_LOCATIONS if self.is_lazy else 1)

    @property
    def rows(self) -> int:
        """For records of the expected size. Those that are a little larger still fit."""
        fitting = int(0.75 * self.most_bytes / self.record_bytes)
        rows = fitting // 3 if self.is_lazy else max(min(fitting, USUAL_ROWS), fitting // 3)
        rows = fitting if self.is_by_column else rows
        return self.in_units(min(rows, BLOCK_ROWS, self.most_rows or BLOCK_ROWS))

    def in_units(self, rows: int) -> int:
        return max(rows // self.unit, 1) * self.unit

    def growing(self) -> Iterator[int]:
        """The rows of an epoch's first block, its second, and so on."""
        rows, most = max(_FIRST_ROWS, self.unit), self.rows
        yield from [self.in_units(min(rows, most))] * (FIRST_BLOCKS - 1)
        while rows < most:
            yield self.in_units(rows)
            rows *= 4
        yield from itertools.repeat(most)


def recut(blocks: Iterable[Block], size: BlockSize) -> Iterator[Block]:
    """The same records in blocks of that size. Large records end a block early, at a multiple of the unit."""
    waiting: list[Block] = []
    counts, rows, total = size.growing(), 0, 0
    wanted = next(counts)
    for block in blocks:
        own = int(block.sizes.sum())
        # Joining columns costs more than a block of another size does.
        is_near = wanted <= 2 * len(block) <= 3 * wanted and len(block) <= (size.most_rows or BLOCK_ROWS)
        is_aligned = not (rows % size.unit or len(block) % size.unit)
        if size.is_by_column and is_near and is_aligned and own <= size.most_bytes:
            yield from [concatenated(waiting), block] if rows else [block]
            waiting, rows, total, wanted = [], 0, 0, next(counts)
            continue
        waiting.append(block)
        rows, total = rows + len(block), total + own
        while rows >= wanted or (total >= size.most_bytes and rows >= size.unit):
            pool = concatenated(waiting)
            ends = pool.sizes[:wanted].cumsum()
            cut = size.in_units(int(np.searchsorted(ends, size.most_bytes, "right")))
            yield pool.take(slice(0, cut))
            waiting, wanted = [pool.take(slice(cut, rows))], next(counts)
            rows, total = rows - cut, total - int(ends[cut - 1])
    if rows:
        yield concatenated(waiting)


def in_groups(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """Blocks of exactly so many records, but for the last."""
    waiting: list[Block] = []
    count = 0
    for block in blocks:
        start = 0
        while count + len(block) - start >= rows:
            stop = start + rows - count
            yield concatenated([*waiting, block.take(slice(start, stop))])
            waiting, count, start = [], 0, stop
        waiting.append(block.take(slice(start, len(block))))
        count += len(block) - start
    if count:
        yield concatenated(waiting)


def picked(blocks: Iterable[Block], start: int, positions: Positions) -> Iterator[Block]:
    """The records at those positions, of blocks that begin at the position `start`."""
    given = 0
    for block in blocks:
        rows = positions(given, len(block)) - start
        start, given = start + len(block), given + len(rows := rows[rows < len(block)])
        yield block.take(rows)


def first_records(blocks: Iterable[Block], count: int | None) -> Iterator[Block]:
    """All of them, for a `count` of None."""
    for block in blocks:
        yield block if count is None else block.take(slice(0, min(count, len(block))))
        if count is not None and (count := count - len(block)) <= 0:
            return
