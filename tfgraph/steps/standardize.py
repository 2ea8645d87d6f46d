"""Standardize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.moments import Moments
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.steps.constants import numbers
from tfgraph.steps.fitted import FittedKeys, brief_numbers, change_values
from tfgraph.steps.scaling import ScaleOp


@register
@dataclass(frozen=True, repr=False)
class Standardize(FittedKeys):
    """Gives float32 with the mean 0 and the deviation 1, for each channel of a fixed last axis. A constant gives 0.

    Args:
        keys: A name, a list of names or a key selection.
        mean: A number, or one for each channel. By default it is fitted.
        stddev: The same, for the population's standard deviation.

    >>> source = tg.read({"x": [1, 3]})
    >>> x = tg.Pipeline(tg.Standardize("x")).fit(source)({"x": [1, 2, 4]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [-1.0, 0.0, 2.0])
    """

    _: KW_ONLY
    mean: float | Sequence[float] | None = None
    stddev: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("mean", "stddev"):
            if getattr(self, name) is not None:
                given = numbers(f"Standardize: {name}", getattr(self, name))
                self._set(name, tuple(given.tolist()) if given.ndim else given.item())
        if self.stddev is not None and np.min(self.stddev) < 0:
            raise SchemaError(f"Standardize: stddev must be 0 or more, not {self.stddev}.")

    def plan(self, scope: Scope) -> None:
        for name in self.numeric_names(scope):
            if self.mean is not None and self.stddev is not None:
                self._warn_of_unit_range(scope, name)
                self._apply(scope, name, None)
            else:
                channels = _channels(scope[name])
                self.learn(scope, [name], lambda _, n=channels: Moments(n), partial(self._apply, scope))  # type: ignore[misc]

    def _warn_of_unit_range(self, scope: Scope, name: str) -> None:
        feature, numbers = scope[name].feature, np.append(np.asarray(self.mean), np.asarray(self.stddev))
        if feature.dtype == tf.uint8 and feature.shape[2:] == (3,) and ((numbers > 0) & (numbers < 1)).all():
            scope.warn(
                f"{quote(name)} has values up to 255, but mean= and stddev= suit values up to 1. Multiply both by 255."
            )

    def _apply(self, scope: Scope, name: str, known: Arrays | None) -> None:
        found, channels = {}, _channels(scope[name])
        for each, given in ("mean", self.mean), ("stddev", self.stddev):
            found[each] = np.array(given if given is not None else known[each] if known else 0, np.float64)
            if found[each].shape not in ((), (1,), (channels,)):
                raise SchemaError(
                    f"{each}= has {found[each].size} numbers, but {quote(name)} is {scope[name].feature}. Give one, or "
                    "one for each channel of a fixed last axis."
                )
        fitted = f"mean {brief_numbers(found['mean'])}, stddev {brief_numbers(found['stddev'])}"
        change_values(scope, name, ScaleOp(found["mean"], found["stddev"], fitted), tf.float32, found)


def _channels(value: Value) -> int | None:
    """The size of the last axis, if that is fixed and was so before any padding."""
    shape = value.feature.shape[len(value.mask.feature.shape) if value.mask else 0 :]
    return shape[-1] if shape else None
