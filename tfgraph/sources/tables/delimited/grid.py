"""What CSV and spreadsheets share: a header, and rows of cells whose types follow from their text."""

import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.notices import warn
from tfgraph.schema import Feature
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.delimited import cells
from tfgraph.sources.tables.delimited.cells import Notation
from tfgraph.sources.tables.delimited.evidence import Evidence, evidence_of
from tfgraph.sources.tables.leaves import NAMED_TWICE, Leaf, Piece, Problems, Untyped, flags, refused
from tfgraph.sources.tables.reader import Findings, Sample, TableReader
from tfgraph.sources.tables.text import DAMAGE

_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
_SUM_ROW = 'it holds the sums of the rows above, so it is no record. Remove it, or pass on_error="skip".'

Result = TypeVar("Result")


class Grid(NamedTuple):
    """Some rows. One that cannot be split keeps its place, with nulls."""

    rows: int
    columns: Mapping[int, pa.Array]  # By position.
    problems: Problems
    size: int = 0  # The bytes of its text.

    def first(self, rows: int) -> "Grid":
        columns = {number: each[:rows] for number, each in self.columns.items()}
        return Grid(
            rows, columns, {row: each for row, each in self.problems.items() if row < rows}, self.size
        )


class GridReader(TableReader):
    holds_text, nests = True, False
    _options: TableOptions
    # By position, as `features` has found them.
    _evidence: Sequence[Evidence] = ()
    _notations: Sequence[Notation] = ()
    _has_bad_rows = False
    # The index of a last row that only adds up the others.
    _sum_row: int | None = None

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @property
    @abstractmethod
    def delimiter(self) -> str | None:
        """It hints at the decimal mark."""

    @abstractmethod
    def grids(self, columns: Sequence[int], then: Callable[[Grid], Result]) -> Iterator[Result]:
        """What `then` makes of those columns, for some rows at a time. It may run on several threads."""

    @property
    def _missing(self) -> Sequence[str]:
        return tuple(self._options.missing or ())

    def _evidence_in(self, grid: Grid) -> tuple[Grid, list[Evidence]]:
        good = np.delete(np.arange(grid.rows), list(grid.problems)) if grid.problems else None
        return grid, [
            evidence_of(each if good is None else each.take(good), self._missing, self._evidence[number])
            for number, each in grid.columns.items()
        ]

    def _survey(self, sample: Sample) -> Grid | None:
        """Gives the last rows, if it has reached them."""
        rows = size = 0
        last = None
        try:
            for grid, found in self.grids(range(len(self.names)), self._evidence_in):
                if is_cut := rows + grid.rows > sample.rows:
                    grid, found = self._evidence_in(grid.first(int(sample.rows) - rows))
                for own, later in zip(self._evidence, found, strict=True):
                    own.merge(later)
                self._has_bad_rows |= bool(grid.problems)
                rows, size, last = rows + grid.rows, size + grid.size, grid if grid.rows else last
                self.sampled = Sample(rows, size)
                if is_cut or size > sample.size:
                    return None
        except DAMAGE:
            # The pass that reads the rows reports it, unless it leaves nothing to infer from.
            if not rows:
                raise
            self._has_bad_rows = True
            return None
        return last

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        self._evidence = evidence = [Evidence() for _ in self.names]
        last = self._survey(sample) if evidence else None
        in_file = {mark for each in evidence if each.is_numeric for mark in each.sure_marks}
        given = self._options.decimal_mark
        self._notations = [
            Notation(given) if given else each.notation(in_file, self.delimiter) for each in evidence
        ]
        if last:
            self._check_last_row(last, int(self.sampled.rows) - 1)
        features = {}
        for number, (name, own, notation) in enumerate(
            zip(self.names, evidence, self._notations, strict=True)
        ):
            # A delimiter at the end of each line makes a column without a name or a value.
            if (feature := own.feature(notation)) != Untyped() or name != f"column_{number + 1}":
                features[name] = feature
        self.fractional = {
            name: own.by_mark[notation.marks[0]].fractional
            for name, own, notation in zip(self.names, evidence, self._notations, strict=True)
        }
        return features

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        found = Findings(has_bad_rows=self._has_bad_rows or self._sum_row is not None)
        for name, own, notation in zip(self.names, self._evidence, self._notations, strict=True):
            is_number = name in features and features[name].dtype != tf.string
            if own.has_empty or (is_number and own.has_no_number):
                found.absent.add(name)
            if is_number and own.has_faults(notation):
                found.faulty.add(name)
            if is_number and own.unsure_marks.intersection(notation.doubtful):
                found.ambiguous.add(name)
        return found

    def _check_last_row(self, last: Grid, index: int) -> None:
        """A spreadsheet may end with its sums. A label that other rows have too is just data."""
        label = last.columns[0][-1].as_py() or ""
        if not index or not _TOTAL.fullmatch(label):
            return
        numeric = [number for number, each in enumerate(self._evidence) if number and each.is_numeric]

        def numbers(grid: Grid) -> np.ndarray:
            """A row for each column: 1 where the first has the label, and then the numeric ones."""
            table = np.zeros((1 + len(numeric), grid.rows))
            table[0] = flags(pc.equal(grid.columns[0], label).fill_null(False))
            for row, number in zip(table[1:], numeric, strict=True):
                leaf = self._leaf(grid, number, tf.float64)
                row[leaf.present] = np.nan_to_num(flags(leaf.values))
            return table

        sums, counts = sum(
            np.stack([each.sum(1), (each != 0).sum(1)]) for each in self.grids([0, *numeric], numbers)
        )  # type: ignore[misc]
        if sums[0] > 1:
            return
        # To within the rounding of the figures that a spreadsheet shows.
        totals = zip(numbers(last)[1:, -1], sums[1:], counts[1:], strict=True)
        if any(count > 2 and math.isclose(own, total - own, rel_tol=1e-3) for own, total, count in totals):
            self._sum_row = index
        else:
            warn(f"{self.where(index)} starts with {quote(label)}. If it is a sum and no record, remove it.")

    def _leaf(self, grid: Grid, number: int, dtype: tf.DType) -> Leaf:
        notation = self._notations[number] if self._notations else Notation(self._options.decimal_mark or ".")
        return cells.leaf_for(grid.columns[number], dtype, notation, self._missing)

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        uses, first = Counter(self.names), self.first_index
        positions = {name: number for number, name in enumerate(self.names) if name in wanted}

        def leaves(grid: Grid) -> tuple[int, dict[str, Leaf], Problems]:
            found = {
                key: refused(grid.rows, NAMED_TWICE)
                if uses[key] > 1
                else self._leaf(grid, number, wanted[key].dtype)
                for key, number in positions.items()
            }
            return grid.rows, found, dict(grid.problems)

        for rows, found, problems in self.grids(list(positions.values()), leaves) if uses else ():
            if self._sum_row is not None and first <= self._sum_row < first + rows:
                problems[self._sum_row - first] = _SUM_ROW
            yield Piece(np.arange(first, first + rows), found, problems)
            first += rows
