"""Slice."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import bad_size, checked, first_bad
from tfgraph.columns.column import Column, lengths_of
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.steps._keys import KeyedStep, unpadded_names
from tfgraph.steps.sequence.slice_hint import as_hint


@register
@dataclass(frozen=True, repr=False)
class Slice(KeyedStep):
    """Cuts each record to the same bounds or to its own, which need `0 <= start <= stop <= size`.

    Args:
        keys: A name, a list of names or a key selection.
        hint: Text such as `"0:100,50:"`, `np.s_[0:100]`, a `SliceHint` or biopb's message.
        start: In place of `hint`: the feature that holds each record's first index to keep. A scalar cuts the
            first axis, and a list has one for each axis.
        stop: Likewise, for the index after the last. Either may be left out.
        clamp: A short record gives what it has, instead of an error.

    >>> prep = tg.Pipeline(tg.Slice("x", "1:3")).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep({"x": [[1, 2, 3, 4], [5, 6, 7]]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([2, 2]), [[2, 3], [6, 7]])
    """

    hint: object = None
    _: KW_ONLY
    start: str | None = None
    stop: str | None = None
    clamp: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.hint is None) == (self.start is None and self.stop is None):
            raise SchemaError(
                'Slice takes either a hint such as "0:100", or the names of features as start= and stop=. '
                "Give one of the two."
            )
        if self.hint is not None:
            as_hint(self.hint)
        for side, name in self._sides.items():
            if not isinstance(name, str):
                raise SchemaError(
                    f"Slice: {side} takes the name of a feature, not {name!r}. For the same bounds in every "
                    'record, give a hint such as "0:100".'
                )

    @property
    def _sides(self) -> dict[str, str]:
        return {side: name for side, name in (("start", self.start), ("stop", self.stop)) if name is not None}

    def plan(self, scope: Scope) -> None:
        if self.hint is None:
            self._plan_own_bounds(scope)
        else:
            self._plan_hint(scope)

    def _plan_own_bounds(self, scope: Scope) -> None:
        bounds = {side: scope[name] for side, name in self._sides.items()}
        counts = {_axes_named(side, self._sides[side], value) for side, value in bounds.items()} - {None}
        if len(counts) > 1:
            raise SchemaError(
                f"{quote(self.start)} is {bounds['start'].feature} and {quote(self.stop)} is "
                f"{bounds['stop'].feature}. Give both one bound for each axis."
            )
        filled = frozenset(side for side, value in bounds.items() if value in scope.filled)
        for name in unpadded_names(scope, self.keys, "Slice"):
            feature = scope[name].feature
            axes = next(iter(counts), None) or max(len(feature.shape), 1)
            if axes > len(feature.shape):
                raise SchemaError(
                    f"The slice has rank {axes}, but {quote(name)} is {feature}, of rank {len(feature.shape)}. "
                    "Give one start and stop for each axis."
                )
            scope.update(
                name,
                OwnSliceOp(tuple(bounds), filled, axes, self.clamp),
                *bounds.values(),
                feature=replace(feature, shape=(None,) * axes + feature.shape[axes:]),
                late=any(value.late for value in (scope[name], *bounds.values())),
            )
            scope.filled.discard(scope[name])

    def _plan_hint(self, scope: Scope) -> None:
        hint, exact = as_hint(self.hint)
        bounds = tuple((start or 0, stop) for start, stop in zip(hint.start, hint.stop, strict=True))
        for name in unpadded_names(scope, self.keys, "Slice"):
            feature = scope[name].feature
            shape = list(feature.shape)
            if len(bounds) > len(shape) or (exact and len(bounds) < len(shape)):
                raise SchemaError(
                    f"The slice has rank {len(bounds)}, but {quote(name)} is {feature}, of rank {len(shape)}. "
                    "Give one start and stop for each axis."
                )
            for axis, (start, stop) in enumerate(bounds):
                shape[axis] = self._size_after(f"axis {axis} of {quote(name)}", shape[axis], start, stop)
            scope.update(name, SliceOp(bounds, self.clamp), feature=replace(feature, shape=tuple(shape)))

    def _size_after(self, where: str, size: int | None, start: int, stop: int | None) -> int | None:
        if start < 0 or (stop or 0) < 0:
            raise SchemaError(
                f"The slice has the negative bound {min(start, stop or 0)} on {where}. Count from the start; "
                'to keep the end, use Truncate(truncation_side="left").'
            )
        if stop is not None and start > stop:
            raise SchemaError(f"The slice has its start {start} after its stop {stop} on {where}. Swap them.")
        if size is None:
            return None if self.clamp or stop is None else stop - start
        if not self.clamp and (stop or start) > size:
            raise SchemaError(
                f"The slice reaches {stop or start}, out of range on {where}, whose size is {size}. "
                "Lower the bound, or pass clamp=True."
            )
        return len(range(size)[start:stop])


def _axes_named(side: str, name: str, value: Value) -> int | None:
    """None for a variable list, which names every axis."""
    feature = value.feature
    if value.padded:
        raise SchemaError(f"The {side} {quote(name)} is already padded. Swap the steps: put Slice before it.")
    if not feature.dtype.is_integer or len(feature.shape) > 1 or feature.shape == (0,):
        raise SchemaError(
            f"The {side} {quote(name)} is {feature}, but a bound is an integer, or a list with one for each "
            "axis. Cast or Reshape it first."
        )
    return feature.shape[0] if feature.shape else 1


@dataclass(frozen=True)
class OwnSliceOp(Op):
    """Takes the feature, and then the bounds that `sides` names. An absent or empty bound is an open end."""

    sides: tuple[str, ...]
    filled: frozenset[str]  # The sides whose absent rows hold what a Map put there.
    axes: int
    clamp: bool

    traits = ROW_WISE
    rearranges = True

    def _grid(self, side: str, inputs: Columns, context: Context) -> tuple[tf.Tensor, tf.Tensor]:
        """A row of bounds for each record, with 0 for an open end; and which records state theirs."""
        shape = [context.rows, self.axes]
        if side not in self.sides:
            return tf.zeros(shape, tf.int64), tf.zeros(shape[:1], tf.bool)
        position = self.sides.index(side) + 1
        column, key = inputs[position].solid(), context.inputs[position].key
        if not column.splits:
            grid = tf.reshape(tf.cast(column.values, tf.int64), shape)
            is_whole = column.present is None or side in self.filled
            return grid, tf.ones(shape[:1], tf.bool) if is_whole else column.present
        lengths = column.lengths()
        ok = tf.equal(lengths, self.axes) | tf.equal(lengths, 0)
        message = (
            f" bounds in a record, but {quote(context.made.key)} needs {self.axes}. Give one for each axis."
        )
        values = checked(column.values, ok, f"{quote(key)} has ", bad_size(lengths, ok), message)
        listed = Column(tf.reshape(tf.cast(values, tf.int64), [-1, self.axes]))
        return listed.spread(lengths > 0, (self.axes,)).values, lengths > 0

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, key = inputs[0].solid().deepened(self.axes), context.made.key
        (starts, _), (stops, closed) = (self._grid(side, inputs, context) for side in ("start", "stop"))
        if column.present is not None:
            # An absent record becomes empty, whatever its bounds say.
            held = tf.cast(column.present, tf.int64)[:, None]
            starts, stops, closed = starts * held, stops * held, closed | ~column.present
        # An open end asks only that the start be in range.
        stops = _in_order(starts, tf.where(closed[:, None], stops, starts), key)
        for axis in range(self.axes):
            own = starts[:, axis], stops[:, axis], closed
            start, stop, is_closed = (
                (tf.repeat(each, lengths_of(column.bounds(axis))) for each in own) if axis else own
            )
            lengths = column.lengths(axis)
            if not self.clamp:
                lengths = _long_enough(lengths, stop, axis, key)
            stop = tf.where(is_closed, tf.minimum(lengths, stop), lengths)
            column = column.keep_ranges(axis, tf.minimum(lengths, start)[:, None], stop[:, None])
        return [column]


def _in_order(starts: tf.Tensor, stops: tf.Tensor, key: str) -> tf.Tensor:
    ok = tf.reduce_all((starts >= 0) & (starts <= stops), axis=1)
    return checked(
        stops,
        ok,
        *(f"The slice of {quote(key)} goes from ", first_bad(starts, ok), " to ", first_bad(stops, ok)),
        " in a record, but needs 0 <= start <= stop. Correct its bounds, counting from the start.",
    )


@dataclass(frozen=True)
class SliceOp(Op):
    bounds: tuple[tuple[int, int | None], ...]
    clamp: bool

    traits = ROW_WISE

    @property
    def rearranges(self) -> bool:
        return any(each != (0, None) for each in self.bounds[:2])

    def lower(self, inputs: Columns, context: Context) -> Results:
        shape, key = context.made.feature.shape, context.made.key

        def sliced(column: Column) -> Column:
            for axis, (start, stop) in enumerate(self.bounds):
                if axis >= len(column.splits):
                    leading = [slice(None)] * (axis - len(column.splits) + 1)
                    column = replace(column, values=column.values[(*leading, slice(start, stop))])
                elif start or stop is not None:
                    lengths = column.lengths(axis)
                    if not self.clamp:
                        lengths = _long_enough(lengths, stop or start, axis, key)
                    stops = lengths if stop is None else tf.minimum(lengths, stop)
                    column = column.keep_ranges(axis, tf.minimum(lengths, start)[:, None], stops[:, None])
            return fold(column, shape)

        return [inputs[0].solid().rearranged(sliced, shape)]


def _long_enough(lengths: tf.Tensor, needed: tf.Tensor | int, axis: int, key: str) -> tf.Tensor:
    ok = lengths >= needed
    reach, size = (
        (str(needed), bad_size(lengths, ok))
        if isinstance(needed, int)
        else (first_bad(needed, ok), first_bad(lengths, ok))
    )
    return checked(
        lengths,
        ok,
        *("The slice reaches ", reach, f", out of range on axis {axis} of {quote(key)}, "),
        *("whose size in a record is ", size),
        ". Lower the bound, or pass clamp=True.",
    )
