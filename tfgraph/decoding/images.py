"""Decodes images, after reading their size from the header: a tiny file can claim a huge picture."""

from dataclasses import replace
from functools import partial

import tensorflow as tf

from tfgraph.columns.checks import checked, largest
from tfgraph.columns.column import positions_of
from tfgraph.decoding import bitmaps, gifs
from tfgraph.decoding.branches import as_one_op
from tfgraph.decoding.chunks import Fields, contains
from tfgraph.decoding.colours import Colours, is_opaque
from tfgraph.decoding.file_kinds import checked_kind
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature

# Where a PNG has its bit depth and its colour type; and those types, to the first two of which alpha adds 4.
_BITS, _KIND = 24, 25
_GREY, _PALETTE, _WITH_ALPHA = 0, 3, 4


def _area(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    return tf.minimum(height, 2**31) * tf.minimum(width, 2**31)


def png_area(head: Fields) -> tf.Tensor:
    return _area(head.number(16, 4, True), head.number(20, 4, True))


def checked_pixels(strings: tf.Tensor, areas: tf.Tensor, key: str, limits: Limits) -> tf.Tensor:
    pixels = largest(areas)
    message = f"{quote(key)} holds an image of ", pixels, f" pixels, {limits.exceeded('image_pixels')}"
    return checked(strings, pixels <= limits.image_pixels, *message)


def checked_images(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> tf.Tensor:
    head = Fields.at(strings, 0, 32)
    holds, number = head.holds, head.number
    png, jpeg, webp, lossless = (
        holds(0, b"\x89PNG"),
        holds(0, b"\xff\xd8\xff"),
        holds(8, b"WEBP"),
        number(21, 4),
    )
    kinds = [
        (png, png_area(head)),
        (holds(0, b"GIF8"), _area(number(6, 2), number(8, 2))),
        # A negative height marks a top-down bitmap.
        (holds(0, b"BM"), _area(number(18, 4), tf.minimum(number(22, 4), 2**32 - number(22, 4)))),
        (webp & holds(12, b"VP8 "), _area(number(26, 2) % 2**14, number(28, 2) % 2**14)),
        (webp & holds(12, b"VP8L"), _area(lossless % 2**14 + 1, lossless // 2**14 % 2**14 + 1)),
        (webp & holds(12, b"VP8X"), _area(number(24, 3) + 1, number(27, 3) + 1)),
    ]
    strings = checked_kind(
        strings,
        tf.reduce_any([jpeg, *(is_kind for is_kind, _ in kinds)], axis=0),
        key,
        "a JPEG, PNG, GIF, BMP or WebP image",
        "images",
        "Convert it to PNG or JPEG, as with: magick IN OUT.png",
    )
    if not hasattr(tf.raw_ops, "DecodeWebP"):
        strings = checked(
            strings,
            ~webp,
            f"{quote(key)} holds a WebP image, which TensorFlow {tf.__version__} cannot decode. "
            "Upgrade to 2.20 or later, or convert it, as with: magick IN OUT.png",
        )
    strings = checked(
        strings,
        tf.equal(png & tf.equal(head.byte(_BITS), 16), item.dtype == tf.uint16),
        f"{quote(key)} holds an image whose bit depth is not that of {item.dtype.name}. "
        "Decode 16-bit PNG as uint16, and others as uint8.",
    )
    jpeg_areas = tf.map_fn(
        lambda index: tf.reduce_prod(tf.image.extract_jpeg_shape(strings[index], tf.int64)[:2]),
        positions_of(jpeg),
    )
    areas = tf.concat([jpeg_areas, *(tf.where(is_kind, size, 0) for is_kind, size in kinds)], 0)
    return checked_pixels(strings, areas, key, limits)


def _read(data: tf.Tensor, dtype: tf.DType, channels: int = 0) -> tf.Tensor:
    return tf.raw_ops.DecodeImage(contents=data, channels=channels, dtype=dtype)


def _jpeg(data: tf.Tensor, colours: Colours) -> tf.Tensor:
    """TensorFlow's decoder adds no alpha, and turns CMYK into RGB alone."""
    if colours.channels in (0, 3):
        return _read(data, tf.uint8, colours.channels)

    def through_rgb() -> tf.Tensor:
        return replace(colours, background=None).of(_read(data, tf.uint8, 3))

    if colours.channels == 4:
        return through_rgb()
    is_cmyk = tf.equal(tf.image.extract_jpeg_shape(data)[2], 4)
    return tf.cond(is_cmyk, through_rgb, lambda: _read(data, tf.uint8, 1))


def _png_with_alpha(data: tf.Tensor, dtype: tf.DType, head: Fields, colours: Colours) -> tf.Tensor:
    """With under 8 bits a pixel, the alpha that TensorFlow adds is 1, 3 or 15 instead of 255."""
    if dtype == tf.uint16:
        return _read(data, dtype, 4)

    def with_palette() -> tf.Tensor:
        return replace(colours, channels=4).of(_read(data, dtype))

    def without_palette() -> tf.Tensor:
        image = _read(data, dtype, 4)
        # Such a grey pixel is either clear or opaque.
        return tf.concat([image[..., :3], tf.minimum(image[..., 3:], 1) * 255], -1)

    return tf.cond(
        head.byte(_BITS) >= 8,
        lambda: _read(data, dtype, 4),
        lambda: tf.cond(tf.equal(head.byte(_KIND), _PALETTE), with_palette, without_palette),
    )


def _png(data: tf.Tensor, dtype: tf.DType, colours: Colours) -> tf.Tensor:
    """A tRNS chunk makes some colours transparent in a file without a channel for that."""
    head = Fields(tf.io.decode_raw(data, tf.uint8, fixed_length=_KIND + 1), _KIND + 1)
    kind, channels = head.byte(_KIND), colours.channels
    with_alpha = partial(_png_with_alpha, data, dtype, head, colours)

    def without_alpha() -> tf.Tensor:
        if channels != 1 or colours.revision == 1:
            return _read(data, dtype, channels)
        # The greys that libpng makes of colours depend on the file's gAMA, cHRM and sRGB chunks.
        return tf.cond(
            tf.equal(kind % _WITH_ALPHA, _GREY),
            lambda: _read(data, dtype, 1),
            lambda: replace(colours, background=None).of(_read(data, dtype, 3)),
        )

    def with_alpha_if_used() -> tf.Tensor:
        image = with_alpha()
        return tf.cond(is_opaque(image), without_alpha, lambda: image)

    if channels == 4:
        return with_alpha()
    if colours.blends:
        may_be_clear = (kind >= _WITH_ALPHA) | contains(data, "tRNS")
        return tf.cond(may_be_clear, lambda: colours.of(with_alpha()), without_alpha)
    if not channels and colours.revision > 1:
        return tf.cond((kind < _PALETTE) & contains(data, "tRNS"), with_alpha_if_used, without_alpha)
    return without_alpha()


def decode(data: tf.Tensor, dtype: tf.DType, colours: Colours, key: str) -> tf.Tensor:
    """The image as it is stored, whatever its orientation."""
    first, is_old = tf.strings.substr(data, 0, 1), colours.revision == 1

    def gif_or_webp() -> tf.Tensor:
        if is_old:
            return _read(data, dtype)
        return tf.cond(tf.equal(first, b"G"), lambda: gifs.decode(data, key), lambda: _read(data, dtype))

    def other() -> tf.Tensor:
        image = tf.cond(tf.equal(first, b"B"), lambda: bitmaps.decode(data, key, is_old), gif_or_webp)
        # GIF and WebP come with an axis of frames.
        sizes = tf.shape(image)
        frames = tf.reduce_prod(sizes[:-3])
        message = f"{quote(key)} holds an animation of ", frames, " frames, but one image is expected."
        return colours.of(
            tf.reshape(checked(image, tf.equal(frames, 1), *message, " Use a Map."), sizes[-3:])
        )

    def not_jpeg() -> tf.Tensor:
        return tf.cond(tf.equal(first, b"\x89"), lambda: _png(data, dtype, colours), as_one_op(other))

    if dtype == tf.uint16:
        # Only PNG has 16 bits.
        image = _png(data, dtype, colours)
    else:
        image = tf.cond(tf.equal(first, b"\xff"), lambda: _jpeg(data, colours), as_one_op(not_jpeg))
    return tf.ensure_shape(image, [None, None, colours.channels or None])
