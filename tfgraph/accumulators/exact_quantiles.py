"""Exact quantiles in bounded memory: from one pass over up to a million distinct values, and from two over more."""

import sys
from collections.abc import Sequence

import numpy as np

from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.quantiles import Quantiles

MOST_DISTINCT = 2**20


class ExactQuantiles(Quantiles):
    """For each share, it gives the values `lower` and `upper` around that rank, and the `fraction` of the way between.

    Past its capacity, those two only bracket the true ones, and `is_exact` is false. A second pass, which is given
    that result as `rough`, tells only the values within the brackets apart, and so can keep them all.
    """

    def __init__(self, shares: Sequence[float], capacity: int, rough: Arrays | None = None) -> None:
        super().__init__(1, sys.maxsize if rough else capacity)
        self._shares, self._rough = np.array(shares), rough

    def add(self, *summary: np.ndarray) -> None:
        values, counts = summary
        if self._rough and len(values):
            # Each other value moves to the end of a bracket, which changes no rank within one. The shares ascend.
            lower, upper = self._rough["lower"], self._rough["upper"]
            bracket = np.maximum(np.searchsorted(lower, values, "right") - 1, 0)
            values = np.clip(values, lower[bracket], upper[bracket])
        super().add(values, counts)

    def result(self) -> Arrays | None:
        values, weights = self.ranks()
        if not len(values):
            return None
        upto = weights.cumsum()
        places = self._shares * (upto[-1] - 1)

        def at(ranks: np.ndarray) -> np.ndarray:
            return values[np.minimum(np.searchsorted(upto, ranks, "right"), len(values) - 1)]

        return {
            "lower": at(np.floor(places) - self.rank_error),
            "upper": at(np.ceil(places) + self.rank_error),
            "fraction": places % 1,
            "is_exact": np.array(not self.rank_error),
        }
