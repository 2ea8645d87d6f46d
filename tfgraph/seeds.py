"""Randomness as a pure function: each use derives its own seed from the epoch's, and from numbers of its own.

Stored runs resume by this arithmetic, so a change here changes the order that releases promise to keep.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.tensors import Seed, Size

# Ops that want int32 seeds, or that add to them, have room above this.
_SEED_RANGE = 2**30


class Use(IntEnum):
    EPOCH = 0
    FILES = 1
    BUFFER = 2
    WINDOWS = 3
    GROUP = 4
    BATCH = 5
    STEP = 6
    PERMUTATION = 7
    SPLIT = 8
    CYCLE = 9


class Seeds(NamedTuple):
    """What the steps draw from."""

    epoch: Seed  # Built-in steps mix it with each record's id.
    group: Seed  # New for each group of records that a seeded Map sees.


def hashes(seed: Seed, numbers: tf.Tensor) -> tf.Tensor:
    """An int64 of 0 or more for each of `numbers`. TensorFlow promises never to change this fingerprint."""
    rows = tf.concat([tf.broadcast_to(seed, [tf.size(numbers), 2]), numbers[:, None]], 1)
    return tf.bitwise.bitwise_and(tf.bitcast(tf.fingerprint(rows), tf.int64), tf.int64.max)


def sub_ids(ids: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
    """An id for the part, draw or repeat of each record that `numbers` counts. The two shapes broadcast."""
    return tf.bitwise.bitwise_xor(hashes(tf.zeros([2], tf.int64), ids), numbers)


def derive(seed: Seed, use: Use, *numbers: Size) -> Seed:
    parts = tf.concat([seed, tf.convert_to_tensor([int(use), *numbers], tf.int64)], 0)
    return tf.bitcast(tf.fingerprint(tf.stack([parts, parts[::-1]])), tf.int64) % _SEED_RANGE


def for_each(seed: Seed, numbers: tf.Tensor) -> tf.Tensor:
    """A seed for each of `numbers`, as a row."""
    hashed = hashes(seed, numbers)
    return tf.stack([hashed, hashed // _SEED_RANGE], axis=1) % _SEED_RANGE


def _fingerprints(rows: np.ndarray) -> np.ndarray:
    with tf.init_scope(), tf.device("CPU:0"):
        return np.asarray(tf.raw_ops.Fingerprint(data=rows, method="farmhash64")).view(np.int64).ravel()


def derive_on_host(seed: np.ndarray, use: Use, *numbers: int) -> np.ndarray:
    """As `derive`, for Python."""
    parts = np.array([*seed, use, *numbers], np.int64)
    return _fingerprints(np.stack([parts, parts[::-1]])) % _SEED_RANGE


def permutation(seed: np.ndarray, size: int) -> np.ndarray:
    """Sorts the positions by their `hashes`."""
    rows = np.empty((size, 3), np.int64)
    rows[:, :2], rows[:, 2] = seed, np.arange(size)
    return np.argsort(_fingerprints(rows) & (2**63 - 1)) if size > 1 else np.arange(size)


def of_number(number: int) -> np.ndarray:
    """For any Python int."""
    return np.array([number % 2**62, number // 2**62 % 2**62], np.int64)


def fresh() -> Seed:
    return tf.random.uniform([2], 0, _SEED_RANGE, tf.int64)


def of_clock() -> Seed:
    """For a service worker, which is told no epoch and whose random ops may restart with each job."""
    return tf.fill([2], tf.bitcast(tf.timestamp(), tf.int64))


def fixed() -> Seeds:
    """For exports and graph functions, whose answers must repeat."""
    return Seeds(tf.zeros([2], tf.int64), tf.zeros([2], tf.int64))
