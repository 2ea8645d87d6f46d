"""Decodes the indices of a palette or grey PNG, where TensorFlow gives colours and scaled greys."""

import zlib

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.deferred import byte_lengths
from tfgraph.decoding import chunks, images
from tfgraph.decoding.chunks import Fields
from tfgraph.decoding.file_kinds import checked_kind
from tfgraph.decoding.refusals import refused_unless
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature

# The signature and the header chunk; and the places in them of its name, bit depth, colour type and checksum.
_HEADER, _NAME, _BITS, _COLOUR, _CHECKSUM = 33, 12, 24, 25, 29
_GREY, _PALETTE, _GREY_ALPHA = 0, 3, 4
_FIX = "Store the mask as a palette or grey PNG."


def _palette_to_grey() -> list[int]:
    """What to XOR with a header. A CRC is linear, so one change to the bytes always changes it alike."""
    change = bytearray(_CHECKSUM)
    change[_COLOUR] = _PALETTE ^ _GREY
    checksum = zlib.crc32(change[_NAME:]) ^ zlib.crc32(bytes(_CHECKSUM - _NAME))
    return [*change, *checksum.to_bytes(4, "big")]


@chunks.always_traced([None])
def _first_pixels(strings: tf.Tensor) -> tf.Tensor:
    return chunks.in_png(strings, b"IDAT")


def checked_masks(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> tf.Tensor:
    """Checks the files, and gives grey PNGs of the same pixels, with no palette, transparency or gamma.

    The chunks that are left out come last instead, behind the end of the file, where only EXIF is looked for.
    """
    strings = checked(
        strings,
        ~Fields.at(strings, 0, 3).holds(0, b"\xff\xd8\xff"),
        f"{quote(key)} holds a JPEG, whose lossy compression changes the indices of a mask. {_FIX}",
    )
    is_png = Fields.at(strings, 0, 4).holds(0, b"\x89PNG")
    strings = checked_kind(strings, is_png, key, "a PNG, as a mask must be", "images", _FIX)
    head = Fields.at(strings, 0, _HEADER)
    bits, colour = head.byte(_BITS), head.byte(_COLOUR)
    pixels_at = _first_pixels(strings)
    strings = checked(
        strings,
        head.holds(_NAME, b"IHDR") & (pixels_at < byte_lengths(strings)),
        f"{quote(key)} holds a PNG without a header, or without pixels among its first {chunks.MOST_CHUNKS} "
        "chunks. The file is cut short or damaged; replace it.",
    )
    has_palette = tf.equal(colour, _PALETTE)
    ok = has_palette | tf.equal(colour, _GREY)

    def no_index() -> tf.Tensor:
        kind = tf.where(tf.equal(first_bad(colour, ok), _GREY_ALPHA), "a grey PNG with alpha", "an RGB PNG")
        why = ", which has several values for a pixel and no index."
        return "holds " + kind + f"{why} {_FIX} Or Decode it as image, and find the indices in a Map."

    strings = refused_unless(strings, ok, key, no_index)
    strings = checked(
        strings,
        bits <= 8 * item.dtype.size,
        f"{quote(key)} holds a mask of 16 bits, which {item.dtype.name} cannot hold. Pass dtype=uint16.",
    )
    strings = images.checked_pixels(strings, images.png_area(head), key, limits)
    change = tf.cast(has_palette, tf.int64)[:, None] * _palette_to_grey()
    letters = tf.gather([bytes([value]) for value in range(256)], tf.bitwise.bitwise_xor(head.values, change))
    pixels = tf.strings.substr(strings, pixels_at, byte_lengths(strings))
    skipped = tf.strings.substr(strings, tf.zeros_like(pixels_at) + _HEADER, pixels_at - _HEADER)
    return tf.strings.join([tf.strings.reduce_join(letters, axis=1), pixels, skipped])


def decode(data: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """From one of the strings of `checked_masks`."""
    bits = Fields.at(data, 0, _HEADER).byte(_BITS)

    def narrow() -> tf.Tensor:
        image = tf.io.decode_png(data, 1)
        # TensorFlow widens a pixel by repeating its bits.
        shift = tf.cast(8 - bits, tf.uint8)
        return tf.cast(tf.cond(bits < 8, lambda: tf.bitwise.right_shift(image, shift), lambda: image), dtype)

    return (
        narrow() if dtype == tf.uint8 else tf.cond(bits > 8, lambda: tf.io.decode_png(data, 1, dtype), narrow)
    )
