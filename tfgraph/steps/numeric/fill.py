"""Fill."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, reduce

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.mode import Mode
from tfgraph.accumulators.moments import Moments
from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.columns.dictionary import Dictionary
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, brief, register
from tfgraph.errors import SchemaError, one_of, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.native import ops
from tfgraph.schema import Feature, ragged_depth
from tfgraph.steps._constants import constant
from tfgraph.steps._fitted import FittedKeys, add_statistics, brief_numbers
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.numeric._statistics import by_channel, channels_of, in_dtype, learn_quantiles
from tfgraph.steps.numeric.cast import CastOp
from tfgraph.steps.padding._planning import by_key

_STATISTICS = ("mean", "median", "mode")
# What pandas and scikit-learn call their ways to find a value, and the `using` for each.
_METHODS = {each: each for each in _STATISTICS} | {"most_frequent": "mode", "ffill": "", "bfill": ""}


@register
@dataclass(frozen=True, repr=False)
class Fill(FittedKeys):
    """Replaces absent values and NaN. The feature then has no mask, and a record may lack it whatever the schema says.

    An absent list of variable length stays an empty one. As the first step on a table's list, it replaces the nulls
    inside that.

    Args:
        keys: A name, a list of names or a key selection.
        value: A scalar, a whole value of the fixed axes, or a dict of those by key.
        using: Instead: `"mean"`, `"median"` or `"mode"`, which is fitted for each channel of a fixed last axis. The
            median of an even count is the lower middle value, and tied modes give the smallest. With the mean,
            integers become float64.

    >>> prep = tg.Pipeline(tg.Fill("x", -1)).compile({"x": tg.Feature("float32", optional=True)})
    >>> x = prep({"x": [2.0, None, float("nan")]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [2.0, -1.0, -1.0])
    >>> prep = tg.Pipeline(tg.Fill("x", using="median")).fit(tg.read({"x": [1, None, 2, 10]}))
    >>> prep({"x": [None, 7]})["x"].numpy().tolist()
    [2, 7]
    """

    value: object = None
    _: KW_ONLY
    using: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.value, Mapping):
            self._set("value", dict(self.value))
        if self.using is not None:
            one_of("Fill: using", self.using, _STATISTICS)
            if self.value is not None:
                raise SchemaError("Fill takes a value or using=, but not both. Leave one out.")

    def __repr__(self) -> str:
        return f"Fill({self.keys!r}, {f'using={self.using!r}' if self.using else brief(self.value)})"

    def value_keys(self, scope: Scope) -> list[str]:
        """It goes by the mask."""
        return []

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.may_be_absent(name)
            if not forecast.scope[name].feature.shape:
                # Parsed as a list for a later Pad, an absent scalar would stay empty.
                forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        found = unpadded_names(scope, self.keys, "Fill")
        for name, given in zip(found, by_key(self.value, found, "value"), strict=True):
            if self.using:
                self._plan_fitted(scope, name)
            else:
                _fill(scope, name, FillOp(_given_value(scope, name, given)))

    def _plan_fitted(self, scope: Scope, name: str) -> None:
        feature, apply = scope[name].feature, partial(self._apply, scope)
        if self.using == "mode":
            self.learn(scope, [name], partial(_modes, feature), apply)
        elif feature.dtype == tf.string:
            raise SchemaError(
                f'{quote(name)} holds strings, which have no {self.using}. Pass using="mode", or Decode it first.'
            )
        elif self.using == "mean":
            self.learn(scope, [name], lambda _: Moments(feature.dtype, channels_of(feature)), apply)
        else:
            learn_quantiles(self, scope, name, [0.5], apply)

    def _apply(self, scope: Scope, name: str, known: Arrays | None) -> None:
        feature = scope[name].feature
        # The mean of whole numbers is seldom one, but that of times may as well be.
        if self.using == "mean" and not (feature.dtype.is_floating or feature.unit):
            feature = replace(feature, dtype=tf.float64)
            scope.update(
                name,
                CastOp(is_checked=False),
                feature=feature,
                changed=True,
                same_units=True,
                stored_key=None,
            )
            add_statistics(scope, name, {}, num_ids=None, vocabulary=None)
        if known is None:
            _fill(scope, name, _UnlearntOp(np.zeros((), feature.dtype.as_numpy_dtype)))
            return
        value = known["lower"][..., 0] if self.using == "median" else known[str(self.using)]
        value = in_dtype(value, feature.dtype)
        _fill(scope, name, FillOp(value, f"the {self.using} {_shown(value)}"))
        add_statistics(scope, name, {"fill": value})


def _modes(feature: Feature, limits: Limits) -> Accumulator:
    return by_channel(feature, lambda _: Mode(feature.dtype, limits))


def _shown(value: np.ndarray) -> str:
    if value.dtype != object:
        return brief_numbers(value)
    return quote_all(each.decode(errors="replace")[:20] for each in value.flat)


def _given_value(scope: Scope, name: str, given: object) -> np.ndarray:
    feature = scope[name].feature
    if given is None:
        raise SchemaError(
            f'There is no value for {quote(name)}. Give one, fit one with using="median", or leave that key out.'
        )
    if isinstance(given, str) and given.lower() in _METHODS:
        _refuse_method(scope, name, given)
    value = constant(given, feature.dtype, "value", name)
    if value.shape not in ((), feature.shape[ragged_depth(feature.shape) :]):
        raise SchemaError(
            f"The value has the shape {value.shape}, but {quote(name)} is {feature}. Give a scalar."
        )
    return value


def _refuse_method(scope: Scope, name: str, given: str) -> None:
    word = f' For that word itself, write b"{given}".' if scope[name].feature.dtype == tf.string else ""
    if using := _METHODS[given.lower()]:
        fix = f'Write Fill("{name}", using="{using}"), and fit the pipeline.'
    else:
        fix = f"Each record is filled on its own, so give a value, or using= one of {quote_all(_STATISTICS)}."
    scope.refuse(f"Fill takes the value itself, and {given!r} names a way to find one. {fix}{word}")


def _fill(scope: Scope, name: str, op: "FillOp") -> None:
    before = scope[name]
    stored_key = before.stored_key if before.feature.shape else None
    feature = replace(before.feature, optional=False)
    scope.update(name, op, feature=feature, changed=True, same_units=True, stored_key=stored_key)
    scope.filled.discard(scope[name])
    if scope.combined:
        settled = ancestors(scope.nodes, [before])
        scope.combined = [each for each in scope.combined if each not in settled]
    if (facts := scope.facts.get(name)) and facts.num_ids:
        scope.facts[name] = replace(facts, num_ids=max(facts.num_ids, int(op.value.max(initial=0)) + 1))


@dataclass(frozen=True, eq=False)
class FillOp(Op):
    value: np.ndarray
    learnt: str = ""

    traits = ROW_WISE
    can_fail = False
    replaces_nan = True

    @property
    def fills_with(self) -> object:
        return None if self.value.ndim else self.value.item()

    def lower(self, inputs: Columns, context: Context) -> Results:
        if isinstance(given := inputs[0], Dictionary):
            indices = given.indices.values
            if given.indices.present is not None:
                indices = tf.where(given.indices.present, indices, tf.size(given.entries))
            return [
                Dictionary(
                    tf.concat([given.entries, [tf.constant(self.value, tf.string)]], 0), Column(indices)
                )
            ]
        column = given.solid()
        values, value = column.values, tf.constant(self.value, column.values.dtype)
        if (
            context.kernels is Kernels.NATIVE
            and values.dtype == tf.float32
            and not context.made.feature.shape
        ):
            return [Column(ops.fill(values, column.present, value))]
        gaps = [tf.math.is_nan(values)] if values.dtype.is_floating else []
        if column.present is not None and not column.splits:
            gaps.append(~column.present[(..., *[None] * len(column.item_shape))])
        if gaps:
            values = tf.where(reduce(tf.logical_or, gaps), value, values)
        return [replace(column, values=values, present=None)]


class _UnlearntOp(FillOp):
    """Its value only stands in, so no later step may learn from it."""

    fills_with = None
