"""The entries for ColorJitter, RandAugment and MixUp.

An export leaves their draws out, so each gets an image that no draw can change. The tests in tests/steps/image
check the draws themselves.
"""

import numpy as np

import tfgraph as tg
from tests.reference.images import is_image, resized
from tests.reference.steps import has_room, one_of, reference


def photos(case, channels):
    def is_photo(column):
        is_mask = any(form.startswith("Decode mask") for form in column.history)
        return is_image(column) and column.shape[2:] in channels and not is_mask

    return [] if case.padded else case.unpadded(is_photo)


def one_colour(rng, case, form, channels):
    """The key of a uint8 image whose pixels are all alike."""
    if key := one_of(rng, photos(case, channels)):
        case.steps += [resized(case, key, "Resize nearest", size) for size in ((1, 1), (3, 4))]
        case.steps.append(tg.Cast(key, "uint8"))
        case.columns[key] = case.columns[key].after("Cast plain", dtype="uint8").after(form)
    return key


@reference("ColorJitter")
def color_jitter(rng, case):
    key = one_colour(rng, case, "ColorJitter", [(), (1,)])
    return key and tg.ColorJitter(key, contrast=0.9, saturation=0.9, hue=0.5)


@reference("RandAugment")
def rand_augment(rng, case):
    key = one_colour(rng, case, "RandAugment", [(), (1,), (3,)])
    return key and tg.RandAugment(key, rng.randint(1, 3), 0)


@reference("MixUp")
def mix_up(rng, case):
    def is_label(column):
        return not column.shape and has_room(column) and column.items and np.dtype(column.dtype).kind in "iu"

    key, label = one_of(rng, photos(case, [(), (1,), (2,), (3,)])), one_of(rng, case.unpadded(is_label))
    if not (key and label):
        return None
    # CutMix has no box smaller than two pixels.
    case.steps += [tg.Select([key, label]), resized(case, key, "Resize nearest", (1, 1))]
    count = int(max(case.columns[label].items)) + 2
    hot = case.columns[label].after(
        "MixUp", lambda each: np.eye(count)[int(each)].tolist(), dtype="float32", shape=(count,)
    )
    case.columns, case.padded = {key: case.columns[key].after("MixUp"), label: hot}, True
    return tg.MixUp(key, label, alpha=0, cutmix_alpha=1, num_ids=count)
