"""What every file of a table offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple, NoReturn

import numpy as np

from tfgraph.errors import DataError, quote
from tfgraph.schema import Feature
from tfgraph.sources.files.data_file import DataFile, refreshed
from tfgraph.sources.reader import ChangeError
from tfgraph.sources.source import not_indexed
from tfgraph.sources.tables.leaves import Leaf, Problems, Untyped


class Piece(NamedTuple):
    """Some rows of a file."""

    indexes: np.ndarray
    # By key. One that the file lacks is left out.
    leaves: Mapping[str, Leaf]
    # Of whole rows, such as a line that is not JSON.
    problems: Problems


class Part(ABC):
    kind: str  # The format, in words.
    # Whether the file states its types. Otherwise they follow from a sample.
    is_typed = False

    def __init__(self, data_file: DataFile | None) -> None:
        self.data_file = data_file

    @property
    def name(self) -> str:
        return quote(self.data_file.name) if self.data_file else "The table"

    @property
    def path(self) -> str:
        assert self.data_file is not None
        return self.data_file.path

    @abstractmethod
    def features(self, sample: float) -> dict[str, Feature | Untyped]:
        """What it seems to hold."""

    @abstractmethod
    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        """All its rows in order. Damage raises a DataError, or one of pyarrow's or the file system's errors."""

    def where(self, index: int) -> str:
        return f"{self.name}, row {index}"

    def absent_keys(self) -> set[str]:
        """Those that some row lacks, where the file says so without being read."""
        return set()

    def count(self) -> int:
        """How many rows `take` can reach. It builds any index, and fails as `pieces` does."""
        raise not_indexed(f"{self.name} is {self.kind}, which is read from start to end")

    def take(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Piece:
        """Those rows, for a part that has a `count`. `indexes` ascend. It fails as `pieces` does."""
        raise NotImplementedError

    def check_unchanged(self) -> None:
        """Its types, and any index, hold only for the version that was opened."""
        if self.data_file and not refreshed(self.data_file).version.same_version(self.data_file.version):
            raise ChangeError(self.data_file.outdated().message)


class OtherFile(Part):
    """It lies among tables and is none. That is a fault like any other, so it can be skipped."""

    kind = "unreadable"

    def _refuse(self) -> NoReturn:
        assert self.data_file is not None
        raise DataError(f"{self.name} is no table or text that tfgraph knows. {self.data_file.advice}")

    def features(self, sample: float) -> NoReturn:
        self._refuse()

    def pieces(self, wanted: Mapping[str, Feature]) -> NoReturn:
        self._refuse()

    def count(self) -> NoReturn:
        self._refuse()
