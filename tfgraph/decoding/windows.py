"""Decodes a part of an image. Of a JPEG, only that part is computed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import tensorflow as tf

from tfgraph.compiler.op import Choose
from tfgraph.decoding import exif
from tfgraph.decoding.branches import as_one_op
from tfgraph.decoding.encodings import RESIZE_FIX, checked_shape
from tfgraph.decoding.readers import PictureReader
from tfgraph.limits import Limits

# libjpeg smooths colours between columns, but not across a window's edge or in a very narrow window. With so
# many more columns on each side, the window has the pixels that the whole image has.
_MARGIN = 4


def cut(image: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    """`window` is the top, the left, the height and the width."""
    top, left, height, width = tf.unstack(window, 4)
    # Rows are copied faster than pixels.
    channels = image.shape[2]
    rows = tf.reshape(image, [-1, tf.shape(image)[1] * channels])
    return tf.reshape(
        tf.slice(rows, [top, left * channels], [height, width * channels]), [height, width, channels]
    )


@dataclass(frozen=True)
class WindowDecoder:
    """For a reader whose item has a fixed number of channels."""

    reader: PictureReader

    def checked(self, strings: tf.Tensor, limits: Limits) -> tf.Tensor:
        return self.reader.checked(strings, limits)

    def read(self, data: tf.Tensor, choose: Choose) -> tuple[tf.Tensor, tf.Tensor]:
        reader, item = self.reader, self.reader.item
        channels = item.shape[2]

        def window_of(size: tf.Tensor) -> tf.Tensor:
            if item.shape[:2] != (None, None):
                shape = tf.cast(tf.concat([size, [channels]], 0), tf.int64)
                size = checked_shape(size, shape, item, reader.key, RESIZE_FIX)[0]
            return choose(size)

        def whole(decode: Callable[[], tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
            image = tf.ensure_shape(decode(), [None, None, channels])
            size = tf.shape(image)[:2]
            return cut(image, window_of(size)), size

        if not reader.colours or item.dtype != tf.uint8 or channels not in (1, 3):
            return whole(partial(reader.whole, data))
        shape = _shape_of_jpeg(data)
        # TensorFlow cannot turn CMYK into grey.
        is_plain = tf.equal(shape[2], 1) | tf.equal(shape[2], 3)
        if reader.orient:
            is_plain &= ~exif.may_be_turned(data)
        otherwise = partial(whole, as_one_op(partial(reader.whole, data)))
        return tf.cond(is_plain, lambda: _of_jpeg(data, shape[:2], window_of, channels), otherwise)


def _shape_of_jpeg(data: tf.Tensor) -> tf.Tensor:
    """Zeros for another format, and for a JPEG without its end: a window might miss that it was cut short."""
    ends = tf.strings.substr(data, [0, -2], [2, 2])
    is_whole = tf.reduce_all(tf.equal(ends, [b"\xff\xd8", b"\xff\xd9"]))
    return tf.cond(is_whole, lambda: tf.image.extract_jpeg_shape(data), lambda: tf.zeros([3], tf.int32))


def _of_jpeg(
    data: tf.Tensor, size: tf.Tensor, choose: Callable[[tf.Tensor], tf.Tensor], channels: int
) -> tuple[tf.Tensor, tf.Tensor]:
    top, left, height, width = tf.unstack(choose(size), 4)
    start, stop = tf.maximum(left - _MARGIN, 0), tf.minimum(left + width + _MARGIN, size[1])
    wider = tf.io.decode_and_crop_jpeg(data, [top, start, height, stop - start], channels)
    wider.set_shape([None, None, channels])
    return cut(wider, tf.stack([0, left - start, height, width])), size
