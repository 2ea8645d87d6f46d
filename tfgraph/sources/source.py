"""`read`, and the Source that it gives."""

from collections.abc import Mapping

from tfgraph.errors import DataError, one_of, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Schema, as_schema
from tfgraph.sources.files import Files, expand
from tfgraph.sources.infer import glance, infer
from tfgraph.sources.reader import Reader
from tfgraph.sources.shards import sniff


class Source:
    """Files of records, and their schema. `read` makes one."""

    def __init__(self, reader: Reader, schema: Schema) -> None:
        self._reader, self._schema = reader, schema

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def files(self) -> list[str]:
        return [shard.path for shard in self._reader.shards]

    @property
    def skipped(self) -> int:
        """The faults passed over so far. Each counts once, however many epochs meet it."""
        return len(self._reader.faults)

    def __repr__(self) -> str:
        return f"<Source of {len(self._reader.shards)} files with {quote_all(self._schema)}>"


def read(
    files: Files,
    *,
    schema: Mapping[str, Feature] | None = None,
    sample: int | None = 10_000,
    on_error: str = "raise",
    limits: Limits | None = None,
) -> Source:
    """Opens TFRecord or tar files. Without `schema`, infers one from `sample` records (None: from all)."""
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
    return Reader(shards, skipping, limits)


def source_of(reader: Reader, schema: Mapping[str, Feature] | None, sample: int | None) -> Source:
    if schema is None:
        return Source(reader, infer(reader, sample))
    glance(reader, as_schema(schema))
    return Source(reader, as_schema(schema))


def as_source(files: Source | Files) -> Source:
    return files if isinstance(files, Source) else read(files)
