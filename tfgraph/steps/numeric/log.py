"""Log."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import quote
from tfgraph.steps._constants import number
from tfgraph.steps._fitted import change_values, refuse_strings, where_real
from tfgraph.steps._keys import KeyedStep, unpadded_names


@register
@dataclass(frozen=True, repr=False)
class Log(KeyedStep):
    """Gives the natural logarithm of `x + plus`, as float32. That sum must be positive, and NaN stays NaN.

    Args:
        keys: A name, a list of names or a key selection.
        plus: What is added first. The default suits counts, since 0 stays 0.

    >>> x = tg.Pipeline(tg.Log("x")).compile({"x": tg.Feature("int64")})({"x": [0, 99]})["x"]
    >>> x.shape, [round(each, 3) for each in x.numpy().tolist()]
    (TensorShape([2]), [0.0, 4.605])
    """

    _: KW_ONLY
    plus: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("plus", number("Log: plus", self.plus))

    def plan(self, scope: Scope) -> None:
        found = unpadded_names(scope, self.keys, "Log")
        refuse_strings(scope, found)
        for name in found:
            before, op = scope[name], LogOp(self.plus)
            change_values(scope, name, op, tf.float32, {})
            scope.can_undo(before, scope[name], op.undo, kind=op)


@dataclass(frozen=True)
class LogOp(Op):
    plus: float

    traits = ROW_WISE

    def undo(self, column: Column, _: object) -> Column:
        logs = tf.cast(column.values, tf.float64)
        return replace(column, values=tf.math.expm1(logs) if self.plus == 1 else tf.exp(logs) - self.plus)

    def lower(self, inputs: Columns, context: Context) -> Results:
        column = inputs[0].solid()
        wide = tf.cast(column.values, tf.float64)
        # This way round, NaN and absent values pass.
        ok = ~where_real({0: column}, lambda _: wide <= -self.plus).values
        wide = checked(
            wide,
            ok,
            f"{quote(context.made.key)} holds ",
            first_bad(tf.reshape(wide, [-1]), tf.reshape(ok, [-1])),
            f", but Log needs more than {-self.plus}. Raise its plus=, or put a Clip or a Filter before it.",
        )
        # A float may be so small that adding 1 would lose it.
        keeps_small = self.plus == 1 and column.values.dtype.is_floating
        logs = tf.math.log1p(wide) if keeps_small else tf.math.log(wide + self.plus)
        return [where_real({0: column}, lambda _: tf.cast(logs, tf.float32))]
