"""A location says where a record lies in a plain TFRecord file, so that it can be ordered without being read.

It is a row of four int64 numbers. Its checksum shows, when the record is read, that it is still the same.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfgraph.native import library
from tfgraph.sources.blocks import Block
from tfgraph.sources.tfrecord.frames import FRAME_BYTES, HEADER_BYTES, checksum, length_in, record_in

# The record's id, the offset of its frame, its length, and its checksum.
ID, OFFSET, LENGTH, CHECKSUM = range(4)

NO_LOCATIONS = np.zeros((0, 4), np.int64)
LOCATIONS_SPEC = tf.TensorSpec([None, 4], tf.int64)

# Without native ops, a longer record is checked only when it is read, and then within the limit.
_LONGEST_CHECKED = 2**28


def scan(
    path: str, first_id: int, offset: int, file_size: int, most: int, checks_records: bool
) -> np.ndarray:
    """The locations from `offset` on, up to a frame that is damaged or not wholly in the file.

    Without `checks_records`, it checks only their lengths.
    """
    if library.has_native_ops():
        return library.scan(path, first_id, offset, file_size, most, checks_records)
    found = []
    with suppress(OSError), open(path, "rb") as file:
        file.seek(offset)
        for record_id in range(first_id, first_id + most):
            length = length_in(file.read(HEADER_BYTES))
            if length is None or offset + length + FRAME_BYTES > file_size:
                break
            computed = checksum(file.read(length)) if checks_records and length <= _LONGEST_CHECKED else None
            file.seek(offset + HEADER_BYTES + length)
            stored = int.from_bytes(file.read(4), "little")
            if computed not in (None, stored):
                break
            found.append((record_id, offset, length, stored))
            offset += length + FRAME_BYTES
    return np.array(found, np.int64).reshape(-1, 4)


def end_of(locations: np.ndarray) -> np.ndarray:
    """Where their frames end."""
    return locations[..., OFFSET] + locations[..., LENGTH] + FRAME_BYTES


def read(file: BinaryIO, offset: int, length: int, stored_checksum: int) -> bytes | None:
    """None if that record is no longer there."""
    file.seek(offset)
    return record_in(file.read(length + FRAME_BYTES), stored_checksum)


@dataclass(frozen=True)
class LocationBlock(Block):
    locations: np.ndarray

    @property
    def ids(self) -> np.ndarray:  # type: ignore[override]
        return self.locations[:, ID]

    @property
    def sizes(self) -> np.ndarray:  # type: ignore[override]
        return self.locations[:, LENGTH]

    def take(self, rows: np.ndarray | slice) -> "LocationBlock":
        return LocationBlock(
            self.locations[rows] if isinstance(rows, slice) else self.locations.take(rows, 0)
        )

    def followed_by(self, others: Sequence["LocationBlock"]) -> "LocationBlock":
        return LocationBlock(np.concatenate([each.locations for each in (self, *others)]))

    def renumbered(self, first_id: int) -> "LocationBlock":
        return LocationBlock(self.locations + np.array([first_id, 0, 0, 0]))


@dataclass(frozen=True)
class FrameIndex:
    """The locations of a file's records, in 12 bytes each: where its frame ends, and its checksum."""

    entries: np.ndarray

    ENTRY = np.dtype([("end", "<i8"), ("checksum", "<u4")])

    @classmethod
    def packed(cls, ends: np.ndarray, checksums: ArrayLike) -> bytes:
        """Entries to add to a bytearray. That grows in place, where joining arrays would hold everything twice."""
        entries = np.empty(len(ends), cls.ENTRY)
        entries["end"], entries["checksum"] = ends, checksums
        return entries.tobytes()

    @classmethod
    def of(cls, packed: bytes | bytearray) -> "FrameIndex":
        return cls(np.frombuffer(packed, cls.ENTRY))

    def locations(self, indexes: np.ndarray, first_id: int = 0) -> np.ndarray:
        own = self.entries.take(indexes)
        offsets = self.entries.take(indexes - 1)["end"] * (indexes > 0)
        return np.stack(
            [indexes + first_id, offsets, own["end"] - offsets - FRAME_BYTES, own["checksum"]], axis=1
        )
