"""Writes records again as evenly sharded TFRecord files."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, one_of, quote, suggest, whole_number
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources.files.names import Files
from tfgraph.sources.read import as_source
from tfgraph.sources.source import Source
from tfgraph.sources.tfrecord.examples import open_record
from tfgraph.sources.tfrecord.serialize import Serializer
from tfgraph.sources.tfrecord.source import RecordSource
from tfgraph.sources.tfrecord.units import note_units
from tfgraph.steps.selection.selections import ByKey, Keys, KeySelection, Selection, as_selection
from tfgraph.times import units_of
from tfgraph.writing.output import (
    ANY_OTHER_KEY,
    SHARD_BYTES,
    Written,
    refuse_missed,
    replacing_shards,
    shard_names,
)

_MOST_SHARDS = 512  # All are open at once.
_SUFFIXES = {"none": "", "gzip": ".gz", "zlib": ".zz"}


@dataclass(frozen=True)
class Converted(Written):
    """What `convert` wrote.

    Args:
        files: The shards' paths.
        records: How many they hold.
        dropped: The records in which the selection picked nothing.
    """

    dropped: int


def convert(
    source: Source | Files | object,
    out: storage.PathLike,
    *,
    select: Keys | None = None,
    num_shards: int | None = None,
    compression: str = "none",
    overwrite: bool = False,
    round_floats: bool = False,
    progress: Callable[[int], None] | None = None,
    storage_options: storage.StorageOptions = None,
) -> Converted:
    """Deals the records in turn to shards in the folder `out`. They appear only when all are whole.

    Args:
        source: A `Source`, or whatever `read` takes.
        out: The folder to write.
        select: The keys to keep. A record with none of them is dropped.
        num_shards: By default, one for each 256 MiB of input.
        compression: `"none"`, `"gzip"` or `"zlib"`.
        overwrite: Replaces the shards of an earlier run.
        round_floats: Stores float64 as float32 even where that changes the data, as it does ids and times.
        progress: Called with the number of records read since its last call.
        storage_options: What fsspec needs for an `out` such as `s3://...`, and for a `source` that is no `Source`.
    """
    one_of("convert: compression", compression, _SUFFIXES)
    source, folder = as_source(source, storage_options), storage.located(out, storage_options)
    selection = None if select is None else as_selection(select)
    _check_selection(selection, source)
    if num_shards is None:
        num_shards = min(
            max(math.ceil(sum(data_file.size for data_file in source.data_files) / SHARD_BYTES), 1),
            _MOST_SHARDS,
        )
    count = whole_number("convert: num_shards", num_shards, 1)
    names = shard_names(count, f"tfrecord{_SUFFIXES[compression]}")
    records = (
        _as_stored(source, selection)
        if isinstance(source, RecordSource)
        else _from_columns(source, selection, round_floats)
    )
    written = dropped = 0
    with replacing_shards(folder, overwrite, source) as draft, ExitStack() as stack:
        options = "" if compression == "none" else compression.upper()
        writers = [
            stack.enter_context(tf.io.TFRecordWriter(storage.join(draft, name), options)) for name in names
        ]
        for record in records:
            if progress:
                progress(1)
            if record is None:
                dropped += 1
            else:
                writers[written % count].write(record)
                written += 1
        note_units(
            draft, source.units.stored if isinstance(source, RecordSource) else units_of(source.schema)
        )
    return Converted([str(storage.join(folder, name)) for name in names], written, dropped)


def _as_stored(source: RecordSource, selection: Selection | None) -> Iterator[bytes | None]:
    """With all that the records hold, whether or not the schema has it."""
    keys = dict.fromkeys(source.units.stored)
    source.units.check(selection.select_sample(keys) if selection and _goes_by_keys(selection) else keys)
    for record_id, record in source.records():
        try:
            yield _selected(record, selection)
        except DataError as error:
            source.faults.report(record_id, f"{source.describe(record_id)}: {error}")


def _from_columns(source: Source, selection: Selection | None, round_floats: bool) -> Iterator[bytes | None]:
    def picked(keys: Iterable[str]) -> list[str]:
        return (
            selection.select_sample(dict.fromkeys(keys))
            if selection and _goes_by_keys(selection)
            else list(keys)
        )

    # Looking for missed keys reads all the data, which a selection that names its keys is spared.
    is_named = selection and all(isinstance(leaf, ByKey) for leaf in selection._leaves())
    if not is_named or picked([ANY_OTHER_KEY]):
        refuse_missed(picked(source.keys_beyond_sample()), "select= (--select)")
    keys = picked(source.schema)
    features = {key: source.schema[key] for key in keys}
    serializer = Serializer(
        features,
        source.schema.sequence_keys,
        None if round_floats else "pass round_floats=True (--round-floats)",
    )
    for rows, columns in source.as_arrays(features):
        records = serializer(columns, rows)
        yield from (_selected(each, selection) for each in records) if selection else records
    serializer.finish()


def _goes_by_keys(selection: Selection) -> bool:
    return all(isinstance(leaf, KeySelection) for leaf in selection._leaves())


def _check_selection(selection: Selection | None, source: Source) -> None:
    for leaf in selection._leaves() if selection else ():
        name = getattr(leaf, "key", None)
        if name is not None and name not in source.schema:
            raise DataError(f"There is no feature {quote(name)} to select. {suggest(name, source.schema)}")
    if selection and all(selection._condition(key) is False for key in source.schema):
        pattern = next((leaf._pattern for leaf in selection._leaves() if isinstance(leaf, KeySelection)), "")
        raise DataError(f"{selection!r} matches no key. {suggest(pattern, source.schema)}")


def _selected(record: bytes, selection: Selection | None) -> bytes | None:
    example = open_record(record)
    if selection is None:
        return record
    context, lists = example.context.feature, example.feature_lists.feature_list
    names = {key: key + STEPS_SUFFIX if key in context else key for key in lists}
    if _goes_by_keys(selection):
        picked = set(selection.select_sample(dict.fromkeys([*context, *names.values()])))
    else:
        picked = set(selection.select_example(example))
    for key in [key for key in lists if names[key] not in picked]:
        del lists[key]
    for key in [key for key in context if key not in picked]:
        del context[key]
    return example.SerializeToString(deterministic=True) if picked else None
