"""Small histograms of one feature, or of the same feature on two sides."""

from collections.abc import Callable, Mapping

import numpy as np

from tfgraph.accumulators.quantiles import Weighted
from tfgraph.grids import Bars
from tfgraph.profiling.advice import count_arrays
from tfgraph.profiling.feature import FeatureProfile

NO_BARS = Bars([])
_ESTIMATED_RANKS = 200

# Words for the range that the bars cover.
Span = Callable[[float, float], str]


def _plain_span(low: float, high: float) -> str:
    return f"{low:.5g} to {high:.5g}"


def of_lengths(bins: int, *sides: Mapping[int, int]) -> Bars:
    return of_numbers(bins, *(Weighted(*count_arrays(each)) for each in sides))


def of_values(bins: int, *sides: FeatureProfile, span: Span = _plain_span) -> Bars:
    """For strings, of their sizes."""
    return (
        of_numbers(bins, *map(_ranks, sides), span=span)
        if all(each.values.count for each in sides)
        else NO_BARS
    )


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
    return np.min(ends).item(), np.max(ends).item()


def of_numbers(bins: int, *sides: Weighted, span: Span = _plain_span) -> Bars:
    """The bars at both ends also hold the outer 1%."""
    if not all(len(each.values) for each in sides):
        return NO_BARS
    low, high = _range(sides, 0.01)
    low, high = (low, high) if low < high else _range(sides, 0)
    is_whole = all(each.values.dtype.kind in "iu" for each in sides)
    # In halves, since the range of the largest floats overflows.
    half = (high - low) / 2 if is_whole else high / 2 - low / 2
    if not half:
        return NO_BARS
    if is_whole:
        # Each bin must hold as many whole numbers as the others, or even data would look like a comb.
        width = (high - low) // bins + 1
        bins = int((high - low) // width) + 1
        # In Python's integers, since floats cannot tell large ones apart.
        places = [(np.clip(each.values.astype(object), low, high) - low) // width for each in sides]
    else:
        places = [
            (np.clip(each.values.astype(float), low, high) / 2 - low / 2) / half * bins for each in sides
        ]
    series = [
        np.bincount(np.minimum(own.astype(int), bins - 1), each.weights, bins).tolist()
        for own, each in zip(places, sides, strict=True)
    ]
    return Bars(series, span(low, high))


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
