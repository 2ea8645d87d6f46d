"""The ops that Standardize and Rescale share."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import bad_size, checked
from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import REAL, ROW_WISE, Columns, Context, Op, Results
from tfgraph.errors import SchemaError, quote
from tfgraph.native import ops
from tfgraph.steps._fitted import where_real

_NATIVE_TYPES = (tf.int64, tf.float32, tf.float64)


@dataclass(frozen=True, eq=False)
class ScaleOp(Op):
    """Subtracts `origin`, and divides by `unit` unless that is 0."""

    origin: np.ndarray
    unit: np.ndarray
    learnt: str = ""

    traits = ROW_WISE
    can_fail = False
    is_movable = True

    def lower(self, inputs: Columns, context: Context) -> Results:
        column = inputs[0].solid()
        are_scalars = not (column.splits or column.item_shape or self.origin.size > 1 or self.unit.size > 1)
        if context.kernels is Kernels.NATIVE and are_scalars and column.values.dtype in _NATIVE_TYPES:
            values = ops.standardize(column.values, column.present, self.origin.item(), self.unit.item() or 1)
            column = replace(column, values=values)
        else:
            column = where_real({**inputs, 0: column}, lambda values: self._scaled(values, context.kernels))
        if REAL in inputs:
            column = replace(
                column, values=_cleared(column.values, inputs[REAL].solid().values, context.kernels)
            )
        return [column]

    def undo(self, column: Column, _: object) -> Column:
        channels, shape = max(self.origin.size, self.unit.size), column.values.shape
        if channels > 1 and shape[-1] not in (channels, None):
            raise SchemaError(
                f"It has statistics for {channels} channels, but the values' last axis has {shape[-1]}."
            )
        values = tf.reshape(tf.cast(column.values, tf.float64), [-1, channels])
        values = values * np.where(self.unit, self.unit, 1) + self.origin
        return replace(column, values=tf.reshape(values, tf.shape(column.values)))

    def _scaled(self, values: tf.Tensor, kernels: Kernels) -> tf.Tensor:
        # float32 holds these exactly, and images would be slow in anything wider.
        wide = tf.float32 if values.dtype.size <= 2 else tf.float64
        numbers, item = [self.origin, np.where(self.unit, self.unit, 1)], values.shape[1:]
        # A CPU is several times slower on three channels than on a whole line of pixels.
        by_lines = item.rank > 2 and bool(item.num_elements())
        if by_lines:
            numbers = [np.broadcast_to(each, item[-2:]).ravel() for each in numbers]
            values = tf.reshape(values, [-1, item[-2] * item[-1]])
        origin, unit = (tf.constant(each, wide) for each in numbers)
        if by_lines and values.dtype == tf.uint8 and kernels is Kernels.NATIVE:
            result = ops.scale(values, origin, unit)
        else:
            result = tf.cast((tf.cast(values, wide) - origin) / unit, tf.float32)
        return tf.reshape(result, [-1, *item]) if by_lines else result


class ScaleListsOp(ScaleOp):
    """For lists that must all have one length, with an origin and a unit for each place."""

    can_fail = True

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, channels = inputs[0].solid(), max(self.origin.size, self.unit.size)
        lengths = column.lengths(-1)
        fits = tf.equal(lengths, channels) | tf.equal(lengths, 0)
        values = checked(
            column.values,
            fits,
            f"{quote(context.made.key)} has a list of ",
            bad_size(lengths, fits),
            f" numbers, but Standardize has statistics for {channels}. Truncate or Filter it first.",
        )
        scaled = self._scaled(tf.reshape(values, [-1, channels]), context.kernels)
        return [replace(column, values=tf.reshape(scaled, [-1]))]


def _cleared(values: tf.Tensor, real: tf.Tensor, kernels: Kernels) -> tf.Tensor:
    def cleared() -> tf.Tensor:
        return tf.where(real[(..., *[None] * (values.shape.rank - 1))], values, 0.0)

    # Most batches have no empty row, but a GPU would have to wait to be told so.
    return cleared() if kernels is Kernels.GPU else tf.cond(tf.reduce_all(real), lambda: values, cleared)
