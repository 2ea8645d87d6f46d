"""Reads the files of a Source from Python, and keeps the account of their faults."""

import copy
import logging
import threading
from collections.abc import Iterator, Sequence

from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.sources import tar, tfrecord
from tfgraph.sources.shards import Fault, Shard

_log = logging.getLogger("tfgraph")
_MOST_WARNINGS = 100

# A record's origin is one int64: its file's number, then this many bits for its place in the file.
ORIGIN_BITS = 40


def origin_of(file: int, index: int) -> int:
    return (file << ORIGIN_BITS) + index


class Reader:
    def __init__(self, shards: Sequence[Shard], skipping: bool, limits: Limits) -> None:
        self.shards, self.skipping, self.limits = shards, skipping, limits
        self.has_tar = any(shard.container == "tar" for shard in shards)
        self.mean_record_bytes = 1024.0
        # By origin, so that a fault counts once however many epochs meet it.
        self.faults: dict[int, str] = {}
        # By file: how many records TensorFlow's reader may take before a length that would crash it.
        self.safe_records: dict[int, int] = {}
        self._whole: dict[int, int] = {}
        self._indexes: dict[int, tar.Index] = {}
        self._lock = threading.Lock()

    @property
    def has_large_records(self) -> bool:
        """Whether copying a record costs more than a call to handle it."""
        return self.mean_record_bytes >= 2**14

    def with_no_faults(self) -> "Reader":
        """Shares all that this one has learnt, but keeps an account of its own."""
        other = copy.copy(self)
        other.faults, other._whole = {}, {}
        return other

    def tar_index(self, file: int) -> tar.Index:
        if file not in self._indexes:
            self._indexes[file] = tar.make_index(self.shards[file], self.limits)
        return self._indexes[file]

    def records(self, file: int) -> Iterator[bytes | Fault]:
        shard = self.shards[file]
        if shard.container == "tar":
            return tar.records(shard, self.tar_index(file), self.limits)
        return self._tfrecords(file) if shard.container else iter([shard.unrecognised()])

    def _tfrecords(self, file: int) -> Iterator[bytes | Fault]:
        for index, record in enumerate(tfrecord.records(self.shards[file], self.limits)):
            if isinstance(record, tfrecord.Oversize):
                self.safe_records[file] = index
            yield record

    def good_records(self, file: int) -> Iterator[tuple[int, bytes]]:
        """Origins and records. A fault is raised or skipped."""
        for origin, record in enumerate(self.records(file), origin_of(file, 0)):
            if isinstance(record, Fault):
                self.report(origin, record.message)
            else:
                yield origin, record

    def report(self, origin: int, message: str) -> None:
        """Raises, or in skipping mode logs and counts."""
        if not self.skipping:
            raise DataError(message)
        with self._lock:
            if origin not in self.faults:
                self.faults[origin] = message
                if len(self.faults) <= _MOST_WARNINGS:
                    more = " Further faults are only counted." if len(self.faults) == _MOST_WARNINGS else ""
                    _log.warning("Skipped: %s%s", message.partition(tfrecord.DAMAGE_FIX)[0].rstrip(), more)

    def describe(self, origin: int) -> str:
        file, index = divmod(origin, 1 << ORIGIN_BITS)
        return f"{quote(self.shards[file].path)}, record {index}"

    def rest(self, origin: int) -> list[tuple[int, bytes]]:
        """The records of a file from `origin` on, where TensorFlow's reader stopped without showing why."""
        file, index = divmod(origin, 1 << ORIGIN_BITS)
        if self._whole.get(file) == index:
            return []
        found, count = [], 0
        for count, (each, record) in enumerate(self.good_records(file), 1):  # noqa: B007
            if each >= origin:
                found.append((each, record))
        self._whole[file] = count
        return found
