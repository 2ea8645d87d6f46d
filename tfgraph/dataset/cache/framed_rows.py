"""Rows of any size: a TFRecord frame for each, and then their index.

A row holds a record's share of each array: first their sizes in bytes, as uint32, and then the bytes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import tensorflow as tf

from tfgraph.dataset.cache.container import CHUNK_BYTES, FRAMED, Array, Draft, Notes, Part, damaged
from tfgraph.errors import DataError
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.versions import FileVersion, status
from tfgraph.sources.tfrecord import frames
from tfgraph.sources.tfrecord.locations import CHECKSUM, LENGTH, OFFSET, FrameIndex, end_of


@dataclass(frozen=True)
class FramedRows:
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
            raise DataError(damaged(self.path)) from None
        data = b"".join(parts)
        # Another writer may have put an equal file in its place.
        if len(data) != (ends - starts).sum() or not (is_untouched or _are_whole(data, moved)):
            raise DataError(damaged(self.path))
        moved[:, OFFSET] += frames.HEADER_BYTES
        return data, moved

    def parts(self, wanted: Sequence[int]) -> Iterator[Part]:
        """All the rows in order, with those of their arrays that are `wanted`."""
        ends, first = self.index.entries["end"], 0
        while first < len(self):
            stop = min(
                int(np.searchsorted(ends[first : first + 2**16], ends[first] + CHUNK_BYTES)) + first,
                len(self),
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


class FramedDraft(Draft):
    version = FRAMED

    def __init__(self, path: str, dtypes: list[np.dtype]) -> None:
        super().__init__(path, dtypes)
        self._entries = bytearray()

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
        self._rows += count
        self._write(b"".join(map(frames.frame, rows, checksums)))

    def parts(self) -> Iterator[Part]:
        self._file.close()
        index = FrameIndex.of(self._entries)
        return FramedRows(self.path, index, self.dtypes, status(self.path)).parts(range(len(self.dtypes)))

    def finish(self, wide: Sequence[tf.DType], notes: Notes) -> None:
        for start in range(0, len(self._entries), CHUNK_BYTES):
            self._write(bytes(self._entries[start : start + CHUNK_BYTES]))
        super().finish(wide, notes)
