"""Divides the records of some files among shards."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.sources.reader import ID_BITS, Reader

_Ids = TypeVar("_Ids", int, np.ndarray, tf.Tensor)


@dataclass(frozen=True)
class Share:
    """One shard's part of a source: some files, and of their records those at `offset` in every `stride`."""

    files: tuple[int, ...]
    stride: int = 1
    offset: int = 0

    @classmethod
    def of(cls, reader: Reader, num_shards: int, shard_index: int) -> "Share":
        """Whole files where they divide evenly. Otherwise every shard reads all files, and keeps its records."""
        sizes = [shard.size for shard in reader.shards]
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

    def first_owned(self, files: np.ndarray) -> np.ndarray:
        """The index of the first record that it owns in each of `files`."""
        return (self.offset - files) % self.stride
