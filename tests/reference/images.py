"""The entries for the image steps.

A call draws afresh, so each random step comes after a Resize that leaves it only one result to give.
tests/steps/image/test_crops.py checks the draws themselves.
"""

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.reference.steps import has_room, one_of, reference


def is_image(column):
    def has_pixels(value):
        return len({len(row) for row in value}) == 1 and len(value[0]) > 0

    shape = column.shape
    return (
        len(shape) in (2, 3)
        and None not in shape[2:]
        # A list of a few numbers each is taken for boxes.
        and not (len(shape) == 2 and shape[0] is None and shape[1] in range(2, 7))
        and column.items
        and has_room(column)
        and all(map(has_pixels, column.present))
    )


def nearest(items, count):
    return [items[int((n + 0.5) * len(items) / count)] for n in range(count)]


def resized(case, key, form, size):
    column = case.columns[key]
    case.columns[key] = column.after(
        form,
        lambda image: [nearest(row, size[1]) for row in nearest(image, size[0])],
        shape=(*size, *column.shape[2:]),
    )
    return tg.Resize(key, size, method="nearest")


def image_that_repeats(rng, case, size, repeated):
    """The key of an image that has only `size` different pixels, spread over the size `repeated`."""
    # A random step must move an image and its mask together.
    if (stored := case.stored.get("s")) and stored.encoding["encoding"] == "mask":
        return None
    if key := one_of(rng, case.unpadded(is_image)):
        case.steps += [resized(case, key, "Resize nearest", each) for each in (size, repeated)]
    return key


@reference("Resize")
def resize(rng, case):
    key = one_of(rng, case.unpadded(is_image))
    return key and resized(case, key, "Resize nearest", (rng.choice([1, 2, 4]), rng.choice([1, 2, 4])))


@reference("RandomCrop")
def random_crop(rng, case):
    if not (key := image_that_repeats(rng, case, (2, 1), (2, 4))):
        return None
    column, width = case.columns[key], rng.randint(1, 3)
    case.columns[key] = column.after(
        "RandomCrop", lambda image: [row[:width] for row in image], shape=(2, width, *column.shape[2:])
    )
    return tg.RandomCrop(key, (3, width))


@reference("RandomResizedCrop")
def random_resized_crop(rng, case):
    if not (key := image_that_repeats(rng, case, (1, 1), (4, 4))):
        return None
    is_whole = np.dtype(case.columns[key].dtype).kind in "iu" and min(case.columns[key].items) >= 0
    size = rng.randint(1, 3), rng.randint(1, 3)
    resized(case, key, "RandomResizedCrop", size)
    return tg.RandomResizedCrop(key, size, method={key: "bilinear" if is_whole else "nearest"})


@reference("Boxes")
def boxes(rng, case):
    """On a copy of an image. A Resize clips and scales one box, and drops the other, which lies outside."""
    if case.padded or not (
        key := one_of(rng, case.unpadded(lambda each: is_image(each) and not each.optional))
    ):
        return None
    image, name, column = f"{case.new_key()}_image", case.new_key(), case.columns[key]
    given = tf.constant([[[1, 0, 9, 1], [4, 0, 1, 1]]])
    case.steps += [
        tg.Copy({key: image}),
        tg.Resize(image, (2, 4), method="nearest"),
        tg.Map(lambda batch: {name: tf.repeat(given, tf.shape(batch[image])[0], axis=0)}),
        tg.Boxes(name, image=image),
        tg.Resize(image, (4, 8), method="nearest"),
    ]
    names = case.names()
    case.columns[name] = column.after(
        "Boxes", lambda _: [[2.0, 0.0, 6.0, 2.0]], dtype="float32", shape=(None, 4), encoding=None
    )
    return tg.Select(*names, name)


@reference("RandomFlip")
def random_flip(rng, case):
    if not (key := image_that_repeats(rng, case, (2, 1), (2, 2))):
        return None
    case.columns[key] = case.columns[key].after("RandomFlip")
    return tg.RandomFlip(key)
