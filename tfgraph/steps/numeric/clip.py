"""Clip."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._constants import constant, number, numbers
from tfgraph.steps._fitted import FittedKeys, add_statistics, brief_numbers, refuse_strings, where_real
from tfgraph.steps._keys import unpadded_names
from tfgraph.steps.numeric._statistics import in_dtype, learn_quantiles


@register
@dataclass(frozen=True, repr=False)
class Clip(FittedKeys):
    """Moves each number into a range. The dtype stays, and so does NaN.

    Args:
        keys: A name, a list of names or a key selection.
        min: The least value, if there is one.
        max: The greatest.
        quantiles: Instead: two shares such as `(0.01, 0.99)`, at which to fit the bounds, for each channel of a fixed
            last axis. They are those of `numpy.quantile`, rounded for integers.

    >>> x = tg.Pipeline(tg.Clip("x", 0, 5)).compile({"x": tg.Feature("int64")})({"x": [-1, 3, 9]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [0, 3, 5])
    """

    min: float | None = None
    max: float | None = None
    _: KW_ONLY
    quantiles: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.min is None and self.max is None) == (self.quantiles is None):
            raise SchemaError(
                "Clip takes either its bounds, as min and max, or quantiles= to fit them. Give one."
            )
        for name, open_end in ("min", -np.inf), ("max", np.inf):
            given = getattr(self, name)
            if given is not None and not (isinstance(given, float) and given == open_end):
                self._set(name, number(f"Clip: {name}", given))
        if self.min is not None and self.max is not None and self.min > self.max:
            raise SchemaError(f"Clip: min is {self.min}, which is above the max of {self.max}. Swap them.")
        if self.quantiles is not None:
            is_list = isinstance(self.quantiles, Iterable)
            shares = numbers("Clip: quantiles", list(self.quantiles)).tolist() if is_list else []
            if len(shares) != 2 or not 0 <= shares[0] < shares[1] <= 1:
                raise SchemaError(
                    f"Clip: quantiles takes two rising shares from 0 to 1, as in (0.01, 0.99), not {self.quantiles!r}."
                )
            self._set("quantiles", tuple(shares))

    def plan(self, scope: Scope) -> None:
        found = unpadded_names(scope, self.keys, "Clip")
        refuse_strings(scope, found)
        for name in found:
            dtype = scope[name].feature.dtype
            if dtype == tf.bool:
                raise SchemaError(f"{quote(name)} is bool, which has nothing to clip. Leave it out.")
            if self.quantiles:
                learn_quantiles(self, scope, name, self.quantiles, partial(_apply_fitted, scope))
                continue
            # A bound that no value of the type can pass is none.
            low = (
                None
                if self.min is None or self.min < float(dtype.min)
                else constant(self.min, dtype, "min", name)
            )
            high = (
                None
                if self.max is None or self.max > float(dtype.max)
                else constant(self.max, dtype, "max", name)
            )
            _clip(scope, name, ClipOp(low, high))


def _apply_fitted(scope: Scope, name: str, known: Arrays | None) -> None:
    if known is None:
        _clip(scope, name, ClipOp(None, None))
        return
    dtype, lower = scope[name].feature.dtype, known["lower"]
    beyond = (known["upper"].astype(np.float64) - lower) * known["fraction"]
    # Apart from that, an int64 stays exact.
    bounds = in_dtype(lower + (beyond if dtype.is_floating else np.rint(beyond).astype(lower.dtype)), dtype)
    low, high = bounds[..., 0], bounds[..., 1]
    _clip(scope, name, ClipOp(low, high, f"from {brief_numbers(low)} to {brief_numbers(high)}"))
    add_statistics(scope, name, {"low": low, "high": high})


def _clip(scope: Scope, name: str, op: "ClipOp") -> None:
    scope.update(name, op, changed=True, same_units=True, reserves_zero=False)


@dataclass(frozen=True, eq=False)
class ClipOp(Op):
    low: np.ndarray | None
    high: np.ndarray | None
    learnt: str = ""

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        def clipped(values: tf.Tensor) -> tf.Tensor:
            for bound, bounded in (self.low, tf.maximum), (self.high, tf.minimum):
                if bound is not None:
                    values = bounded(values, tf.constant(bound, values.dtype))
            return values

        return [where_real(inputs, clipped)]
