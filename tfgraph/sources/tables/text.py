"""A text file as chunks of whole rows, in UTF-8."""

import codecs
import lzma
import re
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa

from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS, in_pieces, opened
from tfgraph.sources.reader import Range, Reader, Scanned
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.reader import TableReader
from tfgraph.threads import cores, parallel_map

# A file's first chunk is small, so that it comes quickly. The later ones grow to the other size.
_FIRST_BYTES, CHUNK_BYTES = 2**16, 2**22
_MOST_THREADS = 8
DAMAGE = (DataError, UnicodeError, pa.ArrowException, *READ_ERRORS)

_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
    "bzip2": partial(pa.CompressedInputStream, compression="bz2"),
    "xz": lzma.open,
}
_LONE_RETURN = re.compile(rb"\r[^\r\n]")
# Every other byte of Latin letters in UTF-16 is a NUL.
_WIDE = re.compile(rb"\0[^\0]\0[^\0]\0|^\0?[^\0]\0[^\0]?\0?$")

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Chunk(NamedTuple):
    data: bytes  # It ends with a line feed.
    line: int  # The number of its first line, from 1.


def end_of_lines(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def on_threads(fn: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`. The first results are often all that is wanted, so only later ones are made ahead."""
    rest = iter(items)
    return chain(map(fn, islice(rest, 3)), parallel_map(fn, rest, min(cores(), _MOST_THREADS)))


def _ends_lines_with_returns(start: bytes) -> bool:
    """As old Macs did. Their spreadsheets still put line feeds within quotes."""
    returns, feeds = len(_LONE_RETURN.findall(start)), start.count(b"\n")
    is_first = b"\r" in start.partition(b"\n")[0].rstrip(b"\r")
    return is_first and (not feeds or (b'"' in start and returns > feeds))


def _with_line_feeds(pieces: Iterator[bytes]) -> Iterator[bytes]:
    for first in pieces:
        if b"\r" in first or b"\n" in first:
            break
        yield first
    else:
        return
    if not _ends_lines_with_returns(first):
        yield from chain([first], pieces)
        return
    after_return = False
    for piece in chain([first], pieces):
        yield piece.removeprefix(b"\n" * after_return).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        after_return = piece.endswith(b"\r")


class TextReader(TableReader):
    data_file: DataFile
    # What else may make a row too long.
    _long_row_fix = ""

    def __init__(self, data_file: DataFile, options: TableOptions, limits: Limits) -> None:
        super().__init__(data_file)
        self._options, self._limits = options, limits
        self._lines, self._has_all_lines = array("q"), False

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence[Reader]
    ) -> Reader:
        return cls(data_file, options, limits)

    def _stored(self, most: int) -> Iterator[bytes]:
        size, most = _FIRST_BYTES, min(most, self._limits.line_bytes + 1)
        start, stop = self.within[:2] if self.within else (0, None)
        with opened(self.data_file.path, self.data_file.compression) as file:
            file.seek(start)
            unpack = _UNPACKERS.get(self.data_file.looks_like)
            stream = unpack(file) if unpack else file
            while piece := stream.read(min(size, most, most if stop is None else stop - file.tell())):
                yield piece
                size = min(4 * size, most)

    @property
    def _is_utf_8(self) -> bool:
        return codecs.lookup(self._options.encoding).name == "utf-8"

    def texts(self, growth: int = 1) -> Iterator[bytes]:
        """All of it, in pieces of up to `growth` chunks. Bytes that do not fit its encoding are no UTF-8 either."""
        pieces = self._stored(growth * CHUNK_BYTES)
        if self.within:
            return pieces
        if not self._is_utf_8:
            texts = codecs.iterdecode(pieces, self._options.encoding, "surrogateescape")
            pieces = (each.encode(errors="surrogatepass") for each in texts)
        first = [each.removeprefix(codecs.BOM_UTF8) for each in islice(pieces, 1)]
        return _with_line_feeds(chain(first, pieces))

    def chunks(
        self, skipped_lines: int, end_of_rows: Callable[[bytes], int] = end_of_lines, growth: int = 1
    ) -> Iterator[Chunk]:
        """`end_of_rows` says where the last whole row ends."""
        parts, tried = [b""], 0
        line, skipped_lines = (self.within.line, 0) if self.within else (1, skipped_lines)
        for piece in chain(self.texts(growth), [None]):
            parts.append(b"\n" * (parts[-1][-1:] not in b"\n") if piece is None else piece)
            # Waiting for as much again keeps the search for the end of a long row linear.
            if piece is not None and sum(map(len, parts)) < min(2 * tried, self._limits.line_bytes):
                continue
            data, start = b"".join(filter(None, parts)), 0
            while line <= skipped_lines and (end := data.find(b"\n", start) + 1):
                start, line = end, line + 1
            end = end_of_rows(data := data[start:])
            if (data.find(b"\n") if end else len(data)) > self._limits.line_bytes:
                raise self.too_long(line)
            if end:
                yield Chunk(whole := data[:end], line)
                line += count_lines(whole)
            parts, tried = [data[end:]], len(data) - end
        if tried:
            raise DataError(
                f"{self.name}, line {line}: a quote opens a field and is never closed. Close it, or write a quote "
                'that is part of the text as "". If no cell is in quotes, pass quoted=False (--unquoted).'
                + escape_fix(parts[0], self._options)
            )

    def too_long(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line}: the row has a length {self._limits.exceeded('line_bytes')}{self._long_row_fix}"
        )

    def encoding_problem(self, data: bytes) -> str | None:
        with suppress(UnicodeDecodeError):
            if (data.isascii() or data.decode()) and not (b"\0" in data and _WIDE.search(data)):
                return None
        return (
            f"it is not text in the encoding {self._options.encoding}. Pass the one that it was saved in, such "
            'as encoding="cp1252" or "utf-16" (--encoding).'
        )

    @property
    def _lines_before_records(self) -> int:
        return self._options.skip_rows

    def _chunks(self) -> Iterator[Chunk]:
        """Those of the records."""
        return self.chunks(self._lines_before_records)

    @abstractmethod
    def _lines_in(self, chunk: Chunk) -> list[int]:
        """Where each of its records starts."""

    def _lines_of_records(self) -> Iterator[int]:
        return chain.from_iterable(map(self._lines_in, self._chunks()))

    def where(self, index: int) -> str:
        """Only an error needs the lines, so they cost nothing until then."""
        if (own := index - self.first_index) >= len(lines := self._lines) and not self._has_all_lines:
            lines, wanted = array("q"), 2 * own + 1
            # The records before any damage are the ones that can be asked for.
            with suppress(*DAMAGE):
                lines.extend(islice(self._lines_of_records(), wanted))
            self._lines, self._has_all_lines = lines, len(lines) < wanted
        return f"{self.name}, line {lines[own]}" if 0 <= own < len(lines) else super().where(index)

    def narrowed(self, within: Range | None) -> Self:
        if (other := super().narrowed(within)) is not self:
            other._lines, other._has_all_lines = array("q"), False
        return other

    def _after_lines(self, offset: int, count: int) -> int:
        """The offset after so many more line feeds, or that of the file's end."""
        for piece in in_pieces(self.path, "", offset):
            *passed, rest = piece.split(b"\n", count)
            if not (count := count - len(passed)):
                return offset + len(piece) - len(rest)
            offset += len(piece)
        return offset

    def ranges(self, size: int) -> list[Range]:
        """A byte of the text must be that byte of the file."""
        if self.data_file.compression or self.data_file.looks_like in _UNPACKERS or not self._is_utf_8:
            return []
        with self.worded():
            start, lines = next(self._stored(CHUNK_BYTES), b""), self._lines_before_records
            if b"\n" not in start or _ends_lines_with_returns(text := start.removeprefix(codecs.BOM_UTF8)):
                return []
            return [Range(self._after_lines(len(start) - len(text), lines), line=lines + 1)]

    def scan(self, start: int, stop: int, is_guess: bool) -> Scanned:
        size = records = lines = 0
        with suppress(*DAMAGE):
            start, stop = (
                self._after_lines(start - 1, 1) if is_guess else start,
                self._after_lines(stop - 1, 1),
            )
            for chunk in self.narrowed(Range(start, stop))._chunks():
                records += len(self._lines_in(chunk))
                size, lines = size + len(chunk.data), lines + count_lines(chunk.data)
        # The last line of a file has gained a line feed, if it lacked one.
        return Scanned(start, min(start + size, self.data_file.size), records, lines)


def escape_fix(data: bytes, options: TableOptions) -> str:
    """The end of a message about a row that cannot be split."""
    if options.escape or b'\\"' not in data:
        return ""
    return ' If a backslash marks a quote as text, as Spark writes it, pass escape="\\\\" (--escape).'
