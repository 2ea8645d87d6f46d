"""A file's bytes, decompressed as they are read."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import tensorflow as tf

from tfgraph import storage

_CHUNK = 2**16
_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}

# What reading a missing, cut or corrupt file can raise.
READ_ERRORS = (OSError, EOFError, zlib.error, tf.errors.OpError, UnicodeDecodeError)


class ByteStream(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def seek(self, position: int, /) -> object: ...

    def tell(self) -> int: ...


class Inflated:
    """Reads and seeks forward in bounded memory. A stream that ends early raises EOFError.

    `start` is what has already been read of `file`.
    """

    def __init__(self, file: ByteStream, compression: str, start: bytes = b"") -> None:
        self._file, self._bits, self._start = file, _WINDOW_BITS[compression], start
        self._inflater = zlib.decompressobj(self._bits)
        self._buffer = io.BytesIO()
        self._position = 0

    def _refill(self) -> bool:
        while True:
            if self._inflater.eof:
                # Another member may follow, or zeros that pad the file to a block.
                data = self._inflater.unused_data.lstrip(b"\0")
                while not data:
                    if not (more := self._file.read(_CHUNK)):
                        return False
                    data = more.lstrip(b"\0")
                self._inflater = zlib.decompressobj(self._bits)
            else:
                data = self._inflater.unconsumed_tail or self._start or self._file.read(_CHUNK)
                self._start = b""
            if inflated := self._inflater.decompress(data, 16 * _CHUNK):
                self._buffer = io.BytesIO(inflated)
                return True
            if not data and not self._inflater.eof:
                raise EOFError("the compressed stream ends early")

    def read(self, size: int) -> bytes:
        parts = [self._buffer.read(size)]
        missing = size - len(parts[0])
        while missing and self._refill():
            parts.append(self._buffer.read(missing))
            missing -= len(parts[-1])
        self._position += size - missing
        return b"".join(parts)

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise OSError("a header points backward")
        while self._position < position and self.read(min(position - self._position, 16 * _CHUNK)):
            pass


@contextmanager
def opened(path: str, compression: str = "") -> Iterator[ByteStream]:
    """Python's own files are several times faster for small reads, so local paths use them."""
    with tf.io.gfile.GFile(path, "rb") if storage.is_remote(path) else open(path, "rb") as file:
        yield Inflated(file, compression) if compression else file


def can_open(path: str) -> bool:
    """It reads nothing, since on a remote file system any read fetches a large block."""
    try:
        with opened(path) as file:
            # TensorFlow's files open at their first use.
            file.tell()
    except READ_ERRORS:
        return False
    return True
