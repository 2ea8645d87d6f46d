"""With `shard_by="batch"`, all shards form the same global batches, and each takes one run of rows from every batch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Runs:
    """One shard's positions in an epoch, from `start` on. A global batch begins at `origin`, which is not later."""

    rows: int
    num_shards: int
    shard_index: int
    origin: int
    start: int

    def __call__(self, first: int, count: int) -> np.ndarray:
        """So many of them, past the `first`. They go on for ever."""
        passed = min(max(self.start - self.origin - self.shard_index * self.rows, 0), self.rows)
        batches, within = np.divmod(np.arange(first, first + count) + passed, self.rows)
        found: np.ndarray = self.origin + (batches * self.num_shards + self.shard_index) * self.rows + within
        return found
