"""Files whose records a folder or a glob would give twice."""

import os
import re
from collections.abc import Hashable

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.sources.files.names import Found
from tfgraph.sources.files.shard_sets import shard_name
from tfgraph.sources.files.sidecars import File

_FORM = re.compile(
    r"(\.(tfrecords?|tar|tgz|parquet|arrow|csv|tsv|jsonl?|ndjson))?(\.(gz|gzip|zz|zlib|zstd?|bz2|xz))?$",
    re.IGNORECASE,
)
_FIX = "Remove one, give a glob that matches only the other, or list the files to read by name."


def identity(path: str) -> Hashable:
    """The same for every link to a file, and for every spelling of its path."""
    if storage.is_remote(path):
        return storage.split(path)
    # Only a hard link needs the inode, which some file systems make up.
    if os.path.exists(path) and (status := os.stat(path)).st_nlink > 1:
        return status.st_dev, status.st_ino
    return os.path.realpath(path)


def once_each(data: list[File]) -> list[File]:
    """A file that the user named always stays. Of the others, a target stays in place of its links."""
    identities = [identity(each.data_file.path) for each in data]

    def precedence(number: int) -> tuple[bool, bool]:
        return data[number].found.search is not None, identities[number] != data[number].data_file.path

    first: dict[Hashable, File] = {}
    kept: dict[int, File] = {}
    paths: set[str] = set()
    for number in sorted(range(len(data)), key=precedence):
        file = data[number]
        other = first.setdefault(identities[number], file)
        is_twin = _are_of_one_set(file, other) and file.data_file.path not in paths
        if other is file or not file.found.search or is_twin:
            kept[number] = file
            paths.add(file.data_file.path)
    return [kept[number] for number in sorted(kept)]


def _are_of_one_set(file: File, other: File) -> bool:
    """A store that goes by contents, such as the Hub's cache, links equal shards to one file."""
    (folder, name), (other_folder, other_name) = (
        storage.split(each.data_file.path) for each in (file, other)
    )
    data_file, other_shard = shard_name(name), shard_name(other_name)
    return bool(folder == other_folder and data_file and other_shard and data_file.set == other_shard.set)


def refuse_copies(data: list[Found]) -> None:
    """Names alone cannot say which of two copies is the right one."""
    copies: dict[Hashable, str] = {}
    runs: dict[Hashable, tuple[int, str]] = {}
    for path in (each.path for each in data if each.search):
        folder, name = storage.split(path)
        if data_file := shard_name(name):
            total, other = runs.setdefault((folder, data_file.series), (int(data_file.total), path))
            if total != int(data_file.total):
                glob = storage.join(folder, f"*{data_file.of}{data_file.total}*")
                raise DataError(
                    f"{quote(other)} and {quote(path)} belong to two sets of shards, so one is probably left "
                    f"from an earlier run. Remove that set, or give a glob such as {quote(glob)}."
                )
            name = "".join(data_file)
        other = copies.setdefault((folder, _FORM.sub("", name, count=1)), path)
        if other != path:
            raise DataError(f"{quote(other)} and {quote(path)} seem to hold the same records. {_FIX}")
