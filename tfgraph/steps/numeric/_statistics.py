"""How Fill and Clip learn a value of the feature itself, for each channel of a fixed last axis."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph.accumulators import exact_quantiles
from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.by_channel import ByChannel
from tfgraph.compiler.scope import Scope
from tfgraph.schema import Feature
from tfgraph.steps._fitted import FittedKeys

# The channels share the memory of one feature, but each needs this much to narrow its quantiles down.
_LEAST_CAPACITY = 2**12


def channels_of(feature: Feature) -> int | None:
    return (feature.shape[-1] or None) if feature.shape else None


def by_channel(feature: Feature, make: Callable[[int | EllipsisType], Accumulator]) -> Accumulator:
    """`make` gets the index of its own part in the arrays of the result."""
    channels = channels_of(feature)
    return ByChannel(list(map(make, range(channels)))) if channels else make(...)


def learn_quantiles(
    step: FittedKeys,
    scope: Scope,
    name: str,
    shares: Sequence[float],
    apply: Callable[[str, Arrays | None], None],
) -> None:
    """Like `step.learn`. It asks for a second pass if the first has left the quantiles rough."""
    feature, known = scope[name].feature, step.state.get(name)
    rough = known if known and not known["is_exact"].all() else None
    capacity = max(exact_quantiles.MOST_DISTINCT // (channels_of(feature) or 1), _LEAST_CAPACITY)

    def make(channel: int | EllipsisType) -> Accumulator:
        own = rough and {key: each[channel] for key, each in rough.items()}
        return exact_quantiles.ExactQuantiles(shares, capacity, own)

    learner = cast(FittedKeys, step.with_state({})) if rough else step
    learner.learn(scope, [name], lambda _: by_channel(feature, make), apply)


def in_dtype(values: np.ndarray, dtype: tf.DType) -> np.ndarray:
    """The nearest values that a feature of that type can hold."""
    if values.dtype.kind == "f" and not dtype.is_floating:
        # As a float, the largest integer is rounded up and out of range.
        values = np.minimum(np.rint(values), np.nextafter(float(dtype.max) + 1, 0))
    return np.asarray(values).astype(dtype.as_numpy_dtype)
