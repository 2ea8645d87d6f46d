"""`read`: from the names of files to a Source."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, one_of, quote, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, as_schema
from tfgraph.sources import saved_splits, tfds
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
from tfgraph.sources.splits import NumberedSource
from tfgraph.sources.table_files import choose_tables, format_of
from tfgraph.sources.table_options import Inference, TableOptions, is_in_memory


class Opened(NamedTuple):
    shards: list[Shard]
    # For tables and text, each shard's format. Otherwise it is empty.
    formats: list[str]
    # The shards that the others' names promise, and that do not exist.
    missing: list[str]
    # Whether they are a named split, whose folder may state shapes.
    is_split: bool


def read(
    files: Files | object,
    *,
    schema: Mapping[str, Feature] | None = None,
    sample: int | None = 10_000,
    on_error: str = "raise",
    limits: Limits | None = None,
    split: str | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    decimal: str = ".",
    skip_rows: int = 0,
    missing: str | Iterable[str] | None = None,
    encoding: str = "utf-8",
    names: Iterable[str] | None = None,
    quoted: bool = True,
) -> Source:
    """Opens TFRecord, tar, Parquet, Arrow, CSV, TSV, JSONL or text files, or data in memory.

    Args:
        files: A path, a glob, a folder, `name@16`, `shard-{000..009}.tar`, or a list of those. Or a dict of lists
            or arrays, a DataFrame, an Arrow table or a Hugging Face dataset.
        schema: What each record holds. By default it is inferred.
        sample: How many records to infer it from; `None` for all.
        on_error: `"raise"`, or `"skip"` to pass over bad records and count them in `source.skipped`.
        limits: Bounds on the sizes of records, tar members, lines and the schema.
        split: Which to read of a folder that TensorFlow Datasets or Hugging Face wrote, such as `"train"`.
        format: `"csv"`, `"tsv"`, `"jsonl"` or `"text"`, for files whose suffix does not say it.
        delimiter: What separates the cells of CSV. By default, whichever of `,`, `;`, tab and `|` fits the header.
        decimal: The decimal mark in CSV, `"."` or `","`.
        skip_rows: How many lines to pass over at the start of each text file, such as a title.
        missing: More words that mean no value in CSV, such as `["?"]`.
        encoding: That of text files.
        names: Those of the columns, for CSV without a header.
        quoted: `False` makes a quote in CSV a character like any other.
    """
    one_of("read: on_error", on_error, ("raise", "skip"))
    sample = None if sample is None else whole_number("read: sample", sample, 1)
    options = TableOptions(format, delimiter, decimal, skip_rows, missing, encoding, names, quoted)
    how = Inference(
        None if schema is None else as_schema(schema), sample, Faults(on_error == "skip"), limits or Limits()
    )
    if is_in_memory(files):
        from tfgraph.sources.tables.opening import of_memory

        return of_memory(files, split, options, how)
    opened = open_files(files, how.faults.skipping, format, split)  # type: ignore[arg-type]
    if opened.missing:
        warn(
            f"{describe_missing(opened.missing)} Restore what is missing, or list the files that you mean to read."
        )
    return source_of(opened, options, how)


def describe_missing(missing: list[str]) -> str:
    more = ", or more" if len(missing) == MOST_MISSING else ""
    return f"Shards are missing, going by the names of the others: {quote_all(missing)}{more}."


def open_files(files: Files, skipping: bool, table_format: str | None, split: str | None) -> Opened:
    found = saved_splits.choose(expand(files), split)
    width = at_once((each.path for each in found), READS)
    sniffed = list(map_ahead(lambda each: sniff(storage.absolute(each.path), each.path), found, width))
    formats, passed_over = choose_tables(
        sniffed, [not isinstance(each, Listed) for each in found], table_format
    )
    if formats:
        _mention({"not of the same kind as the other tables": [each.name for each in passed_over]})
        chosen = [found[number]._replace(maybe_sidecar=False) for number in formats]
        return Opened(
            [sniffed[n] for n in formats], list(formats.values()), _missing(chosen), split is not None
        )
    kept: list[tuple[Found, Shard]] = []
    others: list[Shard] = []
    for each, shard in zip(found, sniffed, strict=True):
        if _is_passed_over(each, shard):
            others.append(shard)
        elif not shard.container and not skipping and format_of(shard, table_format):
            raise DataError(
                f"{quote(shard.name)} is a table, and the other files hold records. Read each kind as a source of "
                "its own, and join the two with tg.mix."
            )
        elif not shard.container and not skipping:
            raise DataError(shard.unrecognised().message)
        else:
            kept.append((each, shard))
    array_records = [shard for shard in others if shard.looks_like == ARRAY_RECORD]
    if array_records and not any(shard.container for _, shard in kept):
        raise DataError(array_records[0].unrecognised().message)
    if not kept:
        raise DataError(
            f"Found only {quote_all(each.path for each in found)}: no records, table or text. "
            "Check the path, or pass format= (--format)."
        )
    strangers = [
        each.name for each in others if each not in array_records and not is_ordinary_sidecar(each.name)
    ]
    _mention(
        {
            f"{ARRAY_RECORD}, which tfgraph does not read": [each.name for each in array_records],
            "not TFRecord or tar": strangers,
        }
    )
    return Opened([shard for _, shard in kept], [], _missing([each for each, _ in kept]), split is not None)


def _is_passed_over(found: Found, shard: Shard) -> bool:
    if shard.container and shard.size:
        return False
    return found.maybe_sidecar or (isinstance(found, Listed) and shard.looks_like == ARRAY_RECORD)


def _mention(passed_over: Mapping[str, list[str]]) -> None:
    """One warning for all the files, which come by the reason."""
    if listed := "; ".join(
        f"{quote_all(names, most=3)}: {why}" for why, names in passed_over.items() if names
    ):
        warn(f"Passing over {listed}. To silence this, give a glob that matches only the files to read.")


def _missing(found: list[Found]) -> list[str]:
    try:
        return missing_shards(found)
    except tf.errors.OpError as error:
        warn(f"Cannot check that no shard is missing: {storage.reason(error)}. Check the folder.")
        return []


def source_of(opened: Opened, options: TableOptions, how: Inference) -> NumberedSource:
    if opened.formats:
        # pyarrow takes long to import, and only tables need it.
        from tfgraph.sources.tables.opening import of_files

        return of_files(opened.shards, opened.formats, options, how)
    options.check_use((), "TFRecord or tar")
    return files_as_source(Reader(opened.shards, how.faults, how.limits), opened, how)


def files_as_source(reader: Reader, opened: Opened, how: Inference) -> FileSource:
    if how.schema is None:
        schema = infer(reader, how.sample)
        return FileSource(
            reader, tfds.with_shapes(schema, opened.shards[0].path) if opened.is_split else schema
        )
    glance(reader, how.schema)
    return FileSource(reader, how.schema)


def as_source(files: Source | Files | object) -> Source:
    return files if isinstance(files, Source) else read(files)
