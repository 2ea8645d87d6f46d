"""Tables that state their types: Parquet, Arrow files and streams, and data in memory."""

import io
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from tfgraph import storage
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources import blocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.source import not_indexed
from tfgraph.sources.tables import media
from tfgraph.sources.tables.leaves import Path, Untyped, leaf_of, paths_of, refused
from tfgraph.sources.tables.part import Part, Piece

_BUFFER_BYTES = 2**20
# One `take` costs as much as slicing this many rows.
_FEWEST_TAKEN = 16


class _RemoteFile(io.RawIOBase):
    """pyarrow has file systems of its own, but TensorFlow's are the ones that tfgraph promises."""

    def __init__(self, file: tf.io.gfile.GFile) -> None:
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
        with tf.io.gfile.GFile(path, "rb") as remote:
            yield pa.PythonFile(_RemoteFile(remote), "r")
    else:
        with pa.OSFile(os.fsencode(path)) as local:
            yield local


class TypedPart(Part):
    is_typed = True

    def __init__(self, data_file: DataFile | None, limits: Limits) -> None:
        super().__init__(data_file)
        self._limits = limits

    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _read(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """With at least those columns."""

    @cached_property
    def _names_and_paths(self) -> tuple[list[str], dict[str, Path]]:
        schema = self._schema()
        return schema.names, paths_of(schema, self._limits)

    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        return {key: path.feature for key, path in self._names_and_paths[1].items()}

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        names, first = self._names_and_paths[0], 0
        for batch in self._read([names[column] for column in self._columns(wanted)]):
            for start in range(0, len(batch), blocks.BLOCK_ROWS):
                rows = batch.slice(start, blocks.BLOCK_ROWS)
                count = min(blocks.BLOCK_ROWS, len(batch) - start)
                yield self._piece(rows, np.arange(first, first + count), wanted)
                first += count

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


class ParquetPart(TypedPart):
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

    def _read(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with opened(self.path) as file:
            # Without a buffer's size, it would hold a whole row group, which may be the whole file.
            table = pq.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            row_bytes = max((each.total_byte_size / max(each.num_rows, 1) for each in groups), default=1)
            rows = int(min(max(blocks.BLOCK_BYTES / 4 / max(row_bytes, 1), 1), blocks.BLOCK_ROWS))
            # One at a time, since the reader keeps what it has read of earlier ones.
            for group in range(table.num_row_groups):
                yield from table.iter_batches(rows, [group], names)


def _ipc_batches(file: pa.NativeFile) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    is_file = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else iter(reader)


class ArrowPart(TypedPart):
    kind = "Arrow"

    def _schema(self) -> pa.Schema:
        with opened(self.path) as file:
            return _ipc_batches(file)[0]

    def _read(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with opened(self.path) as file:
            for batch in _ipc_batches(file)[1]:
                # Nothing else checks the offsets that a damaged file gives.
                batch.select(names).validate(full=True)
                yield batch

    def _mapped(self) -> list[pa.RecordBatch] | str:
        """This reads only the headers."""
        if storage.is_remote(self.path):
            return "is on a remote file system"
        with pa.memory_map(os.fsencode(self.path)) as file:
            mapped = file.read_buffer()
        found = []
        for batch in _ipc_batches(pa.BufferReader(mapped))[1]:
            buffers = [each for column in batch.columns for each in column.buffers() if each and each.size]
            if any(not 0 <= each.address - mapped.address < mapped.size for each in buffers):
                return "is compressed"
            found.append(batch)
        return found

    def absent_keys(self) -> set[str]:
        found = self._mapped()
        return set() if isinstance(found, str) else _with_nulls(found)

    @cached_property
    def _batches(self) -> list[pa.RecordBatch]:
        found = self._mapped()
        if isinstance(found, str):
            raise not_indexed(f"{self.name} {found}")
        for batch in found:
            batch.validate(full=True)
        return found

    def count(self) -> int:
        return sum(map(len, self._batches))

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        return self._piece(_rows_at(self._batches, indexes, self._columns(wanted)), indexes, wanted)


def _rows_at(batches: list[pa.RecordBatch], indexes: np.ndarray, columns: list[int]) -> pa.RecordBatch:
    """Taking from a table of the batches would first join them all."""
    starts = np.cumsum([0, *map(len, batches)])
    bounds, found = np.searchsorted(indexes, starts).tolist(), [batches[0].select(columns).slice(0, 0)]
    for number, (start, stop) in enumerate(pairwise(bounds)):
        if start < stop:
            batch, within = batches[number].select(columns), indexes[start:stop] - starts[number]
            is_few = stop - start < _FEWEST_TAKEN
            found += [batch.slice(each, 1) for each in within.tolist()] if is_few else [batch.take(within)]
    return pa.concat_batches(found)


def _with_nulls(batches: list[pa.RecordBatch]) -> set[str]:
    return {
        name
        for batch in batches
        for name, each in zip(batch.column_names, batch.columns, strict=True)
        if each.null_count
    }


class MemoryPart(TypedPart):
    kind = "a table in memory"

    def __init__(self, table: pa.Table, problems: Mapping[str, str], limits: Limits) -> None:
        """`problems` has the cause for each column that Arrow could not hold."""
        super().__init__(None, limits)
        self.table, self._problems = table, problems
        self._names_and_paths[1].update({key: Path(0, (), Untyped(), each) for key, each in problems.items()})

    def _schema(self) -> pa.Schema:
        return self.table.schema

    def absent_keys(self) -> set[str]:
        return _with_nulls(self.table.to_batches())

    def _read(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        return iter(self.table.to_batches())

    def count(self) -> int:
        return len(self.table)

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        return self._piece(_rows_at(self.table.to_batches(), indexes, self._columns(wanted)), indexes, wanted)
