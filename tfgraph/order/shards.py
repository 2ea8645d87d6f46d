"""Divides the records of some files among shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from tfgraph.order.ids import ID_BITS

_Ids = TypeVar("_Ids", int, np.ndarray)


@dataclass(frozen=True)
class Shard:
    """One part of a source: some files, and of their records those at `offset` in every `stride`."""

    files: tuple[int, ...]
    stride: int = 1
    offset: int = 0

    @classmethod
    def of(cls, sizes: Sequence[int], num_shards: int, shard_index: int) -> "Shard":
        """Whole files where they divide evenly. Otherwise every shard reads all files, and keeps its records."""
        loads, owners = [0] * num_shards, {}
        for file in sorted(range(len(sizes)), key=lambda file: -sizes[file]):
            owners[file] = loads.index(min(loads))
            loads[owners[file]] += sizes[file]
        if min(loads) >= 0.8 * max(loads):
            return cls(tuple(file for file in sorted(owners) if owners[file] == shard_index))
        return cls(tuple(sorted(owners)), num_shards, shard_index)

    def owns(self, ids: _Ids) -> Any:
        """Each file starts one shard further on, which evens out small ones."""
        return (ids // (1 << ID_BITS) + ids % (1 << ID_BITS)) % self.stride == self.offset


class Numbering:
    """One shard's records, numbered file by file. `counts` has all the records of each of its files."""

    def __init__(self, shard: Shard, counts: Sequence[int]) -> None:
        self._stride, self._files = shard.stride, np.array(shard.files, np.int64)
        first_owned = (shard.offset - self._files) % shard.stride
        owned = -((first_owned - np.array(counts, np.int64)) // shard.stride)
        self.total, self._starts = int(owned.sum()), owned.cumsum() - owned
        self._first_ids = (self._files << ID_BITS) + first_owned - self._starts * shard.stride

    def ids(self, numbers: np.ndarray) -> np.ndarray:
        files = np.searchsorted(self._starts, numbers, side="right") - 1
        found: np.ndarray = self._first_ids[files] + numbers.astype(np.int64, copy=False) * self._stride
        return found

    def numbers(self, ids: np.ndarray) -> np.ndarray:
        found: np.ndarray = (
            ids - self._first_ids[np.searchsorted(self._files, ids >> ID_BITS)]
        ) // self._stride
        return found
