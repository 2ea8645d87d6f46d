"""A place says where a record lies in a plain TFRecord file, so that it can be ordered without being read.

It is a row of four int64 numbers. Its checksum shows, when the record is read, that it is still the same.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tfgraph.native import library
from tfgraph.sources.tfrecord.frames import FRAME_BYTES, HEADER_BYTES, checksum, length_in, record_in

# The record's id, the offset of its frame, its length, and its checksum.
ID, OFFSET, LENGTH, CHECKSUM = range(4)

NO_PLACES = np.zeros((0, 4), np.int64)

# Without native ops, a longer record is checked only when it is read, and then within the limit.
_LONGEST_CHECKED = 2**28


def scan(
    path: str, first_id: int, offset: int, file_size: int, most: int, checks_records: bool
) -> np.ndarray:
    """The places from `offset` on, up to a frame that is damaged or not wholly in the file.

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


def end_of(places: np.ndarray) -> np.ndarray:
    """Where their frames end."""
    return places[..., OFFSET] + places[..., LENGTH] + FRAME_BYTES


def read(file: BinaryIO, offset: int, length: int, stored_checksum: int) -> bytes | None:
    """None if that record is no longer there."""
    file.seek(offset)
    return record_in(file.read(length + FRAME_BYTES), stored_checksum)


@dataclass(frozen=True)
class Index:
    """The places of all records, in 12 bytes each. The files follow each other."""

    # An entry for each record: where its frame ends in its file, and its checksum.
    entries: np.ndarray

    ENTRY = np.dtype([("end", "<i8"), ("checksum", "<u4")])

    @classmethod
    def of(cls, parts: Iterable[np.ndarray]) -> "Index":
        # It grows in place, where joining arrays would hold everything twice.
        data = bytearray()
        for places in parts:
            data += np.rec.fromarrays([end_of(places), places[:, CHECKSUM]], cls.ENTRY).tobytes()
        return cls(np.frombuffer(data, cls.ENTRY))

    def places(self, entries: np.ndarray, ids: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        """`is_first` says which are the first records of their files."""
        own = self.entries.take(entries)
        offsets = self.entries.take(entries - 1)["end"] * ~is_first
        return np.stack([ids, offsets, own["end"] - offsets - FRAME_BYTES, own["checksum"]], axis=1)
