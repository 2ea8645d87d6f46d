"""Text files, a megabyte of whole rows at a time."""

import codecs
import re
from abc import abstractmethod
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.reader import Reader
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.leaves import Leaf, Piece, Problems, Untyped, leaf_of
from tfgraph.sources.tables.reader import TableReader

CHUNK_BYTES = 2**20

_Item = TypeVar("_Item")

LINE_END = re.compile(r"\r\n|\n|\r")
# Bytes that do not fit the encoding are decoded to these.
_UNDECODED = re.compile("[\udc80-\udcff]")
# Every other byte of Latin letters in UTF-16 is a NUL.
_WIDE = re.compile("\0[^\0]\0[^\0]\0|^\0?[^\0]\0[^\0]?\0?$")


class Chunk(NamedTuple):
    text: str
    line: int  # The number of its first line, from 1.


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def up_to_damage(items: Iterator[_Item]) -> Iterator[_Item]:
    """For inferring types. The pass that reads the rows reports the damage, unless it leaves nothing to infer from."""
    yield from islice(items, 1)
    with suppress(DataError, UnicodeError, *READ_ERRORS):
        yield from items


class TextReader(TableReader):
    def __init__(self, data_file: DataFile, options: TableOptions, limits: Limits) -> None:
        super().__init__(data_file)
        self._options, self._limits = options, limits

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence[Reader]
    ) -> Reader:
        return cls(data_file, options, limits)

    def end_of_rows(self, text: str) -> int:
        """Where the last whole row ends."""
        return max(text.rfind("\n"), text.rfind("\r")) + 1

    def chunks(self, skipped_lines: int, by_lines: bool = False) -> Iterator[Chunk]:
        """Each ends with the end of a row, or with `by_lines` of a line."""
        assert self.data_file is not None
        decoder = codecs.getincrementaldecoder(self._options.encoding)("surrogateescape")
        text, line, is_start, ended = "", 1, True, False
        with opened(self.data_file.path, self.data_file.compression) as file:
            while not ended:
                # Reading as much again keeps the search for the end of a long row linear.
                data = file.read(min(max(CHUNK_BYTES, len(text)), self._limits.line_bytes + 1))
                text, ended = text + decoder.decode(data, not data), not data
                text, is_start = text.removeprefix("\ufeff") if is_start else text, is_start and not text
                text += "\n" if ended and text and text[-1] != "\n" else ""
                # A carriage return may be the first half of a line's end.
                whole = text.removesuffix("\r")
                start = 0
                while line <= skipped_lines and (found := LINE_END.search(whole, start)):
                    start, line = found.end(), line + 1
                whole = whole[start:]
                end = TextReader.end_of_rows(self, whole) if by_lines else self.end_of_rows(whole)
                first = LINE_END.search(whole, 0, end) if end else None
                if (first.start() if first else len(whole)) > self._limits.line_bytes:
                    raise DataError(
                        f"{self.name}, line {line}: the row has a length {self._limits.exceeded('line_bytes')} "
                        "Otherwise, look for a quote that is never closed."
                    )
                if end:
                    yield Chunk(whole[:end], line)
                    line += count_lines(whole[:end])
                text = text[start + end :]
        if text:
            raise DataError(
                f"{self.name}, line {line}: a quote opens a field and is never closed. Close it, or write a quote "
                'that is part of the text as "". If no cell is in quotes, pass quoted=False (--unquoted).'
            )

    def encoding_problem(self, text: str) -> str | None:
        if not _UNDECODED.search(text) and not ("\0" in text and _WIDE.search(text)):
            return None
        return (
            f"it is not text in the encoding {self._options.encoding}. Pass the one that it was saved in, such "
            'as encoding="cp1252" or "utf-16" (--encoding).'
        )

    @abstractmethod
    def _lines_of_records(self) -> Iterator[int]: ...

    @cached_property
    def _lines(self) -> Sequence[int]:
        """Only an error needs them, so they cost nothing until then."""
        found = array("q")
        # The records before any damage are the ones that can be asked for.
        with suppress(DataError, UnicodeError, *READ_ERRORS):
            for line in self._lines_of_records():
                found.append(line)
        return found

    def where(self, index: int) -> str:
        lines = self._lines
        return f"{self.name}, line {lines[index]}" if index < len(lines) else super().where(index)


class LinesReader(TextReader):
    """Each line that is not blank is a record."""

    kind = "text"

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        return {"text": Feature(tf.string)}

    def _rows(self) -> Iterator[tuple[Chunk, list[str]]]:
        for chunk in self.chunks(self._options.skip_rows):
            yield chunk, (LINE_END.split(chunk.text) if "\r" in chunk.text else chunk.text.split("\n"))

    def _lines_of_records(self) -> Iterator[int]:
        return (
            line for chunk, rows in self._rows() for line, row in enumerate(rows, chunk.line) if row.strip()
        )

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        first = 0
        for chunk, lines in self._rows():
            rows, problems = [each for each in lines if each.strip()], {}
            if self.encoding_problem(chunk.text):
                problems = {
                    row: cause for row, each in enumerate(rows) if (cause := self.encoding_problem(each))
                }
                rows = [self.blank if row in problems else each for row, each in enumerate(rows)]
            yield Piece(np.arange(first, first + len(rows)), self._leaves(rows, wanted, problems), problems)
            first += len(rows)

    # It takes the place of a line that cannot be read.
    blank = ""

    def _leaves(self, rows: list[str], wanted: Mapping[str, Feature], problems: Problems) -> dict[str, Leaf]:
        return {"text": leaf_of(pa.array(rows, pa.large_string()))}
