"""Truncate."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, sums_between
from tfgraph.columns.deferred import AnyColumn, Deferred
from tfgraph.compiler.ends import Ends
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, one_of, quote, quote_all, whole_number
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.schema import Feature, Shape
from tfgraph.steps import _first_axis
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names
from tfgraph.steps.sequence._labels import watch_cut


@register
@dataclass(frozen=True, repr=False)
class Truncate(KeyedStep):
    """Cuts one axis of each record.

    Args:
        keys: A name, a list of names or a key selection.
        max_length: The most items that stay.
        truncation_side: `"right"` drops the end, and `"left"` the start.
        axis: By default, the first variable one.
        keep: Spares this many outermost items on the cut side, such as an end token. By default, it spares
            the constants that a `Concat` put there.

    >>> prep = tg.Pipeline(tg.Truncate("x", 3, keep=1)).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep({"x": [[1, 2, 3, 4, 9], [5, 9]]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([2, None]), [[1, 2, 9], [5, 9]])
    """

    max_length: int
    _: KW_ONLY
    truncation_side: str = "right"
    axis: int | None = None
    keep: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Truncate: truncation_side", self.truncation_side, ("right", "left"))
        self._set("max_length", whole_number("Truncate: max_length", self.max_length))
        if self.keep is not None:
            self._set("keep", self._fitting(whole_number("Truncate: keep", self.keep)))
        if self.axis is not None:
            self._set("axis", whole_number("Truncate: axis", self.axis, None))

    def _fitting(self, keep: int) -> int:
        if keep > self.max_length:
            raise SchemaError(f"Truncate cannot keep {keep} items in {self.max_length}. Lower keep.")
        return keep

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            if self._cuts_first_axis(forecast.scope[name].feature.shape):
                forecast.as_list(name)

    def _cuts_first_axis(self, shape: Shape) -> bool:
        if self.axis is None:
            return None not in shape or shape[0] is None
        # A scalar counts as a list of one.
        return self.axis in (0, -max(len(shape), 1))

    def plan(self, scope: Scope) -> None:
        for name in unpadded_names(scope, self.keys, "Truncate"):
            before = scope[name]
            if self._cuts_first_axis(before.feature.shape):
                scope.take_as_list(name)
                _first_axis.warn_if_single(scope, name)
            else:
                _first_axis.trust(scope, name)
            shape = list(before.feature.shape)
            first_variable = shape.index(None) if None in shape else 0
            axis = first_variable if self.axis is None else self.axis
            if not -len(shape) <= axis < len(shape):
                raise SchemaError(
                    f"{quote(name)} is {before.feature}, which has no axis {axis}. Choose one of its "
                    f"{len(shape)} axes, or Decode or Reshape it first."
                )
            axis, ends = axis % len(shape), scope.ends.get(before)
            keep = self._kept(name, ends) if ends and not axis else self.keep or 0
            size = shape[axis]
            shape[axis] = None if size is None else min(size, self.max_length)
            flag = scope.new(name, Feature(tf.bool), late=before.late, hidden=True)
            scope[name] = scope.derive(
                before, key=name, feature=replace(before.feature, shape=tuple(shape)), truncated=flag
            )
            if ends:
                scope.ends[scope[name]] = ends if axis else self._left_of(ends, keep)
            op = TruncateOp(axis, self.max_length, self.truncation_side == "left", keep)
            inputs = [before, before.truncated] if before.truncated else [before]
            scope.emit(op, inputs, [scope[name], flag], reads=(frozenset({0}), frozenset(range(len(inputs)))))
            scope.observe(FlagMetric(f"{name}/truncated_fraction"), flag, subject=scope[name])
            if before.pad_with is not None:
                watch_cut(scope, name, before)

    def _kept(self, name: str, ends: Ends) -> int:
        """How many items to spare. Lists that line up are in doubt unless each is told."""
        constants, siblings = ends.opening if self.truncation_side == "left" else ends.closing, ends.siblings
        if not constants:
            return self.keep or 0
        if self.keep is None and ends.are_exact:
            siblings.cut_by_default.append(name)
        elif not ends.are_exact:
            siblings.cut_as_told.append(name)
        if (self.keep is None and not ends.are_exact) or (siblings.cut_by_default and siblings.cut_as_told):
            lists = quote_all(dict.fromkeys([*siblings.cut_by_default, *siblings.cut_as_told]))
            raise SchemaError(
                f"A Concat put constants on the side that is cut, and it is in doubt what {lists} should keep of "
                "them. Give the Concat a max_length, which cuts before any copy is made. Or write keep= in each "
                f"Truncate of these lists: keep=0 cuts the constants, and keep={constants} spares them, which suits "
                "marks but no shifted copy."
            )
        return self._fitting(constants) if self.keep is None else self.keep

    def _left_of(self, ends: Ends, keep: int) -> Ends:
        """What the cut list is still sure to have."""
        head = keep if self.truncation_side == "left" else self.max_length - keep
        return Ends(min(ends.opening, head), min(ends.closing, self.max_length - head), ends.are_exact)


@dataclass(frozen=True)
class TruncateOp(Op):
    """Makes the cut value, and whether this or an earlier step has cut it."""

    axis: int
    length: int
    left: bool
    keep: int

    traits = ROW_WISE
    can_fail = False
    only_cuts = True

    @property
    def rearranges(self) -> bool:
        return not self.axis

    def carries(self, position: int) -> tuple[int, object] | None:
        return None if position else (0, self)

    def lower(self, inputs: Columns, context: Context) -> Results:
        made = {0: self._cut(inputs[0])}
        if 1 in context.outputs:
            was_cut = self._is_too_long(inputs[0])
            made[1] = Column(was_cut | inputs[1].solid().values if 1 in inputs else was_cut)
        return made

    def _is_too_long(self, column: AnyColumn) -> tf.Tensor:
        if isinstance(column, Deferred) and not self.axis:
            return column.lengths() > self.length
        column = column.solid()
        if self.axis >= len(column.splits):
            fits = column.values.shape[self.axis - len(column.splits) + 1] <= self.length
            return tf.zeros([column.rows], tf.bool) if fits else column.has_values()
        too_long = column.lengths(self.axis) > self.length
        if not self.axis:
            return too_long
        return sums_between(tf.cast(too_long, tf.int64), column.bounds(self.axis)) > 0

    def _cut(self, column: AnyColumn) -> AnyColumn:
        if not (self.axis or self.left or self.keep):
            if isinstance(column, Deferred):
                return replace(
                    column, limit=self.length if column.limit is None else min(column.limit, self.length)
                )
            if isinstance(column, Column) and len(column.splits) == 1:
                return Deferred(column, self.length)
        column = column.solid()
        head = self.keep if self.left else self.length - self.keep
        if self.axis >= len(column.splits):
            return self._cut_dense(column, head)
        lengths = column.lengths(self.axis)
        heads = tf.minimum(lengths, head)
        tails = tf.maximum(heads, lengths - (self.length - head))
        return column.keep_ranges(self.axis, tf.stack([heads * 0, tails], 1), tf.stack([heads, lengths], 1))

    def _cut_dense(self, column: Column, head: int) -> Column:
        axis = self.axis - len(column.splits) + 1
        size = column.values.shape[axis]
        if size <= self.length:
            return column
        kept = tf.constant([*range(head), *range(size - self.length + head, size)], tf.int64)
        return replace(column, values=tf.gather(column.values, kept, axis=axis))
