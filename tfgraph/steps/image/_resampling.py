"""Gives one image another size, with the filters that Pillow has under these names."""

import platform

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.densify import Kernels
from tfgraph.compiler.op import Context
from tfgraph.errors import quote
from tfgraph.native import ops

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic", "lanczos3": "lanczos3"}
METHODS = ("nearest", *_KERNELS)
# TensorFlow's filters compute in float32, which holds the integers up to this.
_EXACT = 2**24
# Elsewhere TensorFlow is built to fuse multiplications with additions, and the native op would round otherwise.
_ROUNDS_ALIKE = platform.machine() == "x86_64"


def resampled(
    image: tf.Tensor, size: tf.Tensor, method: str, antialias: bool, key: str, context: Context
) -> tf.Tensor:
    """`image` has pixels and an axis of channels. `size` is an int64 height and width."""
    before, limits = tf.shape(image, tf.int64)[:2], context.limits
    # The rows are resized first, and are as wide as before until then.
    pixels = tf.cast(size[0], tf.float64) * tf.cast(tf.maximum(size[1], before[1]), tf.float64)
    message = f"Resizing {quote(key)} from ", before, " to ", size, " takes a number of pixels that is "
    fits = pixels <= min(limits.image_pixels, 2**31 - 1)
    size = tf.cast(checked(size, fits, *message, limits.exceeded("image_pixels")), tf.int32)
    if method == "nearest":
        rows = tf.gather(image, _nearest(before[0], size[0]))
        return tf.gather(rows, _nearest(before[1], size[1]), axis=1)
    if (
        context.kernels is Kernels.NATIVE
        and _ROUNDS_ALIKE
        and method == "bilinear"
        and image.dtype == tf.uint8
        and image.shape[2] <= 4
    ):
        return ops.resize(image, size, antialias)
    floats = tf.cast(_in_range(image, key), tf.float32)[None]
    scale = tf.cast(size, tf.float32) / tf.cast(before, tf.float32)

    def filtered() -> tf.Tensor:
        return tf.raw_ops.ScaleAndTranslate(
            images=floats,
            size=size,
            scale=scale,
            translation=[0.0, 0.0],
            kernel_type=_KERNELS[method],
            antialias=antialias,
        )

    def quickly() -> tf.Tensor:
        return tf.raw_ops.ResizeBilinear(images=floats, size=size, half_pixel_centers=True)

    if method != "bilinear":
        result = filtered()
    else:
        # Antialiasing changes nothing where no side shrinks.
        result = (
            tf.cond(tf.reduce_any(tf.cast(size, tf.int64) < before), filtered, quickly)
            if antialias
            else quickly()
        )
    result = _as(tf.squeeze(result, 0), image.dtype, overshoots=method != "bilinear")
    result.set_shape([None, None, image.shape[2]])
    return result


def _nearest(before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """Pillow adds up the steps, and so does this, to choose as it does where a centre lies between two pixels."""
    step = tf.cast(before, tf.float64) / tf.cast(after, tf.float64)
    centres = tf.cumsum(tf.concat([[step / 2], tf.fill([after - 1], step)], 0))
    return tf.minimum(tf.cast(centres, tf.int64), before - 1)


def _in_range(image: tf.Tensor, key: str) -> tf.Tensor:
    if image.dtype.size <= 2 or image.dtype == tf.float32:
        return image
    most = _EXACT if image.dtype.is_integer else float(tf.float32.max)
    sizes = tf.abs(tf.cast(image, tf.float64))
    return checked(
        image,
        (sizes <= most) | ~tf.math.is_finite(sizes),
        f"{quote(key)} holds a value beyond {most:.8g} or its negative, which is too large for the float32 "
        "that resizing computes in. Use the method nearest, or scale the values down in a Map first.",
    )


def _as(floats: tf.Tensor, dtype: tf.DType, overshoots: bool) -> tf.Tensor:
    """Rounds, and saturates where a filter passes the dtype's range."""
    if dtype in (tf.float32, tf.float64):
        return tf.cast(floats, dtype)
    if overshoots:
        clipped = tf.clip_by_value(floats, float(dtype.min), float(dtype.max))
        floats = clipped if dtype.is_integer else tf.where(tf.math.is_finite(floats), clipped, floats)
    return tf.cast(tf.round(floats) if dtype.is_integer else floats, dtype)
