"""Writes records again as evenly sharded TFRecord files."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.column import Column, size_of
from tfgraph.errors import DataError, one_of, quote, suggest, whole_number
from tfgraph.executors.cutting import Cut, cutting
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources.blocks import USUAL_ROWS, Block
from tfgraph.sources.files.names import Files
from tfgraph.sources.read import as_source
from tfgraph.sources.running import Numbered
from tfgraph.sources.source import Scanner, Source
from tfgraph.sources.tfrecord.examples import open_record
from tfgraph.sources.tfrecord.serialize import Serializer
from tfgraph.sources.tfrecord.source import RecordSource
from tfgraph.sources.tfrecord.units import note_units
from tfgraph.steps.selection.selections import ByKey, Keys, KeySelection, Selection, as_selection
from tfgraph.tensors import Nest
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

# None stands for one in which the selection has picked nothing.
_Records = list[bytes | None]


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
    executor: Executor | None = None,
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
        executor: A process pool, or Dask's `client.get_executor()`, whose workers then share the work.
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
    written = dropped = 0
    with (
        cutting(executor, source, growth=1) as cut,
        replacing_shards(folder, overwrite, source) as draft,
        ExitStack() as stack,
    ):
        options = "" if compression == "none" else compression.upper()
        writers = [
            stack.enter_context(tf.io.TFRecordWriter(storage.join(draft, name), options)) for name in names
        ]
        for records in (
            _as_stored(source, selection, cut)
            if isinstance(source, RecordSource)
            else _from_columns(source, selection, round_floats, cut)
        ):
            for record in records:
                if record is None:
                    dropped += 1
                else:
                    writers[written % count].write(record)
                    written += 1
            if progress and records:
                progress(len(records))
        note_units(
            draft, source.units.stored if isinstance(source, RecordSource) else units_of(source.schema)
        )
    return Converted([str(storage.join(folder, name)) for name in names], written, dropped)


class _Copier:
    """Gives all that the records hold, whether or not the schema has it."""

    def __init__(self, source: RecordSource, selection: Selection | None) -> None:
        self._source, self._selection = source, selection
        self.stream, self.size = source.stored_stream(), source.block_size({})

    def records(self, block: Block) -> _Records:
        found: _Records = []
        for record_id, record in zip(block.ids.tolist(), self.stream.decoder.arrays(block)[0], strict=True):
            try:
                found.append(_selected(cast(bytes, record), self._selection))
            except DataError as error:
                self._source.faults.report(record_id, f"{self._source.describe(record_id)}: {error}")
        return found

    def of_part(self, blocks: Numbered) -> _Records:
        return [record for _, each in blocks for record in self.records(each)]


def _as_stored(source: RecordSource, selection: Selection | None, cut: Cut | None) -> Iterator[_Records]:
    source.units.check(_picked(source.units.stored, selection))
    own = (make := partial(_Copier, source, selection))()
    if cut:
        return cut.map(make, _Copier.of_part, cut.parts(own.stream, own.size))
    return map(own.records, own.stream.blocks(ONLY_EPOCH))


class _Serializing(Scanner):
    def __init__(self, source: Source, selection: Selection | None, round_floats: bool) -> None:
        features = {key: source.schema[key] for key in _picked(source.schema, selection)}
        to_round = None if round_floats else "pass round_floats=True (--round-floats)"
        self._new_serializer = partial(Serializer, features, source.schema.sequence_keys, to_round)
        self.serializer, self._selection = self._new_serializer(), selection

        def stage(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> Nest:
            return size_of(ids), {key: columns[key].solid() for key in features}

        super().__init__(source, source.request(features), stage)

    def records(self, found: Nest) -> _Records:
        rows, columns = tf.nest.map_structure(np.asarray, found)
        records = self.serializer(columns, int(rows))
        return [_selected(each, self._selection) if self._selection else each for each in records]

    def of_part(self, blocks: Numbered) -> tuple[_Records, Serializer]:
        self.serializer = self._new_serializer()
        return [record for each in self.some(blocks) for record in self.records(each)], self.serializer


def _from_columns(
    source: Source, selection: Selection | None, round_floats: bool, cut: Cut | None
) -> Iterator[_Records]:
    # Looking for missed keys reads all the data, which a selection that names its keys is spared.
    is_named = selection and all(isinstance(leaf, ByKey) for leaf in selection._leaves())
    if not is_named or _picked([ANY_OTHER_KEY], selection):
        refuse_missed(_picked((cut or source).keys_beyond_sample(), selection), "select= (--select)")
    own = (make := partial(_Serializing, source, selection, round_floats))()
    if cut:
        parts = cut.parts(own.stream, replace(own.size, most_rows=USUAL_ROWS))
        for records, later in cut.map(make, _Serializing.of_part, parts):
            own.serializer.merge(later)
            yield records
    else:
        yield from map(own.records, own.whole())
    own.serializer.finish()


def _picked(keys: Iterable[str], selection: Selection | None) -> list[str]:
    return (
        selection.select_sample(dict.fromkeys(keys)) if selection and _goes_by_keys(selection) else list(keys)
    )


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
