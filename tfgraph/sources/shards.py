"""What a file is, from its bytes."""

import struct
import tarfile
import zlib
from contextlib import suppress
from dataclasses import dataclass

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.faults import Fault
from tfgraph.sources.streams import READ_ERRORS, opened

HEADER_BYTES = 12
FRAME_BYTES = 16  # A record's header and its checksum.

_OTHER_FORMATS = {
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    b"PAR1": "Parquet",
    b"version https://git-lfs": "a Git LFS pointer",
}


@dataclass(frozen=True)
class Shard:
    path: str
    container: str  # "tfrecord", "tar", or "" if it is neither.
    compression: str  # "", "GZIP" or "ZLIB", as TensorFlow names them.
    size: int
    modified: int
    # The decompressed size modulo 2**32, where the file states it; else -1.
    stated_size: int = -1
    looks_like: str = ""

    def unrecognised(self) -> Fault:
        found = (
            f"It looks like {self.looks_like}; unpack or convert it"
            if self.looks_like
            else "If it is damaged, replace it"
        )
        return Fault(
            f"{quote(self.path)} is not a TFRecord or tar file, whether plain, gzip or zlib. {found}, or leave it out."
        )


def is_record_header(header: bytes) -> bool:
    """Whether the length matches its masked CRC-32C."""
    if len(header) < HEADER_BYTES:
        return False
    crc = 0xFFFFFFFF
    for byte in header[:8]:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    masked = (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF
    return masked == struct.unpack_from("<I", header, 8)[0]


def _container(head: bytes) -> str:
    if not head or is_record_header(head):
        return "tfrecord"
    if head == bytes(tarfile.BLOCKSIZE):
        return "tar"
    with suppress(tarfile.HeaderError):
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
        return "tar"
    return ""


def sniff(path: str) -> Shard:
    try:
        stat = tf.io.gfile.stat(path)
        with opened(path) as file:
            head = file.read(tarfile.BLOCKSIZE)
            file.seek(max(stat.length - 4, 0))
            trailer = int.from_bytes(file.read(4), "little")
    except READ_ERRORS as error:
        raise DataError(f"Cannot read {quote(path)}: {storage.reason(error)}. Check the path.") from None
    # A plain record's length can look like a compression magic, so the checksum is asked first.
    if container := _container(head):
        return Shard(path, container, "", stat.length, stat.mtime_nsec, stat.length % 2**32)
    compression = "GZIP" if head.startswith(b"\x1f\x8b") else "ZLIB"
    with suppress(zlib.error, EOFError), opened(path, compression) as file:
        head = file.read(HEADER_BYTES)
        head += b"" if is_record_header(head) else file.read(tarfile.BLOCKSIZE - HEADER_BYTES)
        container = _container(head)
    other = next((name for magic, name in _OTHER_FORMATS.items() if head.startswith(magic)), "")
    stated = trailer if compression == "GZIP" else -1
    return Shard(path, container, compression, stat.length, stat.mtime_nsec, stated, other)
