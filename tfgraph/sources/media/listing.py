"""Gathers the photos and clips that a search turns up, in a few dozen bytes for each beside its name."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

from tfgraph import storage
from tfgraph.sources.files.names import Found, Search
from tfgraph.sources.files.whole_files import statuses
from tfgraph.sources.formats import KIND_BY_SUFFIX, KINDS, UNDECODED, media_suffix
from tfgraph.sources.progress import progress

_AT_ONCE = 1024
# Fewer files are listed before a bar could be read.
WORTH_A_BAR = 5000


class Folder(NamedTuple):
    path: str
    # What turned its files up. Those that the user named have none.
    search: Search | None


class Listing:
    """Each array has an entry for each file, in the order of the search. A bar lasts as long as `stack`."""

    def __init__(self, stack: ExitStack) -> None:
        self.folders: dict[Folder, int] = {}
        self.folder_numbers, self.sizes = array("q"), array("q")
        # The position in KINDS, and whether Decode is known not to read it.
        self.kinds, self.undecoded = array("b"), array("b")
        # The names end to end, and where each begins and ends.
        self.names, self.bounds = bytearray(), array("q", [0])
        self.links = array("q")
        self._stack, self._shown = stack, 0
        self._advance: Callable[[int], None] | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def __call__(self, paths: Iterable[str], search: Search | None) -> list[str]:
        """Takes the photos and clips among those paths, and gives the others."""
        others, rest = list[str](), iter(paths)
        while some := list(islice(rest, _AT_ONCE)):
            suffixes = list(map(media_suffix, some))
            found = statuses([path for path, suffix in zip(some, suffixes, strict=True) if suffix])
            for path, suffix in zip(some, suffixes, strict=True):
                if not suffix or (status := next(found)).is_folder:
                    others.append(path)
                else:
                    self._add(path, search, status.size, status.is_link, KIND_BY_SUFFIX[suffix], suffix)
            self._show()
        return others

    def add(self, found: Found, kind: str) -> None:
        """One that only its bytes show to be of that kind."""
        (status,) = statuses([found.path])
        self._add(found.path, found.search, status.size, status.is_link, kind, "")

    def _add(
        self, path: str, search: Search | None, size: int, is_link: bool, kind: str, suffix: str
    ) -> None:
        start = max(path.rfind("/"), path.rfind(os.sep)) + 1
        # A Mac leaves one of these beside each file that it copies.
        if path.startswith("._", start):
            return
        if (number := self.folders.get((path[:start], search))) is None:  # type: ignore[call-overload]
            number = self.folders[Folder(storage.like(path[:start], path), search)] = len(self.folders)
        if is_link:
            self.links.append(len(self))
        self.folder_numbers.append(number)
        self.sizes.append(max(size, 0))
        self.kinds.append(KINDS.index(kind))
        self.undecoded.append(suffix in UNDECODED)
        self.names += os.fsencode(path[start:])
        self.bounds.append(len(self.names))

    def _show(self) -> None:
        if len(self) >= WORTH_A_BAR:
            self._advance = self._advance or self._stack.enter_context(progress("Listing", "files"))
            self._advance(len(self) - self._shown)
            self._shown = len(self)

    def name(self, number: int) -> str:
        return os.fsdecode(bytes(self.names[self.bounds[number] : self.bounds[number + 1]]))

    def paths(self, numbers: Iterable[int]) -> Iterator[str]:
        folders = [each.path for each in self.folders]
        return (folders[self.folder_numbers[each]] + self.name(each) for each in numbers)

    def paired(self, others: Sequence[Found]) -> set[str]:
        """Those that are named after one of its files, as `0.txt` and `0.jpg.json` are after `0.jpg`."""
        by_stem: dict[str, list[str]] = {}
        for each in others:
            by_stem.setdefault(os.path.basename(each.path).partition(".")[0], []).append(each.path)
        stems = (self.name(each).partition(".")[0] for each in range(len(self) if others else 0))
        found = [by_stem.pop(stem) for stem in stems if stem in by_stem]
        # A lone `sales.json` beside `sales.png` is data with its plot.
        return {path for paths in found for path in paths} if found[1:] else set()
