"""The commonest values and the count of distinct ones, in bounded memory. Both are exact for few distinct values."""

import numpy as np

from tfgraph.splitmix import hashes

EXACT_DISTINCT = 2**12
# The count of distinct values comes from this many of their least hashes, and is then off by about 3%.
_LEAST_HASHES = 2**10


class Frequent:
    def __init__(self) -> None:
        self._keys, self._counts = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._values: np.ndarray | None = None
        self._least = np.zeros(0, np.uint64)
        # The most by which a count falls short, since a value starts from 0 again once it has been dropped.
        self.shortfall = 0

    def add(self, keys: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
        """`keys` has a different int64 for each of the values."""
        mixed = hashes(0, keys)
        small = mixed if len(self._least) < _LEAST_HASHES else mixed[mixed < self._least[-1]]
        if len(small):
            self._least = np.unique(np.concatenate([self._least, small]))[:_LEAST_HASHES]
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        is_known = self._keys[places] == keys if len(self._keys) else np.zeros(len(keys), bool)
        self._counts[places[is_known]] += counts[is_known]
        if not is_known.all():
            self._extend(keys[~is_known], values[~is_known], counts[~is_known])

    def merge(self, later: "Frequent") -> None:
        if later._values is not None:
            self.add(later._keys, later._values, later._counts)
            self._least = np.union1d(self._least, later._least)[:_LEAST_HASHES]
            self.shortfall += later.shortfall

    def _extend(self, keys: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
        values = values if self._values is None else np.concatenate([self._values, values])
        keys, counts = np.concatenate([self._keys, keys]), np.concatenate([self._counts, counts])
        kept = np.arange(len(keys))
        if len(keys) > EXACT_DISTINCT:
            order = np.argpartition(-counts, EXACT_DISTINCT)
            kept, self.shortfall = order[:EXACT_DISTINCT], self.shortfall + int(counts[order[EXACT_DISTINCT]])
        kept = kept[np.argsort(keys[kept])]
        self._keys, self._values, self._counts = keys[kept], values[kept], counts[kept]

    @property
    def distinct(self) -> int:
        if not self.shortfall:
            return len(self._keys)
        return max(round((_LEAST_HASHES - 1) * 2**64 / int(self._least[-1])), EXACT_DISTINCT + 1)

    def commonest(self, most: int) -> list[tuple[object, int]]:
        """By falling count, with ties in ascending order."""
        pairs = zip(() if self._values is None else self._values.tolist(), self._counts.tolist(), strict=True)
        return sorted(pairs, key=lambda each: (-each[1], each[0]))[:most]
