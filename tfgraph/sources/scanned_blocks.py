"""Plain TFRecord files as blocks of places, which are found a little ahead of their use.

The order is that of `FileBlocks`. Python finds thousands of places in a call, and never sees a record.
"""

import secrets
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from tfgraph.sources.blocks import Epoch
from tfgraph.sources.file_blocks import OPEN_FILES
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.formats import Format, Numbered
from tfgraph.sources.place_faults import PlaceFaults, marker_place
from tfgraph.sources.reader import Reader, record_id_of
from tfgraph.sources.share import Share
from tfgraph.sources.source import Request
from tfgraph.sources.tfrecord import locations
from tfgraph.sources.watch import Watch
from tfgraph.stream import stepped

_NO_FILE = -1


@dataclass
class _Seat:
    """An open file, and how far it has been scanned."""

    file: int = _NO_FILE
    offset: int = 0
    count: int = 0


@dataclass
class _Cursor:
    """How far an epoch has come."""

    owner: int  # Tells a state that a checkpoint has brought from another dataset. 0 at the start.
    opened: int  # How many of the epoch's files.
    turn: int
    seats: list[_Seat]

    @classmethod
    def of(cls, array: np.ndarray) -> "_Cursor":
        head, *seats = array.tolist()
        return cls(head[0], head[1], head[2], [_Seat(*each) for each in seats])

    def array(self) -> np.ndarray:
        seats = ((each.file, each.offset, each.count) for each in self.seats)
        return np.array([(self.owner, self.opened, self.turn), *seats], np.int64)


@dataclass(frozen=True)
class ScannedBlocks:
    reader: Reader
    form: Format
    share: Share
    request: Request
    faults: PlaceFaults
    _owner: int = field(default_factory=lambda: 1 + secrets.randbits(62))

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        assert epoch is not None
        order = self.request.order
        cursor = _Cursor(0, 0, 0, [_Seat()] * (OPEN_FILES if order.turn else 1)).array()
        versions = tf.zeros([len(self.reader.data_files), len(FileVersion._fields)], tf.int64)
        start = tf.constant(cursor), order.files(np.array(self.share.files, np.int64), epoch.seed), versions
        return stepped(self._step, start, (self.form.spec, tf.TensorSpec([None], tf.int64)))

    def resolved(self, block: Numbered) -> Numbered:
        return self.faults.readable(block)

    def _step(self, state: np.ndarray, files: np.ndarray, versions: np.ndarray) -> list[np.ndarray] | None:
        cursor, order = _Cursor.of(state), self.request.order
        if cursor.owner != self._owner:
            versions, cursor.owner = self._versions(versions if cursor.owner else None), self._owner
        turns = self._turns(cursor, files, versions)
        if not turns:
            return None
        for file in dict(turns):
            if self.faults.has_changed(file):
                turns = [each for each in turns if each[0] != file]
                turns.append((file, marker_place(self.faults.marker(*self.faults.change(file)))))
                cursor.seats = [_Seat() if seat.file == file else seat for seat in cursor.seats]
        block = order.joined([found for _, found in turns])
        return [cursor.array(), files, versions, block, block[:, locations.ID].copy()]

    def _versions(self, saved: np.ndarray | None) -> np.ndarray:
        """The files as they are now. After a restore they may be copies, but must hold what they held."""
        now = Watch(self.reader).versions(self.share.files)
        for file in self.share.files if saved is not None else ():
            before = FileVersion(*saved[file].tolist())  # type: ignore[index]
            if before != ABSENT and not before.same_content(FileVersion(*now[file].tolist())):
                now[file] = before
        return now

    def _turns(
        self, cursor: _Cursor, files: np.ndarray, versions: np.ndarray
    ) -> list[tuple[int, np.ndarray]]:
        """Each with its file. As in `Dataset.interleave`, a file's end shows only at its next turn."""
        turns, wanted = [], self.request.size.place_rows
        while wanted > 0 and (
            cursor.opened < len(files) or any(each.file != _NO_FILE for each in cursor.seats)
        ):
            seat = cursor.seats[cursor.turn]
            if seat.file == _NO_FILE and cursor.opened < len(files):
                seat = cursor.seats[cursor.turn] = _Seat(int(files[cursor.opened]))
                cursor.opened += 1
            if (file := seat.file) != _NO_FILE:
                self.faults.versions[file] = version = FileVersion(*versions[file].tolist())
                turns.append((file, self._scan(seat, version.size, self.request.order.turn or wanted)))
                wanted -= len(turns[-1][1])
            cursor.turn = (cursor.turn + 1) % len(cursor.seats)
        return turns

    def _scan(self, seat: _Seat, size: int, rows: int) -> np.ndarray:
        """Up to `rows` places of this shard. It frees the seat if the file has no more."""
        first, path = record_id_of(seat.file, seat.count), self.reader.data_files[seat.file].path
        # When skipping, a damaged record ends its file, which must be known before any later one is used.
        found = locations.scan(
            path, first, seat.offset, size, rows * self.share.stride, self.reader.faults.skipping
        )
        if len(found):
            seat.offset, seat.count = int(locations.end_of(found[-1])), seat.count + len(found)
            return found if self.share.stride == 1 else found[self.share.owns(found[:, locations.ID])]
        seat.file = _NO_FILE
        return (
            found
            if seat.offset == size
            else marker_place(self.faults.marker(*self.faults.at(first, seat.offset)))
        )
