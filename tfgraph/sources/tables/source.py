"""Tables and text as a Source."""

import copy
import hashlib
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError, SchemaError, quote_all
from tfgraph.schema import Feature
from tfgraph.sources.bad_records import BadRecords
from tfgraph.sources.failures import recover, try_blocks
from tfgraph.sources.faults import Faults
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.reader import place_of
from tfgraph.sources.share import Numbering, Share
from tfgraph.sources.source import Request
from tfgraph.sources.splits import NumberedSource
from tfgraph.sources.stored import Parser, in_epochs
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.handover import Rows
from tfgraph.sources.tables.infer import survey, worded
from tfgraph.sources.tables.json_lines import JsonPart
from tfgraph.sources.tables.part import Part, Piece
from tfgraph.sources.tables.reading import Index, Permuted, Streamed
from tfgraph.sources.tables.typed import MemoryPart
from tfgraph.sources.times import units_of, with_units
from tfgraph.stream import Stream


class TableSource(NumberedSource):
    can_checkpoint = False

    def __init__(self, parts: Sequence[Part], options: TableOptions, how: Inference) -> None:
        found = survey(parts, *how)
        super().__init__(found.schema, how.faults, how.limits)
        self.parts, self._options, self._row_bytes, self.unreadable = (
            parts,
            options,
            found.row_bytes,
            found.unreadable,
        )
        self._unskippable, self.first_units = found.unskippable, found.first_units
        self._repeated = found.repeated
        self._is_sampled = how.schema is None and how.sample is not None
        self._indexes: dict[Share, Index] = {}

    def __getstate__(self) -> dict[str, object]:
        """An index would be stored with all the bytes of its files."""
        return vars(self) | {"_indexes": {}}

    @property
    def data_files(self) -> list[DataFile]:
        return [part.data_file for part in self.parts if part.data_file]

    @property
    def kinds(self) -> list[str]:
        return [
            part.kind + (", gzip" if part.data_file and part.data_file.compression else "")
            for part in self.parts
        ]

    @property
    def typical_record_bytes(self) -> float:
        return self._row_bytes

    def _index(self, share: Share) -> Index:
        if share not in self._indexes:
            self._indexes[share] = Index(self, share)
        return self._indexes[share]

    def numbering(self, num_shards: int, shard_index: int) -> Numbering:
        return self._index(self.share(num_shards, shard_index)).numbering

    def blocks(self, request: Request) -> Stream:
        if request.service:
            raise SchemaError(
                "Service workers cannot read tables or text. Write them as TFRecords with tg.convert or "
                "`tfgraph convert`."
            )
        problems = self._unskippable if self.faults.skipping else self.unreadable
        if key := next((each for each in request.features if each in problems), None):
            raise DataError(problems[key])
        repeated = self._repeated if request.takes_dictionaries else frozenset()
        form = Rows(with_units(request.features, units_of(self.schema)), repeated)
        share = self.share(request.order.num_shards, request.order.shard_index)
        if request.order.permutes:
            reading: Streamed = Permuted(self, form, share, request, self._index(share))
        else:
            reading = Streamed(self, form, share, request)
        parser = Parser(form, request)
        tried = try_blocks(in_epochs(request.order, reading.read), parser)
        return recover(tried, parser, BadRecords(self, form, reading.resolved, parser.traced))

    def first_records(
        self, features: Mapping[str, Feature], rows: int
    ) -> tuple[dict[str, Column], tf.Tensor]:
        with worded(self.parts[0]):
            piece = next(iter(self.parts[0].pieces(features)), Piece(np.arange(0), {}, {}))
        return Rows(features).columns_of(conformed(piece, features, 0)[0].slice(0, rows))

    def keys_beyond_sample(self) -> set[str]:
        found: set[str] = set()
        # The other formats name their columns at the start.
        for part in self.parts if self._is_sampled else ():
            with suppress(DataError), worded(part):
                found.update(part.features(math.inf) if isinstance(part, JsonPart) else ())
        return found - set(self.schema)

    def describe(self, record_id: int) -> str:
        file, index = place_of(record_id)
        return self.parts[file].where(index)

    def fingerprint(self) -> str:
        states: list[object] = [self._options, *units_of(self.schema).items()]
        for part in self.parts:
            part.check_unchanged()
            if isinstance(part, MemoryPart):
                states.append(_hash_of(part.table))
            elif part.data_file:
                states.append(
                    (
                        part.kind,
                        part.data_file.path,
                        part.data_file.version._replace(status_changed=0, inode=0),
                    )
                )
        return repr(states)

    def with_own_faults(self) -> "TableSource":
        other = copy.copy(self)
        other.faults = Faults(self.faults.skipping)
        return other

    def __repr__(self) -> str:
        what = f"{len(self.files)} files" if self.files else "a table in memory"
        return f"<Source of {what} with {quote_all(self.schema)}>"


def _hash_of(table: pa.Table) -> str:
    found = hashlib.sha256(str(table.schema).encode())
    for batch in table.to_batches(2**16):
        # A batch's own serialized form lacks its dictionaries.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_batch(batch)
        found.update(sink.getvalue())
    return found.hexdigest()
