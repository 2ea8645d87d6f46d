"""Decodes a GIF. TensorFlow makes transparent pixels black, and cuts off a frame that is smaller than its canvas."""

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.deferred import byte_lengths
from tfgraph.decoding.chunks import Fields, part
from tfgraph.decoding.colours import is_opaque
from tfgraph.errors import quote

# The bytes before the file's palette, and before a frame's own. The flags lie so far into each.
_HEADER, _FLAGS, _FRAME_HEADER, _FRAME_FLAGS = 13, 10, 10, 9
_EXTENSION, _FRAME = b"!,"
_HAS_PALETTE, _INTERLACED, _OF_256 = 0x80, 0x40, 7
# The flags of a frame with a palette of its own, plain and interlaced, and that palette.
_ALL_WHITE = [bytes([_HAS_PALETTE | order | _OF_256]) + b"\xff" * 3 * 256 for order in (0, _INTERLACED)]


def _palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return flags // _HAS_PALETTE * 6 * 2 ** (flags % 8)


def _pair(fields: Fields, offset: int) -> tf.Tensor:
    """The file has the column first, and this gives the row first."""
    return tf.stack([fields.number(offset + 2, 2), fields.number(offset, 2)])


def _past_extensions(data: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """An extension is a mark, a label, and blocks that start with their size. The last is empty."""
    values = tf.concat([tf.io.decode_raw(data, tf.uint8), tf.zeros([1], tf.uint8)], 0)

    def byte(at: tf.Tensor) -> tf.Tensor:
        return tf.cast(values[tf.minimum(at, byte_lengths(data))], tf.int64)

    def step(at: tf.Tensor, is_inside: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = byte(at)
        return at + 1 + tf.where(is_inside, size, 1), size > 0

    return tf.while_loop(
        lambda at, is_inside: is_inside | tf.equal(byte(at), _EXTENSION), step, (start, False)
    )[0]


def decode(data: tf.Tensor, key: str) -> tf.Tensor:
    """uint8 of shape (frames, height, width, channels): RGBA if a pixel is transparent, and otherwise RGB."""
    head, end = Fields.at(data, 0, _HEADER), byte_lengths(data)
    start = _HEADER + _palette_bytes(head.byte(_FLAGS))
    at = _past_extensions(data, start)
    frame = Fields.at(data, at, _FRAME_HEADER)
    corner = _pair(frame, 1)
    room = tf.maximum(_pair(head, 6) - _pair(frame, 5), 0)
    message = f"{quote(key)} holds a GIF that is cut short or damaged. Replace it."
    data = checked(data, tf.equal(frame.byte(0), _FRAME) & (corner <= room), message)
    # The frame's header up to its flags, with its corner at that of the canvas.
    moved = b",\0\0\0\0" + tf.strings.substr(data, at + 5, tf.constant(4, tf.int64))
    # An extension says which colour is transparent. Without it, that colour is drawn like the others.
    colours = tf.io.decode_gif(part(data, 0, start) + moved + part(data, at + _FRAME_FLAGS, end))

    def with_alpha() -> tf.Tensor:
        flags = frame.byte(_FRAME_FLAGS)
        white = tf.gather(_ALL_WHITE, flags // _INTERLACED % 2)
        pixels = part(data, at + _FRAME_HEADER + _palette_bytes(flags), end)
        # With a palette of white alone, only the transparent pixels are black.
        alpha = tf.io.decode_gif(part(data, 0, at) + moved + white + pixels)[..., :1]
        margins = tf.pad(tf.stack([corner, room - corner], axis=1), [[1, 1], [0, 0]])
        image = tf.pad(tf.concat([colours, alpha], -1), margins)
        return tf.cond(is_opaque(image), lambda: colours, lambda: image)

    may_be_clear = (at > start) | tf.reduce_any(room > 0)
    return tf.cond(may_be_clear & tf.equal(tf.shape(colours)[0], 1), with_alpha, lambda: colours)
