"""Writes and opens a cache's file. Each array has one dtype in all of it: for integers, the narrowest that will do."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.dataset.cache.container import FIXED, Draft, Manifest, Notes, Part, verified
from tfgraph.dataset.cache.fixed_rows import LARGEST_ROW_BYTES, FixedDraft, FixedRows
from tfgraph.dataset.cache.framed_rows import FramedDraft, FramedRows
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.tfrecord.locations import FrameIndex

FORMAT_VERSION = FIXED

Rows: TypeAlias = FramedRows | FixedRows


def _narrowest(array: np.ndarray, earlier: np.dtype | None) -> np.dtype:
    if array.dtype.kind not in "iu":
        return array.dtype
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    if earlier is not None:
        low, high = min(low, np.iinfo(earlier).min), max(high, np.iinfo(earlier).max)
    choices = (np.uint8, np.int8, np.uint16, np.int16, np.int32)
    fitting = (np.dtype(each) for each in choices if np.iinfo(each).min <= low and high <= np.iinfo(each).max)
    found = next(fitting, array.dtype)
    return found if found.itemsize < array.itemsize else array.dtype


def write(
    path: str,
    parts: Iterable[Part],
    wide: Sequence[tf.DType],
    widths: list[int] | None,
    notes: Callable[[], Notes],
) -> None:
    """The file gets its name only when it is whole. `notes` gives the faults and tallies, after the last part.

    `widths` has the values that each row holds of each array, if that is fixed.
    """
    size = sum(width * dtype.size for width, dtype in zip(widths or (), wide, strict=False))

    def new(dtypes: list[np.dtype]) -> Draft:
        return (
            FixedDraft(path, dtypes, widths)
            if widths and 0 < size <= LARGEST_ROW_BYTES
            else FramedDraft(path, dtypes)
        )

    drafts = [new([_narrowest(np.zeros(0, each.as_numpy_dtype), None) for each in wide])]
    try:
        for part in parts:
            needed = [
                _narrowest(each.values, dtype) for each, dtype in zip(part[1], drafts[-1].dtypes, strict=True)
            ]
            if needed != drafts[-1].dtypes:
                drafts.append(new(needed))
                for earlier in drafts[0].parts():
                    drafts[1].add(earlier)
                drafts.pop(0).discard()
            drafts[0].add(part)
        drafts[0].finish(wide, notes())
        tf.io.gfile.rename(drafts[0].path, path, overwrite=True)
    finally:
        for draft in drafts:
            draft.discard()


def read(path: str) -> tuple[Manifest, Rows] | None:
    """None unless it has one of today's versions, and all of it matches its checksums."""
    if (found := verified(path)) is None:
        return None
    manifest, version, end = found
    if manifest.widths is not None:
        return manifest, FixedRows(
            path, manifest.rows, manifest.stored_dtypes, manifest.widths, version, manifest.crc
        )
    try:
        with opened(path) as file:
            file.seek(end - (size := manifest.rows * FrameIndex.ENTRY.itemsize))
            entries = file.read(size)
    except READ_ERRORS:
        return None
    return (
        (manifest, FramedRows(path, FrameIndex.of(entries), manifest.stored_dtypes, version))
        if len(entries) == size
        else None
    )
