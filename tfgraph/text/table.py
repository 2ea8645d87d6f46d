"""Maps to integers, as constants. Unlike a Search, each is small, and an export's signatures share it."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf


class Table:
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


class StringTable:
    """It gives -1 for any other string."""

    def __init__(self, entries: Mapping[bytes, int]) -> None:
        self._keys, self._values = tf.constant([*entries, b""]), tf.constant([*entries.values(), -1])
        numbers = _fingerprints(self._keys).numpy().tolist()
        self._positions = Table(dict(zip(numbers, range(len(entries)), strict=False)), len(entries))

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        at = self._positions(_fingerprints(keys))
        return tf.where(tf.equal(tf.gather(self._keys, at), keys), tf.gather(self._values, at), -1)


def _fingerprints(strings: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, tf.int64.max)
