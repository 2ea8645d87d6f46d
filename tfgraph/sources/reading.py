"""Reads one shard of some files in the wanted order, and notices those that change. It serves every format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError
from tfgraph.order import permutation
from tfgraph.order.buffers import Buffer, RowBuffer, turn_size
from tfgraph.order.ids import ID_BITS, INDEX_MASK, file_id, first_id
from tfgraph.order.order import Epoch, Order, in_turns
from tfgraph.order.shards import Numbering, Shard
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block, BlockSize, Positions, concatenated, in_groups
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord, Faults
from tfgraph.sources.files.round_trips import LOOKUPS, at_once
from tfgraph.sources.files.versions import FileVersion
from tfgraph.sources.reader import Range, Reader, Wanted
from tfgraph.sources.source import Stream
from tfgraph.threads import HeadStart, parallel_map

# A permutation asks for so many locations at once, and for more where there are many files to visit.
_LOCATED_AT_ONCE, _LOCATED_IN_A_FILE = 2**15, 128
# Records whose size is not yet known are first drawn so few at a time.
_FIRST_DRAW = 16
# So much of the next file is read ahead, once so many blocks have given the first batches.
_HEAD_START_BYTES, _BEFORE_HEAD_START = 2**25, 8


@dataclass(frozen=True)
class Reading:
    readers: Sequence[Reader]
    faults: Faults
    shard: Shard
    wanted: Wanted

    def versions(self) -> dict[int, FileVersion]:
        """By file: what a pass that begins now expects."""
        readers = [self.readers[file] for file in self.shard.files]
        width = at_once((each.data_file.path for each in readers if each.data_file), LOOKUPS)
        return dict(zip(self.shard.files, parallel_map(Reader.expected_version, readers, width), strict=True))

    def _checked(
        self, file: int, found: Iterator[Block | BadRecord], version: FileVersion, is_indexed: bool = False
    ) -> Iterator[Block]:
        """Faults are raised or skipped. Where a file has changed, that is the cause to name."""
        reader = self.readers[file]
        # Each look at a remote file is a round trip.
        is_watched = not (reader.data_file and storage.is_remote(reader.data_file.path))
        while True:
            try:
                try:
                    each = next(found, None)
                except DataError:
                    reader.check_version(version, is_indexed)
                    raise
                if is_watched or not isinstance(each, Block):
                    reader.check_version(version, is_indexed)
            except DataError as error:
                self.faults.report(file_id(file), str(error))
                return
            if each is None:
                return
            if isinstance(each, Block):
                yield each
            elif self.shard.owns(each.record_id):
                self.faults.report(*each)

    def _found(
        self, file: int, version: FileVersion, within: Range | None = None
    ) -> Iterator[Block | BadRecord]:
        reader, count = self.readers[file], 0
        reader.check_version(version)
        for each in reader.narrowed(within).blocks(first_id(file), self.wanted):
            count += len(each) if isinstance(each, Block) else 1
            yield each
        # The ids of all later ranges rest on this count.
        if within and within.records not in (None, count):
            raise reader.changed()

    def whole_file(self, file: int, version: FileVersion) -> Iterator[Block]:
        """With the records of the other shards too."""
        return self._checked(file, self._found(file, version), version)

    def within(self, file: int, some: Range | None) -> Iterator[Block]:
        version = self.readers[file].expected_version()
        return self._checked(file, self._found(file, version, some), version)

    def owned(self, block: Block) -> Block:
        return block if self.shard.stride == 1 else block.where(self.shard.owns(block.ids))

    def in_order(self) -> Iterator[Block]:
        """One thread can inflate or download only so much, so the next such file is begun meanwhile."""
        versions, begun, count = self.versions(), dict[int, HeadStart[Block | BadRecord]](), 0
        try:
            for file, following in pairwise([*versions, None]):
                assert file is not None
                found = iter(begun.pop(file, None) or self._found(file, versions[file]))
                for block in self._checked(file, found, versions[file]):
                    yield self.owned(block)
                    count += 1
                    if count >= _BEFORE_HEAD_START and following is not None and not begun:
                        data_file = self.readers[following].data_file
                        if data_file and not data_file.is_seekable:
                            later = self._found(following, versions[following])
                            begun[following] = HeadStart(later, _bytes_of, _HEAD_START_BYTES)
        finally:
            for each in begun.values():
                each.stop.set()

    def shuffled(self, order: Order, epoch: Epoch, kind: type[Buffer], size: BlockSize) -> Iterator[Block]:
        """The files take turns, and a buffer mixes what they give."""
        versions, buffer, rows = self.versions(), kind(order, epoch), turn_size(order.buffer)
        if len(versions) == 1:
            # A lone file need not wait for its turn.
            rows *= max(min(size.rows, blocks.USUAL_ROWS) // rows, 1)

        def turns(file: int) -> Iterator[Block]:
            found = self.whole_file(file, versions[file])
            if kind is RowBuffer:
                return in_groups(map(self.owned, found), rows)
            return map(self.owned, in_groups(found, rows * self.shard.stride))

        held: list[Block] = []
        for new, is_last in _gathered(in_turns(map(turns, order.files(self.shard.files, epoch))), size):
            if held or new:
                pool = concatenated([*held, *new])
                leaving, staying = buffer.step(list(map(len, new)), is_last)
                held = [pool.take(staying)]
                yield pool.take(leaving)

    def index(self, versions: Mapping[int, FileVersion]) -> Numbering:
        counts = []
        for file in self.shard.files:
            try:
                self.readers[file].check_version(versions[file])
                count, damage = self.readers[file].index(self.wanted.checks)
            except DataError as error:
                count, damage = 0, str(error)
            if damage:
                self.faults.report(file_id(file), damage)
            counts.append(count)
        return Numbering(self.shard, counts)

    def permuted(
        self, ids_at: Callable[[int, int], np.ndarray], versions: Mapping[int, FileVersion]
    ) -> Iterator[Block]:
        """`ids_at` takes how many ids to pass over and to give, and gives none at the end."""
        most, start = self.wanted.rows, 0
        if self.wanted.as_locations:
            most = max(most, _LOCATED_AT_ONCE, min(_LOCATED_IN_A_FILE * len(versions), blocks.BLOCK_ROWS))
        rows = min(blocks.USUAL_ROWS if self.wanted.as_locations else _FIRST_DRAW, most)
        while len(ids := ids_at(start, rows)):
            start, rows = start + len(ids), min(8 * rows, most)
            if (block := self._at(ids, versions)) is not None:
                if not self.wanted.as_locations:
                    # Records that are drawn at random have about the mean size, however the sizes lie in the files.
                    rows = min(rows, int(blocks.BLOCK_BYTES / (block.sizes.mean() + 1)) + 1)
                yield block

    def _at(self, ids: np.ndarray, versions: Mapping[int, FileVersion]) -> Block | None:
        """Those of the records that can be read, in the order of `ids`."""
        by_id = np.argsort(ids)
        ordered, parts = ids[by_id], list[Block]()
        for own in np.split(ordered, np.flatnonzero(np.diff(ordered >> ID_BITS)) + 1):
            file = int(own[0] >> ID_BITS)

            def found(
                file: int = file, indexes: np.ndarray = own & INDEX_MASK
            ) -> Iterator[Block | BadRecord]:
                self.readers[file].check_version(versions[file], is_indexed=True)
                yield from self.readers[file].blocks_at(first_id(file), indexes, self.wanted)

            # A location has a checksum, which shows a later change.
            parts += self._checked(file, found(), versions[file], is_indexed=True)
        if not any(map(len, parts)):
            return None
        block = concatenated(parts)
        if len(block) < len(ids):
            return block.take(np.argsort(by_id[np.searchsorted(ordered, block.ids)]))
        ranks = np.empty_like(by_id)
        ranks[by_id] = np.arange(len(ids))
        return block.take(ranks)


def _bytes_of(found: Block | BadRecord) -> int:
    """With what Python needs to hold each record."""
    return int(found.sizes.sum()) + 64 * len(found) if isinstance(found, Block) else 2**10


def _gathered(turns: Iterator[Block], size: BlockSize) -> Iterator[tuple[list[Block], bool]]:
    """About a block's worth at a time, and whether they are the last."""
    some: list[Block] = []
    rows = total = 0
    for turn in turns:
        some.append(turn)
        rows, total = rows + len(turn), total + int(turn.sizes.sum())
        if rows >= size.rows or total >= size.most_bytes:
            yield some, False
            some, rows, total = [], 0, 0
    yield some, True


class FileStream(Stream):
    """With `members`, a permutation holds only the records that have those numbers."""

    members: np.ndarray | None = None

    def __init__(
        self, decoder: Decoder, reading: Reading, order: Order, buffer: type[Buffer], size: BlockSize
    ) -> None:
        self.decoder, self.reading, self._order, self._buffer, self._size = (
            decoder,
            reading,
            order,
            buffer,
            size,
        )
        if self._order.permutes:
            self.versions = self.reading.versions()
            self.numbering = self.reading.index(self.versions)
            self.count = self.numbering.total

    def blocks(self, epoch: Epoch) -> Iterator[Block]:
        if self._order.buffer:
            return self.reading.shuffled(self._order, epoch, self._buffer, self._size)
        if self.count is None:
            return self.reading.in_order()
        return self.at(epoch, lambda first, count: np.arange(first, first + count) + epoch.start)

    def at(self, epoch: Epoch, positions: Positions) -> Iterator[Block]:
        if self.count is None:
            return super().at(epoch, positions)
        key, total = self._order.key(epoch), self.count

        def ids_at(first: int, count: int) -> np.ndarray:
            wanted = positions(first, count)
            numbers = permutation.permuted(key, total, wanted[: np.searchsorted(wanted, total)])
            return self.numbering.ids(numbers if self.members is None else self.members[numbers])

        return self.reading.permuted(ids_at, self.versions)

    def within(self, file: int, some: Range | None) -> Iterator[Block]:
        return self.reading.within(file, some)

    def contents(self) -> object:
        return self.count, [self.reading.readers[file].contents() for file in self.reading.shard.files]
