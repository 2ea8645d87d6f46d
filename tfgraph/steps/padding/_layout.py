"""The base of the ops that lay one feature out in its padded form."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.values import Value
from tfgraph.steps.padding._batch_limit import is_large
from tfgraph.tensors import Size


@dataclass(frozen=True)
class LayoutOp(Op):
    """Takes a feature and its widths, and waits for the checks behind those before it takes any memory."""

    dtype: tf.DType
    fill: np.ndarray

    takes_slack = True

    @property
    def traits(self) -> Traits:
        """Given the widths, each row is laid out on its own. No GPU holds strings, so the host does those."""
        return replace(ROW_WISE, on_device=self.dtype != tf.string)

    @abstractmethod
    def lay_out(self, inputs: Columns, widths: list[Size], context: Context) -> list[tf.Tensor]:
        """A tensor for each output, through the last that is used."""

    def lower(self, inputs: Columns, context: Context) -> Results:
        widths, known = inputs[1].solid(), context.inputs[1].feature.shape
        # On a GPU the host has checked already, and a constant has no check behind it.
        waits = (
            context.kernels is not Kernels.GPU
            and tf.is_symbolic_tensor(widths.values)
            and widths.values.op.type != "Const"
        )
        vague = waits and any(map(is_large, known))
        known = tuple(None if vague and is_large(size) else size for size in known)
        with tf.control_dependencies([widths.values] if waits else []):
            made = self.lay_out(inputs, widths.widths(known), context)
        return {place: _shaped(made[place], value, vague) for place, value in context.outputs.items()}


def _shaped(tensor: tf.Tensor, value: Value, erase: bool) -> Column:
    """Shape inference may have found the 0 that stands for a refused width. `erase` forgets that first."""
    tensor = tf.compat.v1.placeholder_with_default(tensor, None) if erase else tensor
    tensor.set_shape([None, *value.feature.shape])
    return Column(tensor)
