"""A source whose records come from readers: one for each file, or a single one for data in memory."""

import copy
import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from tfgraph import storage
from tfgraph.compiler.opening import FOLDER
from tfgraph.errors import quote_all
from tfgraph.limits import Limits
from tfgraph.order.buffers import Buffer, RecordBuffer
from tfgraph.order.ids import file_and_index, first_id
from tfgraph.order.order import Order
from tfgraph.order.shards import Shard
from tfgraph.order.splits import AnySubset
from tfgraph.schema import Schema
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import Faults
from tfgraph.sources.files.data_file import DataFile, sniff
from tfgraph.sources.files.round_trips import READS, at_once
from tfgraph.sources.files.versions import ABSENT
from tfgraph.sources.files.whole_files import keep_options
from tfgraph.sources.folder_decoder import FolderDecoder
from tfgraph.sources.held_reader import HeldReader
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.reading import FileStream, Reading
from tfgraph.sources.source import Request, Source, Stream
from tfgraph.sources.split import SplitSource
from tfgraph.sources.tfrecord.locations import LocationBlock
from tfgraph.threads import parallel_map


class FileSource(Source):
    # How `shuffle=n` mixes this kind of data.
    buffer: type[Buffer] = RecordBuffer
    # Whether `keys_beyond_sample` has to read.
    may_miss_keys = False

    def __init__(self, readers: Sequence[Reader], schema: Schema, faults: Faults, limits: Limits) -> None:
        super().__init__(schema, faults, limits)
        self.readers = readers
        self.set_folders(
            [storage.split(each.data_file.path)[0] if each.data_file else "" for each in readers]
        )

    def set_folders(self, folders: Sequence[str]) -> None:
        """For each reader, the one at which a relative path in its records starts."""
        self._folders = folders
        keep_options(folders)

    @abstractmethod
    def decoder(self, request: Request) -> Decoder:
        """For the blocks of its readers. It refuses features that are known to be unreadable."""

    @property
    def data_files(self) -> list[DataFile]:
        return [each.data_file for each in self.readers if each.data_file]

    def file_sources(self) -> list[tuple[int, "FileSource"]]:
        return [(0, self)]

    @property
    def fewest_records(self) -> int:
        return sum(each.fewest_records for each in self.readers)

    def reading(self, order: Order, wanted: Wanted) -> Reading:
        shard = Shard.of([each.size for each in self.data_files] or [1], order.num_shards, order.shard_index)
        return Reading(self.readers, self.faults, shard, wanted)

    def stream(self, request: Request) -> Stream:
        stored = {key: each for key, each in request.features.items() if key != FOLDER.key}
        decoder = self.decoder(replace(request, features=stored))
        size = replace(request.size, unit=1, is_lazy=isinstance(decoder.no_records, LocationBlock))
        # When skipping, a damaged record ends its file, which must be known before any later one is used.
        checks = self.faults.skipping or not stored
        wanted = Wanted(decoder.features, size.rows, size.is_lazy, checks, decoder.repeated)
        reading = self.reading(request.order, wanted)
        if request.budget and request.order.permutes:
            held = [
                HeldReader(each, wanted, first_id(n), request.budget) for n, each in enumerate(self.readers)
            ]
            reading = replace(reading, readers=held)
        if FOLDER.key in request.features:
            # A worker has only a copy of the source.
            keep_options(self._folders)
            decoder = FolderDecoder(decoder, self._folders)
        return FileStream(decoder, reading, request.order, self.buffer, size)

    def with_readers(self, readers: Sequence[Reader]) -> "FileSource":
        other = copy.copy(self)
        other.readers = readers
        return other

    def pinned(self) -> Source:
        return self.with_readers([each.pinned() for each in self.readers])

    def subset(self, subset: AnySubset) -> Source:
        return SplitSource(self, (subset,))

    def describe(self, record_id: int) -> str:
        file, index = file_and_index(record_id)
        return self.readers[file].where(index)

    def file_states(self) -> list[object]:
        """For a fingerprint. A cache outlasts chmod, and a restore from a backup that keeps the times."""
        states: list[object] = []
        width = at_once((each.path for each in self.data_files), READS)
        versions = parallel_map(lambda reader: reader.version(thorough=True), self.readers, width)
        for reader, version in zip(self.readers, versions, strict=True):
            if (opened := reader.data_file) and (now := reader.last_seen):
                if version == ABSENT:
                    sniff(opened.path, opened.name)
                # This source cannot read such a file, and a cache would keep that under the file's new key.
                if now.container != opened.container or not version.same_version(reader.expected_version()):
                    raise reader.outdated()
                path = now.path if storage.is_remote(now.path) else os.path.normpath(now.path)
                states.append((reader.kind, path, version._replace(status_changed=0, inode=0)))
        return states

    def __repr__(self) -> str:
        what = f"{len(self.files)} files" if self.files else "a table in memory"
        return f"<Source of {what} with {quote_all(self.schema)}>"
