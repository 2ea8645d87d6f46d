"""Rescale."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.moments import Moments
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.limits import Limits
from tfgraph.steps._fitted import FittedKeys, brief_numbers, change_values
from tfgraph.steps.numeric._scaling import ScaleOp


@register
@dataclass(frozen=True, repr=False)
class Rescale(FittedKeys):
    """Gives float32, with the fitted range as 0 to 1. Values beyond it are not clipped.

    Args:
        keys: A name, a list of names or a key selection.

    >>> source = tg.read({"x": [10, 30]})
    >>> x = tg.Pipeline(tg.Rescale("x")).fit(source)({"x": [10, 20, 40]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [0.0, 0.5, 1.5])
    """

    def plan(self, scope: Scope) -> None:
        def apply(name: str, known: Arrays | None) -> None:
            low, high = (known[each] if known else np.zeros(()) for each in ("min", "max"))
            op = ScaleOp(low, high - low, f"from {brief_numbers(low)} to {brief_numbers(high)}")
            before = scope[name]
            change_values(scope, name, op, tf.float32, {"min": low, "max": high})
            scope.can_undo(before, scope[name], op.undo)

        for name in self.numeric_names(scope):
            self.learn(scope, [name], partial(_moments, scope[name].feature.dtype), apply)


def _moments(dtype: tf.DType, _: Limits) -> Moments:
    return Moments(dtype)
