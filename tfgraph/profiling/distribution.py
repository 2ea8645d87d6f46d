"""What a profile knows of a feature's values beyond their histogram: ranks, and the commonest values."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from tfgraph.accumulators.frequent import Frequent
from tfgraph.accumulators.quantiles import Quantiles, Weighted

Item: TypeAlias = int | float | str | bytes

# A value is shown up to this size. A longer one ends in its hash, so that two never look the same.
SHOWN_BYTES = 200
_KEPT = 1024
_SKETCHED = 2**12


@dataclass(frozen=True)
class Distribution:
    # The numbers but for the zeros, which are counted apart so that a rare other value keeps its detail.
    # For strings, their sizes.
    others: Weighted
    zeros: int
    top: list[tuple[Item, int]]
    distinct: int
    # The most by which the count of any value, listed or not, may exceed what `top` says.
    shortfall: int

    @property
    def ranks(self) -> Weighted:
        if not self.zeros:
            return self.others
        return Weighted.joined(
            [self.others, Weighted(np.zeros(1, self.others.values.dtype), np.array([self.zeros]))]
        )

    @property
    def count(self) -> int:
        return self.zeros + int(self.others.weights.sum())

    @property
    def is_listed_whole(self) -> bool:
        return len(self.top) == self.distinct

    @property
    def rank_error(self) -> float:
        """As a share of the values."""
        return 0.0 if self.is_listed_whole else 0.005

    def percentile(self, p: float) -> float:
        values, weights = self.ranks
        if not len(values):
            return 0.0
        found: float = values[
            min(int(np.searchsorted(weights.cumsum(), self.count * p / 100)), len(values) - 1)
        ].item()
        return found

    def scaled(self, factor: int) -> "Distribution":
        """Of numbers. Whole ones stay exact as long as int64 holds them."""
        values = self.others.values
        fits = np.abs(values.astype(np.float64)).max(initial=0) * factor < 2**63
        others = self.others._replace(values=(values if fits else values.astype(np.float64)) * factor)
        return replace(self, others=others, top=[(value * factor, count) for value, count in self.top])

    def to_dict(self) -> dict[str, Any]:
        top = [
            [{"base64": b64encode(value).decode()} if isinstance(value, bytes) else value, n]
            for value, n in self.top
        ]
        ranks = {
            "values": self.others.values.tolist(),
            "weights": self.others.weights.tolist(),
            "zeros": self.zeros,
        }
        return {"ranks": ranks, "top": top, "top_shortfall": self.shortfall, "distinct": self.distinct}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Distribution":
        ranks = stored["ranks"]
        others = Weighted(np.array(ranks["values"]), np.array(ranks["weights"], np.int64))
        if others.values.dtype.kind not in "iuf" or others.values.shape != (len(others.weights),):
            raise ValueError("its ranks are no list of numbers with their weights")
        top = [
            (b64decode(value["base64"]) if isinstance(value, dict) else value, int(n))
            for value, n in stored["top"]
        ]
        if not all(isinstance(value, Item) for value, _ in top):
            raise ValueError("a common value is no number or string")
        return cls(others, int(ranks["zeros"]), top, int(stored["distinct"]), int(stored["top_shortfall"]))


class Collector:
    def __init__(self) -> None:
        self._ranks, self._frequent, self._zeros = Quantiles(1, _SKETCHED), Frequent(), 0

    def add_ranks(self, ordered: np.ndarray, counts: np.ndarray) -> None:
        is_zero = ordered == 0
        self._zeros += int(counts[is_zero].sum())
        self._ranks.add(ordered[~is_zero], counts[~is_zero])

    def add_numbers(self, ordered: np.ndarray, counts: np.ndarray) -> None:
        """They are int64 or float64."""
        self.add_ranks(ordered, counts)
        # Adding 0 makes one value of -0.0 and 0.0.
        self._frequent.add((ordered + 0).view(np.int64), ordered + 0, counts)

    def add_strings(self, hashes: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
        """`starts` has more of each long string than is shown."""
        for number in np.flatnonzero(np.fromiter(map(len, starts), int, len(starts)) > SHOWN_BYTES).tolist():
            start = starts[number][:SHOWN_BYTES].decode(errors="ignore").encode()
            starts[number] = b"%s... %016x" % (start, int(hashes[number]) % 2**64)
        self._frequent.add(hashes, starts, counts)

    def merge(self, later: "Collector") -> None:
        self._ranks.merge(later._ranks)
        self._frequent.merge(later._frequent)
        self._zeros += later._zeros

    def result(self) -> Distribution:
        listed = self._frequent.commonest(_KEPT + 1)
        shortfall = self._frequent.shortfall + (listed.pop()[1] if len(listed) > _KEPT else 0)
        top = [(_as_item(value), count) for value, count in listed]
        return Distribution(
            self._ranks.ranks().thinned(_KEPT), self._zeros, top, self._frequent.distinct, shortfall
        )


def _as_item(value: Any) -> Item:
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return bytes(value)
