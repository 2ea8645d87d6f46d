"""A TFRecord file is a run of frames: a length, its checksum, the record, and the record's checksum."""

import re
import struct
from functools import lru_cache

import google_crc32c
import numpy as np

from tfgraph.native import library

HEADER_BYTES = 12
FRAME_BYTES = 16

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
# The upper half of a length, and the start of its checksum.
_ZEROS = re.compile(rb"\0\0\0\0[^\0]")


def checksum(data: bytes) -> int:
    """The masked CRC-32C that a frame stores."""
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@lru_cache(2**12)
def header_for(length: int) -> bytes:
    return struct.pack("<QI", length, checksum(struct.pack("<Q", length)))


def frame(record: bytes, its_checksum: int) -> bytes:
    return b"".join((header_for(len(record)), record, its_checksum.to_bytes(4, "little")))


def length_in(header: bytes) -> int | None:
    """None unless it starts with a whole header that matches its checksum."""
    length = int.from_bytes(header[:8], "little")
    return length if header.startswith(header_for(length)) else None


def first_header(data: bytes) -> int | None:
    """Where one seems to begin. It may miss one, or find one within a record."""
    # A checksum may start with a zero too.
    starts = (found.start() - back for found in _ZEROS.finditer(data) for back in (5, 4))
    headers = ((each, data[each : each + HEADER_BYTES]) for each in starts if each >= 0)
    return next((each for each, header in headers if length_in(header) is not None), None)


def record_in(data: bytes, stored_checksum: int) -> bytes | None:
    """None unless the frame is whole, and is the one that had that checksum."""
    record = data[HEADER_BYTES:-4]
    is_whole = data.startswith(header_for(len(record))) and data[-4:] == stored_checksum.to_bytes(4, "little")
    return record if is_whole and checksum(record) == stored_checksum else None


def locate(piece: bytes, first_id: int = 0) -> np.ndarray:
    """The locations of the first frames in memory, up to one that is damaged or not whole."""
    if library.has_native_ops():
        return library.scan_piece(piece, first_id, len(piece) // FRAME_BYTES)
    offsets, size = [offset := 0], len(piece)
    while offset + FRAME_BYTES <= size:
        length = _LENGTH.unpack_from(piece, offset)[0]
        stop = offset + HEADER_BYTES + length
        if stop + 4 > size or not piece.startswith(header_for(length), offset):
            break
        if checksum(piece[offset + HEADER_BYTES : stop]) != _CHECKSUM.unpack_from(piece, stop)[0]:
            break
        offsets.append(offset := stop + 4)
    starts = np.array(offsets, np.int64)
    ids = first_id + np.arange(len(starts) - 1)
    return np.stack([ids, starts[:-1], np.diff(starts) - FRAME_BYTES, np.zeros_like(ids)], 1)
