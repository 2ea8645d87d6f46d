"""Parquet files."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfgraph.schema import Feature
from tfgraph.sources import blocks
from tfgraph.sources.reader import Range
from tfgraph.sources.tables.leaves import LEAVE_OUT, Path, flags, leaf_of, paths_of
from tfgraph.sources.tables.reader import Findings
from tfgraph.sources.tables.typed import GROWTH, TypedReader, opened, ranges_between, rows_within
from tfgraph.times import NANOSECONDS_REACH

_BUFFER_BYTES = 2**20
# Parquet's encodings in which a few bytes may stand for a long string.
_SHARING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}
# A range within a row group must decode the rows before it. So only a group of several times a range's size is cut,
# and into few ranges.
_RANGES_IN_A_CUT, _MOST_CUTS = 4, 16


class ParquetReader(TypedReader):
    kind = "Parquet"
    # That of its INT96 times, which Spark and Hive write.
    _old_time_unit = "ns"

    def _file(self, file: pa.NativeFile, unit: str | None = None, **options: object) -> pq.ParquetFile:
        # Without a buffer's size, it would hold a whole row group, which may be the whole file.
        return pq.ParquetFile(
            file,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=unit or self._old_time_unit,
            **options,
        )

    def _old_times(self, file: pa.NativeFile, leaf: int, unit: str) -> Iterator[np.ndarray]:
        reader = self._file(file, unit).reader
        for group in range(reader.num_row_groups):
            for batch in reader.iter_batches(blocks.BLOCK_ROWS, [group], [leaf], use_threads=False):
                (path,) = paths_of(batch.schema, self._limits).values()
                yield flags(leaf_of(batch.column(0), path.fields).values.drop_null().view(pa.int64()))

    def _schema(self) -> pa.Schema:
        """INT96 comes in nanoseconds unless those cannot reach a time, such as 9999-12-31. Only reading shows that."""
        with opened(self.path) as file:
            whole = self._file(file)
            old = [n for n, each in enumerate(whole.schema) if each.physical_type == "INT96"]
            far = [
                n
                for n in old
                if any((abs(each) > NANOSECONDS_REACH).any() for each in self._old_times(file, n, "us"))
            ]
            if not far:
                return whole.schema_arrow
            self._old_time_unit, self._far_columns = "us", {whole.reader.column_paths[n][0] for n in far}
            self._finer_columns = {
                whole.reader.column_paths[n][0]
                for n in old
                for coarse, fine in zip(
                    self._old_times(file, n, "us"), self._old_times(file, n, "ns"), strict=True
                )
                if (coarse * 1000 != fine).any()
            }
            return self._file(file).schema_arrow

    @cached_property
    def _names_and_paths(self) -> tuple[list[str], dict[str, Path]]:
        self._far_columns = self._finer_columns = set[str]()
        names, paths = self._described(self._schema())
        times = {
            key: names[each.column] for key, each in paths.items() if getattr(each.feature, "unit", None)
        }
        self.finest_units = {key: "us" for key, column in times.items() if column in self._far_columns}
        lost = f"has nanoseconds, which cannot be held beside this file's times before 1677 or after 2262. {LEAVE_OUT}"
        paths |= {
            key: paths[key]._replace(problem=lost)
            for key, column in times.items()
            if column in self._finer_columns
        }
        return names, paths

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        with opened(self.path) as file:
            metadata = pq.read_metadata(file)
        self.fewest_records = metadata.num_rows
        absent, unsure, schema = set(), set(), metadata.schema
        # The path of a list's values has more names than its key, so only plain columns match.
        plain = {
            n: each.path
            for n, each in enumerate(schema)
            if each.path in features and each.max_definition_level
        }
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for number, key in plain.items():
                if not ((stated := group.column(number).statistics) and stated.has_null_count):
                    unsure.add(key)
                elif stated.null_count:
                    absent.add(key)
        absent |= self._found_absent({key: features[key] for key in unsure - absent})
        first = metadata.row_group(0) if metadata.num_rows else None
        chunks = map(first.column, range(first.num_columns)) if first else ()
        return Findings(
            absent,
            shared_bytes={
                each.path_in_schema: each.total_uncompressed_size / max(each.num_values, 1)
                for each in chunks
                if _shares_strings(each) and _fits_dictionary(each)
            },
        )

    def ranges(self, size: int) -> list[Range]:
        with self.worded(), opened(self.path) as file:
            metadata = pq.read_metadata(file)
            rows, bounds, end = max(size * metadata.num_rows // file.size(), 1), [0], 0
        for count in (metadata.row_group(each).num_rows for each in range(metadata.num_row_groups)):
            cuts = min(count // (_RANGES_IN_A_CUT * rows), _MOST_CUTS)
            bounds += [end + count * each // cuts for each in range(cuts)]
            end += count
            if end - bounds[-1] >= rows:
                bounds.append(end)
        return ranges_between([*bounds, end])

    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        names = {self._names_and_paths[0][each] for each in columns}
        with opened(self.path) as file:
            whole = self._file(file)
            leaves = [n for n, path in enumerate(whole.reader.column_paths) if path[0] in names]
            readers: dict[frozenset[int], pq.ParquetReader] = {}
            start, end = self.first_index, 0
            stop = (self.within and self.within.stop) or whole.metadata.num_rows
            # One group at a time, since a reader keeps what it has read of earlier ones.
            for number in range(whole.num_row_groups):
                group = whole.metadata.row_group(number)
                row, end = end, end + group.num_rows
                if self.within and end <= start:
                    continue
                chunks = {each: group.column(each) for each in leaves}
                shared = {n for n, each in chunks.items() if _shares_strings(each)}
                kept = frozenset(each for each in shared if _fits_dictionary(chunks[each]))
                if kept not in readers:
                    readers = {
                        kept: self._file(file, metadata=whole.metadata, read_dictionary=sorted(kept)).reader
                    }
                most = rows_within(
                    sum(each.total_uncompressed_size for each in chunks.values()) / max(group.num_rows, 1)
                )
                # Only reading them shows how large the other shared strings are.
                count = min(rows(), most, GROWTH if shared - kept else most)
                for batch in readers[kept].iter_batches(count, [number], leaves):
                    low, high, row = max(start - row, 0), stop - row, row + len(batch)
                    if not self.within:
                        yield batch
                    elif low < len(batch):
                        yield batch.slice(low, min(high, len(batch)) - low)
                        if row >= stop:
                            return
                    count = min(rows(), most, GROWTH * count)
                    readers[kept].set_batch_size(count)


def _shares_strings(chunk: pq.ColumnChunkMetaData) -> bool:
    return chunk.physical_type == "BYTE_ARRAY" and not _SHARING.isdisjoint(chunk.encodings)


def _fits_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    """pyarrow gathers all a chunk's strings in the dictionary, and copies that for each batch."""
    is_small = chunk.total_uncompressed_size - 4 * chunk.num_values <= blocks.BLOCK_BYTES / 4
    return is_small and not any(each.startswith("DELTA") for each in chunk.encodings)
