"""Standardize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.list_moments import ListMoments
from tfgraph.accumulators.moments import Moments
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.limits import Limits
from tfgraph.steps._constants import numbers
from tfgraph.steps._fitted import FittedKeys, brief_numbers, change_values
from tfgraph.steps.numeric._scaling import ScaleListsOp, ScaleOp


@register
@dataclass(frozen=True, repr=False)
class Standardize(FittedKeys):
    """Gives float32 with the mean 0 and the deviation 1, for each channel of a fixed last axis. A constant gives 0.

    Args:
        keys: A name, a list of names or a key selection.
        mean: A number, or one for each channel. By default it is fitted.
        stddev: The same, for the population's standard deviation.
        per_channel: Whether each place of the last axis has statistics of its own. By default those of a fixed axis
            have, and those of a variable one have not, but lists that all have one length are then an error.

    >>> source = tg.read({"x": [1, 3]})
    >>> x = tg.Pipeline(tg.Standardize("x")).fit(source)({"x": [1, 2, 4]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [-1.0, 0.0, 2.0])
    """

    _: KW_ONLY
    mean: float | Sequence[float] | None = None
    stddev: float | Sequence[float] | None = None
    per_channel: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean", "stddev"):
            if getattr(self, name) is not None:
                given = numbers(f"Standardize: {name}", getattr(self, name))
                self._set(name, tuple(given.tolist()) if given.ndim else given.item())
        if self.stddev is not None and np.min(self.stddev) < 0:
            raise SchemaError(f"Standardize: stddev must be 0 or more, not {self.stddev}.")
        if not isinstance(self.per_channel, bool | None):
            raise SchemaError(f"Standardize: per_channel takes True or False, not {self.per_channel!r}.")
        if self.per_channel is False and any(np.size(each or 0) > 1 for each in (self.mean, self.stddev)):
            raise SchemaError("Standardize: with per_channel=False, mean= and stddev= take one number each.")

    def plan(self, scope: Scope) -> None:
        for name in self.numeric_names(scope):
            if self.per_channel and scope[name].padded and _ends_in_lists(scope[name]):
                raise SchemaError(
                    f"{quote(name)} is already padded, which hides its channels. Swap the steps: put this one first."
                )
            if self.mean is not None and self.stddev is not None:
                self._refuse_unit_range(scope, name)
                self._apply(scope, name, None)
            else:
                self.learn(
                    scope, [name], partial(self._accumulator, scope[name]), partial(self._apply, scope)
                )

    def _accumulator(self, value: Value, _: Limits) -> Accumulator:
        dtype = value.feature.dtype
        if self.per_channel is False:
            return Moments(dtype)
        return (
            ListMoments(dtype, bool(self.per_channel))
            if _ends_in_lists(value)
            else Moments(dtype, _channels(value))
        )

    def _refuse_unit_range(self, scope: Scope, name: str) -> None:
        feature, numbers = scope[name].feature, np.append(np.asarray(self.mean), np.asarray(self.stddev))
        is_image = feature.dtype == tf.uint8 and feature.shape[2:] in ((1,), (3,), (4,))
        if is_image and not scope[name].holds_classes and ((numbers > 0) & (numbers < 1)).all():
            scope.refuse(
                f"{quote(name)} has values up to 255, but mean= and stddev= suit values up to 1. Multiply both by 255. "
                "If its values really end at 1, Cast it to float32 first."
            )

    def _apply(self, scope: Scope, name: str, known: Arrays | None) -> None:
        found = {
            each: np.array(given if given is not None else known[each] if known else 0, np.float64)
            for each, given in (("mean", self.mean), ("stddev", self.stddev))
        }
        channels, by_lists = _channels(scope[name]), self.per_channel and _ends_in_lists(scope[name])
        if by_lists:
            channels = max(each.size for each in found.values())
        for each, array in found.items():
            if array.shape not in ((), (1,), (channels,)):
                raise SchemaError(
                    f"{each}= has {array.size} numbers, but {quote(name)} is {scope[name].feature}. Give one, or one "
                    "for each channel of a fixed last axis. For lists of one length, add per_channel=True."
                )
        fitted = f"mean {brief_numbers(found['mean'])}, stddev {brief_numbers(found['stddev'])}"
        kind = ScaleListsOp if by_lists and any(each.ndim for each in found.values()) else ScaleOp
        change_values(scope, name, kind(found["mean"], found["stddev"], fitted), tf.float32, found)


def _ends_in_lists(value: Value) -> bool:
    """Whether the last axis is a variable one, or was so before a Pad."""
    return bool(value.feature.shape) and _channels(value) is None


def _channels(value: Value) -> int | None:
    """The size of the last axis, if that is fixed and was so before any padding."""
    shape = value.feature.shape[len(value.mask.feature.shape) if value.mask else 0 :]
    return shape[-1] if shape else None
