"""A TFRecord file is a run of frames: a length, its checksum, the record, and the record's checksum."""

import re
import struct
from functools import lru_cache

import google_crc32c
import numpy as np

HEADER_BYTES = 12
FRAME_BYTES = 16

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_MASK = 0xA282EAD8
# The upper half of a length, and the start of its checksum.
_ZEROS = re.compile(rb"\0\0\0\0[^\0]")


def checksum(data: bytes) -> int:
    """The masked CRC-32C that a frame stores."""
    crc: int = google_crc32c.value(data)
    return (((crc >> 15) | (crc << 17)) + _MASK) & 0xFFFFFFFF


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


def records_in(piece: bytes) -> list[bytes]:
    """Those of the first frames in memory, up to one that is damaged or not whole. It needs no native op."""
    records, start, last, length_at = [], HEADER_BYTES, len(piece) - _CHECKSUM.size, _LENGTH.unpack_from
    while start <= last and (stop := start + length_at(piece, start - HEADER_BYTES)[0]) <= last:
        records.append(piece[start:stop])
        start = stop + FRAME_BYTES
    # A loop over the records would take several times as long to check them.
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    crcs = np.fromiter(map(google_crc32c.value, records), np.uint32, len(records))
    masked = ((crcs >> 15) | (crcs << 17)) + np.uint32(_MASK)
    headers = np.frombuffer(b"".join(map(header_for, sizes.tolist())), np.uint8).reshape(-1, HEADER_BYTES)
    data, ends = np.frombuffer(piece, np.uint8), (sizes + FRAME_BYTES).cumsum()[:, None]
    is_whole = (data[ends - sizes[:, None] - FRAME_BYTES + np.arange(HEADER_BYTES)] == headers).all(1)
    is_whole &= data[ends + np.arange(-_CHECKSUM.size, 0)].view("<u4")[:, 0] == masked
    return records if is_whole.all() else records[: is_whole.argmin()]
