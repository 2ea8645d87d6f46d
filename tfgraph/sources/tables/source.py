"""Tables and text as a Source."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from tfgraph.errors import DataError
from tfgraph.order.buffers import RowBuffer
from tfgraph.schema import Feature, Filled, Whole, fixed_elements, keys_under
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.class_names import agreed
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.source import Request
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tables.decoder import TableDecoder
from tfgraph.sources.tables.infer import survey
from tfgraph.sources.tables.reader import TableReader
from tfgraph.sources.tables.typed import MemoryReader
from tfgraph.times import units_of, with_units


class TableSource(FileSource):
    buffer = RowBuffer
    readers: Sequence[TableReader]

    def __init__(self, readers: Sequence[TableReader], options: TableOptions, how: Inference) -> None:
        found = survey(readers, how)
        super().__init__(readers, found.schema, how.faults, how.limits)
        self._options, self._found = options, found
        self.class_names = agreed(
            (each.name, {key: names for key, names in each.class_names.items() if key in found.schema})
            for each in readers
        )
        self.unreadable, self.fillable = found.unreadable, found.fillable
        self.first_units, self.inferred_float64 = found.first_units, found.inferred_float64
        for reader in readers:
            reader.units = units_of(found.schema)
        is_sampled = how.schema is None and how.sample is not None
        self.may_miss_keys = is_sampled and any(each.has_late_keys for each in readers)

    @property
    def typical_record_bytes(self) -> float:
        return max(sum(self._found.row_bytes.values()), 1)

    def block_size(
        self, features: Mapping[str, Feature], unit: int = 1, most_rows: int | None = None
    ) -> BlockSize:
        """Only the columns that are read count."""
        stored = self._found.row_bytes
        sizes = (
            sum(stored[own] for own in keys_under(key, stored))
            if isinstance(each, Whole)
            else max(stored.get(key, 0), 4 * fixed_elements(each.shape))
            for key, each in features.items()
        )
        return BlockSize(max(sum(sizes), 1), unit, most_rows, is_by_column=True)

    def decoder(self, request: Request) -> Decoder:
        problems = self._found.unskippable if self.faults.skipping else self.unreadable
        for key, feature in request.features.items():
            is_mended = isinstance(feature, Whole) or (key in self.fillable and isinstance(feature, Filled))
            if key in problems and not is_mended:
                raise DataError(problems[key])
        features = with_units(request.features, units_of(self.schema))
        return TableDecoder(features, self._found.repeated if request.takes_dictionaries else frozenset())

    def keys_beyond_sample(self) -> set[str]:
        found: set[str] = set()
        for reader in self.readers if self.may_miss_keys else ():
            with suppress(DataError), reader.worded():
                found.update(reader.late_keys())
        return found - set(self.schema)

    def fingerprint(self) -> str | None:
        if not all(each.data_file or isinstance(each, MemoryReader) for each in self.readers):
            return None
        held = [each for each in self.readers if isinstance(each, MemoryReader)]
        in_memory = [_hash_of(each.table) for each in held]
        in_memory += [_hash_of(pa.table(each.texts)) for each in held if each.texts]
        folders = [each.from_folders for each in self.readers]
        return repr(
            [
                self._options,
                folders,
                sorted(self.inferred_float64),
                *units_of(self.schema).items(),
                *self.file_states(),
                *in_memory,
            ]
        )


def _hash_of(table: pa.Table) -> str:
    found = hashlib.sha256(str(table.schema).encode())
    for batch in table.to_batches(2**16):
        # A batch's own serialized form lacks its dictionaries.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(batch)
        found.update(sink.getvalue())
    return found.hexdigest()
