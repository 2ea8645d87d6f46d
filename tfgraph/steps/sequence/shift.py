"""Shift."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column, size_of
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import list_shape
from tfgraph.steps._constants import constant
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.sequence._lists import check_new_name, inherit_ids, plain_list


@register
@dataclass(frozen=True, repr=False)
class Shift(Step):
    """Adds a copy of a list that is moved within its record, and as long.

    Args:
        key: The list.
        into: The copy's name. `key` itself replaces the list.
        by: How many places to move it toward the end: 1 gives a decoder's inputs, and -1 next-token labels.
        fill: What takes the places that become free. For strings, 0 means `b""`, and for the labels that
            a step made, -100.

    >>> prep = tg.Pipeline(tg.Shift("x", "y", by=-1, fill=-100)).compile({"x": tg.Feature("int64", (None,))})
    >>> y = prep({"x": [[1, 2, 3], [4, 5]]})["y"]
    >>> y.shape, y.to_list()
    (TensorShape([2, None]), [[2, 3, -100], [5, -100]])
    """

    key: str
    into: str
    _: KW_ONLY
    by: int = 1
    fill: object = 0

    def __post_init__(self) -> None:
        if not isinstance(self.key, str) or not isinstance(self.into, str):
            raise SchemaError(f"Shift takes two names, not {self.key!r} and {self.into!r}.")
        self._set("by", whole_number("Shift: by", self.by, None))

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.key):
            forecast.as_list(name)
        forecast.adds(self.into)

    def plan(self, scope: Scope) -> None:
        unpadded_names(scope, self.key, "Shift")
        check_new_name(scope, self.into, [self.key])
        if scope.declared_shape(self.key) in ((), (1,)) and self.by:
            scope.refuse(
                f"{quote(self.key)} is a single value, so its copy would hold only the fill: Shift moves items within "
                "a record, and never between records. Tokenize or Decode it first, or declare the shape (None,)."
            )
        value = plain_list(scope, self.key)
        feature, is_zero = value.feature, isinstance(self.fill, int) and not self.fill
        blank = b"" if feature.dtype == tf.string else value.pad_with or self.fill
        fill = constant(blank if is_zero else self.fill, feature.dtype, "fill", self.key)
        if fill.shape not in ((), feature.shape[1:]):
            raise SchemaError(f"fill= has the shape {fill.shape}. Give a scalar, or one item of the list.")
        shifted = replace(feature, shape=feature.shape or list_shape(()))
        scope[self.into] = scope.new(self.into, shifted, late=value.late, pad_with=value.pad_with)
        scope.emit(ShiftOp(self.by, fill), [value], [scope[self.into]])
        if value in scope.ends:
            scope.ends[scope[self.into]] = replace(scope.ends[value], are_exact=False)
        inherit_ids(scope, self.into, [self.key], [fill.tolist()])


@dataclass(frozen=True, eq=False)
class ShiftOp(Op):
    by: int
    fill: np.ndarray

    traits = ROW_WISE
    can_fail = False
    rearranges = True

    def carries(self, position: int) -> tuple[int, object] | None:
        return 0, None

    def lower(self, inputs: Columns, context: Context) -> Results:
        before, after = context.inputs[0].feature.shape, context.made.feature.shape
        return [
            inputs[0]
            .solid()
            .where_present(lambda each: fold(self._moved(each.as_list(before)), after), after)
        ]

    def _moved(self, lists: Column) -> Column:
        values, (splits,) = lists.values, lists.splits
        free = tf.minimum(lists.lengths(), abs(self.by))
        starts = splits[:-1] if self.by > 0 else splits[1:] - free
        places = tf.ragged.range(starts, starts + free).flat_values
        # What the roll takes over the edge of a record lands in a free place.
        cut = tf.math.floormod(tf.constant(-self.by, tf.int64), tf.maximum(size_of(values), 1))
        rolled = tf.concat([values[cut:], values[:cut]], 0)
        fills = tf.broadcast_to(tf.constant(self.fill, values.dtype), [size_of(places), *lists.item_shape])
        return replace(lists, values=tf.tensor_scatter_nd_update(rolled, places[:, None], fills))
