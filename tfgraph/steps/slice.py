"""Slice."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import bad_size, checked
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, quote
from tfgraph.steps.keys import KeyedStep, unpadded_names
from tfgraph.steps.slice_hint import as_hint


@register
@dataclass(frozen=True, repr=False)
class Slice(KeyedStep):
    """Cuts each record to the same bounds, which need `0 <= start <= stop <= size`.

    Args:
        keys: A name, a list of names or a key selection.
        hint: Text such as `"0:100,50:"`, `np.s_[0:100]`, a `SliceHint` or biopb's message.
        clamp: A short record gives what it has, instead of an error.

    >>> prep = tg.Pipeline(tg.Slice("x", "1:3")).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep({"x": [[1, 2, 3, 4], [5, 6, 7]]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([2, 2]), [[2, 3], [6, 7]])
    """

    hint: object
    _: KW_ONLY
    clamp: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        as_hint(self.hint)

    def plan(self, scope: Scope) -> None:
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


@dataclass(frozen=True)
class SliceOp(Op):
    bounds: tuple[tuple[int, int | None], ...]
    clamp: bool

    traits = ROW_WISE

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


def _long_enough(lengths: tf.Tensor, needed: int, axis: int, key: str) -> tf.Tensor:
    ok = lengths >= needed
    return checked(
        lengths,
        ok,
        f"The slice reaches {needed}, out of range on axis {axis} of {quote(key)}, whose size in a record is ",
        bad_size(lengths, ok),
        ". Lower the bound, or pass clamp=True.",
    )
