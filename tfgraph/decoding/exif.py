"""The EXIF orientation of a JPEG, PNG or WebP: how a camera was held, and so how to turn its picture."""

from functools import partial

import tensorflow as tf

from tfgraph.columns.deferred import byte_lengths
from tfgraph.decoding import chunks
from tfgraph.decoding.branches import as_one_op
from tfgraph.decoding.chunks import Fields, part

# From the second on, the orientations swap the height and the width.
UPRIGHT, TRANSPOSED = 1, 5
_PREFIX = b"Exif\0\0"
_ORIENTATION_TAG, _ENTRY_BYTES = 0x0112, 12
# TIFF's unsigned and signed types.
_SHORTS, _LONGS = [3, 8], [4, 9]
# Whether the orientations 1 to 4 reverse the rows and the columns. 5 to 8 do the same after a transpose.
_REVERSED = [(False, False), (False, True), (True, True), (True, False)]
# The entry of an orientation from 2 to 8, in either byte order, from the one byte that both have in its tag.
_TURNING_ENTRY = (
    r"\x12(\x01[\x03\x04\x08\x09]\x00\x01\x00{3}|\x00[\x03\x04\x08\x09]\x00{3}\x01\x00{1,3})[\x02-\x08]"
)


def may_be_turned(data: tf.Tensor) -> tf.Tensor:
    """In a few ops. It is false for nearly every upright image, with EXIF or without."""
    return chunks.contains(data, _TURNING_ENTRY)


@chunks.always_traced([])
def orientation(data: tf.Tensor) -> tf.Tensor:
    """An int32 from 1 to 8, for one file's bytes. It is 1, or upright, where EXIF is absent or damaged."""

    def read() -> tf.Tensor:
        is_kind = tf.equal(tf.strings.substr(data, 0, 1), [b"\xff", b"\x89", b"R"])
        kind = tf.argmax(tf.concat([is_kind, [True]], 0), output_type=tf.int32)
        blocks = [partial(each, data) for each in (_of_jpeg, _of_png, _of_webp)]
        return _from_block(tf.switch_case(kind, [*blocks, lambda: tf.constant("")]))

    return tf.cond(may_be_turned(data), as_one_op(read), lambda: tf.constant(UPRIGHT))


def upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Turns an image of shape (height, width, channels). The orientations 5 to 8 swap its height and width."""

    def turned() -> tf.Tensor:
        swapped = tf.cond(orientation >= TRANSPOSED, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
        return tf.reverse(swapped, tf.where(tf.gather(_REVERSED, (orientation - 1) % 4))[:, 0])

    result = tf.cond(tf.equal(orientation, UPRIGHT), lambda: image, turned)
    result.set_shape([None, None, image.shape[2] if image.shape.rank else None])
    return result


def as_stored(window: tf.Tensor, size: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Where a window of the upright image, which has that `size`, lies in the stored one."""
    start, sides = window[:2], window[2:]
    start = tf.where(tf.gather(_REVERSED, (orientation - 1) % 4), size - start - sides, start)
    return tf.where(
        orientation >= TRANSPOSED, tf.concat([start[::-1], sides[::-1]], 0), tf.concat([start, sides], 0)
    )


def _of_jpeg(data: tf.Tensor) -> tf.Tensor:
    def span(head: Fields) -> tf.Tensor:
        marker = head.number(0, 2, True)
        # Stray bytes, fill bytes and markers without a size are stepped over, as decoders do.
        sized = (marker >= 0xFFC0) & (marker < 0xFFFF) & ((marker < 0xFFD0) | (marker > 0xFFD9))
        size = tf.where(sized, head.number(2, 2, True) + 2, 1)
        # The pixels follow the start of the scan.
        return tf.where(tf.equal(marker, 0xFFDA), byte_lengths(data), size)

    (at,) = chunks.find(data, 2, span, [lambda head: head.holds(0, b"\xff\xe1") & head.holds(4, _PREFIX)])
    return part(data, at + 4, Fields.at(data, at, 4).number(2, 2, True) - 2)


def _of_png(data: tf.Tensor) -> tf.Tensor:
    at = chunks.in_png(data, b"eXIf")
    return part(data, at + 8, Fields.at(data, at, 4).number(0, 4, True))


def _of_webp(data: tf.Tensor) -> tf.Tensor:
    (at,) = chunks.in_riff(data, b"EXIF")
    return part(data, at + 8, Fields.at(data, at, 8).number(4, 4))


def _from_block(block: tf.Tensor) -> tf.Tensor:
    """EXIF is a TIFF file, whose first directory holds the orientation."""
    prefixed = tf.equal(tf.strings.substr(block, 0, len(_PREFIX)), _PREFIX)
    tiff = tf.strings.substr(block, tf.where(prefixed, len(_PREFIX), 0), -1)
    head = Fields.at(tiff, 0, 8)
    big_endian = head.holds(0, b"MM\0*")

    def number(fields: Fields, offset: int, size: int) -> tf.Tensor:
        return tf.where(big_endian, fields.number(offset, size, True), fields.number(offset, size))

    directory = number(head, 4, 4)
    table = part(tiff, directory + 2, number(Fields.at(tiff, directory, 2), 0, 2) * _ENTRY_BYTES)
    values = tf.cast(tf.io.decode_raw(table, tf.uint8), tf.int64)
    whole = values[: tf.size(values) // _ENTRY_BYTES * _ENTRY_BYTES]
    entries = Fields(tf.reshape(whole, [-1, _ENTRY_BYTES]), _ENTRY_BYTES)
    kind = number(entries, 2, 2)[:, None]
    is_short, is_long = (tf.reduce_any(tf.equal(kind, each), axis=1) for each in (_SHORTS, _LONGS))
    value = tf.where(is_short, number(entries, 8, 2), number(entries, 8, 4))
    ok = (
        (big_endian | head.holds(0, b"II*\0"))
        & tf.equal(number(entries, 0, 2), _ORIENTATION_TAG)
        & (is_short | is_long)
        & tf.equal(number(entries, 4, 4), 1)
        & (value <= 8)
    )
    return tf.cast(tf.maximum(tf.reduce_max(tf.where(ok, value, 0)), UPRIGHT), tf.int32)
