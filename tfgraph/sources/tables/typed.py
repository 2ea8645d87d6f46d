"""Tables that state their types: Parquet, Arrow files and streams, and data in memory."""

import io
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfgraph import storage
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources import blocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.reader import not_indexed
from tfgraph.sources.tables import media
from tfgraph.sources.tables.ipc import Offsets
from tfgraph.sources.tables.leaves import Path, Piece, Untyped, leaf_of, paths_of, refused
from tfgraph.sources.tables.reader import TableReader
from tfgraph.sources.tables.rows import expanded_bytes

_BUFFER_BYTES = 2**20
# One `take` costs as much as slicing this many rows.
_FEWEST_TAKEN = 16
# A file's first piece is small, so that it comes quickly. Each later one has up to so many times more rows.
_FIRST_ROWS, _GROWTH = 4096, 8
# Parquet's encodings in which a few bytes may stand for a long string.
_SHARING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}


class _RemoteFile(io.RawIOBase):
    """pyarrow has file systems of its own, but TensorFlow's and fsspec's are the ones that tfgraph promises."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return bytes(self._file.read(size))

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())


@contextmanager
def opened(path: str) -> Iterator[pa.NativeFile]:
    if storage.is_remote(path):
        with storage.reading(path, reads_ahead=False) as remote:
            yield pa.PythonFile(_RemoteFile(remote), "r")
    else:
        with pa.OSFile(os.fsencode(path)) as local:
            yield local


def _rows_within(row_bytes: float) -> int:
    """They fill half a block, so that rows which are somewhat larger still fit."""
    return max(int(blocks.BLOCK_BYTES / 2 / max(row_bytes, 1)), 1)


def _joined(batches: Iterator[pa.RecordBatch], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
    """Joins small batches, up to `rows` and half a block's bytes."""

    def together(some: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
        # Their dictionaries may not fit into one.
        with suppress(pa.ArrowException):
            return [pa.concat_batches(some)] if some[1:] else some
        return some

    waiting, count, size = list[pa.RecordBatch](), 0, 0
    try:
        for batch in batches:
            own = batch.get_total_buffer_size()
            if count + len(batch) > rows() or size + own > blocks.BLOCK_BYTES / 2:
                yield from together(waiting)
                waiting, count, size = [], 0, 0
            waiting.append(batch)
            count, size = count + len(batch), size + own
            if 2 * count > rows():
                yield from together(waiting)
                waiting, count, size = [], 0, 0
    except Exception:
        # The rows before the damage are good.
        yield from together(waiting)
        raise
    yield from together(waiting)


class TypedReader(TableReader):
    is_typed = True

    def __init__(self, data_file: DataFile | None, limits: Limits) -> None:
        super().__init__(data_file)
        self._limits = limits

    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        """Those columns. `rows` says how many the next batch should have, where there is a choice."""

    @cached_property
    def _names_and_paths(self) -> tuple[list[str], dict[str, Path]]:
        schema = self._schema()
        return schema.names, paths_of(schema, self._limits)

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        return {key: path.feature for key, path in self._names_and_paths[1].items()}

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        first, rows = 0, min(_FIRST_ROWS, blocks.BLOCK_ROWS)
        batches = _joined(self._read(self._columns(wanted), lambda: rows), lambda: rows)
        for batch in batches:
            start = 0
            while count := min(rows, len(batch) - start):
                piece = self._piece(batch.slice(start, count), np.arange(first, first + count), wanted)
                size = sum(expanded_bytes(each.values) for each in piece.leaves.values())
                rows = min(_GROWTH * rows, blocks.BLOCK_ROWS, _rows_within(size / count))
                if size <= blocks.BLOCK_BYTES or count == 1:
                    yield piece
                    first, start = first + count, start + count

    def _piece(self, batch: pa.RecordBatch, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        (names, paths), leaves = self._names_and_paths, {}
        for key in media.with_paths(wanted).keys() & paths.keys():
            path = paths[key]
            if path.problem:
                leaves[key] = refused(len(indexes), path.problem)
            else:
                leaves[key] = leaf_of(batch.column(names[path.column]), path.fields)
                leaves[key].unit = path.feature.unit if isinstance(path.feature, Feature) else None
        return Piece(indexes, media.checked(leaves, wanted), {})

    def _columns(self, wanted: Mapping[str, Feature]) -> list[int]:
        paths = self._names_and_paths[1]
        keys = media.with_paths(wanted).keys() & paths.keys()
        return sorted({paths[key].column for key in keys if not paths[key].problem})


class ParquetReader(TypedReader):
    kind = "Parquet"

    def _schema(self) -> pa.Schema:
        with opened(self.path) as file:
            return pq.read_schema(file)

    def absent_keys(self) -> set[str]:
        with opened(self.path) as file:
            metadata = pq.read_metadata(file)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = (group.column(number) for group in groups for number in range(group.num_columns))
        # The path of a list's values has more names than its key, so only plain columns match.
        return {each.path_in_schema for each in chunks if each.statistics and each.statistics.null_count}

    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        names = [self._names_and_paths[0][each] for each in columns]
        with opened(self.path) as file:
            whole = pq.ParquetFile(file)
            leaves = [n for n, path in enumerate(whole.reader.column_paths) if path[0] in names]
            # One group at a time, since a reader keeps what it has read of earlier ones.
            for number in range(whole.num_row_groups):
                group = whole.metadata.row_group(number)
                chunks = {each: group.column(each) for each in leaves}
                shared = {n for n, each in chunks.items() if _shares_strings(each)}
                kept = {each for each in shared if _fits_dictionary(chunks[each])}
                # Without a buffer's size, it would hold a whole row group, which may be the whole file.
                reader = pq.ParquetFile(
                    file,
                    metadata=whole.metadata,
                    read_dictionary=sorted(kept),
                    buffer_size=_BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                ).reader
                size = sum(each.total_uncompressed_size for each in chunks.values())
                most = _rows_within(size / max(group.num_rows, 1))
                # Only reading them shows how large the other shared strings are.
                count = min(rows(), most, _GROWTH if shared - kept else most)
                for batch in reader.iter_batches(count, [number], leaves):
                    yield batch
                    count = min(rows(), most, _GROWTH * count)
                    reader.set_batch_size(count)


def _shares_strings(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and not _SHARING.isdisjoint(chunk.encodings)


def _fits_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """pyarrow gathers all a chunk's strings in the dictionary, and copies that for each batch."""
    is_small = chunk.total_uncompressed_size - 4 * chunk.num_values <= blocks.BLOCK_BYTES / 4
    return is_small and not any(each.startswith("DELTA") for each in chunk.encodings)


def _ipc_batches(file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)


class ArrowReader(TypedReader):
    kind = "Arrow"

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

    def absent_keys(self) -> set[str]:
        columns = [] if storage.is_remote(self.path) else self._offsets.columns
        return {
            name for name, each in zip(self._names_and_paths[0], columns, strict=False) if each.nulls.any()
        }

    def count(self) -> int:
        if (
            obstacle := "is on a remote file system"
            if storage.is_remote(self.path)
            else self._offsets.obstacle
        ):
            raise not_indexed(f"{self.name} {obstacle}")
        return int(self._offsets.starts[-1])

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        arrays = {}
        with opened(self.path) as file:
            for column in self._columns(wanted):
                if self._offsets.columns[column].has_dictionary:
                    array = _rows_at(self._held(column), indexes, [0]).column(0)
                else:
                    array = self._offsets.take(file, column, indexes)
                arrays[self._names_and_paths[0][column]] = array
        return self._piece(pa.record_batch(arrays), indexes, wanted)

    def _held(self, column: int) -> list[pa.RecordBatch]:
        """A column with a dictionary takes a few bytes for each row, so it stays in memory."""
        if column not in self._held_columns:
            # Without a copy, it would keep the other columns of its batch.
            self._held_columns[column] = [pa.concat_batches([each]) for each in self._read([column])]
        return self._held_columns[column]


def _rows_at(batches: list[pa.RecordBatch], indexes: np.ndarray, columns: list[int]) -> pa.RecordBatch:
    """Taking from a table of the batches would first join them all."""
    starts = np.cumsum([0, *map(len, batches)])
    bounds, found = np.searchsorted(indexes, starts).tolist(), [batches[0].select(columns).slice(0, 0)]
    for number, (start, stop) in enumerate(pairwise(bounds)):
        if start < stop:
            batch, within = batches[number].select(columns), indexes[start:stop] - starts[number]
            # pyarrow cannot take views.
            with suppress(pa.ArrowNotImplementedError):
                if stop - start >= _FEWEST_TAKEN:
                    found.append(batch.take(within))
                    continue
            found += [batch.slice(each, 1) for each in within.tolist()]
    return pa.concat_batches(found)


class MemoryReader(TypedReader):
    kind = "a table in memory"

    def __init__(self, table: pa.Table, problems: Mapping[str, str], limits: Limits) -> None:
        """`problems` has the cause for each column that Arrow could not hold."""
        super().__init__(None, limits)
        self.table, self.problems = table, problems
        self._names_and_paths[1].update({key: Path(0, (), Untyped(), each) for key, each in problems.items()})

    def _schema(self) -> pa.Schema:
        return self.table.schema

    def absent_keys(self) -> set[str]:
        return {
            name
            for name, each in zip(self.table.column_names, self.table.columns, strict=True)
            if each.null_count
        }

    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        return (each.select(columns) for each in self.table.to_batches())

    def count(self) -> int:
        return len(self.table)

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        return self._piece(_rows_at(self.table.to_batches(), indexes, self._columns(wanted)), indexes, wanted)
