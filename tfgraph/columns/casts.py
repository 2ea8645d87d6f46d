"""Casts that never change a value in silence."""

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.errors import quote


def cast(values: tf.Tensor, dtype: tf.DType, key: str) -> tf.Tensor:
    """A cast to a float rounds, but never to infinity. Any other must keep every value."""
    source, result = values.dtype, tf.cast(values, dtype)
    if source == tf.bool:
        return result
    if dtype.is_floating:
        return result if float(source.max) <= float(dtype.max) else _still_finite(values, result, key)
    if source.is_integer and dtype.is_integer and np.can_cast(source.as_numpy_dtype, dtype.as_numpy_dtype):
        return result
    before = tf.reshape(values, [-1])
    low, high = (0, 1) if dtype == tf.bool else (int(dtype.min), int(dtype.max))
    if source.is_floating:
        before = tf.cast(before, tf.float64)
        # high + 1 is a power of two, which a float holds exactly.
        ok = (before >= float(low)) & (before < float(high + 1)) & tf.equal(before, tf.floor(before))
    else:
        before = before if source == tf.uint64 else tf.cast(before, tf.int64)
        # Only the extremes can be out of range, and finding those is far quicker than comparing every value.
        extremes = tf.stack([tf.reduce_max(before), tf.reduce_min(before)])
        before = tf.where(tf.size(before) > 0, extremes, tf.zeros([], before.dtype))
        ok = (before >= max(low, int(source.min))) & (before <= min(high, int(source.max)))
    return _held(result, before, ok, key)


def cast_on_gpu(values: tf.Tensor, dtype: tf.DType, key: str) -> tf.Tensor:
    """The same to a float. An assert has no GPU kernel, but CheckNumerics has."""
    result = tf.cast(values, dtype)
    overflows = tf.math.is_inf(tf.cast(result, tf.float32))
    if values.dtype.is_floating:
        overflows &= tf.math.is_finite(values if values.dtype == tf.float64 else tf.cast(values, tf.float32))
    message = f"{quote(key)} holds a value that {dtype.name} cannot hold. Cast to a wider type, or clip in a Map first."
    check = tf.debugging.check_numerics(tf.where(tf.reduce_any(overflows), np.inf, 0.0), message)
    with tf.control_dependencies([check]):
        return tf.identity(result)


def _still_finite(values: tf.Tensor, result: tf.Tensor, key: str) -> tf.Tensor:
    before = tf.reshape(values, [-1])
    ok = ~tf.math.is_inf(tf.reshape(result, [-1]))
    if before.dtype.is_floating:
        before = tf.cast(before, tf.float32) if before.dtype == tf.bfloat16 else before
        ok |= tf.math.is_inf(before)
    return _held(result, before, ok, key)


def _held(result: tf.Tensor, before: tf.Tensor, ok: tf.Tensor, key: str) -> tf.Tensor:
    return checked(
        result,
        ok,
        f"{quote(key)} holds ",
        first_bad(before, ok),
        f", which {result.dtype.name} cannot hold. Cast to a wider type, or round or clip in a Map first.",
    )
