"""Small histograms of one feature, or of the same feature on two sides."""

import math
from collections.abc import Mapping

import numpy as np

from tfgraph.accumulators.quantiles import Weighted
from tfgraph.grids import Bars
from tfgraph.profiling.advice import count_arrays
from tfgraph.profiling.feature import FeatureProfile

NO_BARS = Bars([])
_ESTIMATED_RANKS = 200


def of_lengths(bins: int, *sides: Mapping[int, int]) -> Bars:
    return of_numbers(bins, *(Weighted(*count_arrays(each)) for each in sides))


def of_values(bins: int, *sides: FeatureProfile) -> Bars:
    """For strings, of their sizes."""
    return of_numbers(bins, *map(_ranks, sides)) if all(each.values.count for each in sides) else NO_BARS


def _ranks(feature: FeatureProfile) -> Weighted:
    if feature.distribution:
        return feature.distribution.ranks
    percents = (np.arange(_ESTIMATED_RANKS) + 0.5) * 100 / _ESTIMATED_RANKS
    return Weighted(np.array([feature.values.percentile(each) for each in percents]), np.ones(len(percents)))


def _range(sides: tuple[Weighted, ...], outer: float) -> tuple[float, float]:
    ends = [
        values[np.searchsorted(weights.cumsum(), weights.sum() * np.array([outer, 1 - outer]))]
        for values, weights in sides
    ]
    return float(np.min(ends)), float(np.max(ends))


def of_numbers(bins: int, *sides: Weighted) -> Bars:
    """The bars at both ends also hold the outer 1%."""
    if not all(len(each.values) for each in sides):
        return NO_BARS
    low, high = _range(sides, 0.01)
    low, high = (low, high) if low < high else _range(sides, 0)
    # In halves, since the range of the largest floats overflows.
    half = high / 2 - low / 2
    if not half:
        return NO_BARS
    if all(each.values.dtype.kind in "iu" for each in sides):
        # Each bin must hold as many whole numbers as the others, or even data would look like a comb.
        width = math.ceil((high - low + 1) / bins)
        bins = math.ceil((high - low + 1) / width)
        places = [(np.clip(each.values.astype(float), low, high) - low) // width for each in sides]
    else:
        places = [
            (np.clip(each.values.astype(float), low, high) / 2 - low / 2) / half * bins for each in sides
        ]
    series = [
        np.bincount(np.minimum(own.astype(int), bins - 1), each.weights, bins).tolist()
        for own, each in zip(places, sides, strict=True)
    ]
    return Bars(series, f"{low:.5g} to {high:.5g}")


def of_strings(bins: int, *sides: FeatureProfile) -> Bars:
    """A bar for each of the commonest, in the first side's order, and one for all the others."""
    if not all(each.top for each in sides):
        return Bars([each.hashes or [] for each in sides], "hash buckets")
    shares = [{value: count / each.values.count for value, count in each.top} for each in sides]
    seen = dict.fromkeys(value for each in shares for value in each)
    chosen = set(sorted(seen, key=lambda value: -max(each.get(value, 0) for each in shares))[: bins - 1])
    series = [[each.get(value, 0.0) for value in seen if value in chosen] for each in shares]
    if len(chosen) == len(seen):
        return Bars(series, "a bar for each value")
    return Bars([[*each, max(1 - sum(each), 0)] for each in series], "the commonest, then all others")
