"""A function that is traced once, and then called from Python or by tf.data with flat lists of tensors."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.tensors import Nest


def loosened(spec: tf.TensorSpec | tf.Tensor) -> tf.TensorSpec:
    """With an unknown number of rows."""
    return tf.TensorSpec([None, *spec.shape[1:]] if spec.shape.rank else spec.shape, spec.dtype)


class Function:
    """`specs` has a structure of TensorSpecs for each argument of `fn`, which may give any structure of tensors.

    One that is `for_tf_data` cannot be called from Python.
    """

    def __init__(self, fn: Callable[..., Nest], specs: Sequence[Nest], for_tf_data: bool = False) -> None:
        made = []

        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            made.append(fn(*tf.nest.pack_sequence_as(tuple(specs), tensors)))
            return list(map(tf.convert_to_tensor, tf.nest.flatten(made[0])))

        inputs = tf.nest.flatten(specs)
        self._dtypes = [each.dtype for each in inputs]
        with tf.init_scope():
            self.traced = private_tf.trace(flat, inputs, for_tf_data)
        # The result, with a TensorSpec for each tensor.
        self.spec: Nest = tf.nest.pack_sequence_as(made[0], list(map(loosened, self.traced.outputs)))

    def __call__(self, *values: object) -> list[tf.Tensor]:
        """Runs on the CPU, and lets other threads run meanwhile."""
        return private_tf.call(self.traced, values, self._dtypes)

    def result(self, tensors: Sequence[object]) -> Nest:
        """What a call gave, in the structure that `fn` gave."""
        return tf.nest.pack_sequence_as(self.spec, list(tensors))
