"""The grammar of a delimited file: where its rows end, and what their cells are."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfgraph.sources.table_options import WHITE_SPACE
from tfgraph.sources.tables.text import Chunk, end_of_lines

_QUOTE = ord('"')
# This is how a table of one column writes a missing value.
_LONE_EMPTY_CELL = re.compile(rb'""\r*\n')


class Row(NamedTuple):
    line: int
    data: bytes
    cells: list[str]  # With a surrogate for each byte that is no UTF-8.


def among(codes: bytes) -> np.ndarray:
    """A table that says of each byte whether it is one of these."""
    return np.isin(np.arange(256), list(codes))


class Dialect:
    """A quote counts only at the start of a cell, as it does for pyarrow and for Python's `csv`.

    With `is_spaced`, a space after a delimiter belongs to that, as in `a, b`.
    """

    def __init__(self, delimiter: str, quoted: bool, escape: str | None, is_spaced: bool = False) -> None:
        self.delimiter, self.quoted, self.escape, self.is_spaced = delimiter, quoted, escape, is_spaced
        if delimiter == WHITE_SPACE:
            mark, firsts, margin = r"[ \t]++", r" \t", r"[ \t]*+"
        else:
            mark, firsts, margin = re.escape(delimiter) + " ?+" * is_spaced, re.escape(delimiter[0]), ""
        end, sign = rf"{margin}\r*+\n", re.escape(escape or "")
        # Before any other character, the escape is text, as in `C:\data`.
        before, special = sign or "(?!)", rf'[{sign}{firsts}"\r\n]'
        escaped = before + special
        inside = rf'(?:[^"{sign}]++|""|{escaped}|[^"])*+'
        rest = rf"(?:[^{firsts}{sign}\r\n]++|{escaped}|(?!{end}|{mark})[^\n])*+"
        loose, strict, cell = rest, rest, rf"()({rest})"
        if quoted:
            loose, cell = rf'(?:"{inside}"|(?!")){rest}', rf'(?:"({inside})"|(?!"))({rest})'
            strict = rf'(?:"{inside}"(?:(?!{mark})[ \t])*+|(?!"){rest})'
        row, tidy_row = (rf"{margin}(?:{each}(?!{end}){mark})*+{each}{end}" for each in (loose, strict))
        simple_row = tidy_row.replace(inside, r'(?:[^"\n]++|"")*+')
        self._row, self._tidy_row, self._rows, self._simple_rows = (
            re.compile(each.encode()) for each in (row, tidy_row, f"(?:{row})*+", f"(?:{simple_row})*+")
        )
        self._cell = re.compile(rf"{margin}{cell}(?:{end}|{mark})")
        self._outside, self._inside = (
            re.compile(f"{before}({special})"),
            re.compile(f'{before}({special})|"(")'),
        )
        self._beside_quotes = among(b'"\r\n' + delimiter.encode()) if len(delimiter) == 1 else among(b"")

    def paired_quotes(self, data: bytes) -> np.ndarray | None:
        """The positions of the quotes, if they simply take turns to open and to close. Those of most files do."""
        if self.escape and self.escape.encode() in data:
            return None
        if not self.quoted or b'"' not in data:
            return np.zeros(0, np.intp)
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        # Clipping makes a quote at either end its own neighbour.
        outer = codes.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
        return quotes if self._beside_quotes[outer].all() else None

    def end_of_rows(self, data: bytes) -> int:
        if (quotes := self.paired_quotes(data)) is None:
            return _end(self._rows, data)
        end = end_of_lines(data)
        while (before := int(quotes.searchsorted(end))) % 2:
            end = data.rfind(b"\n", 0, quotes[before - 1]) + 1
        return end

    def has_stray_quotes(self, row: bytes) -> bool:
        """Whether text follows a closing quote, which no writer of CSV produces."""
        return not self._tidy_row.fullmatch(row)

    def has_simple_rows(self, data: bytes) -> bool:
        """Whether each line is a row without stray quotes."""
        return _end(self._simple_rows, data) == len(data)

    def cells(self, row: bytes) -> list[str]:
        found = self._cell.findall(row.decode(errors="surrogateescape"))
        if not self.escape:
            return [inside.replace('""', '"') + rest for inside, rest in found]
        return [self._inside.sub(r"\1\2", inside) + self._outside.sub(r"\1", rest) for inside, rest in found]

    def rows(self, chunk: Chunk) -> Iterator[Row]:
        """Without those whose cells are all blank, which a spreadsheet writes for an empty row."""
        position, line = 0, chunk.line
        while found := self._row.match(chunk.data, position):
            cells = self.cells(found[0])
            if any(each.strip(" \t") for each in cells) or _LONE_EMPTY_CELL.fullmatch(found[0]):
                yield Row(line, found[0], cells)
            position, line = found.end(), line + found[0].count(b"\n")


def _end(pattern: re.Pattern[bytes], data: bytes) -> int:
    found = pattern.match(data)
    return found.end() if found else 0
