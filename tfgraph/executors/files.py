"""A source's files as the client has found them, and what a worker reads of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfgraph.errors import StorageError
from tfgraph.order.ids import ID_BITS
from tfgraph.sources.blocks import Block, BlockSize, recut
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files.round_trips import LOOKUPS, at_once
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.reader import Range, Reader, Scanned
from tfgraph.sources.source import Source, Stream
from tfgraph.threads import parallel_map


class Span(NamedTuple):
    """A file, or a range of one."""

    file: int
    within: Range | None = None


class Part(NamedTuple):
    """The records of one task: spans for the worker to read, or blocks that the client has read."""

    spans: Sequence[Span] = ()
    blocks: Sequence[Block] = ()
    # That of its first block, among those that the client reads in one go.
    number: int = 0
    records: int | None = None


def _shared_version(reader: Reader) -> FileVersion | None:
    if reader.data_file is None or (found := reader.version()) == ABSENT:
        return None
    return found if reader.follows_rewrites or found.same_version(reader.data_file.version) else None


class Files:
    """The methods that take `_` are tasks."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.owners: dict[int, FileSource] = {}
        self.readers: dict[int, Reader] = {}
        for first, owner in source.file_sources():
            for file, reader in enumerate(owner.readers, first):
                self.owners[file], self.readers[file] = owner, reader
        width = at_once((each.path for each in source.data_files), LOOKUPS)
        versions = zip(self.readers, parallel_map(_shared_version, self.readers.values(), width), strict=True)
        # Of those that a worker can read. The others lie in memory, or are gone or changed, which the client reports.
        self.versions = {file: each for file, each in versions if each}

    def _require(self, files: Iterable[int]) -> None:
        """A file that only a worker cannot read is not damaged, so it is never skipped."""
        for file in files:
            if file in self.versions and not self.readers[file].version().same_version(self.versions[file]):
                raise StorageError(
                    f"A worker does not find {self.readers[file].name} as the client did. Put the files in a store, or "
                    "on a disk that all share under the same path, and do not change them meanwhile."
                )

    def blocks(self, part: Part, stream: Stream, size: BlockSize) -> Iterator[Block]:
        # A block may hold only the locations of its records.
        sent = {file for each in part.blocks for file in np.unique(each.ids >> ID_BITS).tolist()}
        self._require(sent.union(each.file for each in part.spans))
        yield from part.blocks
        yield from recut((block for each in part.spans for block in stream.within(*each)), size)

    def scan(self, _: None, file: int, start: int, stop: int, is_guess: bool) -> Scanned:
        self._require([file])
        return self.readers[file].scan(start, stop, is_guess)

    @cached_property
    def _only_ids(self) -> Stream:
        return self.source.stream(self.source.request({}))

    def count(self, _: None, spans: Sequence[Span]) -> int:
        return sum(map(len, self.blocks(Part(spans), self._only_ids, self.source.block_size({}))))

    def keys_beyond_sample(self, _: None, spans: Sequence[Span]) -> set[str]:
        self._require(each.file for each in spans)
        sources = (
            self.owners[file].with_readers([self.readers[file].narrowed(some)]) for file, some in spans
        )
        return {key for each in sources for key in each.keys_beyond_sample()}
