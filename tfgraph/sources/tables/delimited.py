"""CSV and TSV. pyarrow splits the cells, and Python finds out which rows it stumbles over."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfgraph.errors import DataError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources.shards import Shard
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables import cells
from tfgraph.sources.tables.leaves import Problems, Untyped, flags, refused
from tfgraph.sources.tables.part import Piece
from tfgraph.sources.tables.text import Chunk, TextPart, count_lines

_DELIMITERS = ",;\t|"
_ROWS_FOR_THE_LAYOUT = 100
# This is how a table of one column writes a missing value.
_LONE_EMPTY_CELL = '""\n'
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]


class _Dialect:
    """A quote counts only at the start of a cell, as it does for pyarrow and for Python's `csv`."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter, mark = delimiter, re.escape(delimiter)
        inside = r'(?:[^"]++|"")*+'
        row = rf'(?:[^"\r\n]++|(?<![^{mark}\r\n])"{inside}"|(?<=[^{mark}\r\n])")*+(?:\r\n|\n|\r)'
        self._row, self._rows = re.compile(row), re.compile(f"(?:{row})*+")
        self._cell = re.compile(rf'(?:"({inside})")?([^{mark}\r\n]*+)[{mark}\r\n]')

    def end_of_rows(self, text: str) -> int:
        found = self._rows.match(text)
        return found.end() if found else 0

    def rows(self, chunk: Chunk) -> Iterator[_Row]:
        """Without those whose cells are all blank, which a spreadsheet writes for an empty row."""
        position, line = 0, chunk.line
        while found := self._row.match(chunk.text, position):
            text = found[0].rstrip("\r\n") + "\n"
            own = [quoted.replace('""', '"') + rest for quoted, rest in self._cell.findall(text)]
            if any(each.strip(" \t") for each in own) or text == _LONE_EMPTY_CELL:
                yield _Row(line, text, own)
            position, line = found.end(), line + count_lines(found[0])


class _Layout(NamedTuple):
    dialect: _Dialect
    names: list[str]
    header_end: int  # The number of the header's last line.
    is_spaced: bool = False  # Whether a space follows each separator, as in `a, b`.


class DelimitedPart(TextPart):
    def __init__(self, shard: Shard, options: TableOptions, limits: Limits, is_tsv: bool) -> None:
        super().__init__(shard, options, limits)
        self.kind, self._usual = ("TSV", "\t") if is_tsv else ("CSV", ",")

    @cached_property
    def _layout(self) -> _Layout:
        chunks = self.chunks(self._options.skip_rows, by_lines=True)
        start = next((each for each in chunks if each.text.strip()), Chunk("", 1))
        if problem := self.encoding_problem(start.text.lstrip().partition("\n")[0]):
            raise DataError(f"{self.name}, line {start.line}: {problem}")
        candidates = self._options.delimiter or self._usual + _DELIMITERS.replace(self._usual, "")
        # Excel reads and writes such a line.
        if stated := re.match(r'"?sep=([ -~\t])"?[ ,;\t]*(\r\n|\n|\r)', start.text, re.IGNORECASE):
            candidates, start = (
                self._options.delimiter or stated[1],
                Chunk(start.text[stated.end() :], start.line + 1),
            )
        found = {
            each: list(islice(each.rows(start), _ROWS_FOR_THE_LAYOUT)) for each in map(_Dialect, candidates)
        }
        dialect = max(found, key=lambda each: _evenness(found[each]))
        if not (rows := found[dialect]):
            if start.text.strip(" \t\r\n" + candidates):
                raise DataError(
                    f"{self.name}, line {start.line}: a quote in the header is never closed. Close it."
                )
            return _Layout(dialect, [], start.line - 1)
        self._check_header(rows, dialect.delimiter)
        names = [each.strip() or f"column_{number}" for number, each in enumerate(rows[0].cells, 1)]
        is_spaced = all(each.startswith(" ") for each in rows[0].cells[1:])
        return _Layout(dialect, names, rows[0].line + count_lines(rows[0].text) - 1, is_spaced)

    def _check_header(self, rows: list[_Row], delimiter: str) -> None:
        if len(rows[0].cells) > self._limits.features:
            raise DataError(f"{self.name} has a number of columns {self._limits.exceeded('features')}")

        def filled(row: _Row) -> int:
            return sum(bool(each.strip()) for each in row.cells)

        width, named = _usual_width(rows), filled(rows[0])
        fuller = next((row for row in rows[1:] if len(row.cells) == width and filled(row) > named), None)
        is_sparse = 2 * named <= width and (bool(rows[0].cells[0].strip()) or width > 2)
        if fuller and (len(rows[0].cells) < width or is_sparse):
            raise DataError(
                f"{self.name}, line {rows[0].line}: the header names {named} of the {width} columns that "
                f"{delimiter!r} separates. If it is a title, pass skip_rows={fuller.line - 1} (--skip-rows). "
                "If the separator is another, pass delimiter= (--delimiter)."
            )
        if all(re.fullmatch(r"[+-]?[0-9]+([.,][0-9]+)?", each.strip()) for each in rows[0].cells):
            warn(
                f"{self.name} has the column names {quote_all(rows[0].cells, 4)}. If those are data, add a header line."
            )

    def end_of_rows(self, text: str) -> int:
        return self._layout.dialect.end_of_rows(text) if '"' in text else super().end_of_rows(text)

    def _lines_of_records(self) -> Iterator[int]:
        return (
            row.line
            for chunk in self.chunks(self._layout.header_end)
            for row in self._layout.dialect.rows(chunk)
        )

    def _split(self, text: str) -> list[pa.Array]:
        names, data = list(map(str, range(len(self._layout.names)))), text.encode()
        table = pyarrow.csv.read_csv(
            # It would take a byte order mark off the first cell.
            io.BytesIO(b"\n" + data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=self._layout.dialect.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return [each.combine_chunks() for each in table.columns]

    def _columns(self) -> Iterator[tuple[list[pa.Array], Problems]]:
        for columns, problems in self._split_chunks():
            if self._layout.is_spaced:
                columns[1:] = [
                    pc.replace_substring_regex(each, "^ ", "", max_replacements=1) for each in columns[1:]
                ]
            yield columns, problems

    def _split_chunks(self) -> Iterator[tuple[list[pa.Array], Problems]]:
        """A row that cannot be split keeps its place, with empty cells."""
        dialect, names, header_end, _ = self._layout
        for chunk in self.chunks(header_end) if names else ():
            try:
                if "\0" not in chunk.text:
                    yield _without_blank_rows(self._split(chunk.text)), {}
                    continue
            except (pa.ArrowInvalid, UnicodeEncodeError):
                pass
            rows, problems = list(dialect.rows(chunk)), {}
            for number, row in enumerate(rows):
                if problem := self.encoding_problem(row.text):
                    problems[number] = problem
                elif len(row.cells) != len(names):
                    problems[number] = (
                        f"it has {len(row.cells)} cells, but the header has {len(names)}. Put quotes around text that "
                        f"holds {dialect.delimiter!r}, remove the line if it is no record, or pass "
                        "delimiter= (--delimiter)."
                    )
            good = [[""] * len(names) if number in problems else row.cells for number, row in enumerate(rows)]
            yield [pa.array([row[n] for row in good], pa.string()) for n in range(len(names))], problems

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        names, rows = self._layout.names, 0
        seen: list[list[pa.Array]] = [[] for _ in names]
        for columns, _ in self._columns():
            for own, column in zip(seen, columns, strict=True):
                own.append(column.slice(0, int(min(sample - rows, len(column)))))
            if (rows := rows + len(columns[0])) >= sample:
                break
        else:
            self._check_last_row([own[-1] for own in seen if own], rows)
        features = {
            name: cells.feature_of(pa.concat_arrays(own), self._options) if own else Untyped()
            for name, own in zip(names, seen, strict=True)
        }
        # A separator at the end of each line makes a column without a name or a value.
        return {
            key: each
            for key, each in features.items()
            if each != Untyped() or key != f"column_{names.index(key) + 1}"
        }

    def _check_last_row(self, columns: list[pa.Array], rows: int) -> None:
        """A spreadsheet may end with its sums. A label that other rows have too is just data."""
        if columns and len(columns[0]) > 1:
            labels = columns[0].to_pylist()
            if _TOTAL.fullmatch(labels[-1]) and labels.count(labels[-1]) == 1:
                warn(
                    f"{self.where(rows - 1)} starts with {quote(labels[-1])}. If it is a sum and no record, remove it."
                )

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        names, first = self._layout.names, 0
        uses, positions = Counter(names), {name: number for number, name in enumerate(names)}
        for columns, problems in self._columns():
            rows, leaves = len(columns[0]), {}
            for key in wanted.keys() & positions.keys():
                if uses[key] > 1:
                    leaves[key] = refused(
                        rows, "is the name of two columns. Rename one, or leave them out with Select."
                    )
                else:
                    leaves[key] = cells.leaf_for(columns[positions[key]], wanted[key].dtype, self._options)
            yield Piece(np.arange(first, first + rows), leaves, problems)
            first += rows


def _usual_width(rows: list[_Row]) -> int:
    return Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0


def _evenness(rows: list[_Row]) -> tuple[bool, bool]:
    """Whether a delimiter splits the header as it does most rows, and whether it splits most rows at all."""
    if not rows:
        return False, False
    width = _usual_width(rows)
    is_header_split = len(rows[0].cells) > 1
    return is_header_split and len(rows[0].cells) == width, width > 1 and (is_header_split or len(rows) > 2)


def _without_blank_rows(columns: list[pa.Array]) -> list[pa.Array]:
    blank = np.arange(len(columns[0]))
    for column in columns:
        # pyarrow has dropped the empty lines, so a lone empty cell had quotes.
        pattern = "^[ \t]*$" if len(columns) > 1 else "^[ \t]+$"
        blank = blank[flags(pc.match_substring_regex(column.take(blank), pattern))]
        if not len(blank):
            return columns
    kept = np.delete(np.arange(len(columns[0])), blank)
    return [each.take(kept) for each in columns]
