"""Reads the files of a source from Python."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.sources import tar, tfrecord
from tfgraph.sources.faults import Fault, Faults
from tfgraph.sources.shards import Shard

# A record's id is one int64: its file's number, then this many bits for its place in the file.
ID_BITS = 40

# The first records stand for the size of all, up to these many files, records and bytes.
_GLANCE_FILES, _GLANCE_RECORDS, _GLANCE_BYTES = 4, 64, 2**23

_Record = TypeVar("_Record")


def record_id_of(file: int, index: int) -> int:
    return (file << ID_BITS) + index


def place_of(record_id: int) -> tuple[int, int]:
    """The file, and the index in it."""
    return divmod(record_id, 1 << ID_BITS)


class Reader:
    def __init__(self, shards: Sequence[Shard], faults: Faults, limits: Limits) -> None:
        self.shards, self.faults, self.limits = shards, faults, limits
        self.has_tar = any(shard.container == "tar" for shard in shards)
        # By file: how many records TensorFlow's reader may take before a length that would crash it.
        self.safe_records: dict[int, int] = {}
        # By file: how many records it had when it was last read to its end.
        self._counts: dict[int, int] = {}
        self._indexes: dict[int, tar.Index] = {}

    def with_own_faults(self) -> "Reader":
        """Shares all that this one has learnt, but keeps an account of its own."""
        other = copy.copy(self)
        other.faults, other._counts = Faults(self.faults.skipping), {}
        return other

    @cached_property
    def typical_record_bytes(self) -> float:
        count = total = 0
        for file in range(min(len(self.shards), _GLANCE_FILES)):
            for size in self._record_sizes(file):
                count, total = count + 1, total + size
                if count == _GLANCE_RECORDS or total >= _GLANCE_BYTES:
                    return max(total / count, 1)
        return max(total / max(count, 1), 1)

    def _record_sizes(self, file: int) -> Iterator[int]:
        shard = self.shards[file]
        if shard.container == "tar":
            return (
                sum(map(len, each.values())) for each in self.samples(file) if not isinstance(each, Fault)
            )
        records = tfrecord.records(shard, self.limits) if shard.container else ()
        return (len(each) for each in records if not isinstance(each, Fault))

    def tar_index(self, file: int) -> tar.Index:
        if file not in self._indexes:
            self._indexes[file] = tar.make_index(self.shards[file], self.limits)
        return self._indexes[file]

    def samples(self, file: int) -> Iterator[tar.Sample | Fault]:
        shard = self.shards[file]
        if not shard.container:
            return iter([shard.unrecognised()])
        return tar.samples(shard, self.tar_index(file), self.limits)

    def records(self, file: int) -> Iterator[bytes | Fault]:
        """As serialized Examples."""
        if self.shards[file].container != "tfrecord":
            yield from (
                each if isinstance(each, Fault) else tar.as_example(each) for each in self.samples(file)
            )
            return
        for index, record in enumerate(tfrecord.records(self.shards[file], self.limits)):
            if isinstance(record, tfrecord.Oversize):
                self.safe_records[file] = index
            yield record

    def good(self, file: int, records: Iterable[_Record | Fault]) -> Iterator[tuple[int, _Record]]:
        """Numbers the `records` of a file. A fault is raised or skipped."""
        for record_id, record in enumerate(records, record_id_of(file, 0)):
            if isinstance(record, Fault):
                self.faults.report(record_id, record.message)
            else:
                yield record_id, record

    def rest(self, first: int, records: Iterable[_Record | Fault]) -> list[tuple[int, _Record]]:
        """A file's `records` from the id `first` on, where a reader stopped without showing why."""
        file, index = place_of(first)
        if self._counts.get(file) == index:
            return []
        found, count = [], 0
        for record_id, record in self.good(file, records):
            count += 1
            if record_id >= first:
                found.append((record_id, record))
        self._counts[file] = count
        return found

    def describe(self, record_id: int) -> str:
        file, index = place_of(record_id)
        return f"{quote(self.shards[file].path)}, record {index}"
