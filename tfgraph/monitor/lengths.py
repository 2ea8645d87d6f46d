"""Lengths are counted in finer buckets than their histogram shows, so that their percentiles are true."""

from functools import cache

import numpy as np

from tfgraph.buckets import bucket_limits

PERCENTS = (50, 95, 99)

# Each length up to this has a bucket of its own. From there, each doubling has so many.
_EXACT, _PER_DOUBLING = 2**11, 64
_DOUBLINGS = 21
# No length comes near this, so edges beyond it would only widen the rows.
_LONGEST = 2**40


@cache
def fine_limits(limits: tuple[float, ...] | None) -> tuple[float, ...]:
    """Whole numbers, which part the lengths wherever `limits` do."""
    starts = _EXACT << np.arange(_DOUBLINGS)
    long = np.outer(starts // _PER_DOUBLING, _PER_DOUBLING + np.arange(_PER_DOUBLING)).ravel() + 1
    edges = np.unique(np.concatenate([np.arange(1, _EXACT + 1), long, np.ceil(bucket_limits(limits))]))
    return tuple(edges[(edges > 0) & (edges < _LONGEST)].tolist())


def shown_counts(fine: np.ndarray, limits: tuple[float, ...] | None) -> np.ndarray:
    """From counts by `fine_limits` to those by `limits`."""
    edges = bucket_limits(limits)
    return np.bincount(np.searchsorted(edges[:-1], [0, *fine_limits(limits)], side="right"), fine, len(edges))


def percentile(fine: np.ndarray, limits: tuple[float, ...] | None, percent: int, longest: float) -> float:
    """The greatest length in the bucket of the true one, so that it keeps at least `percent` whole."""
    bucket = np.searchsorted(fine.cumsum() * 100, fine.sum() * percent)
    return float(min((*fine_limits(limits), np.inf)[bucket] - 1, longest))
