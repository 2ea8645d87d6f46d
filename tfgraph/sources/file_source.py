"""TFRecord files and tar shards as a Source."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.native.library import has_native_ops
from tfgraph.schema import Feature, Schema
from tfgraph.sources.bad_records import BadRecords, Reading
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.failures import recover, try_blocks
from tfgraph.sources.file_blocks import FileBlocks
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.round_trips import READS, at_once, map_ahead
from tfgraph.sources.formats import Examples, Format, Members
from tfgraph.sources.indexed_blocks import Indexed, IndexedBlocks
from tfgraph.sources.native_formats import NativeExamples, PlacedExamples, suits_native_parser
from tfgraph.sources.origins import with_origin
from tfgraph.sources.place_faults import PlaceFaults
from tfgraph.sources.reader import Reader
from tfgraph.sources.receipts import audited, with_receipt
from tfgraph.sources.scanned_blocks import ScannedBlocks
from tfgraph.sources.share import Numbering
from tfgraph.sources.source import Placed, Request
from tfgraph.sources.splits import NumberedSource
from tfgraph.sources.stored import Parser, placed_blocks, stored_blocks
from tfgraph.sources.tfrecord.infer import infer
from tfgraph.sources.tfrecord.locations import ID
from tfgraph.sources.tfrecord.parse import parse
from tfgraph.sources.tfrecord.units import RecordUnits
from tfgraph.sources.times import converted, units_of
from tfgraph.stream import Stream

_KINDS = {"tfrecord": "TFRecord", "tar": "tar", "": "unreadable"}


class FileSource(NumberedSource):
    def __init__(
        self, reader: Reader, schema: Schema, is_sampled: bool, units: RecordUnits | None = None
    ) -> None:
        self.units = units or RecordUnits.of(reader.data_files, schema)
        super().__init__(self.units.schema, reader.faults, reader.limits)
        self.reader, self._is_sampled = reader, is_sampled
        self.unreadable = {key: each for key, each in self.units.problems.items() if key in schema}

    @property
    def data_files(self) -> list[DataFile]:
        return list(self.reader.data_files)

    @property
    def kinds(self) -> list[str]:
        return [
            f"{_KINDS[each.container]}, {each.compression.lower() or 'plain'}" for each in self.data_files
        ]

    @property
    def typical_record_bytes(self) -> float:
        return self.reader.typical_record_bytes

    @property
    def can_checkpoint(self) -> bool:
        """A checkpoint cannot hold the place of the Python that reads tar shards."""
        return not self.reader.has_tar

    def blocks(self, request: Request) -> Stream:
        if request.service and self.reader.has_tar:
            raise SchemaError(
                "Service workers cannot read tar shards. Write them as TFRecords with `tfgraph convert`."
            )
        request = self.units.applied(request)
        reading = self._reading(request)
        parser = Parser(reading.form, request)
        stored = stored_blocks(request, reading.read)
        if request.service:
            stored = stored.map(with_origin if request.tracks_origins else with_receipt)
        tried = try_blocks(stored, parser)
        if request.service:
            tried = request.service(tried, parser.traced)
        blocks = recover(tried, parser, BadRecords(self, reading.form, reading.resolved, parser.traced))
        if not request.service or request.tracks_origins:
            return blocks
        return audited(
            blocks, files=len(self.share(request.order.num_shards, request.order.shard_index).files)
        )

    def places(self, request: Request) -> Placed | None:
        if (
            self.faults.skipping
            or not self._has_places(request)
            or self.units.applied(request) is not request
        ):
            return None
        reading = self._reading(request)
        form = reading.form
        assert isinstance(form, PlacedExamples)
        if not form.parses_natively:
            return None
        form = replace(form, describe=self.describe)
        blocks = placed_blocks(request.order, request.size, reading.read)
        return Placed(blocks, lambda places: (form.columns(places), places[:, ID]), form)

    def numbering(self, num_shards: int, shard_index: int) -> Numbering:
        return Indexed(self.reader, self.share(num_shards, shard_index)).numbering

    def first_records(
        self, features: Mapping[str, Feature], rows: int
    ) -> tuple[dict[str, Column], tf.Tensor]:
        reader = self.reader.with_own_faults()
        rows = BlockSize(self.typical_record_bytes).rows_within(rows)
        found = dict(islice(reader.good(0, reader.records(0)), rows))
        columns = (
            parse(tf.constant(list(found.values()), tf.string), features, self.schema) if features else {}
        )
        for key, unit in units_of(features).items():
            columns[key] = converted(columns[key], self.units.stored.get(key, unit), features[key], key)
        return columns, tf.constant(list(found), tf.int64)

    def _has_places(self, request: Request) -> bool:
        """Whether a native op can read the files."""
        is_seekable = all(data_file.is_seekable for data_file in self.reader.data_files)
        return is_seekable and not self.reader.has_tar and not request.service and has_native_ops()

    def _reading(self, request: Request) -> Reading:
        reader, order = self.reader, request.order
        share = self.share(order.num_shards, order.shard_index)
        faults = PlaceFaults(reader, has_index=order.permutes)
        form = self._format(request, faults)
        if order.permutes:
            return IndexedBlocks(reader, form, share, request, faults)
        if self._has_places(request):
            return ScannedBlocks(reader, form, share, request, faults)
        return FileBlocks(reader, form, share, request)

    def _format(self, request: Request, faults: PlaceFaults) -> Format:
        """Tar samples become Examples only to mix with TFRecords, or to meet a schema of more than strings."""
        only_tar = self.reader.has_tar and all(
            data_file.container != "tfrecord" for data_file in self.reader.data_files
        )
        strings = all(each.dtype == tf.string and len(each.shape) <= 1 for each in request.features.values())
        if only_tar and strings and not request.schema.sequence_keys:
            return Members(request.features)
        stock = Examples(request.features, request.schema, self.limits)
        natively = not request.service and has_native_ops() and suits_native_parser(stock, self.reader)
        if self._has_places(request):
            paths = [data_file.path for data_file in self.data_files]
            return PlacedExamples(request.features, stock, paths, faults.explain, natively)
        return NativeExamples(request.features, request.schema, self.limits) if natively else stock

    def keys_beyond_sample(self) -> set[str]:
        if self._is_sampled:
            with suppress(DataError, SchemaError):
                return set(infer(self.reader.with_own_faults(), None)) - set(self.schema)
        return set()

    def describe(self, record_id: int) -> str:
        return self.reader.describe(record_id)

    def fingerprint(self) -> str:
        data_files, states = self.reader.data_files, []
        width = at_once((data_file.path for data_file in data_files), READS)
        found = map_ahead(partial(self.reader.current, thorough=True), range(len(data_files)), width)
        for data_file, now in zip(data_files, found, strict=True):
            # This source cannot read such a file, and a cache would keep that under the file's new key.
            if now.container != data_file.container or (
                data_file.container == "tar" and not now.version.same_version(data_file.version)
            ):
                raise DataError(
                    f"{quote(data_file.name)} has changed since it was opened. Call tg.read again."
                )
            path = now.path if storage.is_remote(now.path) else os.path.normpath(now.path)
            # A cache outlasts chmod, and a restore from a backup that keeps the times.
            states.append((path, now.version._replace(status_changed=0, inode=0)))
        return repr([*states, *self.units.stored.items(), *units_of(self.schema).items()])

    def with_own_faults(self) -> "FileSource":
        return FileSource(self.reader.with_own_faults(), self.schema, self._is_sampled, self.units)

    def __repr__(self) -> str:
        return f"<Source of {len(self.reader.data_files)} files with {quote_all(self.schema)}>"
