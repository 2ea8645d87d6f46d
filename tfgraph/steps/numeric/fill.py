"""Fill."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.columns.dictionary import Dictionary
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, quote
from tfgraph.native import ops
from tfgraph.schema import ragged_depth
from tfgraph.steps._constants import constant
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names
from tfgraph.steps.padding._planning import by_key

# What pandas and scikit-learn call their ways to find a value.
_METHODS = ("mean", "median", "mode", "most_frequent", "ffill", "bfill")


@register
@dataclass(frozen=True, repr=False)
class Fill(KeyedStep):
    """Replaces absent values and NaN. The feature then has no mask, and a record may lack it whatever the schema says.

    An absent list of variable length stays an empty one. As the first step on a table's list, it replaces the nulls
    inside that.

    Args:
        keys: A name, a list of names or a key selection.
        value: A scalar, a whole value of the fixed axes, or a dict of those by key.

    >>> prep = tg.Pipeline(tg.Fill("x", -1)).compile({"x": tg.Feature("float32", optional=True)})
    >>> x = prep({"x": [2.0, None, float("nan")]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [2.0, -1.0, -1.0])
    """

    value: object

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.value, Mapping):
            self._set("value", dict(self.value))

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
            before = scope[name]
            if given is None:
                raise SchemaError(f"There is no value for {quote(name)}. Give one, or leave that key out.")
            if isinstance(given, str) and given.lower() in _METHODS:
                _refuse_method(scope, name, given)
            value = constant(given, before.feature.dtype, "value", name)
            item = before.feature.shape[ragged_depth(before.feature.shape) :]
            if value.shape not in ((), item):
                raise SchemaError(
                    f"The value has the shape {value.shape}, but {quote(name)} is {before.feature}. Give a scalar."
                )
            stored_key = before.stored_key if before.feature.shape else None
            feature = replace(before.feature, optional=False)
            scope.update(name, FillOp(value), feature=feature, changed=True, stored_key=stored_key)
            scope.filled.discard(scope[name])
            if scope.combined:
                settled = ancestors(scope.nodes, [before])
                scope.combined = [each for each in scope.combined if each not in settled]
            if (facts := scope.facts.get(name)) and facts.num_ids:
                scope.facts[name] = replace(facts, num_ids=max(facts.num_ids, int(value.max(initial=0)) + 1))


def _refuse_method(scope: Scope, name: str, given: str) -> None:
    word = f' For that word itself, write b"{given}".' if scope[name].feature.dtype == tf.string else ""
    scope.refuse(
        f"Fill takes the value itself, and {given!r} names a way to find one. Give the value for {quote(name)}, which "
        f"tfgraph profile shows.{word}"
    )


@dataclass(frozen=True, eq=False)
class FillOp(Op):
    value: np.ndarray

    traits = ROW_WISE
    can_fail = False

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
