"""A sheet of an Excel workbook. It is read once, and its cells stay in memory."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, Error, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import opened
from tfgraph.sources.reader import Reader
from tfgraph.sources.table_options import TableOptions
from tfgraph.sources.tables.delimited.dialect import Row
from tfgraph.sources.tables.delimited.grid import Grid, GridReader, Result
from tfgraph.sources.tables.delimited.header import FIRST_ROWS, header_of
from tfgraph.sources.tables.leaves import Leaf, Untyped, leaf_of
from tfgraph.sources.tables.reader import Sample

try:
    import openpyxl
except ImportError:
    raise Error(
        "Excel files need the extra `excel`. Install it with: pip install openpyxl defusedxml"
    ) from None

# What a cell takes in memory, even an empty one.
_CELL_BYTES = 8
_STORED_TYPES = {
    bool: pa.bool_(),
    datetime.datetime: pa.timestamp("us"),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
}


class _Sheet(NamedTuple):
    names: list[str]
    lines: list[int]  # Each record's row, as Excel numbers it.
    texts: list[pa.Array]
    # By position: the columns of times or of truth values.
    typed: dict[int, pa.Array]


def _text(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


class ExcelReader(GridReader):
    kind = "Excel"

    def __init__(self, data_file: DataFile, options: TableOptions, limits: Limits) -> None:
        super().__init__(data_file)
        self._options, self._limits = options, limits

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence[Reader]
    ) -> Reader:
        return cls(data_file, options, limits)

    def _within_limit(self, size: int) -> None:
        if size > self._limits.member_bytes:
            raise DataError(
                f"{self.name} unpacks to a size {self._limits.exceeded('member_bytes')} Or save it as CSV."
            )

    def _chosen(self, book: Any) -> Any:
        sheets, wanted = {each.title: each for each in book.worksheets}, self._options.sheet
        for each in sheets.values():
            # Some writers state a wrong size.
            each.reset_dimensions()
        if wanted is None:
            shown = [each for each in sheets.values() if each.sheet_state == "visible"]
            filled = [each for each in shown if any(not all(map(_is_blank, row)) for row in each.values)]
            if filled[1:]:
                names = quote_all(each.title for each in filled)
                raise DataError(f"{self.name} has the sheets {names}. Choose one with sheet= (--sheet).")
            return (filled or book.worksheets)[0]
        if wanted not in sheets and wanted not in range(len(sheets)):
            raise DataError(
                f"{self.name} has no sheet {quote(str(wanted))}. Give sheet= one of {quote_all(sheets)}."
            )
        return sheets[wanted] if isinstance(wanted, str) else book.worksheets[wanted]

    def _rows(self) -> dict[int, Sequence[object]]:
        """Those that are not blank, by their numbers."""
        assert self.data_file is not None
        self._within_limit(self.data_file.size)
        with opened(self.path, self.data_file.compression) as file:
            data = io.BytesIO(file.read(self._limits.member_bytes))
        self._within_limit(sum(each.file_size for each in zipfile.ZipFile(data).infolist()))
        sheet = self._chosen(openpyxl.load_workbook(data, read_only=True, data_only=True))
        rows, width, uncomputed = dict[int, Sequence[object]](), 0, set[str]()
        for line, cells in enumerate(sheet.rows, 1):
            self._within_limit(_CELL_BYTES * (len(rows) + 1) * (width := max(width, len(cells))))
            uncomputed |= {
                each.coordinate
                for each in cells
                if each.value is None and hasattr(each, "row") and each.data_type == "n"
            }
            if line > self._options.skip_rows and not all(_is_blank(each.value) for each in cells):
                rows[line] = [each.value for each in cells]
        if uncomputed:
            self._refuse_formulas(openpyxl.load_workbook(data, read_only=True)[sheet.title], uncomputed)
        return rows

    def _refuse_formulas(self, sheet: Any, empty: set[str]) -> None:
        """A program may write a formula without its result."""
        sheet.reset_dimensions()
        for cell in (each for cells in sheet.rows for each in cells if each.data_type == "f"):
            if cell.coordinate in empty:
                raise DataError(
                    f"{self.name}, cell {cell.coordinate}: its formula was never computed. Open the file in a "
                    "spreadsheet program, and save it."
                )

    @cached_property
    def _sheet(self) -> _Sheet:
        try:
            with warnings.catch_warnings():
                # It warns of styles and other parts that hold no cell.
                warnings.filterwarnings("ignore", module="openpyxl")
                rows = self._rows()
        except (Error, OSError, MemoryError):
            raise
        except Exception as error:
            raise OSError(storage.reason(error)) from None
        # A table may start in any column.
        used = sorted(
            {number for row in rows.values() for number, each in enumerate(row) if not _is_blank(each)}
        )
        rows = {line: [row[n] if n < len(row) else None for n in used] for line, row in rows.items()}
        first = [Row(line, b"", list(map(_text, rows[line]))) for line in list(rows)[:FIRST_ROWS]]
        names, header = header_of(first, f"{self.name}, row", self._options)
        if len(names) != len(used):
            raise DataError(
                f"{self.name} has {len(used)} columns, but names= has {len(names)}. Give each a name."
            )
        lines = [line for line in rows if header is None or line > header.line]
        texts, typed = [], {}
        for number in range(len(used)):
            values = [rows[line][number] for line in lines]
            texts.append(pa.array([_text(each) or None for each in values], pa.string()))
            kinds = {type(each) for each in values if each is not None}
            if len(kinds) == 1 and (stored := _STORED_TYPES.get(kinds.pop())):
                typed[number] = pa.array(values, stored)
        return _Sheet(names, lines, texts, typed)

    @property
    def names(self) -> list[str]:
        return self._sheet.names

    @property
    def delimiter(self) -> str:
        """Its numbers become text with decimal points, as in a file with commas."""
        return ","

    def where(self, index: int) -> str:
        return f"{self.name}, row {self._sheet.lines[index]}"

    def grids(self, columns: Sequence[int], then: Callable[[Grid], Result]) -> Iterator[Result]:
        yield then(Grid(len(self._sheet.lines), {each: self._sheet.texts[each] for each in columns}, {}))

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        found = super().features(sample)
        for number, values in self._sheet.typed.items():
            found[self.names[number]] = (
                Feature(tf.bool) if values.type == pa.bool_() else Feature(tf.int64, unit="us")
            )
        return found

    def _leaf(self, grid: Grid, number: int, dtype: tf.DType) -> Leaf:
        if number not in self._sheet.typed or dtype == tf.string:
            return super()._leaf(grid, number, dtype)
        leaf = leaf_of(self._sheet.typed[number])
        leaf.unit = getattr(leaf.values.type, "unit", None)
        return leaf
