"""What the reader of a table offers, whatever its format."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.faults import DAMAGE_FIX, BadRecord
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.streams import READ_ERRORS
from tfgraph.sources.reader import Reader, Wanted
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.hive import FolderValue
from tfgraph.sources.tables.leaves import Piece, Untyped
from tfgraph.sources.tables.rows import TableBlock


class Sample(NamedTuple):
    """How much of a file shows its types: rows, and the bytes of their text."""

    rows: float = math.inf
    size: float = math.inf


@dataclass
class Findings:
    """What a file is known to hold beyond its first rows. Each set has keys."""

    absent: set[str] = field(default_factory=set)  # Some row lacks it.
    # Some row may not fit. The survey then looks for that row.
    faulty: set[str] = field(default_factory=set)
    # The same, where a value can be read in two ways, which is an error even if the column is never used.
    ambiguous: set[str] = field(default_factory=set)
    has_bad_rows: bool = False
    # By key, for strings that are stored as a dictionary: the bytes that a row takes so.
    shared_bytes: dict[str, float] = field(default_factory=dict)


class TableReader(Reader):
    """A format gives `pieces`, and if it can, `count` and `take`. This makes blocks of those."""

    # By key: the unit that plain numbers count, which is that of the source's schema.
    units: Mapping[str, str] = {}
    # Whether the file states its types. Otherwise they follow from a sample.
    is_typed = False
    # Whether a key may first come after the sample. Other formats name their columns at the start.
    has_late_keys = False
    # Whether every value is text, so that any column can be read as strings.
    holds_text = False
    # Whether a null may stand for an object, whose fields only another file shows.
    nests = True
    # By key: the columns that the names of its folders add.
    from_folders: Mapping[str, FolderValue] = {}

    # `features` sets the rest. How much it has read:
    sampled = Sample(0, 0)
    # By key, where the file states no types: the one that its numbers need if the column has fractions.
    fractional: Mapping[str, tf.DType] = {}
    # By key: the names that its ids stand for.
    class_names: Mapping[str, Sequence[str]] = {}
    # By key: the finest unit that can hold its times.
    finest_units: Mapping[str, str] = {}
    # An error, if the source has no other file.
    doubt_when_alone: str | None = None

    @property
    def path(self) -> str:
        assert self.data_file is not None
        return self.data_file.path

    @abstractmethod
    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        """What it seems to hold."""

    @abstractmethod
    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        """All its rows in order. Damage raises a DataError, or one of pyarrow's or the file system's errors."""

    def where(self, index: int) -> str:
        return f"{self.name}, row {index}"

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        """For a file that is read as `features`, after its own have been asked for."""
        return Findings()

    def late_keys(self) -> set[str]:
        """Reads all its rows for their keys, if the sample may have missed some. What that has shown stays as it is."""
        return set(copy.copy(self).features(Sample())) if self.has_late_keys else set()

    def can_give_text(self, key: str) -> bool:
        return self.holds_text or key in self.from_folders

    def with_folders(self, piece: Piece, wanted: Mapping[str, Feature]) -> Piece:
        if not (keys := self.from_folders.keys() & wanted.keys()):
            return piece
        added = {key: self.from_folders[key].leaf(len(piece.indexes), wanted[key].dtype) for key in keys}
        return piece._replace(leaves={**piece.leaves, **added})

    def count(self) -> int:
        """How many rows `take` can reach. It builds any index, and fails as `pieces` does."""
        return super().index(checks=False)[0]

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        """Those rows, for a part that has a `count`. `indexes` ascend. It fails as `pieces` does."""
        raise NotImplementedError

    @contextmanager
    def worded(self) -> Iterator[None]:
        """Makes any failure to read the file a DataError that names it."""
        try:
            yield
        except DataError:
            raise
        except UnicodeError as error:
            raise DataError(
                f"Cannot read {self.name}: {storage.reason(error)}. Check encoding= (--encoding)."
            ) from None
        except (pa.ArrowException, *READ_ERRORS) as error:
            self.check_version(self.expected_version())
            raise DataError(
                f"Cannot read {self.name} as {self.kind}: {storage.reason(error)}. {DAMAGE_FIX}"
            ) from None

    def conformed(self, piece: Piece, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        piece = self.with_folders(piece, wanted.features)
        for key in self.units.keys() & piece.leaves.keys():
            piece.leaves[key].unit = piece.leaves[key].unit or self.units[key]
        table, problems = conformed(piece, wanted.features, first_id, wanted.repeated)
        for row in sorted(problems):
            index = int(piece.indexes[row])
            yield BadRecord(first_id + index, f"{self.where(index)}: {problems[row]}")
        yield TableBlock.of(table)

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        with self.worded():
            for piece in self.pieces(wanted.features):
                yield from self.conformed(piece, first_id, wanted)

    def index(self, checks: bool) -> tuple[int, str | None]:
        with self.worded():
            return self.count(), None

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        with self.worded():
            yield from self.conformed(self.take(indexes, wanted.features), first_id, wanted)


class OtherFileReader(TableReader):
    """It lies among tables and is none. That is a fault like any other, so it can be skipped."""

    kind = "unreadable"

    def __init__(self, data_file: DataFile, limits: Limits) -> None:
        super().__init__(data_file)

    def _refuse(self) -> NoReturn:
        assert self.data_file is not None
        raise DataError(f"{self.name} is no table or text that tfgraph knows. {self.data_file.advice}")

    def features(self, sample: Sample) -> NoReturn:
        self._refuse()

    def pieces(self, wanted: Mapping[str, Feature]) -> NoReturn:
        self._refuse()

    def count(self) -> NoReturn:
        self._refuse()
