"""What the command `inspect` asks of files, beyond their columns."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources.faults import Faults
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.read import Opened, source_of
from tfgraph.sources.reader import Reader
from tfgraph.sources.source import Source
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tar.reader import TarReader
from tfgraph.sources.tfrecord.examples import open_record, values_of
from tfgraph.sources.tfrecord.reader import TFRecordReader
from tfgraph.sources.tfrecord.source import RecordSource

_STEPS_SEEN = 4


class Overview(NamedTuple):
    kinds: list[str]
    size: int
    is_table: bool


def _kind(reader: Reader) -> str:
    compression = reader.data_file.compression.lower() if reader.data_file else ""
    is_table = not isinstance(reader, TFRecordReader | TarReader)
    return reader.kind if is_table and not compression else f"{reader.kind}, {compression or 'plain'}"


def overview(source: Source) -> Overview:
    assert isinstance(source, FileSource)
    size, kinds = (
        sum(each.size for each in source.data_files),
        dict.fromkeys(map(_kind, source.readers)),
    )
    return Overview(list(kinds), size, not isinstance(source, RecordSource))


def first_values(source: Source, records: int) -> dict[str, list[Sequence[int | float | bytes]]]:
    """By key, the stored values of the first good records, or of their first steps. It reports no fault."""
    seen: dict[str, list[Sequence[int | float | bytes]]] = defaultdict(list)
    if not isinstance(source, RecordSource):
        features = {key: each for key, each in source.schema.items() if key not in source.unreadable}
        with suppress(DataError):
            for row in islice(source.as_dicts(features, records), records):
                for key, value in row.items():
                    seen[key].append([] if value is None else tf.nest.flatten(value))
        return seen
    quiet = source.with_own_faults()
    quiet.faults = Faults(skipping=True, is_quiet=True)
    for _, record in islice(quiet.records(), records):
        try:
            example = open_record(record)
        except DataError:
            continue
        for key, feature in example.context.feature.items():
            seen[key].append(list(values_of(feature)[1]))
        for key, steps in example.feature_lists.feature_list.items():
            name = key + STEPS_SUFFIX if key + STEPS_SUFFIX in source.schema.sequence_keys else key
            seen[name] += [list(values_of(step)[1]) for step in steps.feature[:_STEPS_SEEN]]
    seen.pop(tar.KEY, None)
    return seen


def verified(
    opened: Opened, options: TableOptions, how: Inference, progress: Callable[[int], None]
) -> Source:
    """A source that has counted what is wrong in the files, and with a schema, the records that do not fit it."""
    source = source_of(opened, options, how)
    for record_id, record in source.records() if isinstance(source, RecordSource) else ():
        progress(1)
        try:
            open_record(record)
        except DataError as error:
            source.faults.report(record_id, f"{source.describe(record_id)}: {error}")
    if not isinstance(source, RecordSource) or how.schema is not None:
        deque(source.as_arrays(source.schema), 0)
    return source
