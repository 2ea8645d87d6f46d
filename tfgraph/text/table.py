"""A map between integers, as constants."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf


class Table:
    """Unlike a Search, it is stored once in an export however many signatures use it, and in half the bytes."""

    def __init__(self, entries: Mapping[int, int], default: int) -> None:
        keys, values = (np.array(list(each), np.int64) for each in (entries, entries.values()))
        order = np.argsort(keys)
        # The last entry stands for the keys past the end.
        self._keys = tf.constant(np.append(keys[order], tf.int64.max)[None])
        self._values, self._default = tf.constant(np.append(values[order], default), tf.int32), default

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        """From a vector of int64 to one of int32."""
        at = tf.squeeze(tf.raw_ops.LowerBound(sorted_inputs=self._keys, values=tf.expand_dims(keys, 0)), 0)
        is_found = tf.equal(tf.gather(tf.squeeze(self._keys, 0), at), keys)
        return tf.where(is_found, tf.gather(self._values, at), self._default)
