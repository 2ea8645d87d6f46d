"""What every cache file is: its rows, a JSON manifest, the manifest's SHA-256, and its length."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import BinaryIO, NamedTuple, TypeAlias

import google_crc32c
import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import quote
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.versions import FileVersion, status

# The format versions, which say how the rows are stored.
FRAMED, FIXED = 2, 3

_TRAILER = 32 + 8
CHUNK_BYTES = 2**22


class Array(NamedTuple):
    """Flat values of some rows. Row i has those from `bounds[i]` to `bounds[i + 1]`."""

    values: np.ndarray
    bounds: np.ndarray


# Its count of rows, and its arrays.
Part: TypeAlias = tuple[int, Sequence[Array]]
Notes: TypeAlias = tuple[list[tuple[int, str]], dict[str, list[float]]]


@dataclass
class Manifest:
    rows: int
    dtypes: list[str]  # Of the arrays, as they are stored.
    wide_dtypes: list[str]  # As they are used.
    crc: int  # Of all that comes before the manifest.
    faults: list[tuple[int, str]]
    # By tag, what a monitor counted of the records before a filter.
    tallies: dict[str, list[float]]
    version: int
    # For rows of a fixed size: how many values each holds of each array.
    widths: list[int] | None = None

    @property
    def stored_dtypes(self) -> list[np.dtype]:
        return [np.dtype(tf.as_dtype(each).as_numpy_dtype) for each in self.dtypes]


def damaged(path: str) -> str:
    return f"The cache {quote(path)} changed while it was being read. Run again to rebuild it."


class Draft(ABC):
    """Rows in a hidden file beside `path`."""

    version: int
    widths: list[int] | None = None

    def __init__(self, path: str, dtypes: list[np.dtype]) -> None:
        self.path, self.dtypes = storage.hidden_sibling(path), dtypes
        self._file: BinaryIO = storage.appending(self.path)
        self._rows = self._size = self._crc = 0

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._size, self._crc = self._size + len(data), google_crc32c.extend(self._crc, data)

    @abstractmethod
    def add(self, part: Part) -> None: ...

    @abstractmethod
    def parts(self) -> Iterator[Part]:
        """What it has been given. Nothing can be added afterwards."""

    def finish(self, wide: Sequence[tf.DType], notes: Notes) -> None:
        stored, used = ([tf.as_dtype(each).name for each in dtypes] for dtypes in (self.dtypes, wide))
        manifest = Manifest(self._rows, stored, used, self._crc, *notes, self.version, self.widths)
        text = json.dumps(
            {name: each for name, each in asdict(manifest).items() if each is not None}
        ).encode()
        self._file.write(text + hashlib.sha256(text).digest() + len(text).to_bytes(8, "little"))
        self._file.close()

    def discard(self) -> None:
        # After a failed write, closing fails too, and would hide the first error.
        with suppress(*READ_ERRORS):
            self._file.close()
        storage.remove(self.path)


def verified(path: str) -> tuple[Manifest, FileVersion, int] | None:
    """And where the manifest starts. None unless it has one of today's versions, and matches its checksums."""
    try:
        version = status(path)
        with opened(path) as file:
            file.seek(max(version.size - _TRAILER, 0))
            trailer = file.read(_TRAILER)
            end = version.size - _TRAILER - int.from_bytes(trailer[32:], "little")
            if len(trailer) < _TRAILER or end < 0:
                return None
            file.seek(end)
            text = file.read(version.size - _TRAILER - end)
            if hashlib.sha256(text).digest() != trailer[:32]:
                return None
            fields, crc = json.loads(text), 0
            if fields.get("version") not in (FRAMED, FIXED):
                return None
            file.seek(0)
            for start in range(0, end, CHUNK_BYTES):
                crc = google_crc32c.extend(crc, file.read(min(CHUNK_BYTES, end - start)))
    except READ_ERRORS:
        return None
    return (Manifest(**fields), version, end) if crc == fields["crc"] else None
