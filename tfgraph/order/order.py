"""The order of one shard's records: a function of the seed, the epoch and the position."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple, TypeVar

import numpy as np

from tfgraph import seeds
from tfgraph.seeds import Use

# When shuffling in a buffer, this many files take turns.
_OPEN_FILES = 4

_Item = TypeVar("_Item")


class Epoch(NamedTuple):
    """`seed` is two int64 numbers. Only a source with an index is asked to `start` beyond its first record."""

    seed: np.ndarray
    start: int = 0

    @classmethod
    def of(cls, seed: np.ndarray, number: int, start: int = 0) -> "Epoch":
        """The one with that number, counted over all iterations, in a run with that `seed`."""
        return cls(seeds.derive_on_host(seed, Use.EPOCH, number), start)


# For whatever looks at the data once, and does not train on it.
ONLY_EPOCH = Epoch(np.zeros(2, np.int64))


@dataclass(frozen=True)
class Order:
    """`shuffle` is True for a permutation, the size of a buffer, or 0 for the order of the files."""

    shuffle: int | bool = 0
    num_shards: int = 1
    shard_index: int = 0

    @property
    def permutes(self) -> bool:
        return self.shuffle is True

    @property
    def buffer(self) -> int:
        return 0 if self.permutes else self.shuffle

    def seed_for(self, epoch: Epoch, use: Use) -> np.ndarray:
        """Shards that share a seed must not draw the same noise."""
        return seeds.derive_on_host(epoch.seed, use, self.shard_index, 0)

    def key(self, epoch: Epoch) -> int:
        """For the epoch's permutations."""
        high, low = self.seed_for(epoch, Use.PERMUTATION).tolist()
        return int(high * 2**30 + low)

    def files(self, numbers: Sequence[int], epoch: Epoch) -> list[int]:
        """In the order in which a buffer opens them."""
        return [numbers[each] for each in seeds.permutation(self.seed_for(epoch, Use.FILES), len(numbers))]


def in_turns(files: Iterator[Iterator[_Item]]) -> Iterator[_Item]:
    """An item from each open file in turn. When a file ends, the next opens in the following round."""
    open_files: list[Iterator[_Item] | None] = [None] * _OPEN_FILES
    for turn in cycle(range(_OPEN_FILES)):
        current = open_files[turn] = open_files[turn] or next(files, None)
        if current is None:
            if not any(open_files):
                return
        elif (item := next(current, None)) is None:
            open_files[turn] = None
        else:
            yield item
