"""What the command `inspect` asks of files, beyond their columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources import once
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.read import Opened, files_as_source, source_of
from tfgraph.sources.reader import Reader
from tfgraph.sources.source import Source
from tfgraph.sources.splits import NumberedSource
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tar import index as tar
from tfgraph.sources.tfrecord.examples import open_record, values_of

_STEPS_SEEN = 4


class Overview(NamedTuple):
    kinds: list[str]
    size: int
    is_table: bool


def overview(source: Source) -> Overview:
    assert isinstance(source, NumberedSource)
    size = sum(each.size for each in source.data_files)
    return Overview(list(dict.fromkeys(source.kinds)), size, not isinstance(source, FileSource))


def first_values(source: Source, records: int) -> dict[str, list[Sequence[int | float | bytes]]]:
    """By key, the stored values of the first good records, or of their first steps. It reports no fault."""
    seen: dict[str, list[Sequence[int | float | bytes]]] = defaultdict(list)
    if not isinstance(source, FileSource):
        features = {key: each for key, each in source.schema.items() if key not in source.unreadable}
        with suppress(DataError):
            for row in islice(once.as_dicts(source.in_order(features, records), list(features)), records):
                for key, value in row.items():
                    seen[key].append([] if value is None else tf.nest.flatten(value))
        return seen
    stored = (each for file in range(len(source.files)) for each in source.reader.records(file))
    for record in islice((each for each in stored if isinstance(each, bytes)), records):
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
    if not opened.formats:
        # Every length and checksum is checked before TensorFlow reads any.
        reader = Reader(opened.data_files, how.faults, how.limits)
        for file in range(len(reader.data_files)):
            for record_id, record in reader.good(file, reader.records(file)):
                progress(1)
                try:
                    open_record(record)
                except DataError as error:
                    reader.faults.report(record_id, f"{reader.describe(record_id)}: {error}")
        source: Source = files_as_source(reader, opened, how)
    else:
        source = source_of(opened, options, how)
    if opened.formats or how.schema is not None:
        once.counted(source.in_order(source.schema))
    return source
