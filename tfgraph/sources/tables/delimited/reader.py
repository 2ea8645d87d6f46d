"""CSV and TSV. pyarrow splits the rows that it can be trusted with, and Python the others."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from tfgraph.errors import DataError
from tfgraph.sources.table_options import WHITE_SPACE
from tfgraph.sources.tables.delimited.dialect import Row
from tfgraph.sources.tables.delimited.grid import Grid, GridReader, Result
from tfgraph.sources.tables.delimited.header import FIRST_ROWS, kind_of
from tfgraph.sources.tables.delimited.layout import Layout, layout_of, stray_quotes
from tfgraph.sources.tables.delimited.splitting import Splitter
from tfgraph.sources.tables.text import CHUNK_BYTES, Chunk, TextReader, count_lines, escape_fix, on_threads

# Around a row that pyarrow cannot take, Python splits about so many bytes.
_BY_HAND_BYTES = 2**15
# Each column of a chunk costs some calls, so a table has larger chunks for each so many of them.
_COLUMNS_IN_A_CHUNK, _MOST_GROWTH = 100, 4


class DelimitedReader(GridReader, TextReader):
    kind, _usual = "CSV", ","
    _long_row_fix = " Otherwise, look for a quote that is never closed."

    @cached_property
    def _layout(self) -> Layout:
        start = Chunk(b"", 1)
        for chunk in self.chunks(self._options.skip_rows):
            start = Chunk(start.data + chunk.data, start.line) if start.data.strip() else chunk
            if count_lines(start.data.strip()) > FIRST_ROWS or len(start.data.strip()) > CHUNK_BYTES / 4:
                break
        if problem := self.encoding_problem(start.data.lstrip().partition(b"\n")[0]):
            raise DataError(f"{self.name}, line {start.line}: {problem}")
        found = layout_of(start, self.name, self._options, self._usual)
        if len(found.names) > self._limits.features:
            raise DataError(f"{self.name} has a number of columns {self._limits.exceeded('features')}")
        if problem := self.encoding_problem("".join(found.names).encode(errors="surrogateescape")):
            raise DataError(f"{self.name}, line {found.header_end}: {problem}")
        return found

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self._layout.dialect, len(self.names), trusts_quotes=bool(self._options.quoted))

    @property
    def names(self) -> list[str]:
        return self._layout.names

    @property
    def delimiter(self) -> str | None:
        return self._layout.dialect.delimiter if self.names[1:] else None

    @property
    def _lines_before_records(self) -> int:
        return self._layout.header_end

    def _chunks(self) -> Iterator[Chunk]:
        growth = min(len(self.names) // _COLUMNS_IN_A_CHUNK + 1, _MOST_GROWTH)
        return self.chunks(self._lines_before_records, self._layout.dialect.end_of_rows, growth)

    def _lines_in(self, chunk: Chunk) -> list[int]:
        def by_pyarrow(some: Chunk) -> list[int] | None:
            prepared = self._splitter.prepared(some.data)
            return prepared and (prepared[1] + some.line).tolist()

        return by_pyarrow(chunk) or [
            line
            for part in self._parts(chunk)
            for line in by_pyarrow(part) or [row.line for row in self._layout.dialect.rows(part)]
        ]

    def _parts(self, chunk: Chunk) -> Iterator[Chunk]:
        start, line, size = 0, chunk.line, _BY_HAND_BYTES
        while start < len(chunk.data):
            data = chunk.data[start : start + size]
            if end := self._layout.dialect.end_of_rows(data) if start + size < len(chunk.data) else len(data):
                yield Chunk(data[:end], line)
            start, line, size = (
                start + end,
                line + count_lines(data[:end]),
                _BY_HAND_BYTES if end else 2 * size,
            )

    def grids(self, columns: Sequence[int], then: Callable[[Grid], Result]) -> Iterator[Result]:
        def whole(chunk: Chunk) -> Result:
            if grid := self._by_pyarrow(chunk, columns):
                return then(grid)
            return then(
                _joined(
                    [
                        self._by_pyarrow(each, columns) or self._by_hand(each, columns)
                        for each in self._parts(chunk)
                    ]
                )
            )

        return on_threads(whole, self._chunks())

    def _by_pyarrow(self, chunk: Chunk, columns: Sequence[int]) -> Grid | None:
        if self.encoding_problem(chunk.data) or not (prepared := self._splitter.prepared(chunk.data)):
            return None
        found = self._splitter.split(prepared[0], columns)
        return None if found is None else Grid(len(prepared[1]), found, {}, len(chunk.data))

    def _by_hand(self, chunk: Chunk, columns: Sequence[int]) -> Grid:
        rows = list(self._layout.dialect.rows(chunk))
        problems = {number: problem for number, row in enumerate(rows) if (problem := self._problem(row))}
        good = [
            [""] * len(self.names) if number in problems else row.cells for number, row in enumerate(rows)
        ]
        found = {n: pa.array([each[n] or None for each in good], pa.string()) for n in columns}
        return Grid(len(rows), found, problems, len(chunk.data))

    def _problem(self, row: Row) -> str | None:
        dialect, width = self._layout.dialect, len(self.names)
        if problem := self.encoding_problem(row.data):
            return problem
        if b'"' in row.data and dialect.has_stray_quotes(row.data):
            return stray_quotes(row, self._options)
        if len(row.cells) != width:
            quoting = f"Put text that holds {dialect.delimiter!r} in quotes"
            return (
                f"it has {len(row.cells)} cells, but the header has {width}. "
                f"{quoting if len(row.cells) > width else 'Add empty cells'}, remove the line, or pass delimiter= "
                f"(--delimiter).{escape_fix(row.data, self._options)}"
                + " If all quotes are text, pass quoted=False (--unquoted)."
                * (dialect.quoted and b'"' in row.data)
            )
        if self._options.quoted is None and (lines := self._rows_in_quotes(row)):
            return (
                f"a cell in quotes runs over {lines} lines, each of which looks like a row. Pass quoted=False "
                "(--unquoted) if they are rows and the quotes are text, or quoted=True (--quoted) if they are one cell."
            )
        return None

    def _rows_in_quotes(self, row: Row) -> int:
        """How many, if a quote that is text may have swallowed whole rows."""
        if row.data.count(b"\n") < 2 or not self.delimiter or b'"' not in row.data:
            return 0
        text = row.data.decode().replace('"', "")
        lines = [each.split(self.delimiter) for each in text.split("\n") if each.strip()]
        if len(lines) < 2 or any(len(each) != len(self.names) for each in lines):
            return 0
        # Sentences hold commas and semicolons too, so there the lines must have numbers in the same places.
        numbers = {tuple(kind_of(cell) == "number" for cell in each) for each in lines}
        return len(lines) * (self.delimiter not in ",; " or (len(numbers) == 1 and any(numbers.pop())))


def _joined(parts: Sequence[Grid]) -> Grid:
    rows, problems = 0, dict[int, str]()
    for part in parts:
        problems |= {rows + row: each for row, each in part.problems.items()}
        rows += part.rows
    columns = {
        number: pa.concat_arrays([each.columns[number] for each in parts]) for number in parts[0].columns
    }
    return Grid(rows, columns, problems, sum(each.size for each in parts))


class TsvReader(DelimitedReader):
    kind, _usual = "TSV", "\t"


class DatReader(DelimitedReader):
    """As in the UCI and MovieLens collections, whose suffixes say nothing of the delimiter."""

    _usual = WHITE_SPACE
