"""Arrow files and streams."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa

from tfgraph import storage
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources import blocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.reader import Range, not_indexed
from tfgraph.sources.tables.ipc import Offsets
from tfgraph.sources.tables.leaves import Piece
from tfgraph.sources.tables.reader import Findings
from tfgraph.sources.tables.typed import TypedReader, opened, ranges_between, rows_at, rows_within


def _ipc_batches(file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)


class ArrowReader(TypedReader):
    kind = "Arrow"
    data_file: DataFile

    def __init__(self, data_file: DataFile, limits: Limits) -> None:
        super().__init__(data_file, limits)
        self._held_columns: dict[int, list[pa.RecordBatch]] = {}

    def _schema(self) -> pa.Schema:
        with opened(self.path) as file:
            return _ipc_batches(file)[0]

    def _read(self, columns: list[int], rows: Callable[[], int] = int) -> Iterator[pa.RecordBatch]:
        with opened(self.path) as file:
            for whole in _ipc_batches(file)[1]:
                # Nothing else checks the offsets that a damaged file gives.
                (batch := whole.select(columns)).validate(full=True)
                yield batch

    @cached_property
    def _offsets(self) -> Offsets:
        with opened(self.path) as file:
            return Offsets(file, self._schema())

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        paths = self._names_and_paths[1]
        columns = [] if storage.is_remote(self.path) else self._offsets.columns
        with_nulls = {number for number, each in enumerate(columns) if each.nulls.any()}
        own = {key: path for key, path in paths.items() if key in features}
        absent = {key for key, path in own.items() if path.column in with_nulls}
        # The headers do not say in which rows the other nulls lie.
        unsure = {
            key: features[key]
            for key, path in own.items()
            if key not in absent
            and not path.feature.shape
            and columns
            and columns[path.column].has_nulls(path.fields)
        }
        return Findings(absent | self._found_absent(unsure))

    def count(self) -> int:
        if (
            obstacle := "is on a remote file system"
            if storage.is_remote(self.path)
            else self._offsets.obstacle
        ):
            raise not_indexed(f"{self.name} {obstacle}")
        return int(self._offsets.starts[-1])

    def ranges(self, size: int) -> list[Range]:
        count = self.index(checks=False)[0]
        return ranges_between([*range(0, count, max(size * count // self.data_file.size, 1)), count])

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        if not self.within:
            return super().pieces(wanted)
        start, stop = self.within.start, self.within.stop or self.count()
        rows = min(rows_within(self.data_file.size / self.count()), blocks.BLOCK_ROWS)
        return (
            self.take(np.arange(each, min(each + rows, stop)), wanted) for each in range(start, stop, rows)
        )

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        arrays = {}
        with opened(self.path) as file:
            for column in self._columns(wanted):
                if self._offsets.columns[column].is_encoded:
                    array = rows_at(self._held(column), indexes, [0]).column(0)
                else:
                    array = self._offsets.take(file, column, indexes)
                arrays[self._names_and_paths[0][column]] = array
        return self._piece(pa.record_batch(arrays), indexes, wanted)

    def _held(self, column: int) -> list[pa.RecordBatch]:
        """A column with a dictionary or with runs takes a few bytes for each row, so it stays in memory."""
        if column not in self._held_columns:
            # Without a copy, it would keep the other columns of its batch.
            self._held_columns[column] = [pa.concat_batches([each]) for each in self._read([column])]
        return self._held_columns[column]
