"""CSV and TSV. pyarrow splits the cells, and Python finds out which rows it stumbles over."""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import tensorflow as tf

from tfgraph.errors import DataError, quote
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources.tables import cells
from tfgraph.sources.tables.layout import Layout, layout_of
from tfgraph.sources.tables.leaves import Piece, Problems, Untyped, flags, refused
from tfgraph.sources.tables.text import Chunk, TextReader, up_to_damage

_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
_SUM_ROW = 'it holds the sums of the rows above, so it is no record. Remove it, or pass on_error="skip".'


class DelimitedReader(TextReader):
    # The index of a last row that only adds up the others.
    _sum_row: int | None = None

    kind, _usual = "CSV", ","

    @cached_property
    def _layout(self) -> Layout:
        chunks = self.chunks(self._options.skip_rows, by_lines=True)
        start = next((each for each in chunks if each.text.strip()), Chunk("", 1))
        if problem := self.encoding_problem(start.text.lstrip().partition("\n")[0]):
            raise DataError(f"{self.name}, line {start.line}: {problem}")
        found = layout_of(start, self.name, self._options, self._usual)
        if len(found.names) > self._limits.features:
            raise DataError(f"{self.name} has a number of columns {self._limits.exceeded('features')}")
        return found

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
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.dialect.delimiter,
                quote_char=self._options.quoted and '"',
                newlines_in_values=True,
            ),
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
                    problems[number] = _misfit(len(row.cells), len(names), dialect.delimiter)
            good = [[""] * len(names) if number in problems else row.cells for number, row in enumerate(rows)]
            yield [pa.array([row[n] for row in good], pa.string()) for n in range(len(names))], problems

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        names, rows = self._layout.names, 0
        seen: list[list[pa.Array]] = [[] for _ in names]
        for columns, _ in up_to_damage(self._columns()):
            for own, column in zip(seen, columns, strict=True):
                own.append(column.slice(0, int(min(sample - rows, len(column)))))
            if (rows := rows + len(columns[0])) >= sample:
                break
        else:
            self._check_last_row([pa.concat_arrays(own) for own in seen if own], rows)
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
            label = columns[0][-1].as_py()
            if not _TOTAL.fullmatch(label) or columns[0].to_pylist().count(label) > 1:
                return
            if any(map(self._ends_in_its_sum, columns[1:])):
                self._sum_row = rows - 1
            else:
                warn(
                    f"{self.where(rows - 1)} starts with {quote(label)}. If it is a sum and no record, remove it."
                )

    def _ends_in_its_sum(self, column: pa.Array) -> bool:
        """To within the rounding of the figures that a spreadsheet shows."""
        leaf = cells.leaf_for(column, tf.float64, self._options)
        numbers = np.nan_to_num(flags(leaf.values))
        if not leaf.present[-1] or np.count_nonzero(numbers[:-1]) < 2:
            return False
        return math.isclose(numbers[:-1].sum(), numbers[-1], rel_tol=1e-3)

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        names, first = self._layout.names, 0
        uses, positions = Counter(names), {name: number for number, name in enumerate(names)}
        for columns, problems in self._columns():
            rows, leaves = len(columns[0]), {}
            if self._sum_row is not None and first <= self._sum_row < first + rows:
                problems[self._sum_row - first] = _SUM_ROW
            for key in wanted.keys() & positions.keys():
                if uses[key] > 1:
                    leaves[key] = refused(
                        rows, "is the name of two columns. Rename one, or leave them out with Select."
                    )
                else:
                    leaves[key] = cells.leaf_for(columns[positions[key]], wanted[key].dtype, self._options)
            yield Piece(np.arange(first, first + rows), leaves, problems)
            first += rows


def _misfit(cells: int, names: int, delimiter: str) -> str:
    fix = (
        f"Put text that holds {delimiter!r} in quotes, with no space before them"
        if cells > names
        else "Add empty cells"
    )
    return (
        f"it has {cells} cells, but the header has {names}. {fix}, remove the line, or pass delimiter= "
        f"(--delimiter)."
    )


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


class TsvReader(DelimitedReader):
    kind, _usual = "TSV", "\t"
