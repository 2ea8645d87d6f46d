"""One shard's rows as blocks. As for other files, a marker takes an error to where it can be raised."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.schema import Schema
from tfgraph.sources.bad_records import Account
from tfgraph.sources.blocks import BlockSize, Epoch
from tfgraph.sources.faults import OTHER_RECORDS
from tfgraph.sources.file_blocks import in_turns
from tfgraph.sources.files.versions import digest
from tfgraph.sources.formats import Numbered
from tfgraph.sources.reader import ID_BITS, change_id, record_id_of
from tfgraph.sources.share import Numbering, Share
from tfgraph.sources.source import Request
from tfgraph.sources.tables import ordering
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.handover import Rows
from tfgraph.sources.tables.infer import worded
from tfgraph.sources.tables.leaves import flags
from tfgraph.sources.tables.part import Part, Piece
from tfgraph.sources.tables.rows import taken
from tfgraph.sources.tables.typed import MemoryPart
from tfgraph.sources.times import units_of
from tfgraph.stream import stepped

_Arrays = list[np.ndarray | bytes]


class Table(Account, Protocol):
    @property
    def parts(self) -> Sequence[Part]: ...

    @property
    def schema(self) -> Schema: ...


class Streamed:
    """From start to end, or through a shuffle buffer."""

    def __init__(self, source: Table, form: Rows, share: Share, request: Request) -> None:
        self.source, self.form, self.share, self.request = source, form, share, request
        self._times = units_of(source.schema)
        # A marker's id is ~n for the n-th of these.
        self._errors: list[str] = []

    @property
    def _specs(self) -> tuple[tf.TensorSpec, ...]:
        return self.form.spec, self.form.spec, *self.form.payload_specs

    def _cut(self, size: BlockSize) -> tuple[int, int | None]:
        """The arguments of `recut` for blocks."""
        group_rows = self.request.group_rows
        return (group_rows, None) if group_rows else (size.rows_within(self.request.most_rows), size.unit)

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        assert epoch is not None
        order = self.request.order
        given = order.files(np.array(self.share.files, np.int64), epoch.seed), order.beginning(epoch)[0]
        return tf.data.Dataset.from_generator(
            self._blocks, args=given, output_signature=self._specs
        ).prefetch(1)

    def resolved(self, block: Numbered) -> Numbered:
        for record_id, _ in block:
            if record_id < 0:
                raise DataError(self._errors[~record_id] if ~record_id < len(self._errors) else OTHER_RECORDS)
        return block

    def _marker(self, error: DataError) -> _Arrays:
        self._errors.append(str(error))
        nothing = conformed(Piece(np.arange(0), {}, {}), self.form.features, 0)[0]
        return [np.zeros(1, np.int64), np.array([-len(self._errors)]), *self.form.arrays_of(nothing)[2:]]

    def _good(self, file: int, piece: Piece) -> pa.Table:
        """This shard's rows. The bad ones are raised or skipped."""
        first, faults = record_id_of(file, 0), self.source.faults
        # Plain numbers count the unit that the source was opened with.
        for key in self._times.keys() & piece.leaves.keys():
            piece.leaves[key].unit = piece.leaves[key].unit or self._times[key]
        table, problems = conformed(piece, self.form.features, first, self.form.repeated)
        for row in sorted(problems):
            record_id = first + int(piece.indexes[row])
            if self.share.owns(record_id) and record_id not in faults.found:
                faults.report(record_id, f"{self.source.describe(record_id)}: {problems[row]}")
        return (
            table
            if self.share.stride == 1
            else table.filter(self.share.owns(flags(table.column(0).combine_chunks())))
        )

    def _tables(self, file: int) -> Iterator[pa.Table]:
        part = self.source.parts[file]
        try:
            with worded(part):
                part.check_unchanged()
                for piece in part.pieces(self.form.features):
                    yield self._good(file, piece)
                part.check_unchanged()
        except DataError as error:
            self.source.faults.report(change_id(file), str(error))

    def _blocks(self, files: np.ndarray, key: np.int64) -> Iterator[tuple[np.ndarray | bytes, ...]]:
        order, each_file = self.request.order, map(self._tables, files.tolist())
        if turn := order.turn:
            turns = in_turns(ordering.recut(each, turn) for each in each_file)
            tables = ordering.buffered(turns, order.buffer, int(key))
        else:
            tables = (table for each in each_file for table in each)
        try:
            for table in ordering.recut(tables, *self._cut(self.request.size)):
                yield tuple(self.form.arrays_of(table))
        except DataError as error:
            yield tuple(self._marker(error))


class Index:
    """One shard's rows, numbered file by file."""

    def __init__(self, table: Table, share: Share) -> None:
        counts = []
        for file in share.files:
            part, count = table.parts[file], 0
            try:
                with worded(part):
                    part.check_unchanged()
                    count = part.count()
            except DataError as error:
                table.faults.report(change_id(file), str(error))
            counts.append(count)
        contents = [each.data_file and each.data_file.version.start_digest for each in table.parts]
        self.numbering = Numbering(share, counts, digest(repr((counts, contents)).encode()))


class Permuted(Streamed):
    """In the order of a permutation."""

    def __init__(self, source: Table, form: Rows, share: Share, request: Request, index: Index) -> None:
        super().__init__(source, form, share, request)
        self._index = index
        # Rows that are drawn at random have about the mean size, however the sizes lie in the files.
        size = sum(_bytes_of(source.parts[file]) for file in share.files)
        row_bytes = size / max(index.numbering.total, 1)
        self._rows = self._cut(BlockSize(max(row_bytes, 1), request.size.unit))[0]

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        assert epoch is not None
        start = *self.request.order.beginning(epoch), tf.constant(self._index.numbering.version, tf.int64)
        return stepped(self._step, start, self._specs)

    def _step(self, key: np.int64, position: np.int64, version: np.int64) -> _Arrays | None:
        numbering = self._index.numbering
        numbers = self.request.order.permuted(int(key), numbering.total, int(position), self._rows)
        if not len(numbers):
            return None
        try:
            if version != self._index.numbering.version:
                raise DataError(OTHER_RECORDS)
            arrays = self.form.arrays_of(self._take(numbering.located(numbers)[0]))
        except DataError as error:
            arrays = self._marker(error)
        return [*map(np.array, (key, position + len(numbers), version)), *arrays]

    def _take(self, ids: np.ndarray) -> pa.Table:
        in_order = np.sort(ids)
        tables = [conformed(Piece(np.arange(0), {}, {}), self.form.features, 0, self.form.repeated)[0]]
        for own in np.split(in_order, np.flatnonzero(np.diff(in_order >> ID_BITS)) + 1):
            file = int(own[0] >> ID_BITS)
            part, indexes = self.source.parts[file], own - record_id_of(file, 0)
            try:
                with worded(part):
                    part.check_unchanged()
                    piece = part.take(indexes, self.form.features)
            except DataError as error:
                self.source.faults.report(change_id(file), str(error))
                continue
            tables.append(self._good(file, piece))
        table = pa.concat_tables(tables)
        found = flags(table.column(0).combine_chunks())
        return taken(
            table, np.searchsorted(found, ids if len(found) == len(ids) else ids[np.isin(ids, found)])
        )


def _bytes_of(part: Part) -> int:
    if isinstance(part, MemoryPart):
        return int(part.table.nbytes)
    return part.data_file.version.size if part.data_file else 0
