"""What a format offers: a reader for one file, or for one object in memory."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self, cast

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.files.data_file import DataFile, refreshed
from tfgraph.sources.files.versions import ABSENT, FileVersion
from tfgraph.sources.table_options import TableOptions

# The version of data that lies in no file.
_IN_MEMORY = FileVersion(0)


class Wanted(NamedTuple):
    """What a reader is asked for."""

    features: Mapping[str, Feature]
    # A guide to the size of a block.
    rows: int
    # Locations will do in the place of records, since a native op reads those.
    as_locations: bool = False
    # Damage must be found now, and not only when a location is read.
    checks: bool = True
    # The keys of the strings to give as dictionaries.
    repeated: frozenset[str] = frozenset()


class Range(NamedTuple):
    """Some neighbouring records of a file. `start` and `stop` count bytes, or rows where the file has an index."""

    start: int
    # None for all the rest, whose records are not counted.
    stop: int | None = None
    records: int | None = None
    # The index of its first record, and the number of its first line.
    first: int = 0
    line: int = 1


class Scanned(NamedTuple):
    """The bytes of a file that hold so many whole records and lines."""

    start: int
    stop: int
    records: int
    lines: int = 0


def not_indexed(reason: str) -> SchemaError:
    return SchemaError(
        f"shuffle=True reads the records in any order, but {reason}. Add cache=True or cache=folder (--cache DIR), or "
        "shuffle in a buffer, as with shuffle=10_000."
    )


class Reader(ABC):
    """It knows nothing of order, shards or skipping. Its records' ids count up from the `first_id` that it is given.

    It yields a BadRecord for a record that it cannot give, and raises a DataError where it cannot go on.
    """

    kind: str  # The format, in words.
    # Whether it can read a file that was rewritten after `tg.read`. Otherwise what it has learnt no longer holds.
    follows_rewrites = False
    # How many it is known to have without being read.
    fewest_records = 0
    # What `blocks` gives, if not the whole file.
    within: Range | None = None

    def __init__(self, data_file: DataFile | None) -> None:
        self.data_file = self.last_seen = data_file

    @classmethod
    def of(
        cls, data_file: DataFile, options: TableOptions, limits: Limits, earlier: Sequence["Reader"]
    ) -> "Reader":
        """How the table of formats makes one. `earlier` has those of the source's other files."""
        return cast(Any, cls)(data_file, limits)

    @property
    def name(self) -> str:
        return quote(self.data_file.name) if self.data_file else "The table"

    def where(self, index: int) -> str:
        """A record, for a message."""
        return f"{self.name}, record {index}"

    @abstractmethod
    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        """All its records, in order."""

    def index(self, checks: bool) -> tuple[int, str | None]:
        """Gets ready for `blocks_at`. Gives how many records that can reach, and the damage that hides the rest."""
        raise not_indexed(f"{self.name} is {self.kind}, which is read from start to end")

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        """The records at those indexes, which ascend."""
        raise NotImplementedError

    def ranges(self, size: int) -> list[Range]:
        """Those of about `size` bytes that can be read on their own. It has none unless the format allows that.

        Where only `scan` can find them, it gives one without a stop, which holds all the records.
        """
        return []

    def scan(self, start: int, stop: int, is_guess: bool) -> Scanned:
        """The records from the byte `start` to about `stop`, or to any damage.

        With `is_guess`, they begin where the next record seems to, which may prove to lie within another.
        """
        raise NotImplementedError

    def narrowed(self, within: Range | None) -> Self:
        """One for only those records, which keep their indexes."""
        if within is None:
            return self
        other = copy.copy(self)
        other.within = within
        return other

    @property
    def first_index(self) -> int:
        return self.within.first if self.within else 0

    def contents(self) -> object:
        """It is the same for a copy of the records, and tells others apart."""
        file = self.last_seen
        return file and (file.size, file.version.start_digest, file.version.end_digest)

    def pinned(self) -> "Reader":
        """One for which any rewrite is an error."""
        if not self.follows_rewrites:
            return self
        other = copy.copy(self)
        other.follows_rewrites = False
        return other

    def version(self, thorough: bool = False) -> FileVersion:
        """Looks at the file again."""
        if self.last_seen is None:
            return _IN_MEMORY
        with suppress(DataError):
            self.last_seen = refreshed(self.last_seen, thorough)
            return self.last_seen.version
        return ABSENT

    def expected_version(self) -> FileVersion:
        """The one that a pass, which begins now, must find throughout."""
        return self.data_file.version if self.data_file and not self.follows_rewrites else self.version()

    def check_version(self, expected: FileVersion, is_indexed: bool = False) -> None:
        """A file that is gone has not changed: either it was read whole, or reading it fails."""
        if ABSENT in (expected, now := self.version()) or now.same_version(expected):
            return
        if not self.follows_rewrites:
            raise self.outdated()
        if is_indexed:
            raise DataError(f"{self.name} has changed since shuffle=True indexed it. Call dataset again.")
        raise self.changed()

    def outdated(self) -> DataError:
        return DataError(
            f"Cannot read {self.name}: it has changed since tg.read opened it. Call tg.read again."
        )

    def changed(self) -> DataError:
        return DataError(
            f"{self.name} changed during a pass over the files, so records may be mixed or lost. "
            "Start the pass again, and write to the file only between passes."
        )

    def require_seekable(self) -> None:
        if self.data_file and not self.data_file.is_seekable:
            kind = "on a remote file system" if storage.is_remote(self.data_file.path) else "compressed"
            raise not_indexed(f"{self.name} is {kind}")
