"""Writes records again as evenly sharded TFRecord files."""

import math
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, one_of, quote, quote_all, suggest, whole_number
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources.examples import open_record
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files import Files
from tfgraph.sources.opening import as_source
from tfgraph.sources.source import Source
from tfgraph.steps.selections import Keys, KeySelection, Selection, as_selection

_SHARD_BYTES = 2**28
_MOST_SHARDS = 512  # All are open at once.
_SHARD_NAME = re.compile(r"part-\d{5,}-of-\d{5,}\.tfrecord(\.gz|\.zz)?")
_SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zz"}


@dataclass(frozen=True)
class Converted:
    """What `convert` wrote.

    Args:
        files: The shards' paths.
        records: How many they hold.
        dropped: The records in which the selection picked nothing.
    """

    files: list[str]
    records: int
    dropped: int


def convert(
    source: Source | Files,
    out: storage.PathLike,
    *,
    select: Keys | None = None,
    num_shards: int | None = None,
    compression: str = "none",
    overwrite: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Converted:
    """Deals the records in turn to shards in the folder `out`. They appear only when all are whole.

    Args:
        source: A `Source`, or files as `read` takes them.
        out: The folder to write.
        select: The keys to keep. A record with none of them is dropped.
        num_shards: By default, one for each 256 MiB of input.
        compression: `"none"`, `"gzip"` or `"zlib"`.
        overwrite: Replaces the shards of an earlier run.
        progress: Called with the number of records read since its last call.
    """
    one_of("convert: compression", compression, _SUFFIXES)
    source, folder = as_source(source), os.path.expanduser(os.fspath(out))
    assert isinstance(source, FileSource)
    reader, selection = source.reader, None if select is None else as_selection(select)
    _check_selection(selection, source)
    _check_target(folder, overwrite, source)
    if num_shards is None:
        num_shards = min(
            max(math.ceil(sum(shard.size for shard in reader.shards) / _SHARD_BYTES), 1), _MOST_SHARDS
        )
    count = whole_number("convert: num_shards", num_shards, 1)
    names = [f"part-{index:05}-of-{count:05}.tfrecord{_SUFFIXES[compression]}" for index in range(count)]
    written = dropped = 0
    with storage.replacing(folder) as draft, ExitStack() as stack:
        options = "" if compression == "none" else compression.upper()
        writers = [
            stack.enter_context(tf.io.TFRecordWriter(storage.join(draft, name), options)) for name in names
        ]
        for file in range(len(reader.shards)):
            for record_id, record in reader.good(file, reader.records(file)):
                if progress:
                    progress(1)
                try:
                    kept = _selected(record, selection)
                except DataError as error:
                    reader.faults.report(record_id, f"{reader.describe(record_id)}: {error}")
                    continue
                if kept is None:
                    dropped += 1
                else:
                    writers[written % count].write(kept)
                    written += 1
    return Converted([storage.join(folder, name) for name in names], written, dropped)


def _check_selection(selection: Selection | None, source: Source) -> None:
    for leaf in selection._leaves() if selection else ():
        name = getattr(leaf, "key", None)
        if name is not None and name not in source.schema:
            raise DataError(f"There is no feature {quote(name)} to select. {suggest(name, source.schema)}")
    if selection and all(selection._condition(key) is False for key in source.schema):
        pattern = next((leaf._pattern for leaf in selection._leaves() if isinstance(leaf, KeySelection)), "")
        raise DataError(f"{selection!r} matches no key. {suggest(pattern, source.schema)}")


def _check_target(folder: str, overwrite: bool, source: FileSource) -> None:
    present = storage.contents(folder)
    if present and not overwrite:
        raise DataError(
            f"{quote(folder)} is not empty. Choose a new folder, or pass overwrite=True (--overwrite)."
        )
    if foreign := [name for name in present if not _SHARD_NAME.fullmatch(name)]:
        raise DataError(
            f"{quote(folder)} holds {quote_all(foreign)}, which convert did not write. Choose a new folder."
        )
    parents = {storage.split(shard.path)[0] for shard in source.reader.shards}
    if _identity(folder) in map(_identity, parents):
        raise DataError(f"{quote(folder)} holds the files being read. Choose a new folder.")


def _identity(folder: str) -> str:
    """The same for every spelling of one folder."""
    return storage.join(*storage.split(folder)) if storage.is_remote(folder) else os.path.realpath(folder)


def _selected(record: bytes, selection: Selection | None) -> bytes | None:
    example = open_record(record)
    if selection is None:
        return record
    context, lists = example.context.feature, example.feature_lists.feature_list
    names = {key: key + STEPS_SUFFIX if key in context else key for key in lists}
    if all(isinstance(leaf, KeySelection) for leaf in selection._leaves()):
        picked = set(selection.select_sample(dict.fromkeys([*context, *names.values()])))
    else:
        picked = set(selection.select_example(example))
    for key in [key for key in lists if names[key] not in picked]:
        del lists[key]
    for key in [key for key in context if key not in picked]:
        del context[key]
    return example.SerializeToString(deterministic=True) if picked else None
