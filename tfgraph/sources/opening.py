"""`read`: from the names of files to a Source."""

from collections.abc import Mapping

from tfgraph.errors import DataError, one_of, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.schema import Feature, as_schema
from tfgraph.sources.faults import Faults
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files import Files, expand
from tfgraph.sources.infer import glance, infer
from tfgraph.sources.reader import Reader
from tfgraph.sources.shards import sniff
from tfgraph.sources.source import Source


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
    return source_of(open_reader(files, on_error == "skip", limits or Limits()), schema, sample)


def open_reader(files: Files, skipping: bool, limits: Limits) -> Reader:
    found = expand(files)
    shards = []
    for path, maybe_sidecar in found:
        shard = sniff(path)
        if maybe_sidecar and not (shard.container and shard.size):
            continue
        if not shard.container and not skipping:
            raise DataError(shard.unrecognised().message)
        shards.append(shard)
    if not shards:
        raise DataError(
            f"Found only {quote_all(each.path for each in found)}: no TFRecord or tar file. Check the path."
        )
    return Reader(shards, Faults(skipping), limits)


def source_of(reader: Reader, schema: Mapping[str, Feature] | None, sample: int | None) -> FileSource:
    if schema is None:
        return FileSource(reader, infer(reader, sample))
    glance(reader, as_schema(schema))
    return FileSource(reader, as_schema(schema))


def as_source(files: Source | Files) -> Source:
    return files if isinstance(files, Source) else read(files)
