"""Makes images, and files that hold them."""

import io

import numpy as np
from PIL import Image

import tfgraph as tg

BYTES = tg.Feature("string")
IMAGE = tg.Feature("uint8", (None, None, 3))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def coordinates(height, width):
    """Each pixel holds its row, its column and 0."""
    return np.stack([*np.indices((height, width)), np.zeros((height, width))], -1).astype(np.uint8)


def encoded(pixels, kind="PNG", mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()
