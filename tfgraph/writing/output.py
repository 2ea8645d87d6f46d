"""A folder of shards that appears whole or not at all, for `convert` and `write`."""

import os
import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from tfgraph import storage
from tfgraph.errors import DataError, quote, quote_all
from tfgraph.replacing import replacing
from tfgraph.sources.files.versions import status
from tfgraph.sources.source import Source
from tfgraph.sources.tfrecord.units import UNITS_FILE

SHARD_BYTES = 2**28

# Stands for a key that nobody has named, to find out whether it would be written.
ANY_OTHER_KEY = "tfgraph_any_other_key"

_SHARD_NAME = re.compile(r"part-\d{5,}-of-\d{5,}\.(tfrecord(\.gz|\.zz)?|parquet)")


@dataclass(frozen=True)
class Written:
    """What `write` wrote.

    Args:
        files: The shards' paths.
        records: How many they hold.
    """

    files: list[str]
    records: int


def shard_names(count: int, suffix: str) -> list[str]:
    return [f"part-{index:05}-of-{count:05}.{suffix}" for index in range(count)]


def refuse_missed(keys: Collection[str], selecting: str) -> None:
    """Of those beyond the inference sample, these would have been written."""
    if keys:
        raise DataError(
            f"The inference sample missed {quote_all(sorted(keys))}, which would be left out. Read with sample=None "
            f"(--sample all), or name the keys to write with {selecting}."
        )


def replacing_shards(folder: str, overwrite: bool, source: Source) -> AbstractContextManager[str]:
    """Gives the hidden folder to write them to."""
    return replacing(folder, partial(_check_target, folder, overwrite, source))


def _check_target(folder: str, overwrite: bool, source: Source, present: list[str]) -> None:
    if present and not overwrite:
        raise DataError(
            f"{quote(folder)} is not empty. Choose a new folder, or pass overwrite=True (--overwrite)."
        )
    if foreign := [name for name in present if not _SHARD_NAME.fullmatch(name) and name != UNITS_FILE]:
        raise DataError(
            f"{quote(folder)} holds {quote_all(foreign)}, which tfgraph did not write. Choose a new folder."
        )
    parents = {storage.split(shard.path)[0] for shard in source.data_files}
    if _identity(folder) in map(_identity, parents) and not _is_namesake(folder, present, source):
        raise DataError(f"{quote(folder)} holds the files being read. Choose a new folder.")


def _is_namesake(folder: str, present: list[str], source: Source) -> bool:
    """Whether it only has the path of the source's folder, in another store. A copy counts as the same folder."""
    own = {
        name: shard.path
        for shard in source.data_files
        for parent, name in [storage.split(shard.path)]
        if parent == _identity(folder) and name in present
    }
    return bool(storage.store_of(folder)) and all(
        status(storage.join(folder, name)) != status(path) for name, path in own.items()
    )


def _identity(folder: str) -> str:
    """The same for every spelling of one folder."""
    return storage.join(*storage.split(folder)) if storage.is_remote(folder) else os.path.realpath(folder)
