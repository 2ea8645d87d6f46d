"""Reads a TFRecord file: plain or compressed, local or remote."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.native import library
from tfgraph.order.ids import INDEX_MASK
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.faults import DAMAGE_FIX, BadRecord
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS, in_pieces
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.reader import Range, Reader, Scanned, Wanted
from tfgraph.sources.tfrecord import frames, locations
from tfgraph.sources.tfrecord.framed import FramedBlock
from tfgraph.sources.tfrecord.frames import FRAME_BYTES, HEADER_BYTES
from tfgraph.sources.tfrecord.locations import FrameIndex, LocationBlock

_INDEXED_AT_ONCE = 2**16


class TFRecordReader(Reader):
    follows_rewrites = True
    data_file: DataFile
    last_seen: DataFile

    def __init__(self, data_file: DataFile, limits: Limits) -> None:
        super().__init__(data_file)
        self._limits = limits
        self.kind = "TFRecord" if data_file.container else "unreadable"
        # The version in which locations were last found, and whether that was for an index.
        self._located = ABSENT, False
        self._index: tuple[FileVersion, bool, FrameIndex, str | None] | None = None

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        first_id += self.first_index
        if not wanted.as_locations:
            yield from self._read(first_id, self._start)
            return
        self._located = self.last_seen.version, False
        for found in self._scan(first_id, wanted.rows, wanted.checks):
            yield from self._within_limit(LocationBlock(found))

    @property
    def _start(self) -> int:
        return self.within.start if self.within else 0

    @property
    def _stop(self) -> int | None:
        return self.within.stop if self.within else None

    def ranges(self, size: int) -> list[Range]:
        return (
            [Range(0)] if (self.last_seen.container, self.last_seen.compression) == ("tfrecord", "") else []
        )

    def _next_frame(self, start: int, stop: int) -> int:
        with suppress(*READ_ERRORS):
            for piece in in_pieces(self.last_seen.path, "", start, stop + HEADER_BYTES):
                if (found := frames.first_header(piece)) is not None:
                    return start + found
                start += len(piece)
        return stop

    def scan(self, start: int, stop: int, is_guess: bool) -> Scanned:
        start = end = self._next_frame(start, stop) if is_guess else start
        blocks, records = self._read(0, start), 0
        with suppress(DataError):
            while end < stop and isinstance(block := next(blocks, None), Block):
                bounds = end + np.append(0, block.sizes + FRAME_BYTES).cumsum()
                count = min(int(bounds.searchsorted(stop)), len(block))
                end, records = int(bounds[count]), records + count
        return Scanned(start, end, records)

    def _within_limit(self, block: Block) -> Iterator[Block | BadRecord]:
        is_over, start = block.sizes > self._limits.record_bytes, 0
        for row in np.flatnonzero(is_over).tolist():
            yield block.take(slice(start, row))
            yield self._oversize(int(block.ids[row]), int(block.sizes[row]))
            start = row + 1
        yield block.take(slice(start, len(block)))

    def _oversize(self, record_id: int, length: int, is_sure: bool = True) -> BadRecord:
        """Unless the file is known to hold so much, the length may be forged."""
        size = f": it has {length} bytes" if is_sure else f", claims {length} bytes"
        return BadRecord(
            record_id, f"{self.where(record_id & INDEX_MASK)}{size}, {self._limits.exceeded('record_bytes')}"
        )

    def _scan(self, first_id: int, most: int, checks: bool) -> Iterator[np.ndarray]:
        file, offset, record_id = self.last_seen, self._start, first_id
        stop = self._stop or file.size
        most = min(most, (stop - offset) // FRAME_BYTES + 1)
        rows = min(most, 1024)
        while len(found := locations.scan(file.path, record_id, offset, stop, rows, checks)):
            offset, record_id = int(locations.end_of(found[-1])), record_id + len(found)
            rows = min(4 * rows, most)
            yield found
        if offset != stop or self.version() == ABSENT:
            raise DataError(self._cause(record_id, offset).message)

    def _cause(self, record_id: int, offset: int) -> BadRecord:
        """Why the frame at `offset` could not be read. The fault of a whole file has that file's id."""
        try:
            self.check_version(*self._located)
            if self.last_seen.container == "tar" or (self.last_seen.container and self.last_seen.compression):
                raise DataError(f"{self.name} is no longer a plain TFRecord file. Call tg.read again.")
            found = next(self._read(record_id, offset), None)
            if isinstance(found, BadRecord):
                return found
            raise self.changed()
        except DataError as error:
            return BadRecord(record_id | INDEX_MASK, str(error))

    def record_at(self, record_id: int, offset: int, length: int, checksum: int) -> bytes | BadRecord:
        """The record at a location, or why it is no longer there."""
        with suppress(OSError), open(self.data_file.path, "rb", buffering=0) as file:
            if (record := locations.read(file, offset, length, checksum)) is not None:
                return record
        return self._cause(record_id, offset)

    def _read(self, record_id: int, offset: int) -> Iterator[Block | BadRecord]:
        """From the record with that id on, whose frame starts at `offset`."""
        file, rest = self.last_seen, b""
        if file.container != "tfrecord":
            raise self.outdated() if file.container else DataError(file.unrecognised())
        pieces = in_pieces(file.path, file.compression, offset, self._stop)
        try:
            while rest := _at_least(rest, HEADER_BYTES, pieces):
                if len(rest) < HEADER_BYTES:
                    raise EOFError("it is cut short, inside a header")
                if (length := frames.length_in(rest)) is None:
                    raise OSError("a length does not match its checksum")
                size = length + FRAME_BYTES
                is_cut = not file.compression and offset + size > file.size
                if length > self._limits.record_bytes:
                    yield self._oversize(record_id, length, is_sure=not (file.compression or is_cut))
                    if is_cut:
                        return
                    record_id, offset, rest = record_id + 1, offset + size, _after(rest, size, pieces)
                    continue
                if is_cut or len(data := _at_least(rest, size, pieces)) < size:
                    raise EOFError("it is cut short")
                if not len(block := _first_records(data, record_id)):
                    raise OSError("a record does not match its checksum")
                used = int(block.sizes.sum()) + FRAME_BYTES * len(block)
                record_id, offset, rest = record_id + len(block), offset + used, data[used:]
                yield from self._within_limit(block)
        except READ_ERRORS as error:
            raise DataError(
                f"{self.name} is unreadable from record {record_id & INDEX_MASK} on: {storage.reason(error)}. "
                f"{DAMAGE_FIX}"
            ) from None

    def index(self, checks: bool) -> tuple[int, str | None]:
        self.require_seekable()
        version = self.last_seen.version
        self._located = version, True
        if self._index is None or not self._index[0].same_version(version) or checks > self._index[1]:
            entries, damage = bytearray(), None
            try:
                for found in self._scan(0, _INDEXED_AT_ONCE, checks):
                    entries += FrameIndex.packed(locations.end_of(found), found[:, locations.CHECKSUM])
            except DataError as error:
                damage = str(error)
            self._index = version, checks, FrameIndex.of(entries), damage
        return len(self._index[2].entries), self._index[3]

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        assert self._index is not None
        for each in self._within_limit(LocationBlock(self._index[2].locations(indexes, first_id))):
            yield from (
                self._fetched(each) if isinstance(each, LocationBlock) and not wanted.as_locations else [each]
            )

    def _fetched(self, block: LocationBlock) -> Iterator[Block | BadRecord]:
        found, records = block.locations.tolist(), []
        with suppress(OSError), open(self.data_file.path, "rb", buffering=0) as file:
            for _, offset, length, checksum in found:
                if (record := locations.read(file, offset, length, checksum)) is None:
                    break
                records.append(record)
        yield ObjectBlock.of(block.ids[: len(records)], records)
        for record_id, offset, _, _ in found[len(records) :][:1]:
            raise DataError(self._cause(record_id, offset).message)


def _first_records(data: bytes, first_id: int) -> ObjectBlock:
    """Up to a frame that is damaged or not whole."""
    if not library.has_native_ops():
        records = frames.records_in(data)
        return ObjectBlock.of(first_id + np.arange(len(records)), records)
    found = library.scan_piece(data, first_id, len(data) // FRAME_BYTES)
    used = int(locations.end_of(found[-1])) if len(found) else 0
    return FramedBlock(found[:, locations.ID], found[:, locations.LENGTH], [memoryview(data)[:used]])


def _at_least(data: bytes, size: int, pieces: Iterator[bytes]) -> bytes:
    """`data` with as many pieces as it takes to reach that size, or with all."""
    parts, total = [data], len(data)
    while total < size and (piece := next(pieces, b"")):
        parts.append(piece)
        total += len(piece)
    return b"".join(filter(None, parts))


def _after(data: bytes, size: int, pieces: Iterator[bytes]) -> bytes:
    """What follows the next `size` bytes, which it never holds together."""
    while len(data) < size and (piece := next(pieces, b"")):
        size, data = size - len(data), piece
    return data[size:]
