"""Decodes a part of an image. Of a JPEG, only that part is computed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import tensorflow as tf

from tfgraph.compiler.op import Choose, SizeFor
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

    is_draft = False

    def checked(self, strings: tf.Tensor, limits: Limits) -> tf.Tensor:
        return self.reader.checked(strings, limits)

    def window_in(self, size: tf.Tensor, choose: Choose) -> tf.Tensor:
        item = self.reader.item
        if item.shape[:2] != (None, None):
            shape = tf.cast(tf.concat([size, item.shape[2:]], 0), tf.int64)
            size = checked_shape(size, shape, item, self.reader.key, RESIZE_FIX)[0]
        return choose(size)

    def of_whole(self, decode: Callable[[], tf.Tensor], choose: Choose) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.ensure_shape(decode(), [None, None, self.reader.item.shape[2]])
        size = tf.shape(image)[:2]
        return cut(image, self.window_in(size, choose)), size

    def read(self, data: tf.Tensor, choose: Choose, size_for: SizeFor | None) -> tuple[tf.Tensor, tf.Tensor]:
        reader, item = self.reader, self.reader.item
        channels, window_of = item.shape[2], partial(self.window_in, choose=choose)
        if not reader.colours or item.dtype != tf.uint8 or channels not in (1, 3):
            return self.of_whole(partial(reader.whole, data), choose)
        shape = _shape_of_jpeg(data)
        # TensorFlow cannot turn CMYK into grey.
        is_plain = tf.equal(shape[2], 1) | tf.equal(shape[2], 3)
        if reader.orient:
            is_plain &= ~exif.may_be_turned(data)
        otherwise = partial(self.of_whole, as_one_op(partial(reader.whole, data)), choose)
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
