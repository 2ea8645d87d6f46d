"""Keeps a large branch from slowing the images that do not take it."""

from collections.abc import Callable

import tensorflow as tf


def as_one_op(branch: Callable[[], tf.Tensor]) -> Callable[[], tf.Tensor]:
    """For `tf.cond`. TensorFlow visits every op of the branch that is not taken, so this one stays a single call."""
    if tf.executing_eagerly():
        return branch
    traced = tf.function(lambda: branch(), autograph=False, experimental_attributes={"_noinline": True})
    return lambda: traced()
