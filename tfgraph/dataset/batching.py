"""Groups records into batches: by count, by bucket, or into packed rows.

Each batcher gives what it would give if the records came one by one, so the size of a block never shows. Its fields are
replaced and never changed, so a shallow copy keeps its state.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfgraph.sources.blocks import Rows, concatenated

# Gives a number, or a row of them, for each record.
Measure: TypeAlias = Callable[[Any], np.ndarray]


class Batches(NamedTuple):
    """Batch i is the rows from `bounds[i]` to `bounds[i + 1]`."""

    rows: Any
    bounds: np.ndarray


class Batcher(ABC):
    """`remainder` is as for `dataset`."""

    # The word for a row.
    unit = "record"

    def __init__(self, remainder: str | None) -> None:
        self._remainder = remainder
        self._waiting: list[Rows] = []
        # The rows that the last epoch dropped from groups that gave no batch, so that no shuffle will bring them.
        self.starved = 0

    @property
    def waiting(self) -> int:
        return sum(map(len, self._waiting))

    @abstractmethod
    def add(self, rows: Any) -> list[Batches]: ...

    @abstractmethod
    def end_epoch(self) -> list[Batches]: ...


class ByCount(Batcher):
    def __init__(self, size: int, remainder: str | None) -> None:
        super().__init__(remainder)
        self._size, self._has_batch = size, False

    def add(self, rows: Rows) -> list[Batches]:
        """Only a batch that spans two blocks is copied."""
        size, count, start, made = self._size, len(rows), 0, []
        if self._waiting:
            start = min(size - self.waiting, count)
            self._waiting = [*self._waiting, rows.take(slice(0, start))]
            if self.waiting == size:
                made, self._waiting = [Batches(concatenated(self._waiting), np.array([0, size]))], []
        stop = count - (count - start) % size
        if stop > start:
            made.append(Batches(rows, np.arange(start, stop + 1, size)))
        if stop < count:
            self._waiting = [rows.take(slice(stop, count))]
        self._has_batch |= bool(made)
        return made

    def end_epoch(self) -> list[Batches]:
        if self._remainder == "carry":
            return []
        rest, count, self._waiting = self._waiting, self.waiting, []
        self.starved, self._has_batch = count * (self._remainder == "drop" and not self._has_batch), False
        return (
            [Batches(concatenated(rest), np.array([0, count]))] if count and self._remainder != "drop" else []
        )


class ByBucket(Batcher):
    """A batch comes when its last record does. `sizes` has the rows for each bucket."""

    def __init__(self, sizes: Sequence[int], remainder: str | None, buckets_of: Measure) -> None:
        super().__init__(remainder)
        self._sizes, self._buckets_of = np.array(sizes), buckets_of
        self._buckets, self._has_batch = np.zeros(0, np.int32), np.zeros(len(sizes), bool)

    def add(self, rows: Rows) -> list[Batches]:
        return self._cut(
            [*self._waiting, rows], np.append(self._buckets, self._buckets_of(rows)), flush=False
        )

    def _cut(self, parts: Sequence[Rows], buckets: np.ndarray, flush: bool) -> list[Batches]:
        pool, order = (
            concatenated(parts),
            np.argsort(buckets.astype(np.min_scalar_type(len(self._sizes))), kind="stable"),
        )
        buckets, counts = buckets[order], np.bincount(buckets, minlength=len(self._sizes))
        start, count, size = (counts.cumsum() - counts)[buckets], counts[buckets], self._sizes[buckets]
        # For each record, how many of its bucket must have come to fill its batch.
        needed = ((np.arange(len(order)) - start) // size + 1) * size
        ready = (needed <= count) | flush
        self._waiting = [] if ready.all() else [pool.take(order[~ready])]
        self._buckets, self._has_batch = buckets[~ready], self._has_batch | (counts >= self._sizes)
        closers = order[start + np.minimum(needed, count) - 1][ready]
        bounds = np.append(0, np.unique(closers, return_counts=True)[1].cumsum())
        return (
            [Batches(pool.take(order[ready][np.argsort(closers, kind="stable")]), bounds)]
            if ready.any()
            else []
        )

    def end_epoch(self) -> list[Batches]:
        made = []
        if self._remainder == "drop":
            self.starved = int(np.count_nonzero(~self._has_batch[self._buckets]))
            self._waiting, self._buckets = [], self._buckets[:0]
        elif self._remainder != "carry" and self._waiting:
            made = self._cut(self._waiting, self._buckets, flush=True)
        self._has_batch = np.zeros_like(self._has_batch)
        return made


@dataclass(frozen=True)
class PackedRows:
    """Row i holds the records from `splits[i]` to `splits[i + 1]`."""

    records: Any
    splits: np.ndarray

    def __len__(self) -> int:
        return len(self.splits) - 1

    def take(self, rows: np.ndarray | slice) -> "PackedRows":
        if not isinstance(rows, slice):
            starts, counts = self.splits[rows], np.diff(self.splits)[rows]
            splits = np.append(0, counts.cumsum())
            return PackedRows(
                self.records.take(np.repeat(starts - splits[:-1], counts) + np.arange(splits[-1])), splits
            )
        splits = self.splits[rows.start : rows.stop + 1]
        return PackedRows(self.records.take(slice(int(splits[0]), int(splits[-1]))), splits - splits[0])

    def followed_by(self, others: Sequence["PackedRows"]) -> "PackedRows":
        lengths = np.concatenate([np.diff(each.splits) for each in (self, *others)])
        return PackedRows(
            concatenated([each.records for each in (self, *others)]), np.append(0, lengths.cumsum())
        )


class Packer(ByCount):
    """Packs a window of records at a time. Its last row is the emptiest, so those records wait for the next.

    `plan` takes their sizes. It gives the records in row order, and the splits of the rows.
    """

    unit = "packed row"

    def __init__(
        self,
        size: int,
        remainder: str | None,
        window: int,
        sizes_of: Measure,
        plan: Callable[[np.ndarray], Sequence[np.ndarray]],
    ) -> None:
        super().__init__(size, remainder)
        self._window, self._sizes_of, self._plan = window, sizes_of, plan
        # The records that are in no row yet, with their sizes. The first `_left` of them have been in a window.
        self._loose: list[tuple[Rows, np.ndarray]] = []
        self._left = 0

    def add(self, rows: Rows) -> list[Batches]:
        self._loose = [*self._loose, (rows, self._sizes_of(rows))]
        return self._packed(is_last=False)

    def end_epoch(self) -> list[Batches]:
        return self._packed(is_last=True) + super().end_epoch()

    def _packed(self, is_last: bool) -> list[Batches]:
        total = sum(len(sizes) for _, sizes in self._loose)
        if not total or (total - self._left < self._window and not is_last):
            return []
        pool, sizes = (
            concatenated([each for each, _ in self._loose]),
            np.concatenate([each for _, each in self._loose]),
        )
        left, new = np.split(np.arange(total), [self._left])
        placed, lengths = [], []
        for _ in range(1 if is_last else len(new) // self._window):
            window, new = np.append(left, new[: self._window]), new[self._window :]
            order, splits = self._plan(sizes[window])
            # A window that fills only one row must move on, or empty records could pile up without end.
            splits = splits if is_last or len(splits) <= 2 else splits[:-1]
            done, left = np.split(window[order], splits[-1:])
            placed.append(done)
            lengths.append(np.diff(splits))
        rest, self._left = np.append(left, new), len(left)
        self._loose = [(pool.take(rest), sizes[rest])] if len(rest) else []
        splits = np.append(0, np.concatenate(lengths).cumsum())
        return super().add(PackedRows(pool.take(np.concatenate(placed)), splits))
