"""Divides the records of some files among shards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.sources.reader import ID_BITS

_Ids = TypeVar("_Ids", int, np.ndarray, tf.Tensor)


@dataclass(frozen=True)
class Share:
    """One shard's part of a source: some files, and of their records those at `offset` in every `stride`."""

    files: tuple[int, ...]
    stride: int = 1
    offset: int = 0

    @classmethod
    def of(cls, sizes: Sequence[int], num_shards: int, shard_index: int) -> "Share":
        """Whole files where they divide evenly. Otherwise every shard reads all files, and keeps its records."""
        loads, owners = [0] * num_shards, {}
        for file in sorted(range(len(sizes)), key=lambda file: -sizes[file]):
            owners[file] = loads.index(min(loads))
            loads[owners[file]] += sizes[file]
        if min(loads) >= 0.8 * max(loads):
            return cls(tuple(file for file in sorted(owners) if owners[file] == shard_index))
        return cls(tuple(sorted(owners)), num_shards, shard_index)

    def owns(self, ids: _Ids) -> tf.Tensor:
        """Each file starts one shard further on, which evens out small ones."""
        return (ids // (1 << ID_BITS) + ids % (1 << ID_BITS)) % self.stride == self.offset

    def owned(self, file: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """How many it owns of the file's first `count` records."""
        return -(((self.offset - file) % self.stride - count) // self.stride)


class Numbering:
    """One shard's records, numbered file by file. `counts` has all the records of each of its files.

    `version` changes with the records, and is the same for a copy of them. A checkpoint holds it.
    """

    def __init__(self, share: Share, counts: Sequence[int], version: int) -> None:
        self.version, self._stride, self._files = version, share.stride, np.array(share.files, np.int64)
        self._first_owned = (share.offset - self._files) % share.stride
        owned = -((self._first_owned - np.array(counts, np.int64)) // share.stride)
        self.total, self._starts = int(owned.sum()), owned.cumsum() - owned

    def located(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The records' ids, and the position of each one's file among the shard's."""
        seats = np.searchsorted(self._starts, numbers, side="right") - 1
        indexes = (numbers - self._starts[seats]) * self._stride + self._first_owned[seats]
        return (self._files[seats] << ID_BITS) + indexes, seats

    def numbers(self, ids: np.ndarray) -> np.ndarray:
        seats = np.searchsorted(self._files, ids >> ID_BITS)
        found: np.ndarray = self._starts[seats] + (ids & (1 << ID_BITS) - 1) // self._stride
        return found
