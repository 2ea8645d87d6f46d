"""Decodes a large JPEG at a half, a quarter or an eighth of its size, which libjpeg does for far less work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import tensorflow as tf

from tfgraph.compiler.op import Choose, SizeFor
from tfgraph.decoding import exif
from tfgraph.decoding.windows import WindowDecoder, cut

_RATIOS = (2, 4, 8)


@dataclass(frozen=True)
class DraftDecoder(WindowDecoder):
    """For a reader of uint8 images with one channel or three."""

    is_draft = True

    def read(self, data: tf.Tensor, choose: Choose, size_for: SizeFor | None) -> tuple[tf.Tensor, tf.Tensor]:
        in_full = partial(super().read, data, size_for=None)
        if size_for is None:
            return in_full(choose)

        def of_jpeg() -> tuple[tf.Tensor, tf.Tensor]:
            stored, turn = tf.unstack(tf.image.extract_jpeg_shape(data), 3), self.reader.orientation(data)
            size = tf.where(turn >= exif.TRANSPOSED, stored[1::-1], stored[:2])
            window = self.window_in(size, choose)
            spare = tf.reduce_min(tf.cast(window[2:], tf.int64) // tf.maximum(size_for(window[2:]), 1))
            # TensorFlow cannot turn CMYK into grey.
            ratios = tf.reduce_sum(tf.cast((spare >= _RATIOS) & (stored[2] < 4), tf.int32))

            def at(ratio: int) -> Callable[[], tf.Tensor]:
                return lambda: self._drafted(data, ratio, exif.as_stored(window, size, turn), turn)

            return tf.switch_case(ratios, [lambda: in_full(lambda _: window)[0], *map(at, _RATIOS)]), size

        is_jpeg = tf.equal(tf.strings.substr(data, 0, 1), b"\xff")
        return tf.cond(is_jpeg, of_jpeg, lambda: self.of_whole(partial(self.reader.whole, data), choose))

    def _drafted(self, data: tf.Tensor, ratio: int, window: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
        """The window's edges go to the nearest pixel of the draft."""
        channels = self.reader.item.shape[2]
        small = tf.ensure_shape(tf.io.decode_jpeg(data, channels, ratio), [None, None, channels])
        start, stop = ((each + ratio // 2) // ratio for each in (window[:2], window[:2] + window[2:]))
        return exif.upright(cut(small, tf.concat([start, stop - start], 0)), turn)
