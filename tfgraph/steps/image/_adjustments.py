"""The changes that ColorJitter and RandAugment make to one uint8 image. They round as Pillow does.

`native/src/adjust_op.cc` gives the same bytes. An image has pixels, and an axis of one or three channels.
"""

from collections.abc import Callable, Collection
from enum import IntEnum
from functools import partial

import tensorflow as tf

# A matrix of an affine map counts in these parts of a pixel.
FIXED_POINT = 2**16


class Kind(IntEnum):
    """The native op knows them by number. Where no comment says otherwise, the amount is a factor or unused."""

    KEEP = 0
    BRIGHTNESS = 1
    CONTRAST = 2
    SATURATION = 3
    HUE = 4  # A shift, of which 256 make a turn.
    SHARPNESS = 5
    POSTERIZE = 6  # The byte whose bits are kept.
    SOLARIZE = 7  # The least level that is inverted.
    AUTOCONTRAST = 8
    EQUALIZE = 9
    AFFINE = 10


def adjusted(
    image: tf.Tensor, kind: tf.Tensor, amount: tf.Tensor, matrix: tf.Tensor, possible: Collection[Kind]
) -> tf.Tensor:
    """Runs only the change of that `kind`, and traces only those that are `possible`."""
    changes: dict[Kind, Callable[[], tf.Tensor]] = {
        Kind.BRIGHTNESS: lambda: _blended(0, image, amount),
        Kind.CONTRAST: lambda: _blended(_mean(_grey(image)), image, amount),
        Kind.SHARPNESS: lambda: _blended(_smoothed(image), image, amount),
        Kind.POSTERIZE: lambda: tf.bitwise.bitwise_and(image, tf.cast(amount, tf.uint8)),
        Kind.SOLARIZE: lambda: tf.where(image < tf.cast(amount, tf.uint8), image, tf.bitwise.invert(image)),
        Kind.AUTOCONTRAST: partial(_through_tables, image, _stretching),
        Kind.EQUALIZE: partial(_through_tables, image, _equalizing),
        Kind.AFFINE: partial(_moved, image, matrix),
    }
    if image.shape[2] == 3:
        changes[Kind.SATURATION] = lambda: _blended(_grey(image), image, amount)
        changes[Kind.HUE] = lambda: _turned(image, tf.cast(amount, tf.int32))
    traced = [each for each in changes if each in possible]
    branch_of = [traced.index(each) if each in traced else len(traced) for each in Kind]
    result = tf.switch_case(tf.gather(branch_of, kind), [*(changes[each] for each in traced), lambda: image])
    return tf.ensure_shape(result, image.shape)


def _blended(base: tf.Tensor | int, image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """A factor of 0 gives `base`, and one of 1 the image."""
    start = tf.cast(base, tf.float32)
    return tf.cast(tf.clip_by_value(start + (tf.cast(image, tf.float32) - start) * factor, 0, 255), tf.uint8)


def _grey(image: tf.Tensor) -> tf.Tensor:
    if image.shape[2] == 1:
        return image
    red, green, blue = tf.split(tf.cast(image, tf.int32), 3, axis=2)
    return tf.bitwise.right_shift(red * 19595 + green * 38470 + blue * 7471 + 2**15, 16)


def _mean(levels: tf.Tensor) -> tf.Tensor:
    count = tf.size(levels, tf.int64)
    return (2 * tf.reduce_sum(tf.cast(levels, tf.int64)) + count) // (2 * count)


def _smoothed(image: tf.Tensor) -> tf.Tensor:
    """The mean of each pixel, counted five times, and its eight neighbours. The border stays."""
    height, width, channels = tf.shape(image)[0], tf.shape(image)[1], image.shape[2]
    # A CPU is several times slower on three channels than on a whole line of pixels.
    lines = tf.reshape(tf.cast(image, tf.float32), [height, -1])
    tall = lines[:-2] + lines[1:-1] + lines[2:]
    sums = tall[:, : -2 * channels] + tall[:, channels:-channels] + tall[:, 2 * channels :]
    inner = lines[1:-1, channels:-channels]
    changes = tf.floor((sums + 4 * inner) / 13 + 0.5) - inner
    before = tf.minimum([1, channels], tf.shape(lines))
    margins = tf.stack([before, tf.shape(lines) - tf.shape(changes) - before], axis=1)
    return tf.reshape(lines + tf.pad(changes, margins), [height, width, channels])


def _turned(image: tf.Tensor, shift: tf.Tensor) -> tf.Tensor:
    """By way of a byte each for hue, saturation and value. Which byte a colour gets rests on each cast here."""

    def share(part: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.cast(part, tf.float32) / tf.cast(tf.maximum(whole, 1), tf.float32), tf.float64)

    def rounded(numbers: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.cast(numbers, tf.float32), tf.float64)

    def by_largest(*choices: tf.Tensor | int) -> tf.Tensor:
        return tf.where(tf.equal(red, value), choices[0], tf.where(tf.equal(green, value), *choices[1:]))

    red, green, blue = tf.unstack(tf.cast(image, tf.int32), axis=2)
    value = tf.maximum(red, tf.maximum(green, blue))
    spread = value - tf.minimum(red, tf.minimum(green, blue))
    sixths = rounded(
        tf.cast(by_largest(0, 2, 4), tf.float64)
        + share(value - by_largest(blue, red, green), spread)
        - share(value - by_largest(green, blue, red), spread)
    )
    turns = rounded(sixths / 6 + tf.cast(sixths < 0, tf.float64))
    hue = tf.bitwise.bitwise_and(tf.cast(turns * 255, tf.int32) + shift, 255)
    saturation = tf.cast(share(spread, value) * 255, tf.int32)
    channels = []
    for start in 5, 3, 1:
        # How far this channel falls below the value, for each hue.
        angles = (6 * tf.range(256) + 255 * start) % 1530
        falls = tf.gather(tf.clip_by_value(tf.minimum(angles, 1020 - angles), 0, 255), hue)
        channels.append((2 * value * (255**2 - saturation * falls) + 255**2) // (2 * 255**2))
    return tf.cast(tf.stack(channels, axis=2), tf.uint8)


def _through_tables(image: tf.Tensor, tables_for: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """`tables_for` takes the count of each level, in a row for each channel, and gives the new levels."""
    channels = image.shape[2]
    lines = tf.reshape(tf.cast(image, tf.int32), [tf.shape(image)[0], -1])
    places = tf.reshape(lines + tf.tile(256 * tf.range(channels), tf.shape(image)[1:2]), [-1])
    counts = tf.raw_ops.Bincount(arr=places, size=256 * channels, weights=tf.zeros([0], tf.int64))
    tables = tf.clip_by_value(tables_for(tf.reshape(counts, [channels, 256])), 0, 255)
    return tf.reshape(tf.gather(tf.reshape(tf.cast(tables, tf.uint8), [-1]), places), tf.shape(image))


def _ends(counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """All the levels, and each channel's lowest and highest."""
    levels = tf.range(256, dtype=tf.int64)
    low = tf.reduce_min(tf.where(counts > 0, levels, levels[-1]), axis=1, keepdims=True)
    return levels, low, tf.reduce_max(tf.where(counts > 0, levels, levels[0]), axis=1, keepdims=True)


def _stretching(counts: tf.Tensor) -> tf.Tensor:
    levels, low, high = (tf.cast(each, tf.float64) for each in _ends(counts))
    scale = 255 / tf.maximum(high - low, 1)
    return tf.where(high > low, levels * scale - low * scale, levels)


def _equalizing(counts: tf.Tensor) -> tf.Tensor:
    levels, _, high = _ends(counts)
    below = tf.cumsum(counts, axis=1, exclusive=True)
    step = tf.gather(below, high, batch_dims=1) // 255
    return tf.where(step > 0, (step // 2 + below) // tf.maximum(step, 1), levels)


def _moved(image: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """The matrix takes a new pixel's column, its row and 1 to its old column and row. Beyond the image is black."""
    height, width = tf.unstack(tf.shape(image, tf.int64)[:2])
    x, y = (
        tf.bitwise.right_shift(own[0] * tf.range(width) + (own[1] * tf.range(height) + own[2])[:, None], 16)
        for own in tf.unstack(matrix, 2)
    )
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    pixels = tf.pad(tf.reshape(image, [-1, image.shape[2]]), [[0, 1], [0, 0]])
    return tf.gather(pixels, tf.where(is_inside, y * width + x, height * width))
