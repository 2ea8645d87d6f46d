"""A TFRecord file is a run of frames: a length, its checksum, the record, and the record's checksum."""

import struct
from functools import lru_cache

import google_crc32c

HEADER_BYTES = 12
FRAME_BYTES = 16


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


def record_in(data: bytes, stored_checksum: int) -> bytes | None:
    """None unless the frame is whole, and is the one that had that checksum."""
    record = data[HEADER_BYTES:-4]
    is_whole = data.startswith(header_for(len(record))) and data[-4:] == stored_checksum.to_bytes(4, "little")
    return record if is_whole and checksum(record) == stored_checksum else None
