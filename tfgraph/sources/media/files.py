"""The files of a source that has one for each record."""

import copy
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfgraph import storage
from tfgraph.sources.files.round_trips import LOOKUPS
from tfgraph.sources.files.whole_files import statuses
from tfgraph.threads import parallel_map

_AT_ONCE = 2**14


def _below(root: str, paths: pa.Array) -> list[str]:
    start = storage.join(root, "")
    joined = [start + os.fsdecode(each) for each in paths.to_pylist()]
    return [storage.like(each, root) for each in joined] if storage.is_remote(root) else joined


@dataclass(frozen=True, eq=False)
class MediaFiles(Sequence[str]):
    """As a sequence, it has their paths as the user would write them."""

    root: str  # Absolute, so that it outlasts a change of directory.
    given_root: str
    # Relative to those, as bytes, since a file's name need not be text.
    paths: pa.Array

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> str:  # type: ignore[override]
        return os.path.join(self.given_root, os.fsdecode(self.paths[index].as_py()))

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _AT_ONCE):
            yield from _below(str(self.given_root), self.paths[start : start + _AT_ONCE])

    def at(self, indexes: np.ndarray) -> list[str]:
        """The paths to open."""
        return _below(self.root, self.paths.take(indexes))

    def digest(self) -> str:
        """Of the relative paths, so a copy of the folder has the same."""
        found = hashlib.sha256()
        for start in range(0, len(self), _AT_ONCE):
            found.update(b"\0".join(self.paths[start : start + _AT_ONCE].to_pylist()))
        return found.hexdigest()

    def states(self) -> np.ndarray:
        """The size and the time of each file as it is now. One that is not there has the size -1."""
        found, store = np.empty((len(self), 2), np.int64), storage.store_of(self.root)
        # A store of its own, since other threads must not be told what this one remembers.
        with copy.copy(store).remembering() if store else nullcontext() as own:
            root = storage.located(str(self.root), own) if own else self.root
            for start in range(0, len(self), _AT_ONCE):
                paths = _below(root, self.paths[start : start + _AT_ONCE])
                if own:
                    list(parallel_map(own.list_ahead, {each.rpartition("/")[0] for each in paths}, LOOKUPS))
                found[start : start + len(paths)] = [each[:2] for each in statuses(paths)]
        return found
