"""What the command `inspect` asks of files, beyond their columns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.schema import STEPS_SUFFIX
from tfgraph.sources import tar
from tfgraph.sources.examples import open_record, values_of
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files import Files
from tfgraph.sources.opening import open_reader, source_of
from tfgraph.sources.source import Source

_KINDS = {"tfrecord": "TFRecord", "tar": "tar", "": "unreadable"}
_STEPS_SEEN = 4


class Overview(NamedTuple):
    kinds: list[str]
    size: int


class Verified(NamedTuple):
    source: Source  # It has counted what is wrong inside the files.
    missing: list[str]


def overview(source: Source) -> Overview:
    assert isinstance(source, FileSource)
    shards = source.reader.shards
    kinds = (f"{_KINDS[each.container]}, {each.compression.lower() or 'plain'}" for each in shards)
    return Overview(list(dict.fromkeys(kinds)), sum(each.size for each in shards))


def first_values(source: Source, records: int) -> dict[str, list[Sequence[int | float | bytes]]]:
    """By key, the stored values of the first good records, or of their first steps. It reports no fault."""
    assert isinstance(source, FileSource)
    seen: dict[str, list[Sequence[int | float | bytes]]] = defaultdict(list)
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


def verified(files: Files, limits: Limits, sample: int | None, progress: Callable[[int], None]) -> Verified:
    """Checks every length and checksum before TensorFlow reads any."""
    reader, missing = open_reader(files, True, limits)
    for file in range(len(reader.shards)):
        for record_id, record in reader.good(file, reader.records(file)):
            progress(1)
            try:
                open_record(record)
            except DataError as error:
                reader.faults.report(record_id, f"{reader.describe(record_id)}: {error}")
    return Verified(source_of(reader, None, sample), missing)
