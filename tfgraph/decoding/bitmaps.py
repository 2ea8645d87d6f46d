"""Decodes BMP. TensorFlow ignores a bitmap's palette, compression and order of colours."""

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.errors import quote

# The file header, and the shortest info header that is still written.
_FILE_HEADER, _INFO_HEADER = 14, 40
# The compression under which masks give the place of each colour, and the masks that TensorFlow assumes.
_BIT_FIELDS, _USUAL_MASKS = 3, [0xFF0000, 0xFF00, 0xFF]
# The shortest info header with a mask for alpha.
_ALPHA_HEADER = 56


def decode(data: tf.Tensor, key: str, spare_is_alpha: bool) -> tf.Tensor:
    """uint8 of shape (height, width, channels). A palette of greys gives one channel.

    The fourth byte of a pixel is spare, and mostly 0, unless the header has a mask for alpha.
    """
    # After the two letters of the magic, the fields that matter are aligned to 4 bytes.
    words = tf.cast(tf.io.decode_raw(tf.strings.substr(data, 2, 68), tf.int32, fixed_length=68), tf.int64)
    start, header, width, height, bits, compression = (words[place] for place in range(2, 8))
    bits //= 2**16
    usual = (
        tf.equal(bits, 32)
        & tf.equal(compression, _BIT_FIELDS)
        & tf.reduce_all(tf.equal(words[13:16], _USUAL_MASKS))
    )
    ok = (header >= _INFO_HEADER) & tf.reduce_any(tf.equal(bits, [1, 2, 4, 8, 24, 32]))
    data = checked(
        data,
        ok & (tf.equal(compression, 0) | usual),
        f"{quote(key)} holds a kind of BMP that Decode cannot read: compressed, 16-bit, OS/2 or with its "
        "colours in another order. Store it as PNG.",
    )

    def from_palette() -> tf.Tensor:
        rows, row_bytes, table = tf.abs(height), (width * bits + 31) // 32 * 4, _FILE_HEADER + header
        whole = tf.cast(tf.io.decode_raw(data, tf.uint8), tf.int32)
        ok = (
            (width > 0)
            & (rows > 0)
            & (start >= table)
            & (start + rows * row_bytes <= tf.size(whole, tf.int64))
        )
        whole = checked(whole, ok, f"{quote(key)} holds a BMP that is cut short or damaged. Replace it.")
        # A byte holds several pixels, with the first in its highest bits.
        step = tf.cast(bits, tf.int32)
        packed = whole[start : start + rows * row_bytes, None]
        indexes = tf.bitwise.right_shift(packed, tf.range(8 - step, -1, -step)) % 2**step
        indexes = tf.reshape(indexes, [rows, -1])[:, :width]
        # A positive height means that the bottom row comes first.
        indexes = tf.cond(height > 0, lambda: indexes[::-1], lambda: indexes)
        # Each entry is blue, green, red and a spare byte.
        count = tf.minimum((start - table) // 4, tf.where(words[11] > 0, words[11], 2**bits))
        palette = tf.reshape(whole[table : table + 4 * count], [-1, 4])[:, 2::-1]
        # Some writers leave out the palette of a grey image.
        greys = tf.range(2**step)[:, None] * (255 // (2**step - 1))
        palette = tf.cond(count > 0, lambda: palette, lambda: greys)
        palette = tf.cond(
            tf.reduce_all(tf.equal(palette, palette[:, :1])), lambda: palette[:, :1], lambda: palette
        )
        message = f"{quote(key)} holds a BMP with a pixel that its palette lacks. Replace it."
        indexes = checked(indexes, indexes < tf.shape(palette)[0], message)
        return tf.gather(tf.cast(palette, tf.uint8), indexes)

    def from_colours() -> tf.Tensor:
        image = tf.raw_ops.DecodeImage(contents=data, dtype=tf.uint8)
        if spare_is_alpha:
            return image
        has_alpha = usual & (header >= _ALPHA_HEADER) & tf.not_equal(words[16], 0)
        return image[..., : 3 + tf.cast(has_alpha, tf.int32)]

    return tf.cond(bits <= 8, from_palette, from_colours)
