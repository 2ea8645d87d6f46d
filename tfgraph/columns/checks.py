"""Asserts that read as sentences, and that run before whatever uses their subject."""

import tensorflow as tf

_SLOT = "\0"


def checked(subject: tf.Tensor, ok: tf.Tensor, *message: str | tf.Tensor) -> tf.Tensor:
    """Returns the tensor `subject` once all of `ok` holds. `message` mixes text and scalar tensors."""
    found = [part for part in message if not isinstance(part, str)]
    text = "".join(part if isinstance(part, str) else _SLOT for part in message)
    if found:
        text = tf.raw_ops.StringFormat(inputs=found, template=text, placeholder=_SLOT, summarize=8)
    check = tf.raw_ops.Assert(condition=ok if ok.shape.rank == 0 else tf.reduce_all(ok), data=[text])
    with tf.control_dependencies([check]):
        return tf.identity(subject)


def no_problem(problem: tf.Tensor) -> tf.Operation:
    """An assert that fails with the scalar string `problem`, which a call into Python gave, unless that is empty."""
    return tf.raw_ops.Assert(condition=tf.equal(problem, ""), data=[problem])


def first_bad(values: tf.Tensor, ok: tf.Tensor) -> tf.Tensor:
    """The first of `values` where `ok` is false, for a message."""
    position = tf.argmax(tf.concat([~ok, [True]], 0))
    return tf.gather(tf.concat([values, tf.zeros([1, *values.shape[1:]], values.dtype)], 0), position)


def bad_size(sizes: tf.Tensor, ok: tf.Tensor) -> tf.Tensor:
    """Like `first_bad` in fewer ops, for sizes: it runs on every batch, and in every request."""
    return tf.reduce_max(tf.where(ok, tf.zeros([], sizes.dtype), sizes))


def largest(lengths: tf.Tensor) -> tf.Tensor:
    """0 for no lengths."""
    return tf.maximum(tf.reduce_max(lengths), 0)
