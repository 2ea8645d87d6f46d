"""Splits rows into cells with pyarrow, where that is sure to give what the Dialect would."""

import codecs
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfgraph.sources.table_options import WHITE_SPACE
from tfgraph.sources.tables.delimited.cells import without
from tfgraph.sources.tables.delimited.dialect import Dialect, among
from tfgraph.sources.tables.rows import in_one_piece

# It stands in for a delimiter of several characters.
_UNIT_SEPARATOR = b"\x1f"
_FEED, _RETURN = b"\n\r"


class Splitter:
    """For rows of `width` cells. With `trusts_quotes`, a cell in quotes may hold what looks like further rows."""

    def __init__(self, dialect: Dialect, width: int, trusts_quotes: bool) -> None:
        self._dialect, self._width, self._trusts_quotes = dialect, width, trusts_quotes
        self._mark = dialect.delimiter.encode() if len(dialect.delimiter) == 1 else _UNIT_SEPARATOR
        blank = b' \t\r"' + self._mark
        self._is_blank, self._blank_line = among(blank + b"\n"), re.compile(b"[%s]*" % re.escape(blank))
        self._names = list(map(str, range(width)))

    def prepared(self, data: bytes) -> tuple[bytes, np.ndarray] | None:
        """The rows as pyarrow can split them, and the line of each, from 0. None if it might split them otherwise."""
        dialect = self._dialect
        has_quotes = dialect.quoted and b'"' in data
        if data.startswith(codecs.BOM_UTF8) or (dialect.escape and dialect.escape.encode() in data):
            return None
        if has_quotes and dialect.is_spaced and (self._mark + b' "' in data or self._mark + b'" ' in data):
            return None
        if self._mark == _UNIT_SEPARATOR != dialect.delimiter.encode():
            if has_quotes or self._mark in data:
                return None
            if dialect.delimiter == WHITE_SPACE:
                data = b"\n".join(self._mark.join(each.split()) for each in data.split(b"\n"))
            else:
                data = data.replace(dialect.delimiter.encode(), self._mark)
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == _FEED)
        lines = np.arange(len(ends))
        if has_quotes:
            if (in_quotes := self._in_quotes(data, ends)) is None:
                return None
            ends, lines = ends[~in_quotes], lines[np.append(True, ~in_quotes[:-1])]
        starts = np.append(0, ends[:-1] + 1)
        if b"\r" in data:
            after = codes[np.flatnonzero(codes == _RETURN) + 1]
            if ((after != _FEED) & (after != _RETURN)).any():
                return None
        # pyarrow passes over empty lines, but not over those of blank cells.
        edges = (codes.take(each, mode="clip") for each in (starts, ends - 1, np.minimum(starts + 1, ends)))
        empty = []
        for row in np.flatnonzero(np.logical_and.reduce([self._is_blank[each] for each in edges])).tolist():
            if self._blank_line.fullmatch(data, starts[row], ends[row]):
                if data[starts[row] : ends[row]].strip(b"\r"):
                    return None
                empty.append(row)
        return data, np.delete(lines, empty)

    def _in_quotes(self, data: bytes, ends: np.ndarray) -> np.ndarray | None:
        """Which of these line feeds lie in a cell. None if the quotes need a closer look."""
        if (quotes := self._dialect.paired_quotes(data)) is None:
            # A quote may be text, as in 5". Without a cell of several lines, that does no harm.
            return np.zeros(len(ends), bool) if self._dialect.has_simple_rows(data) else None
        inside: np.ndarray = quotes.searchsorted(ends) % 2 == 1
        if inside.any() and not self._trusts_quotes and self._width > 1:
            marks = np.flatnonzero(np.frombuffer(data, np.uint8) == self._mark[0])
            is_full = np.diff(marks.searchsorted(ends), prepend=0) == self._width - 1
            if (inside[:-1] & is_full[:-1] & is_full[1:]).any():
                return None
        return inside

    def split(self, data: bytes, columns: Sequence[int]) -> dict[int, pa.Array] | None:
        """Those columns of prepared rows, with a null for each empty cell. None if a row has too many or too few."""
        wanted = [self._names[each] for each in columns] or self._names[:1]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self._names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._mark.decode(),
                    quote_char=self._dialect.quoted and '"',
                    newlines_in_values=True,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        found = {}
        for number, column in zip(columns, table.columns, strict=False):
            found[number] = in_one_piece(column)
            if number and self._dialect.is_spaced:
                found[number] = without(
                    pc.replace_substring_regex(found[number], "^ ", "", max_replacements=1), [""]
                )
        return found
