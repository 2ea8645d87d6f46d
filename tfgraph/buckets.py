"""The edges of histogram buckets, by TensorFlow's rules."""

import sys
from collections.abc import Iterable
from functools import cache

import numpy as np

from tfgraph.errors import SchemaError

DBL_MAX = sys.float_info.max


@cache
def _default_limits() -> np.ndarray:
    positive = [1e-12]
    # Repeated multiplication, as in TensorFlow: powers of 1.1 round differently.
    while positive[-1] * 1.1 < 1e20:
        positive.append(positive[-1] * 1.1)
    positive.append(DBL_MAX)
    limits = np.array([*(-limit for limit in reversed(positive)), 0.0, *positive])
    limits.flags.writeable = False
    return limits


def bucket_limits(limits: Iterable[float] | None) -> np.ndarray:
    """The right edges of the buckets, which always end in DBL_MAX."""
    if limits is None:
        return _default_limits()
    try:
        edges = np.array(list(limits), dtype=np.float64)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or not edges.size or not np.isfinite(edges).all() or (edges[1:] <= edges[:-1]).any():
        raise SchemaError(f"Histogram limits must be finite, increasing numbers, not {limits!r}.")
    return edges if edges[-1] == DBL_MAX else np.append(edges, DBL_MAX)
