"""Seeds are int64 pairs for stateless random ops. Each stage derives its own from the epoch's."""

from typing import Any

import tensorflow as tf

FILES, GROUPS, WINDOWS, BLOCKS, BATCHES = range(5)


def derive(seed: Any, purpose: int, number: Any = 0) -> Any:
    """A service worker is told no epoch, so its `seed` is None and the clock stands in."""
    if seed is None:
        seed = tf.fill([2], tf.bitcast(tf.timestamp(), tf.int64))
    parts = tf.concat([seed, tf.stack([tf.constant(purpose, tf.int64), tf.cast(number, tf.int64)])], 0)
    hashes = tf.fingerprint(tf.stack([parts, parts[::-1]]))
    # Small enough for ops that want int32 seeds, or that add to them.
    return tf.bitcast(hashes, tf.int64) % 2**30


def permutation(size: Any, seed: Any) -> Any:
    return tf.raw_ops.StatelessShuffle(
        value=tf.range(size, dtype=tf.int64),
        key=tf.bitcast(seed[:1], tf.uint64),
        counter=tf.bitcast(seed * [0, 1], tf.uint64),
        alg=1,
    )


def fresh() -> Any:
    return tf.random.uniform([2], 0, 2**30, tf.int64)


def of_epochs(seed: int | None, epochs: int | None) -> tf.data.Dataset:
    """Each pass over the dataset goes on where the last one left off, as `Dataset.shuffle` does."""
    numbers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return numbers.batch(2, drop_remainder=True).take(-1 if epochs is None else epochs)
