"""Images, masks and spectrograms as small PNGs in the page itself."""

from base64 import b64encode

import numpy as np
import tensorflow as tf

from tfgraph.markup import Html, tag
from tfgraph.pipeline.preview.cells import Cell

_SIDE = 144
# A smaller matrix reads better as numbers.
_LEAST_MATRIX = 8
# One channel of integers with no more distinct values than this is taken for a mask.
_MOST_CLASSES = 32
_OUTLINE, _SHADOW = (1, 1, 0, 1), (0, 0, 0, 1)


def _class_colours(ids: np.ndarray) -> np.ndarray:
    """Black for 0. Golden-ratio steps of hue keep neighbouring ids apart, and an id keeps its colour."""
    hues = ids.astype(np.float64) * 0.618034 % 1
    return (0.6 + 0.4 * np.cos(2 * np.pi * (hues[..., None] - np.arange(3) / 3))) * (ids != 0)[..., None]


def _levels(pixels: np.ndarray, real: np.ndarray) -> np.ndarray:
    """From 0 to 1. Any range but that of an ordinary image is stretched."""
    if pixels.dtype == np.uint8:
        return pixels / 255
    finite = real[np.isfinite(real)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    low, high = (0, 1) if low >= 0 and high <= 1 else (low, high)
    return np.nan_to_num((pixels.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)


def _draw(rgba: np.ndarray, boxes: np.ndarray, size: tuple[int, ...]) -> None:
    """Outlines each box, on a picture of an image of that height and width. A dark line lies within a bright one."""
    shown = np.array(rgba.shape[1::-1])
    corners = boxes.reshape(-1, 2, 2) * shown / size[::-1]
    corners = corners[(corners[:, 0] < shown).all(axis=1) & (corners[:, 1] > 0).all(axis=1)]
    starts = np.round(corners[:, 0]).clip(0, shown - 1).astype(int)
    stops = np.round(corners[:, 1]).clip(starts + 1, shown).astype(int)
    for inset, colour in (1, _SHADOW), (0, _OUTLINE):
        for (left, top), (right, bottom) in zip(starts + inset, stops - inset, strict=True):
            if left < right and top < bottom:
                rgba[[top, bottom - 1], left:right] = rgba[top:bottom, [left, right - 1]] = colour


def picture(cell: Cell) -> Html | None:
    """Padding is transparent, so that the page's hatching shows there."""
    items = cell.items
    if isinstance(items, list) or cell.is_absent or items.dtype == object or not items.size:
        return None
    is_image = items.ndim == 3 and items.shape[2] in (1, 3, 4)
    if not is_image and not (items.ndim == 2 and min(items.shape) >= _LEAST_MATRIX):
        return None
    mask = np.ones(items.shape[:2], bool)
    if cell.mask is not None:
        mask &= np.atleast_3d(cell.mask if cell.mask.ndim > 1 else cell.mask[:, None]).any(axis=2)
    # A long spectrogram would be a thin line, so only an image keeps its proportions.
    height, width = (
        max(round(size * _SIDE / max(items.shape[:2])), 1 if is_image else _SIDE // 2)
        for size in items.shape[:2]
    )
    taken = np.ix_(
        *(np.arange(shown) * size // shown for shown, size in zip((height, width), items.shape, strict=False))
    )
    pixels, is_real = np.atleast_3d(items[taken]), mask[taken]
    is_mask = pixels.shape[2] == 1 and items.dtype.kind in "biu" and len(np.unique(pixels)) <= _MOST_CLASSES
    colours = _class_colours(pixels[..., 0]) if is_mask else _levels(pixels, pixels[is_real])
    rgba = np.ones((height, width, 4))
    rgba[..., : max(colours.shape[2], 3)] = colours
    rgba[..., 3] *= is_real
    if cell.boxes is not None:
        _draw(rgba, cell.boxes, items.shape[:2])
    png = tf.io.encode_png(np.round(rgba * 255).astype(np.uint8)).numpy()
    kind = "A mask, with a colour for each value" if is_mask else "The values as a picture"
    kind += "" if cell.boxes is None else ", with its boxes in yellow"
    return tag(
        "img", src=f"data:image/png;base64,{b64encode(png).decode()}", alt=kind, title=kind, style="pad"
    )
