"""What the tables that state their types share, and the one in memory."""

import io
import json
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from tfgraph import storage
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Whole, keys_under
from tfgraph.sources import blocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.reader import Range
from tfgraph.sources.table_options import SAMPLE_BYTES
from tfgraph.sources.tables import media
from tfgraph.sources.tables.leaves import Path, Piece, Untyped, leaf_of, paths_of, refused
from tfgraph.sources.tables.reader import Findings, Sample, TableReader
from tfgraph.sources.tables.rows import expanded_bytes
from tfgraph.sources.tables.whole import whole_leaf

# One `take` costs as much as slicing this many rows.
_FEWEST_TAKEN = 16
# A file's first piece is small, so that it comes quickly. Each later one has up to so many times more rows.
_FIRST_ROWS, GROWTH = 4096, 8
# pandas stores an index without a name so. It is no data.
_UNNAMED_INDEX = re.compile(r"__index_level_[0-9]+__")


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


def rows_within(row_bytes: float) -> int:
    """They fill less than a block, so that somewhat larger rows still fit. A power of two suits most batches."""
    return 1 << (max(int(0.9 * blocks.BLOCK_BYTES / max(row_bytes, 1)), 1).bit_length() - 1)


def ranges_between(bounds: Iterable[int]) -> list[Range]:
    """Of rows. The bounds may repeat."""
    return [Range(start, stop, stop - start, start) for start, stop in pairwise(sorted(set(bounds)))]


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


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
    """By key, those of each Hugging Face ClassLabel."""

    def within(described: object, key: str) -> Iterator[tuple[str, list[str]]]:
        if isinstance(described, list):
            for each in described:
                yield from within(each, key)
        elif isinstance(described, dict):
            if described.get("_type") == "ClassLabel":
                yield key, list(map(str, described["names"]))
            elif isinstance(described.get("_type"), str):
                yield from within(described.get("feature"), key)
            else:
                for name, each in described.items():
                    yield from within(each, f"{key}.{name}" if key else name)

    with suppress(LookupError, TypeError, ValueError, RecursionError):
        return dict(within(json.loads(schema.metadata[b"huggingface"])["info"]["features"], ""))
    return {}


class TypedReader(TableReader):
    is_typed = True
    # By column: each row's JSON text, where that is truer than what Arrow holds.
    texts: Mapping[str, pa.Array] = {}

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
        return self._described(self._schema())

    def _described(self, schema: pa.Schema) -> tuple[list[str], dict[str, Path]]:
        self.class_names = class_names_in(schema)
        return schema.names, paths_of(schema, self._limits)

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        paths = self._names_and_paths[1]
        return {key: path.feature for key, path in paths.items() if not _UNNAMED_INDEX.fullmatch(key)}

    def _found_absent(self, unsure: Mapping[str, Feature]) -> set[str]:
        """Reads those features, of which the file does not say whether some row lacks them."""
        found, size = set[str](), 0
        for piece in self.pieces(unsure) if unsure else ():
            found |= {key for key, leaf in piece.leaves.items() if not (leaf.present.all() or leaf.problems)}
            size += sum(each.stored.nbytes for each in piece.leaves.values())
            if len(found) == len(unsure) or size > SAMPLE_BYTES:
                break
        return found

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        first, rows = self.first_index, min(_FIRST_ROWS, blocks.BLOCK_ROWS)
        batches = _joined(self._read(self._columns(wanted), lambda: rows), lambda: rows)
        for batch in batches:
            start = 0
            while count := min(rows, len(batch) - start):
                piece = self._piece(batch.slice(start, count), np.arange(first, first + count), wanted)
                size = sum(expanded_bytes(each.stored) for each in piece.leaves.values())
                rows = min(GROWTH * rows, blocks.BLOCK_ROWS, rows_within(size / count))
                if size <= blocks.BLOCK_BYTES or count == 1:
                    yield piece
                    first, start = first + count, start + count

    def _piece(self, batch: pa.RecordBatch, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        names, leaves = self._names_and_paths[0], {}
        for key, path in self._paths_to(wanted).items():
            if isinstance(wanted.get(key), Whole) and key in self.texts:
                leaves[key] = leaf_of(self.texts[key].take(indexes))
            elif path.problem:
                leaves[key] = refused(len(indexes), path.problem)
            elif isinstance(wanted.get(key), Whole):
                leaves[key] = whole_leaf(batch.column(names[path.column]), names[path.column], key)
            else:
                leaves[key] = leaf_of(batch.column(names[path.column]), path.fields)
                leaves[key].unit = path.feature.unit if isinstance(path.feature, Feature) else None
        return Piece(indexes, media.checked(leaves, wanted), {})

    def _columns(self, wanted: Mapping[str, Feature]) -> list[int]:
        return sorted({each.column for each in self._paths_to(wanted).values() if not each.problem})

    def _paths_to(self, wanted: Mapping[str, Feature]) -> dict[str, Path]:
        """For a column that is wanted whole, the path to its first leaf."""
        paths = self._names_and_paths[1]
        wholes = {key: keys_under(key, paths) for key, each in wanted.items() if isinstance(each, Whole)}
        found = {key: paths[key] for key in media.with_paths(wanted).keys() & paths.keys()}
        return {key: paths[own[0]] for key, own in wholes.items() if own} | found


def rows_at(batches: list[pa.RecordBatch], indexes: np.ndarray, columns: list[int]) -> pa.RecordBatch:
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
        self.table, self.problems, self.fewest_records = table, problems, len(table)
        self._names_and_paths[1].update({key: Path(0, (), Untyped(), each) for key, each in problems.items()})

    def _schema(self) -> pa.Schema:
        return self.table.schema

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        paths = self._names_and_paths[1]
        own = {key: self.table.column(paths[key].column) for key in paths.keys() & features.keys()}
        absent = {key for key, each in own.items() if each.null_count}
        # The nulls of a struct's fields, of a dictionary's entries and of runs lie deeper.
        unsure = (
            key for key, each in own.items() if each.type.num_fields or pa.types.is_dictionary(each.type)
        )
        scalars = {key: features[key] for key in unsure if key not in absent and not features[key].shape}
        return Findings(absent | self._found_absent(scalars))

    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        return (each.select(columns) for each in self.table.to_batches())

    def count(self) -> int:
        return len(self.table)

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        return self._piece(rows_at(self.table.to_batches(), indexes, self._columns(wanted)), indexes, wanted)
