"""An assert whose words depend on what is wrong."""

from collections.abc import Callable

import tensorflow as tf

from tfgraph.errors import quote


def refused_unless(subject: tf.Tensor, ok: tf.Tensor, key: str, words: Callable[[], tf.Tensor]) -> tf.Tensor:
    """Like `checked`, but it makes the `words` after the key only on failure, and puts no quotes around them."""
    all_ok = tf.reduce_all(ok)
    text = tf.cond(all_ok, lambda: tf.constant(""), lambda: f"{quote(key)} " + words())
    with tf.control_dependencies([tf.raw_ops.Assert(condition=all_ok, data=[text])]):
        return tf.identity(subject)
