"""Finds the separator and the header of a CSV file, from its first rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from tfgraph.errors import DataError, quote_all
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.text import Chunk, count_lines

_DELIMITERS = ",;\t|"
_ROWS_FOR_THE_LAYOUT = 100
# This is how a table of one column writes a missing value.
_LONE_EMPTY_CELL = '""\n'
# Excel reads and writes such a line.
_STATED_DELIMITER = re.compile(r'"?sep=([ -~\t])"?[ ,;\t]*(\r\n|\n|\r)', re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")
_FIRST_YEAR, _LAST_YEAR = 1000, 2999


class Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


class Dialect:
    """A quote counts only at the start of a cell, as it does for pyarrow and for Python's `csv`."""

    def __init__(self, delimiter: str, quoted: bool) -> None:
        self.delimiter, self.quoted, mark = delimiter, quoted, re.escape(delimiter)
        inside = r'(?:[^"]++|"")*+'
        row = rf'(?:[^"\r\n]++|(?<![^{mark}\r\n])"{inside}"|(?<=[^{mark}\r\n])")*+(?:\r\n|\n|\r)'
        cell = rf'(?:"({inside})")?([^{mark}\r\n]*+)[{mark}\r\n]'
        if not quoted:
            row, cell = r"[^\r\n]*+(?:\r\n|\n|\r)", rf"()([^{mark}\r\n]*+)[{mark}\r\n]"
        self._row, self._rows = re.compile(row), re.compile(f"(?:{row})*+")
        self._cell = re.compile(cell)

    def has_stray_quotes(self, row: Row) -> bool:
        """Whether text follows a closing quote, which no writer of CSV produces."""
        return any(inside and rest.strip() for inside, rest in self._cell.findall(row.text))

    def end_of_rows(self, text: str) -> int:
        found = self._rows.match(text)
        return found.end() if found else 0

    def rows(self, chunk: Chunk) -> Iterator[Row]:
        """Without those whose cells are all blank, which a spreadsheet writes for an empty row."""
        position, line = 0, chunk.line
        while found := self._row.match(chunk.text, position):
            text = found[0].rstrip("\r\n") + "\n"
            own = [quoted.replace('""', '"') + rest for quoted, rest in self._cell.findall(text)]
            if any(each.strip(" \t") for each in own) or text == _LONE_EMPTY_CELL:
                yield Row(line, text, own)
            position, line = found.end(), line + count_lines(found[0])


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    header_end: int  # The number of the header's last line.
    is_spaced: bool = False  # Whether a space follows each separator, as in `a, b`.


def layout_of(start: Chunk, name: str, options: TableOptions, usual: str) -> Layout:
    """`name` is the file's, and `usual` the delimiter that its format suggests."""
    given = options.delimiter
    if stated := _STATED_DELIMITER.match(start.text):
        given, start = given or stated[1], Chunk(start.text[stated.end() :], start.line + 1)
    dialect, rows = _dialect(start, name, options, given or usual + _DELIMITERS.replace(usual, ""))
    if stray := next(filter(dialect.has_stray_quotes, rows), None):
        raise DataError(
            f"{name}, line {stray.line}: a cell starts with quotes, and text follows them. If all quotes are text, "
            "pass quoted=False (--unquoted). Otherwise put the cell in quotes, and double those inside it."
        )
    if options.header is False or (options.names is not None and not options.header):
        names = list(options.names or (f"column_{n}" for n in range(1, _usual_width(rows) + 1)))
        return Layout(dialect, names, start.line - 1, all(map(_is_spaced, rows)))
    if not rows:
        if start.text.strip(" \r\n" + _DELIMITERS + (given or "")):
            raise DataError(f"{name}, line {start.line}: a quote in the header is never closed. Close it.")
        return Layout(dialect, [], start.line - 1)
    _check_header(rows, name, dialect.delimiter)
    if options.header is None and _looks_like_data(rows[0]):
        raise DataError(
            f"{name}, line {rows[0].line}: {quote_all(rows[0].cells, 4)} may be data or the columns' names. Pass "
            "header=False (--no-header) or names= (--names) for data, or header=True (--header) for names."
        )
    own = [each.strip() or f"column_{number}" for number, each in enumerate(rows[0].cells, 1)]
    names = list(options.names or own)
    return Layout(dialect, names, rows[0].line + count_lines(rows[0].text) - 1, _is_spaced(rows[0]))


def _is_spaced(row: Row) -> bool:
    return all(each.startswith(" ") for each in row.cells[1:])


def _dialect(start: Chunk, name: str, options: TableOptions, candidates: str) -> tuple[Dialect, list[Row]]:
    dialects = [Dialect(each, options.quoted) for each in candidates]
    found = {each: list(islice(each.rows(start), _ROWS_FOR_THE_LAYOUT)) for each in dialects}
    if options.decimal == "," and len(dialects) > 1:
        # Commas then separate cells only if nothing else does, and the header has them too.
        comma = next(each for each in dialects if each.delimiter == ",")
        dialects = [each for each in dialects if each is not comma] + [comma] * _evenness(found[comma])[0]
    best = max(dialects, key=lambda each: _evenness(found[each]))
    fitting = [
        each.delimiter
        for each in dialects
        if _evenness(found[each])[0] and len({len(row.cells) for row in found[each]}) == 1
    ]
    if len(fitting) > 1 and fitting[0] == ",":
        raise DataError(
            f"{name}, line {found[best][0].line}: both ',' and {fitting[1]!r} split its rows evenly. Say which is the "
            'separator with delimiter= (--delimiter), or pass decimal="," (--decimal).'
        )
    return best, found[best]


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def _evenness(rows: list[Row]) -> tuple[bool, bool]:
    """Whether a delimiter splits the header as it does most rows, and whether it splits most rows at all."""
    if not rows:
        return False, False
    width, is_header_split = _usual_width(rows), len(rows[0].cells) > 1
    return is_header_split and len(rows[0].cells) == width, width > 1 and (is_header_split or len(rows) > 2)


def _check_header(rows: list[Row], name: str, delimiter: str) -> None:
    def filled(row: Row) -> int:
        return sum(bool(each.strip()) for each in row.cells)

    header, width, named = rows[0], _usual_width(rows), filled(rows[0])
    fuller = next((row for row in rows[1:] if len(row.cells) == width and filled(row) > named), None)
    is_sparse = 2 * named <= width and (bool(header.cells[0].strip()) or width > 2)
    if fuller and (len(header.cells) < width or is_sparse):
        raise DataError(
            f"{name}, line {header.line}: the header names {named} of the {width} columns that {delimiter!r} "
            f"separates. If it is a title, pass skip_rows={fuller.line - 1} (--skip-rows). Otherwise pass delimiter= "
            '(--delimiter), or for decimal commas decimal="," (--decimal).'
        )


def _looks_like_data(row: Row) -> bool:
    numbers = [found for each in row.cells if (found := _NUMBER.fullmatch(each.strip()))]
    # Years and positions are usual names beside others, but fractions are not.
    if any(each[1] for each in numbers):
        return True
    if len(numbers) < len(row.cells):
        return False
    values = [float(each[0]) for each in numbers]
    is_run = len(values) >= 3 and all(after == before + 1 for before, after in pairwise(values))
    return not (is_run and (values[0] == 0 or _FIRST_YEAR <= values[0] <= _LAST_YEAR))
