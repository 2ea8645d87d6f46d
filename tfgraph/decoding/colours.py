"""Gives an image the channels that were asked for, as Pillow's `convert` and `alpha_composite` do."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

# One level for a grey, or red, green and blue. Each is from 0 to 255, whatever the image's depth.
Colour: TypeAlias = int | tuple[int, ...]

# What red, green and blue weigh in a grey, of 2**16.
_LUMA = np.array([19595, 38470, 7471])


def _floats(image: tf.Tensor) -> tf.Tensor:
    """In a type that holds the products of these values exactly."""
    return tf.cast(image, tf.float32 if image.dtype == tf.uint8 else tf.float64)


def _over(image: tf.Tensor, background: Colour) -> tf.Tensor:
    """From RGBA to RGB."""
    most = image.dtype.max

    def blended() -> tf.Tensor:
        colour, alpha = tf.split(_floats(image), [3, 1], axis=-1)
        behind = np.multiply(background, most / 255)
        return tf.cast(tf.round((colour * alpha + (most - alpha) * behind) / most), image.dtype)

    return tf.cond(is_opaque(image), lambda: image[..., :3], blended)


def is_opaque(image: tf.Tensor) -> tf.Tensor:
    """For RGBA."""
    return tf.equal(tf.reduce_min(image[..., 3]), image.dtype.max)


@dataclass(frozen=True)
class Colours:
    # 1, 3 or 4, or 0 for those of each file.
    channels: int
    # What lies behind transparent pixels where no alpha is asked for. None drops the alpha.
    background: Colour | None
    # Revision 1 takes TensorFlow's word for a PNG's greys and for the alpha of a GIF or a BMP.
    revision: int

    @property
    def blends(self) -> bool:
        return self.background is not None and self.channels in (1, 3)

    def of(self, image: tf.Tensor) -> tf.Tensor:
        """From an image of 1, 3 or 4 channels."""
        if not self.channels:
            return image
        count = tf.shape(image)[-1]

        def rgb() -> tf.Tensor:
            return tf.gather(image, tf.minimum([0, 1, 2], count - 1), axis=-1)

        if self.blends and (background := self.background) is not None:
            colour = tf.cond(tf.equal(count, 4), lambda: _over(image, background), rgb)
        else:
            colour = rgb()
        if self.channels == 1:
            return self._grey(colour)
        if self.channels == 3:
            return colour
        alpha = tf.where(tf.equal(count, 4), image[..., -1:], tf.constant(image.dtype.max, image.dtype))
        return tf.concat([colour, alpha], -1)

    def _grey(self, image: tf.Tensor) -> tf.Tensor:
        if self.revision == 1:
            return tf.image.rgb_to_grayscale(image)
        total = tf.reduce_sum(_floats(image) * _LUMA, axis=-1, keepdims=True)
        return tf.cast((total + 2**15) / 2**16, image.dtype)
