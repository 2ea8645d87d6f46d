"""`read`: from the names of files to a Source."""

from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, one_of, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, as_schema
from tfgraph.sources.ahead import READS, at_once, map_ahead
from tfgraph.sources.faults import Faults
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files import (
    MOST_MISSING,
    Files,
    Found,
    Listed,
    expand,
    is_ordinary_sidecar,
    missing_shards,
)
from tfgraph.sources.infer import glance, infer
from tfgraph.sources.reader import Reader
from tfgraph.sources.shards import ARRAY_RECORD, Shard, sniff
from tfgraph.sources.source import Source


class Opened(NamedTuple):
    reader: Reader
    # The shards that the others' names promise, and that do not exist.
    missing: list[str]


def read(
    files: Files,
    *,
    schema: Mapping[str, Feature] | None = None,
    sample: int | None = 10_000,
    on_error: str = "raise",
    limits: Limits | None = None,
) -> Source:
    """Opens TFRecord or tar files, whether plain, gzip or zlib.

    Args:
        files: A path, a glob, a folder, `name@16`, `shard-{000..009}.tar`, or a list of those.
        schema: What each record holds. By default it is inferred.
        sample: How many records to infer it from; `None` for all.
        on_error: `"raise"`, or `"skip"` to pass over bad records and count them in `source.skipped`.
        limits: Bounds on the sizes of records, tar members and the schema.
    """
    one_of("read: on_error", on_error, ("raise", "skip"))
    sample = None if sample is None else whole_number("read: sample", sample, 1)
    reader, missing = open_reader(files, on_error == "skip", limits or Limits())
    if missing:
        warn(f"{describe_missing(missing)} Restore what is missing, or list the files that you mean to read.")
    return source_of(reader, schema, sample)


def describe_missing(missing: list[str]) -> str:
    more = ", or more" if len(missing) == MOST_MISSING else ""
    return f"Shards are missing, going by the names of the others: {quote_all(missing)}{more}."


def open_reader(files: Files, skipping: bool, limits: Limits) -> Opened:
    found = expand(files)
    width = at_once((each.path for each in found), READS)
    sniffed = map_ahead(lambda each: sniff(storage.absolute(each.path), each.path), found, width)
    kept: list[tuple[Found, Shard]] = []
    others: list[Shard] = []
    for each, shard in zip(found, sniffed, strict=True):
        if _is_passed_over(each, shard):
            others.append(shard)
        elif not shard.container and not skipping:
            raise DataError(shard.unrecognised().message)
        else:
            kept.append((each, shard))
    array_records = [shard for shard in others if shard.looks_like == ARRAY_RECORD]
    if array_records and not any(shard.container for _, shard in kept):
        raise DataError(array_records[0].unrecognised().message)
    if not kept:
        raise DataError(
            f"Found only {quote_all(each.path for each in found)}: no TFRecord or tar file. Check the path."
        )
    _mention(others)
    reader = Reader([shard for _, shard in kept], Faults(skipping), limits)
    return Opened(reader, _missing([each for each, _ in kept]))


def _is_passed_over(found: Found, shard: Shard) -> bool:
    if shard.container and shard.size:
        return False
    return found.maybe_sidecar or (isinstance(found, Listed) and shard.looks_like == ARRAY_RECORD)


def _mention(passed_over: list[Shard]) -> None:
    """One warning for all but the ordinary markers and notes."""
    kinds: dict[str, list[str]] = {}
    for shard in passed_over:
        if shard.looks_like == ARRAY_RECORD:
            kinds.setdefault(f"{ARRAY_RECORD}, which tfgraph does not read", []).append(shard.name)
        elif not is_ordinary_sidecar(shard.name):
            kinds.setdefault("not TFRecord or tar", []).append(shard.name)
    if kinds:
        listed = "; ".join(f"{quote_all(names, most=3)}: {kind}" for kind, names in kinds.items())
        warn(f"Passing over {listed}. To silence this, give a glob that matches only the files to read.")


def _missing(found: list[Found]) -> list[str]:
    try:
        return missing_shards(found)
    except tf.errors.OpError as error:
        warn(f"Cannot check that no shard is missing: {storage.reason(error)}. Check the folder.")
        return []


def source_of(reader: Reader, schema: Mapping[str, Feature] | None, sample: int | None) -> FileSource:
    if schema is None:
        return FileSource(reader, infer(reader, sample))
    glance(reader, as_schema(schema))
    return FileSource(reader, as_schema(schema))


def as_source(files: Source | Files) -> Source:
    return files if isinstance(files, Source) else read(files)
