"""Finds the delimiter and the header of a CSV file, from its first rows."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from tfgraph.errors import DataError
from tfgraph.sources.table_options import WHITE_SPACE, TableOptions
from tfgraph.sources.tables.delimited.dialect import Dialect, Row
from tfgraph.sources.tables.delimited.header import FIRST_ROWS, header_of, kind_of, usual_width, without_title
from tfgraph.sources.tables.text import Chunk, escape_fix

_DELIMITERS = (",", ";", "\t", "|", "::")
# Excel reads and writes such a line.
_STATED_DELIMITER = re.compile(rb'"?sep=([ -~\t])"?[ ,;\t]*\r*\n', re.IGNORECASE)
_SPLIT_FIX = ' Otherwise pass delimiter= (--delimiter), or for decimal commas decimal="," (--decimal).'


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    header_end: int  # The number of the last line before the records.


def stray_quotes(row: Row, options: TableOptions) -> str:
    return (
        "a cell starts with quotes, and text follows them. If all quotes are text, pass quoted=False (--unquoted)."
        + (escape_fix(row.data, options) or " Otherwise put the cell in quotes, and double those inside it.")
    )


def layout_of(start: Chunk, name: str, options: TableOptions, usual: str) -> Layout:
    """`name` is the file's, and `usual` the delimiter that its format suggests."""
    given = options.delimiter
    if stated := _STATED_DELIMITER.match(start.data):
        given, start = given or stated[1].decode(), Chunk(start.data[stated.end() :], start.line + 1)
    others = [each for each in _DELIMITERS if each != usual and (each == ";" or each.encode() in start.data)]
    # White space is the last resort, since any sentence has it.
    candidates = [given] if given else [*others, usual] if usual == WHITE_SPACE else [usual, *others]
    dialect, rows = _best(start, name, options, candidates)
    if not rows and start.data.strip(b" \r\n,;\t|" + (given or "").encode()):
        raise DataError(
            f"{name}, line {start.line}: a quote in the header is never closed. Close it, or if no cell is in "
            "quotes, pass quoted=False (--unquoted)."
        )
    has_header = options.header or (options.header is None and options.names is None)
    if (
        len(dialect.delimiter) == 1
        and rows
        and all(map(_is_spaced, without_title(rows)[:1] if has_header else rows))
    ):
        dialect = Dialect(dialect.delimiter, dialect.quoted, options.escape, is_spaced=True)
        rows = list(islice(dialect.rows(start), FIRST_ROWS))
    if rows and has_header and dialect.has_stray_quotes((first := without_title(rows)[0]).data):
        raise DataError(f"{name}, line {first.line}: {stray_quotes(first, options)}")
    names, header = header_of(rows, f"{name}, line", options, _SPLIT_FIX)
    return Layout(dialect, names, header.line + header.data.count(b"\n") - 1 if header else start.line - 1)


def _is_spaced(row: Row) -> bool:
    return len(row.cells) > 1 and all(each.startswith(" ") for each in row.cells[1:])


def _best(
    start: Chunk, name: str, options: TableOptions, candidates: Sequence[str]
) -> tuple[Dialect, list[Row]]:
    # Those who write `::` put nothing in quotes.
    dialects = [
        Dialect(each, each != "::" if options.quoted is None else options.quoted, options.escape)
        for each in candidates
    ]
    found = {each: list(islice(each.rows(start), FIRST_ROWS)) for each in dialects}
    if len(dialects) == 1:
        return dialects[0], found[dialects[0]]
    tables = {each: without_title(rows) for each, rows in found.items()}
    if options.decimal_mark == ",":
        # Commas then separate cells only if nothing else does, and the header has them too.
        commas = [each for each in dialects if each.delimiter == ","]
        dialects = [each for each in dialects if each not in commas] + [
            each for each in commas if _fit(tables[each])[0]
        ]
    fitting = [
        each for each in dialects if _fit(tables[each]) == (True, True) and each.delimiter != WHITE_SPACE
    ]
    if len(fitting) > 1 and fitting[0].delimiter == "," and not any(map(_is_spaced, tables[fitting[1]])):
        raise DataError(
            f"{name}, line {tables[fitting[0]][0].line}: both ',' and {fitting[1].delimiter!r} split its rows evenly. "
            'Say which is the separator with delimiter= (--delimiter), or pass decimal="," (--decimal).'
        )
    best = max(dialects, key=lambda each: _fit(tables[each]))
    return best, found[best]


def _fit(rows: Sequence[Row]) -> tuple[bool, bool]:
    """Whether a delimiter splits the first row about as it does most others, and whether it splits them evenly."""
    width = usual_width(rows[1:] or rows)
    is_header_split = width > 1 and len(rows[0].cells) > 1 and abs(len(rows[0].cells) - width) <= 1
    if is_header_split:
        return True, all(len(each.cells) == width for each in rows)
    # Sentences may hold it too, but then a space follows, and no number does.
    below = [each for each in rows[1:] if len(each.cells) == width]
    is_prose = all(map(_is_spaced, below)) and not any(kind_of(each.cells[-1]) == "number" for each in below)
    return False, width > 1 and len(below) >= max(2, 0.8 * (len(rows) - 1)) and not is_prose
