"""Cast."""

from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.casts import cast
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import as_dtype
from tfgraph.steps.keys import KeyedStep, names, unpadded_names


@register
@dataclass(frozen=True, repr=False)
class Cast(KeyedStep):
    """Changes the dtype. A cast to a float rounds; any other that would change a value is an error.

    So is a finite value that would become infinite, except in the device half, where nothing is checked.

    Args:
        keys: A name, a list of names or a key selection.
        dtype: An integer, float or bool type, or its name.

    >>> tg.Pipeline(tg.Cast("x", "uint8")).compile({"x": tg.Feature("int64", (3,))}).output_spec
    {'x': TensorSpec(shape=(None, 3), dtype=tf.uint8, name=None)}
    """

    dtype: tf.DType

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("dtype", as_dtype(self.dtype))

    def plan(self, scope: Scope) -> None:
        floating = self.dtype.is_floating
        for name in (
            names(scope, self.keys) if floating else unpadded_names(scope, self.keys, "Cast to an integer")
        ):
            feature = scope[name].feature
            if feature.dtype == self.dtype:
                continue
            if tf.string in (feature.dtype, self.dtype):
                raise SchemaError(
                    f"Cannot cast {quote(name)} from {feature.dtype.name} to {self.dtype.name}. "
                    "Use Decode to read strings, or a Map to write them."
                )
            is_safe = floating and (
                feature.dtype == tf.bool or float(feature.dtype.max) <= float(self.dtype.max)
            )
            scope.update(
                name, CastOp(is_safe), feature=replace(feature, dtype=self.dtype, unit=None), changed=True
            )


@dataclass(frozen=True)
class CastOp(Op):
    is_movable: bool = False

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, made = inputs[0].solid(), context.made
        if made.late and made.feature.dtype.is_floating:
            # An assert would keep the device half off the GPU.
            return [replace(column, values=tf.cast(column.values, made.feature.dtype))]
        return [replace(column, values=cast(column.values, made.feature.dtype, made.key))]
