"""The op that Standardize and Rescale share."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.steps.fitted import where_real


@dataclass(frozen=True, eq=False)
class ScaleOp(Op):
    """Subtracts `origin`, and divides by `unit` unless that is 0."""

    origin: np.ndarray
    unit: np.ndarray
    fitted: str

    traits = ROW_WISE
    can_fail = False

    @property
    def learnt(self) -> str:
        return self.fitted

    def lower(self, inputs: Columns, context: Context) -> Results:
        def scaled(values: tf.Tensor) -> tf.Tensor:
            # float32 holds these exactly, and images would be slow in anything wider.
            wide = tf.float32 if values.dtype.size <= 2 else tf.float64
            origin, unit = (
                tf.constant(each, wide) for each in (self.origin, np.where(self.unit, self.unit, 1))
            )
            return tf.cast((tf.cast(values, wide) - origin) / unit, tf.float32)

        return [where_real(inputs, context, scaled)]
