"""Reads one version of a stored file, by ranges. It never gives fewer bytes than the file has."""

import io
from typing import Any

from tfgraph.errors import StorageError, quote
from tfgraph.stores.connection import FileSystem, is_s3
from tfgraph.stores.entries import Entry
from tfgraph.stores.store import Store

# A request asks for at least the first. While the reader goes forward, each asks for more, up to the second.
LEAST_BYTES, MOST_BYTES = 2**16, 2**24
_GROWTH = 8
# Fetching so many bytes takes about as long as a round trip.
_SHORT_SKIP = 2**20


class StoredFile(io.RawIOBase):
    """A file that is replaced or removed meanwhile raises an OSError, and a store that fails a StorageError.

    Without `reads_ahead`, it fetches little more than it is asked for, as suits a reader of some columns.
    """

    def __init__(self, store: Store, path: str, reads_ahead: bool = True) -> None:
        if (entry := store.entry(path)) is None:
            raise FileNotFoundError("it does not exist")
        if entry.is_folder:
            raise IsADirectoryError("it is a folder")
        if entry.size is None:
            raise StorageError(
                f"Cannot read {quote(path)}: its server does not say its size. Download it first."
            )
        self._store, self._path, self._entry, self._size = store, str(path), entry, entry.size
        self._ahead, self._most_ahead = LEAST_BYTES, MOST_BYTES if reads_ahead else LEAST_BYTES
        # `_held` are the bytes from `_start` on.
        self._position, self._start, self._held = 0, 0, b""
        # s3fs's own file, each of whose requests holds only for the ETag that it was opened with.
        self._pinned: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("an offset lies before its start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while self._position < stop:
            if not 0 <= self._position - self._start < len(self._held):
                self._refill(stop - self._position)
            parts.append(self._held[self._position - self._start : stop - self._start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        self._held, self._pinned = b"", None
        super().close()

    def _refill(self, needed: int) -> None:
        start, is_first = self._position, not self._held
        goes_on = not is_first and 0 <= start - self._start - len(self._held) <= _SHORT_SKIP
        self._ahead = min(_GROWTH * self._ahead, self._most_ahead) if goes_on else LEAST_BYTES
        stop = min(start + min(max(needed, self._ahead), MOST_BYTES), self._size)
        fetch = self._opening if is_first and not start and stop <= LEAST_BYTES else self._later
        data = self._store.call("read", self._path, lambda system: fetch(system, start, stop))
        if data is None:
            raise OSError("it was replaced while it was being read")
        # A server that knows no ranges sends the whole.
        self._start, self._held = 0 if len(data) == self._size else start, data

    def _opening(self, system: FileSystem, start: int, stop: int) -> bytes | None:
        """A look at the start is one request, which cannot mix versions. One more byte shows a file that has grown."""
        data = system.cat_file(self._path, start=start, end=stop + (stop == self._size))
        return data if len(data) == stop else self._later(system, start, stop)

    def _later(self, system: FileSystem, start: int, stop: int) -> bytes | None:
        """None if the file is another by now."""
        try:
            if is_s3(self._path) and self._entry.tag:
                self._pinned = self._pinned or system.open(self._path, "rb", cache_type="none")
                self._pinned.seek(start)
                data, info = self._pinned.read(stop - start), self._pinned.details
            else:
                data, info = system.cat_file(self._path, start=start, end=stop), system.info(self._path)
        except OSError:
            if Entry.of(system.info(self._path)) != self._entry:
                return None
            raise
        if Entry.of(info) != self._entry:
            return None
        if len(data) not in (stop - start, self._size):
            raise ConnectionError(f"{len(data)} bytes came where {stop - start} were asked for")
        return bytes(data)
