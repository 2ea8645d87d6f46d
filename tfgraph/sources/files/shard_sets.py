"""Sets of shards with names like `x-00002-of-00016`, and the members that they have lost."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.faults import DAMAGE_FIX
from tfgraph.sources.files.names import Found
from tfgraph.sources.files.sidecars import File

# The Hub may put a hash of each shard's contents after the count.
_SHARD = re.compile(r"((?:.*[-_.])?)([0-9]+)([-_]of[-_])([0-9]+)(?:-[0-9a-f]{8,})?((?:\..*)?)")
_NEVER_EMPTY = (".gz", ".gzip", ".zz", ".zlib", ".tar", ".tgz")

# A name may claim any number of shards, so the list of absent ones ends here.
MOST_MISSING = 10_000


class ShardName(NamedTuple):
    stem: str  # With its last separator.
    number: str
    of: str
    total: str
    suffix: str

    @property
    def series(self) -> tuple[str, str]:
        """What the names of one set share with those of a set that replaces it. A source may mix compressions."""
        return self.stem, re.sub(r"\.(gz|zz)$", "", self.suffix)

    @property
    def set(self) -> tuple[str, str, int]:
        return *self.series, int(self.total)


def shard_name(name: str) -> ShardName | None:
    return ShardName(*found.groups()) if (found := _SHARD.fullmatch(name)) else None


def missing_shards(data: Iterable[Found], unread: Iterable[Found] = ()) -> list[str]:
    """The paths that the names of `data` promise and that do not exist or are `unread`, up to `MOST_MISSING`.

    Only files from a folder or a glob make a promise, and only of names that the glob would match.
    """
    sets: dict[tuple[str, str, int], dict[str, ShardName]] = defaultdict(dict)
    globs: dict[str, set[str]] = defaultdict(set)
    for each in data:
        folder, name = storage.split(each.path)
        if each.search and (data_file := shard_name(name)):
            sets[data_file.set].setdefault(folder, data_file)
            globs[folder].add(each.glob)
    # A glob may leave shards out on purpose, so what counts is all that their folder holds.
    held: dict[tuple[tuple[str, str, int], str], set[int]] = defaultdict(set)
    unusable = {storage.split(each.path) for each in unread}
    for folder in globs:
        for name in _names_in(folder):
            if (folder, name) not in unusable and (data_file := shard_name(name)):
                held[data_file.set, folder].add(int(data_file.number))
    missing: list[str] = []
    for key, folders in sets.items():
        together = [number for folder in folders for number in held[key, folder]]
        # One set may be spread over folders, as when each worker writes to its own.
        is_spread = len(set(together)) == len(together)
        for folder, data_file in islice(folders.items(), 1 if is_spread else None):
            absent = _absent(data_file, set(together) if is_spread else held[key, folder])
            missing += [
                storage.join(folder, name)
                for name in islice(absent, MOST_MISSING - len(missing))
                if any(fnmatch.fnmatchcase(name, glob) for glob in globs[folder])
            ]
    return missing


def _names_in(folder: str) -> list[str]:
    try:
        return storage.names_in(folder)
    except storage.FILE_ERRORS as error:
        raise DataError(f"Cannot list {quote(folder)}: {storage.reason(error)}. Check the path.") from None


def _absent(data_file: ShardName, held: set[int]) -> Iterator[str]:
    total = int(data_file.total)
    # Some writers count from 1.
    first = int(total in held and 0 not in held)
    for number in range(first, first + total):
        if number not in held:
            yield "".join(data_file._replace(number=f"{number:0{len(data_file.number)}}"))


def emptied(data: list[File]) -> dict[str, str]:
    """By name, a message for each file of 0 bytes that must have had more. Plain TFRecords may have none."""
    # By the path without its numbers: whether each file with bytes is a plain TFRecord file.
    are_plain: dict[str, list[bool]] = defaultdict(list)
    for _, data_file, _ in data:
        if data_file.size:
            are_plain[_unnumbered(data_file.path)].append(
                data_file.container == "tfrecord" and not data_file.compression
            )

    def has_lost_bytes(file: File) -> bool:
        name = storage.split(file.data_file.path)[1]
        if file.data_file.size or file.format in ("parquet", "arrow"):  # Their readers refuse them.
            return False
        if name.lower().endswith(_NEVER_EMPTY):
            return True
        if file.format is not None:
            return shard_name(name) is not None
        others = are_plain[_unnumbered(file.data_file.path)]
        return bool(others) and not any(others)

    return {
        each.data_file.name: f"{quote(each.data_file.name)} has 0 bytes, so its records are lost. {DAMAGE_FIX}"
        for each in data
        if has_lost_bytes(each)
    }


def _unnumbered(path: str) -> str:
    folder, name = storage.split(path)
    return storage.join(folder, re.sub(r"[0-9]+", "0", name))
