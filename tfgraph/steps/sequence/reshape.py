"""Reshape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfgraph.columns.column import Column
from tfgraph.columns.shapes import regrid
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import as_shape, fixed_elements
from tfgraph.steps._keys import KeyedStep, known_names, unpadded_names


@register
@dataclass(frozen=True, repr=False)
class Reshape(KeyedStep):
    """Reshapes each record.

    Args:
        keys: A name, a list of names or a key selection.
        shape: One record's new shape. It may hold one `None`.

    >>> prep = tg.Pipeline(tg.Reshape("x", (None, 2))).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep({"x": [[1, 2, 3, 4], [5, 6]]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([2, None, 2]), [[[1, 2], [3, 4]], [[5, 6]]])
    """

    shape: Sequence[int | None]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("shape", as_shape(self.shape))
        if self.shape.count(None) > 1:
            raise SchemaError(
                f"Reshape can work out one variable axis, but {self.shape} has more. Fix the others."
            )

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        for name in unpadded_names(scope, self.keys, "Reshape"):
            feature, shape = scope[name].feature, tuple(self.shape)
            have, want = fixed_elements(feature.shape), fixed_elements(shape)
            if None in shape:
                fits = want > 0 and (None in feature.shape or have % want == 0)
            else:
                fits = None in feature.shape or have == want
            if not fits:
                raise SchemaError(
                    f"{quote(name)} is {feature}, which does not fit the shape {shape}. Correct the shape."
                )
            if None not in feature.shape:
                shape = tuple(have // want if size is None else size for size in shape)
            scope.update(name, ReshapeOp(), feature=replace(feature, shape=shape), stored_key=None)


class ReshapeOp(Op):
    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        shape, key = context.made.feature.shape, context.made.key

        def reshaped(column: Column) -> Column:
            return regrid(column.flat(), shape, key, "Correct the Reshape.")

        return [inputs[0].solid().rearranged(reshaped, shape)]
