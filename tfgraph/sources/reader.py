"""Reads the files of a source from Python."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from tfgraph.errors import DataError, quote
from tfgraph.limits import Limits
from tfgraph.sources.faults import Change, Fault, Faults
from tfgraph.sources.files.data_file import DataFile, refreshed
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tfrecord import records as tfrecord
from tfgraph.sources.tfrecord.locations import Index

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


def change_id(file: int) -> int:
    """The id under which a change to the file is reported. No record has it."""
    return record_id_of(file + 1, 0) - 1


class ChangeError(DataError):
    """What a Change raises."""


class Catalog(NamedTuple):
    """Where the records of some files lay, when those had these versions."""

    versions: dict[int, FileVersion]
    counts: list[int]
    tfrecords: Index
    faults: list[tuple[int, str]]


class Reader:
    """`data_files` stay as they were first seen. A TFRecord file is read as it is now, and a tar must not change."""

    def __init__(self, data_files: Sequence[DataFile], faults: Faults, limits: Limits) -> None:
        self.data_files, self.faults, self.limits = data_files, faults, limits
        self.has_tar = any(data_file.container == "tar" for data_file in data_files)
        self._last_seen = list(data_files)
        # By file: a version, and how many of its records come before a length that would crash TensorFlow.
        self._safe: dict[int, tuple[FileVersion, int]] = {}
        # By file: a version that was read to its end, and how many records it had.
        self._counts: dict[int, tuple[FileVersion, int]] = {}
        self._indexes: dict[int, tar.Index] = {}
        # By the files that each covers. The datasets of one source share them.
        self.catalogs: dict[tuple[int, ...], Catalog] = {}

    def with_own_faults(self) -> "Reader":
        """Shares all that this one has learnt, but keeps an account of its own."""
        other = copy.copy(self)
        other.faults, other._counts = Faults(self.faults.skipping), {}
        return other

    def last_seen(self, file: int) -> DataFile:
        return self._last_seen[file]

    def current(self, file: int, thorough: bool = False) -> DataFile:
        """Looks at the file again. It raises DataError if that fails."""
        data_file = self._last_seen[file] = refreshed(self._last_seen[file], thorough)
        return data_file

    def version(self, file: int) -> FileVersion:
        with suppress(DataError):
            return self.current(file).version
        return ABSENT

    def has_changed(self, file: int, since: FileVersion) -> bool:
        """A file that is gone has not: either it was read whole, or reading it fails."""
        if since == ABSENT:
            return False
        now = self.version(file)
        return now != ABSENT and not now.same_version(since)

    def change(self, file: int) -> Change:
        data_file = self.data_files[file]
        if data_file.container == "tar":
            return data_file.outdated()
        return Change(
            f"{quote(data_file.name)} changed during a pass over the files, so records may be mixed or lost. "
            "Start the pass again, and write to the file only between passes."
        )

    def report_change(self, file: int) -> None:
        """Raises ChangeError, or when skipping counts one fault for the file."""
        try:
            self.faults.report(change_id(file), self.change(file).message)
        except DataError as error:
            raise ChangeError(str(error)) from None

    @property
    def has_unsafe_records(self) -> bool:
        return bool(self._safe)

    def safe_records(self, file: int) -> int:
        """How many records TensorFlow's reader may take, or -1 if no length is known that would crash it."""
        if file in self._safe and not self._safe[file][0].same_version(self.last_seen(file).version):
            # The new version may be mended, or hold that length elsewhere.
            version = self.last_seen(file).version
            found = (n for n, each in enumerate(self.records(file)) if isinstance(each, tfrecord.Forged))
            self._safe[file] = version, next(found, -1)
        return self._safe[file][1] if file in self._safe else -1

    @cached_property
    def typical_record_bytes(self) -> float:
        count = total = 0
        for file in range(min(len(self.data_files), _GLANCE_FILES)):
            for size in self._record_sizes(file):
                count, total = count + 1, total + size
                if count == _GLANCE_RECORDS or total >= _GLANCE_BYTES:
                    return max(total / count, 1)
        return max(total / max(count, 1), 1)

    def _record_sizes(self, file: int) -> Iterator[int]:
        data_file = self.data_files[file]
        if data_file.container == "tar":
            return (
                sum(map(len, each.values())) for each in self.samples(file) if not isinstance(each, Fault)
            )
        return (len(each) for each in self.records(file) if not isinstance(each, Fault))

    def tar_index(self, file: int) -> tar.Index:
        if file not in self._indexes:
            self._indexes[file] = tar.make_index(self.data_files[file], self.limits)
        return self._indexes[file]

    def samples(self, file: int) -> Iterator[tar.Sample | Fault]:
        data_file = self.data_files[file]
        if not data_file.container:
            return iter([data_file.unrecognised()])
        return tar.samples(data_file, self.tar_index(file), self.limits)

    def records(self, file: int) -> Iterator[bytes | Fault]:
        """As serialized Examples."""
        if self.data_files[file].container != "tfrecord":
            yield from (
                each if isinstance(each, Fault) else tar.as_example(each) for each in self.samples(file)
            )
            return
        # If the file is gone, reading it says so.
        began, data_file = self.version(file), self.last_seen(file)
        if data_file.container == "tar":
            yield Fault(data_file.outdated().message)
            return
        if not data_file.container:
            yield data_file.unrecognised()
            return
        fault = None
        for index, record in enumerate(tfrecord.records(data_file, self.limits)):
            if isinstance(record, Fault) and not isinstance(record, tfrecord.Oversize):
                fault = record
                if isinstance(fault, tfrecord.Forged):
                    self._safe[file] = data_file.version, index
            else:
                yield record
        # A fault ends the file. If the file has changed, that is the cause to name.
        if self.has_changed(file, began):
            yield self.change(file)
        elif fault:
            yield fault

    def good(self, file: int, records: Iterable[_Record | Fault]) -> Iterator[tuple[int, _Record]]:
        """Numbers the `records` of a file. A fault is raised or skipped."""
        for record_id, record in enumerate(records, record_id_of(file, 0)):
            if not isinstance(record, Fault):
                yield record_id, record
            elif isinstance(record, Change):
                self.report_change(file)
            else:
                self.faults.report(record_id, record.message)

    def rest(self, first: int, records: Iterable[_Record | Fault]) -> list[tuple[int, _Record]]:
        """A file's `records` from the id `first` on, where a reader stopped without showing why."""
        file, index = place_of(first)
        version = self.version(file)
        if self._counts.get(file) == (version, index):
            return []
        found, count = [], 0
        for record_id, record in self.good(file, records):
            count += 1
            if record_id >= first:
                found.append((record_id, record))
        self._counts[file] = version, count
        return found

    def describe(self, record_id: int) -> str:
        file, index = place_of(record_id)
        return f"{quote(self.data_files[file].name)}, record {index}"
