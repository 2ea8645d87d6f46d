"""A side whose records were chosen by their values, once, and are then known by their ids."""

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.order.ids import ID_BITS, INDEX_MASK

NO_SIDE = -1


class SideTable(NamedTuple):
    """The side of each record. The last entry of each array stands for the files or records that it lacks."""

    counts: np.ndarray  # By file: how many entries it has.
    starts: np.ndarray  # By file: where they begin.
    sides: np.ndarray

    @classmethod
    def of(cls, ids: np.ndarray, sides: np.ndarray) -> "SideTable":
        """`ids` ascend."""
        files = (int(ids[-1]) >> ID_BITS) + 1 if len(ids) else 0
        bounds = np.searchsorted(ids, np.arange(files + 1, dtype=np.int64) << ID_BITS)
        counts = np.append(np.where(np.diff(bounds) > 0, (ids[bounds[1:] - 1] & INDEX_MASK) + 1, 0), 0)
        starts = counts.cumsum() - counts
        table = np.full(starts[-1] + 1, NO_SIDE, np.min_scalar_type(-1 - int(sides.max(initial=0))))
        table[starts[ids >> ID_BITS] + (ids & INDEX_MASK) if len(ids) < starts[-1] else slice(-1)] = sides
        return cls(counts, starts, table)

    def at(self, ids: np.ndarray) -> np.ndarray:
        files, indexes = np.minimum(ids >> ID_BITS, len(self.counts) - 1), ids & INDEX_MASK
        found: np.ndarray = self.sides[
            np.where(indexes < self.counts[files], self.starts[files] + indexes, -1)
        ]
        return found

    def of_files(self, first: int, count: int) -> "SideTable":
        """With those files numbered from 0."""
        counts = np.append(self.counts[first : first + count], 0)
        start = self.starts[min(first, len(self.starts) - 1)]
        own = self.sides[start : start + counts.sum()]
        return SideTable(counts, counts.cumsum() - counts, np.append(own, self.sides[-1]))


@dataclass(frozen=True, eq=False, repr=False)
class ListedSubset:
    """The sides of one split share their `table`."""

    table: SideTable
    side: int
    share: float
    depth: int
    if_empty: str  # The error.
    may_be_empty: bool = False

    # No feature has to be read to know a record's side.
    by = None

    def contains(self, ids: np.ndarray) -> np.ndarray:
        found: np.ndarray = self.table.at(ids) == self.side
        return found

    def holds(self, ids: tf.Tensor) -> tf.Tensor:
        """As `contains`, in a graph."""
        counts, starts, sides = self.table
        files, indexes = tf.minimum(ids // 2**ID_BITS, len(counts) - 1), ids % 2**ID_BITS
        entries = tf.where(
            indexes < tf.gather(counts, files), tf.gather(starts, files) + indexes, len(sides) - 1
        )
        return tf.gather(sides == self.side, entries)

    def has_records(self) -> bool:
        return bool((self.table.sides == self.side).any())

    def of_files(self, first: int, count: int) -> "ListedSubset":
        return replace(self, table=self.table.of_files(first, count))

    def found_empty(self, source: object) -> DataError:
        return DataError(self.if_empty)

    def __repr__(self) -> str:
        """For a fingerprint: it tells apart any two lists of records."""
        members = np.packbits(self.table.sides == self.side).tobytes()
        digest = hashlib.sha256(self.table.counts.astype("<i8").tobytes() + members).hexdigest()
        return f"ListedSubset({digest}, depth={self.depth})"
