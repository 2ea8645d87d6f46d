"""Finds the header among a table's first rows: past any title, and only if it does not look like data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfgraph.errors import DataError, quote_all
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.delimited.dialect import Row

FIRST_ROWS = 100
_NUMBER = re.compile(r"[+-]?([0-9][0-9.,]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}([-/.][0-9]{1,4})?([ T][0-9:.+Z-]+)?")
_NO_VALUE = {"", "?", "-", "NA", "N/A", "NaN", "nan", "null", "NULL", "None"}
_IF_NAMES = " If it holds their names, pass header=True (--header)."
_FIRST_YEAR, _LAST_YEAR, _MOST_YEARS_APART = 1000, 2999, 10


class Header(NamedTuple):
    names: list[str]
    row: Row | None  # A table without a header has none.


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def _filled(row: Row) -> int:
    return sum(bool(each.strip()) for each in row.cells)


def kind_of(cell: str) -> str:
    """A number, a date, a word, or nothing."""
    cell = cell.strip()
    return (
        ""
        if cell in _NO_VALUE
        else "number"
        if _NUMBER.fullmatch(cell)
        else "date"
        if _DATE.fullmatch(cell)
        else "word"
    )


def _column(rows: Sequence[Row], number: int) -> list[str]:
    return [row.cells[number].strip() for row in rows if number < len(row.cells)]


def _kind_of_column(cells: Sequence[str]) -> str:
    kinds = Counter(filter(None, map(kind_of, cells)))
    return next((kind for kind, count in kinds.items() if count >= 0.9 * kinds.total()), "word" * bool(kinds))


def names_numbers(rows: Sequence[Row]) -> bool:
    """Whether the first row has a word above a column of numbers or dates."""
    return any(
        kind_of(cell) == "word" and _kind_of_column(_column(rows[1:], number)) in ("number", "date")
        for number, cell in enumerate(rows[0].cells)
    )


def _are_numbered_names(cells: Sequence[str]) -> bool:
    """Three or more years at even steps, or positions from 0."""
    if len(cells) < 3 or not all(each.isdecimal() and len(each) < 10 for each in cells):
        return False
    values = np.array(list(map(int, cells)))
    step, *others = set(np.diff(values).tolist())
    are_years = (
        values.min() >= _FIRST_YEAR and values.max() <= _LAST_YEAR and 0 < abs(step) <= _MOST_YEARS_APART
    )
    return not others and (are_years or (values[0] == 0 and step == 1))


def _looks_like_data(rows: Sequence[Row]) -> bool:
    first = [each.strip() for each in rows[0].cells]
    kinds = list(map(kind_of, first))
    are_names = _are_numbered_names(
        [cell for cell, kind in zip(first, kinds, strict=True) if kind == "number"]
    )
    for number, (cell, kind) in enumerate(zip(first, kinds, strict=True)):
        below = _column(rows[1:], number)
        if kind == "word" and cell in below:
            return True
        if kind == "date" or (kind == "number" and not are_names):
            found = Counter(filter(None, map(kind_of, below)))
            # A word such as "unknown" may stand for the gaps in such a column.
            is_mixed = found[kind] and 2 * found[kind] >= found.total() and not names_numbers(rows)
            if is_mixed or _kind_of_column(below) in (kind, ""):
                return True
    return False


def _is_above_table(row: Row, width: int) -> bool:
    """A title has one cell, or by chance a few."""
    if _filled(row) == 1 and len(row.cells) >= width:
        return width > 2 or (width == 2 and bool(row.cells[0].strip()))
    is_comment = row.cells[0].startswith("# " if len(row.cells) == width else "#")
    return is_comment or (len(row.cells) != width and 2 * len(row.cells) <= width)


def without_title(rows: Sequence[Row]) -> Sequence[Row]:
    """From the header on. Lines are passed over only where the rest shows that it is a table with a header."""
    for count in range(1, len(rows) - 1):
        table = rows[count:]
        if not _is_above_table(rows[count - 1], width := usual_width(table)):
            break
        if len(table[0].cells) == width > 1 and not _is_above_table(table[0], width):
            is_even = sum(len(each.cells) == width for each in table) >= 0.9 * len(table)
            is_prose = all(each.startswith(" ") for each in table[0].cells[1:])
            is_apart = (
                len(rows[0].cells) < width or table[0].line > rows[0].line + 1 or " " in rows[0].cells[0]
            )
            is_shown = names_numbers(table) or (width > 2 and is_apart and not is_prose)
            return table if is_even and is_shown and not _looks_like_data(table) else rows
    return rows


def _have_names(rows: Sequence[Row]) -> bool:
    """R starts each row with its name in quotes, and gives that column none."""
    firsts = _column(rows[1:], 0)
    return (
        all(each.data.startswith(b'"') for each in rows)
        and len(set(firsts)) == len(firsts)
        and len(rows[0].cells) > 1
    )


def header_of(rows: Sequence[Row], where: str, options: TableOptions, other_fix: str = "") -> Header:
    """`where` starts a message, before the number of a line. `other_fix` is for rows that were split wrongly."""
    if options.header is False or (options.names is not None and not options.header):
        return Header(list(options.names or (f"column_{n + 1}" for n in range(usual_width(rows)))), None)
    if not rows:
        return Header([], None)
    rows = without_title(rows)
    header, width, named = rows[0], usual_width(rows[1:] or rows), _filled(rows[0])
    cells, shorter = header.cells, min(len(header.cells), width)
    # Only the header, or only the other rows, may end with a delimiter.
    if abs(len(cells) - width) == 1 and not any("".join(each.cells[shorter:]).strip() for each in rows):
        cells = [*cells, ""][:width]
    elif len(cells) == width - 1 and _have_names(rows):
        cells, named = ["", *cells], width
        rows = [header._replace(cells=cells), *rows[1:]]
    fuller = next((row for row in rows[1:] if len(row.cells) == width and _filled(row) > named), None)
    is_sparse = 2 * named <= width and (bool(cells[0].strip()) or width > 2) and not options.header
    if fuller and ((len(cells) < width and len(rows) > 2) or is_sparse):
        raise DataError(
            f"{where} {header.line}: the header names {named} of the {width} columns. If it is a title, pass "
            f"skip_rows={fuller.line - 1} (--skip-rows).{other_fix if len(cells) < width else _IF_NAMES}"
        )
    if options.header is None and _looks_like_data(rows):
        raise DataError(
            f"{where} {header.line}: {quote_all(map(str.strip, header.cells), 4)} may be data or the columns' names. "
            "Pass header=False (--no-header) or names= (--names) for data, or header=True (--header) for names."
        )
    own = [each.strip() or f"column_{number}" for number, each in enumerate(cells, 1)]
    return Header(list(options.names or own), header)
