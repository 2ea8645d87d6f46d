"""A file's bytes, decompressed as they are read."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Protocol, cast

import tensorflow as tf
from isal import isal_zlib

from tfgraph import storage
from tfgraph.threads import prefetched

_CHUNK, _LARGEST_PIECE = 2**16, 2**20
_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}

# What inflating a cut or corrupt stream raises.
INFLATE_ERRORS = (EOFError, cast(type[Exception], isal_zlib.error))
# What reading a missing, cut or corrupt file can raise.
READ_ERRORS = (OSError, *INFLATE_ERRORS, tf.errors.OpError, UnicodeDecodeError, lzma.LZMAError)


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
        self._inflater = isal_zlib.decompressobj(self._bits)
        self._buffer = io.BytesIO()
        self._position = 0
        self._failure: Exception | None = None

    def _refill(self) -> bool:
        while True:
            if self._inflater.eof:
                # Another member may follow, or zeros that pad the file to a block.
                data = self._inflater.unused_data.lstrip(b"\0")
                while not data:
                    if not (more := self._file.read(_CHUNK)):
                        return False
                    data = more.lstrip(b"\0")
                self._inflater = isal_zlib.decompressobj(self._bits)
            else:
                # Each call waits for Python's lock again, so a long stream is read in larger chunks.
                chunk = _CHUNK if self._position < _LARGEST_PIECE else 8 * _CHUNK
                data = self._inflater.unconsumed_tail or self._start or self._file.read(chunk)
                self._start = b""
            if inflated := self._inflater.decompress(data, _LARGEST_PIECE):
                self._buffer = io.BytesIO(inflated)
                return True
            if not data and not self._inflater.eof:
                raise EOFError("the compressed stream ends early")

    def read(self, size: int) -> bytes:
        data = self.read1(size)
        if len(data) < size and self._failure:
            raise self._failure
        return data

    def read1(self, size: int) -> bytes:
        """It stops short before damage, and the next call raises. So all that precedes the damage is given."""
        parts = [self._buffer.read(size)]
        missing = size - len(parts[0])
        try:
            while missing and not self._failure and self._refill():
                parts.append(self._buffer.read(missing))
                missing -= len(parts[-1])
        except READ_ERRORS as error:
            self._failure = error
        if self._failure and missing == size > 0:
            raise self._failure
        self._position += size - missing
        return b"".join(filter(None, parts))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise OSError("a header points backward")
        while self._position < position and self.read(min(position - self._position, _LARGEST_PIECE)):
            pass


@contextmanager
def opened(path: str, compression: str = "") -> Iterator[ByteStream]:
    """Python's own files are several times faster for small reads, so local paths use them."""
    with storage.reading(path) if storage.is_remote(path) else open(path, "rb") as file:
        yield Inflated(file, compression) if compression else file


def in_pieces(path: str, compression: str = "", offset: int = 0, stop: int | None = None) -> Iterator[bytes]:
    """Its bytes from `offset` to `stop`. Beyond the small first pieces, another thread reads and inflates ahead."""

    def pieces() -> Iterator[bytes]:
        with opened(path, compression) as file:
            file.seek(offset)
            read, size = file.read1 if isinstance(file, Inflated) else file.read, _CHUNK
            while piece := read(size if stop is None else min(size, stop - file.tell())):
                yield piece
                size = min(4 * size, _LARGEST_PIECE)

    found = pieces()
    return chain(islice(found, 2), prefetched(found))
