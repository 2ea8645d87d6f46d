"""Cast."""

from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfgraph.columns.casts import cast, cast_on_gpu
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import as_dtype
from tfgraph.steps._constants import constant
from tfgraph.steps._keys import KeyedStep, names, unpadded_names


@register
@dataclass(frozen=True, repr=False)
class Cast(KeyedStep):
    """Changes the dtype. A cast to a float rounds; any other that would change a value is an error.

    So is a finite value that would become infinite.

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
                    f'Read a number with Decode("{name}", "number") and a date with Decode("{name}", "datetime"). '
                    "To write strings, use a Map."
                )
            is_safe = floating and (
                feature.dtype == tf.bool or float(feature.dtype.max) <= float(self.dtype.max)
            )
            before = scope[name]
            changes: dict[str, Any] = {
                "feature": replace(feature, dtype=self.dtype, unit=None),
                "changed": True,
                "same_units": True,
            }
            if is_safe or (before.late and floating and scope.revision == 1):
                scope.update(name, CastOp(is_safe, is_checked=False), **changes)
            elif before.unpadded and not (before.changed or before.unpadded.late):
                # The host still has the values, and can name the record.
                constant(before.pad_value, self.dtype, "pad_value", name)
                scope[name] = scope.derive(before, key=name, **changes)
                scope.emit(_FitsOp(self.dtype), [before.unpadded], [], guards=scope[name])
                scope.emit(CastOp(is_checked=False), [before], [scope[name]])
            else:
                scope.update(name, CastOp(), **changes)


@dataclass(frozen=True)
class CastOp(Op):
    is_movable: bool = False
    is_checked: bool = True

    traits = ROW_WISE

    def carries(self, position: int) -> tuple[int, object] | None:
        return None if position else (0, None)

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, dtype, key = inputs[0].solid(), context.made.feature.dtype, context.made.key
        if not self.is_checked:
            return [replace(column, values=tf.cast(column.values, dtype))]
        checking = cast_on_gpu if context.kernels is Kernels.GPU and dtype.is_floating else cast
        return [replace(column, values=checking(column.values, dtype, key))]


@dataclass(frozen=True)
class _FitsOp(Op):
    dtype: tf.DType

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        cast(inputs[0].solid().values, self.dtype, context.inputs[0].key)
        return []
