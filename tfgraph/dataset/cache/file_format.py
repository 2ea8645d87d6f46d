"""The cache's file: a TFRecord frame for each row, their index, a JSON manifest, its SHA-256 and its length.

A row holds a record's share of each array: first their sizes in bytes, as uint32, and then the bytes. Each
array has one dtype throughout the file: for integers, the narrowest that holds every value.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import BinaryIO, NamedTuple, TypeAlias

import google_crc32c
import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.versions import FileVersion, status
from tfgraph.sources.tfrecord import frames
from tfgraph.sources.tfrecord.locations import CHECKSUM, LENGTH, OFFSET, FrameIndex, end_of

FORMAT_VERSION = 2

_TRAILER = 32 + 8
_CHUNK = 2**22


class Array(NamedTuple):
    """Flat values of some rows. Row i has those from `bounds[i]` to `bounds[i + 1]`."""

    values: np.ndarray
    bounds: np.ndarray


# Its count of rows, and its arrays.
Part: TypeAlias = tuple[int, Sequence[Array]]
Notes: TypeAlias = tuple[list[tuple[int, str]], dict[str, list[float]]]


@dataclass
class Manifest:
    rows: int
    dtypes: list[str]  # Of the arrays, as they are stored.
    wide_dtypes: list[str]  # As they are used.
    crc: int  # Of all that comes before the manifest.
    faults: list[tuple[int, str]]
    # By tag, what a monitor counted of the records before a filter.
    tallies: dict[str, list[float]]
    version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Rows:
    """The rows of a file, which had the status `version` when they were last known to be whole."""

    path: str
    index: FrameIndex
    dtypes: Sequence[np.dtype]
    version: FileVersion

    def __len__(self) -> int:
        return len(self.index.entries)

    @property
    def mean_bytes(self) -> float:
        return float(self.index.entries["end"][-1]) / len(self) if len(self) else 1.0

    @property
    def damaged(self) -> str:
        return f"The cache {quote(self.path)} changed while it was being read. Run again to rebuild it."

    def read(self, locations: np.ndarray) -> tuple[bytes, np.ndarray]:
        """Some bytes, and the locations of the rows in those. Neighbours are read at once."""
        by_offset = np.argsort(locations[:, OFFSET])
        starts, ends = locations[by_offset, OFFSET], end_of(locations)[by_offset]
        breaks = np.flatnonzero(starts[1:] != ends[:-1])
        runs = zip(
            starts[np.append(0, breaks + 1)].tolist(), ends[np.append(breaks, -1)].tolist(), strict=True
        )
        moved = locations.copy()
        moved[by_offset, OFFSET] = (ends - starts).cumsum() - (ends - starts)
        try:
            with opened(self.path) as file:
                parts = []
                for start, end in runs:
                    file.seek(start)
                    parts.append(file.read(end - start))
            is_untouched = self.version.modified and status(self.path).same_status(self.version)
        except READ_ERRORS:
            raise DataError(self.damaged) from None
        data = b"".join(parts)
        # Another writer may have put an equal file in its place.
        if len(data) != (ends - starts).sum() or not (is_untouched or _are_whole(data, moved)):
            raise DataError(self.damaged)
        moved[:, OFFSET] += frames.HEADER_BYTES
        return data, moved

    def parts(self, wanted: Sequence[int]) -> Iterator[Part]:
        """All the rows in order, with those of their arrays that are `wanted`."""
        ends, first = self.index.entries["end"], 0
        while first < len(self):
            stop = min(
                int(np.searchsorted(ends[first : first + 2**16], ends[first] + _CHUNK)) + first, len(self)
            )
            data, locations = self.read(self.index.locations(np.arange(first, stop)))
            header = locations[:, OFFSET, None] + np.arange(4 * len(self.dtypes))
            sizes = np.frombuffer(data, np.uint8)[header].view("<u4").astype(np.int64)
            stops = locations[:, OFFSET, None] + 4 * len(self.dtypes) + sizes.cumsum(axis=1)
            yield stop - first, [_array(data, stops[:, n], sizes[:, n], self.dtypes[n]) for n in wanted]
            first = stop


def _are_whole(data: bytes, locations: np.ndarray) -> bool:
    return all(
        frames.record_in(data[offset : offset + length + frames.FRAME_BYTES], checksum) is not None
        for offset, length, checksum in locations[:, [OFFSET, LENGTH, CHECKSUM]].tolist()
    )


def _array(data: bytes, stops: np.ndarray, sizes: np.ndarray, dtype: np.dtype) -> Array:
    values = b"".join(
        [data[stop - size : stop] for stop, size in zip(stops.tolist(), sizes.tolist(), strict=True)]
    )
    return Array(np.frombuffer(values, dtype), np.append(0, sizes.cumsum()) // dtype.itemsize)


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


class _Draft:
    """Rows in a hidden file beside `path`."""

    def __init__(self, path: str, dtypes: list[np.dtype]) -> None:
        self.path, self.dtypes = storage.hidden_sibling(path), dtypes
        self._file: BinaryIO = storage.appending(self.path)
        self._entries, self._size, self._crc = bytearray(), 0, 0

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._size, self._crc = self._size + len(data), google_crc32c.extend(self._crc, data)

    def add(self, part: Part) -> None:
        count, arrays = part
        sizes, shares = np.zeros((count, len(arrays)), np.int64), []
        for number, (array, dtype) in enumerate(zip(arrays, self.dtypes, strict=True)):
            data, bounds = array.values.astype(dtype).tobytes(), array.bounds * dtype.itemsize
            sizes[:, number] = np.diff(bounds)
            shares.append([data[start:stop] for start, stop in pairwise(bounds.tolist())])
        if sizes.max(initial=0) >= 2**31:
            raise DataError(
                "One record's feature takes 2 GiB or more, which a cache cannot hold. Add a Truncate."
            )
        rows = list(map(b"".join, zip(map(bytes, sizes.astype("<u4")), *shares, strict=True)))
        checksums = list(map(frames.checksum, rows))
        ends = self._size + (sizes.sum(axis=1) + 4 * len(arrays) + frames.FRAME_BYTES).cumsum()
        self._entries += FrameIndex.packed(ends, checksums)
        self._write(b"".join(map(frames.frame, rows, checksums)))

    def parts(self) -> Iterator[Part]:
        self._file.close()
        index = FrameIndex.of(self._entries)
        return Rows(self.path, index, self.dtypes, status(self.path)).parts(range(len(self.dtypes)))

    def finish(self, wide: Sequence[tf.DType], notes: Notes) -> None:
        rows = len(self._entries) // FrameIndex.ENTRY.itemsize
        for start in range(0, len(self._entries), _CHUNK):
            self._write(bytes(self._entries[start : start + _CHUNK]))
        dtypes = [[tf.as_dtype(each).name for each in dtypes] for dtypes in (self.dtypes, wide)]
        text = json.dumps(asdict(Manifest(rows, dtypes[0], dtypes[1], self._crc, *notes))).encode()
        self._file.write(text + hashlib.sha256(text).digest() + len(text).to_bytes(8, "little"))
        self._file.close()

    def discard(self) -> None:
        # After a failed write, closing fails too, and would hide the first error.
        with suppress(*READ_ERRORS):
            self._file.close()
        storage.remove(self.path)


def write(path: str, parts: Iterable[Part], wide: Sequence[tf.DType], notes: Callable[[], Notes]) -> None:
    """The file gets its name only when it is whole. `notes` gives the faults and tallies, after the last part."""
    drafts = [_Draft(path, [_narrowest(np.zeros(0, each.as_numpy_dtype), None) for each in wide])]
    try:
        for part in parts:
            needed = [
                _narrowest(each.values, dtype) for each, dtype in zip(part[1], drafts[-1].dtypes, strict=True)
            ]
            if needed != drafts[-1].dtypes:
                drafts.append(_Draft(path, needed))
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
    """None unless it has this version, and all of it matches its checksums."""
    try:
        version = status(path)
        with opened(path) as file:
            file.seek(max(version.size - _TRAILER, 0))
            trailer = file.read(_TRAILER)
            end = version.size - _TRAILER - int.from_bytes(trailer[32:], "little")
            if len(trailer) < _TRAILER or end < 0:
                return None
            file.seek(end)
            text = file.read(version.size - _TRAILER - end)
            if hashlib.sha256(text).digest() != trailer[:32]:
                return None
            fields = json.loads(text)
            if fields.get("version") != FORMAT_VERSION:
                return None
            manifest, crc = Manifest(**fields), 0
            if (rows_end := end - manifest.rows * FrameIndex.ENTRY.itemsize) < 0:
                return None
            file.seek(0)
            for start in range(0, rows_end, _CHUNK):
                crc = google_crc32c.extend(crc, file.read(min(_CHUNK, rows_end - start)))
            entries = file.read(end - rows_end)
    except READ_ERRORS:
        return None
    if google_crc32c.extend(crc, entries) != manifest.crc:
        return None
    dtypes = [np.dtype(tf.as_dtype(each).as_numpy_dtype) for each in manifest.dtypes]
    return manifest, Rows(path, FrameIndex.of(entries), dtypes, version)
