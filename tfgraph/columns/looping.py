"""The loop for work that TensorFlow can do on only one record at a time."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

_Lists: TypeAlias = list[tf.TensorArray]


def end_to_end(
    make: Callable[[tf.Tensor, tf.Tensor], Sequence[tf.Tensor]],
    count: tf.Tensor,
    dtypes: Sequence[tf.DType],
    at_once: int = 10,
) -> list[tf.Tensor]:
    """For each of the results of `make`, a vector of its scalars from all `count` calls.

    `make` takes the call's index, and how many scalars its first result has had so far.
    """

    def step(index: tf.Tensor, total: tf.Tensor, lists: _Lists) -> tuple[tf.Tensor, tf.Tensor, _Lists]:
        made = [tf.reshape(each, [-1]) for each in make(index, total)]
        longer = [each.write(index + 1, flat) for each, flat in zip(lists, made, strict=True)]
        return index + 1, total + sum(tf.size(each, tf.int64) for each in made[:1]), longer

    # An empty entry stands first, since TensorFlow cannot join a list of none.
    lists = [
        tf.TensorArray(dtype, count + 1, infer_shape=False, element_shape=[None]).write(
            0, tf.zeros([0], dtype)
        )
        for dtype in dtypes
    ]
    start = 0, tf.zeros([], tf.int64), lists
    *_, lists = tf.while_loop(lambda index, *_: index < count, step, start, parallel_iterations=at_once)
    return [each.concat() for each in lists]
