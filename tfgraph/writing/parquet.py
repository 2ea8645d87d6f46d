"""Columns as Parquet shards."""

import io
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column
from tfgraph.schema import Feature
from tfgraph.sources.tables.conform import carried_dtype
from tfgraph.sources.tables.times import field_for
from tfgraph.sources.tables.typed import opened

_GROUP_BYTES = 2**25


def _values(flat: np.ndarray, dtype: tf.DType, is_text: bool) -> pa.Array:
    if dtype != tf.string:
        return pa.array(flat.astype(carried_dtype(dtype).as_numpy_dtype, copy=False))
    strings = pa.array(flat, pa.large_binary())
    return strings.cast(pa.large_string()) if is_text else strings


def _array(column: Column, feature: Feature, is_text: bool) -> pa.Array:
    array, sizes = _values(column.values.reshape(-1), feature.dtype, is_text), column.values.shape
    levels = [*column.splits, *(np.arange(np.prod(sizes[:n]) + 1) * sizes[n] for n in range(1, len(sizes)))]
    for axis, splits in reversed(list(enumerate(levels))):
        # pyarrow cannot read a list of a fixed size back if it is null.
        if feature.shape[axis] and not feature.optional:
            array = pa.FixedSizeListArray.from_arrays(array, feature.shape[axis])
        else:
            array = pa.LargeListArray.from_arrays(splits, array)
    if column.present is None:
        return array
    return array.take(pa.array(np.arange(len(array)), mask=~column.present))


class TableEncoder:
    """Strings are text, until one shows that its column holds other bytes."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self._texts = {key for key, each in features.items() if each.dtype == tf.string}

    def __call__(self, columns: Mapping[str, Column], rows: int) -> pa.Table:
        arrays = {}
        for key, column in columns.items():
            try:
                arrays[key] = _array(column, self._features[key], key in self._texts)
            except pa.ArrowInvalid:
                self._texts.remove(key)
                arrays[key] = _array(column, self._features[key], False)
        fields = [field_for(key, each.type, self._features[key].unit) for key, each in arrays.items()]
        return pa.table(arrays, pa.schema(fields))

    def merge(self, later: "TableEncoder") -> None:
        """The tables show all that it has seen."""

    def finish(self) -> None:
        """A table holds every value as it is."""


class ParquetShards:
    """A column that is binary in one table is so in all the shards."""

    def __init__(self) -> None:
        self._waiting: list[pa.Table] = []
        self._schema: pa.Schema | None = None
        self._schemas: dict[str, pa.Schema] = {}
        self._path, self._files = "", ExitStack()
        self._writer: pq.ParquetWriter | None = None

    def begin(self, path: str) -> None:
        self._path = path

    def add(self, table: pa.Table) -> int:
        """Gives the bytes that this added."""
        self._waiting.append(table)
        if self._schema is None or self._schema != table.schema:
            fields = zip(self._schema or table.schema, table.schema, strict=True)
            self._schema = pa.schema(old if "large_binary" in str(old.type) else new for old, new in fields)
        if sum(each.nbytes for each in self._waiting) >= _GROUP_BYTES:
            self._flush()
        return int(table.nbytes)

    def _flush(self) -> None:
        table, self._waiting = pa.concat_tables([each.cast(self._schema) for each in self._waiting]), []
        if self._writer is None or self._writer.schema != self._schema:
            self._open(self._path)
        assert self._writer is not None
        self._writer.write_table(table)

    def _open(self, path: str) -> None:
        """Whatever the file holds already is written again, with the types as they are now."""
        self.close()
        earlier = storage.hidden_sibling(path)
        if path in self._schemas:
            tf.io.gfile.rename(path, earlier)
        file = self._files.enter_context(storage.appending(path))
        self._writer = self._files.enter_context(
            pq.ParquetWriter(_Sink(file), self._schema, write_page_checksum=True)
        )
        if path in self._schemas:
            with opened(earlier) as old:
                table = pq.ParquetFile(old)
                for group in range(table.num_row_groups):
                    self._writer.write_table(table.read_row_group(group).cast(self._schema))
            storage.remove(earlier)
        self._schemas[path] = self._schema

    def end(self) -> None:
        if self._waiting:
            self._flush()
        self.close()

    def finish(self) -> None:
        for path in [path for path, schema in self._schemas.items() if schema != self._schema]:
            self._open(path)
        self.close()

    def close(self) -> None:
        self._writer = None
        self._files.close()


class _Sink(io.RawIOBase):
    """A file as pyarrow needs it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(bytes(data))
        return len(data)
