"""TFRecord files and tar shards as a Source."""

import os
from functools import partial

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, quote_all
from tfgraph.schema import Schema
from tfgraph.sources.ahead import READS, at_once, map_ahead
from tfgraph.sources.bad_records import BadRecords
from tfgraph.sources.failures import recover, try_blocks
from tfgraph.sources.file_blocks import FileBlocks, Share
from tfgraph.sources.formats import Examples, Format, Members
from tfgraph.sources.reader import Reader
from tfgraph.sources.source import Request, Source
from tfgraph.sources.stored import Parser, stored_blocks
from tfgraph.stream import Stream


class FileSource(Source):
    def __init__(self, reader: Reader, schema: Schema) -> None:
        super().__init__(schema, reader.faults, reader.limits)
        self.reader = reader

    @property
    def files(self) -> list[str]:
        return [shard.name for shard in self.reader.shards]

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
        order, form = request.order, self._format(request)
        share = Share.of(self.reader, order.num_shards, order.shard_index)
        files, parser = FileBlocks(self.reader, form, share, request), Parser(form, request)
        numbers = np.array(share.files, np.int64)
        tried = try_blocks(
            stored_blocks(request, lambda seed: files.read(order.files(numbers, seed), seed)), parser
        )
        if request.service:
            tried = request.service(tried, parser.traced)
        return recover(tried, parser, BadRecords(files, parser.traced))

    def _format(self, request: Request) -> Format:
        """Tar samples become Examples only to mix with TFRecords, or to meet a schema of more than strings."""
        only_tar = self.reader.has_tar and all(shard.container != "tfrecord" for shard in self.reader.shards)
        strings = all(each.dtype == tf.string and len(each.shape) <= 1 for each in request.features.values())
        if only_tar and strings and not request.schema.sequence_keys:
            return Members(request.features)
        return Examples(request.features, request.schema, self.limits)

    def describe(self, record_id: int) -> str:
        return self.reader.describe(record_id)

    def fingerprint(self) -> str:
        shards, states = self.reader.shards, []
        width = at_once((shard.path for shard in shards), READS)
        found = map_ahead(partial(self.reader.current, thorough=True), range(len(shards)), width)
        for shard, now in zip(shards, found, strict=True):
            # This source cannot read such a file, and a cache would keep that under the file's new key.
            if now.container != shard.container or (
                shard.container == "tar" and not now.stamp.same_version(shard.stamp)
            ):
                raise DataError(f"{quote(shard.name)} has changed since it was opened. Call tg.read again.")
            path = now.path if storage.is_remote(now.path) else os.path.normpath(now.path)
            # A cache outlasts chmod, and a restore from a backup that keeps the times.
            states.append((path, now.stamp._replace(status_changed=0, inode=0)))
        return repr(states)

    def with_own_faults(self) -> "FileSource":
        return FileSource(self.reader.with_own_faults(), self.schema)

    def __repr__(self) -> str:
        return f"<Source of {len(self.reader.shards)} files with {quote_all(self.schema)}>"
