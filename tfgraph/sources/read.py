"""`read`: from the names of files to a Source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, one_of, quote, quote_all, whole_number
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, as_schema
from tfgraph.sources.faults import Faults, report_losses
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files import hugging_face, named_splits, shard_sets, sidecars
from tfgraph.sources.files.data_file import DataFile, sniff
from tfgraph.sources.files.logged_tables import refuse_logged_tables
from tfgraph.sources.files.names import Files, Found, expand
from tfgraph.sources.files.repeats import once_each, refuse_copies
from tfgraph.sources.files.round_trips import READS, at_once
from tfgraph.sources.formats import COCO, reader_class
from tfgraph.sources.media.kinds import IS_COCO, looks_like_coco
from tfgraph.sources.media.search import Media, search
from tfgraph.sources.reader import Reader
from tfgraph.sources.sequence import ExampleSequenceReader, Indexable, Items, is_indexable
from tfgraph.sources.source import Source
from tfgraph.sources.table_options import Inference, SampleSize, TableOptions, is_in_memory
from tfgraph.sources.tfrecord import tfds
from tfgraph.sources.tfrecord.infer import glance, infer
from tfgraph.sources.tfrecord.source import RecordSource
from tfgraph.stores.store import Store
from tfgraph.threads import parallel_map

if TYPE_CHECKING:
    from tfgraph.sources.media.folder import Chosen


class Opened(NamedTuple):
    data_files: list[DataFile]
    # For tables and text, each shard's format. Otherwise it is empty.
    formats: list[str]
    # The shards that the others' names promise, and that do not exist.
    missing: list[str]
    # For each file whose records are lost although it exists, the message.
    damage: list[str]
    # Whether they are a named split, whose folder may state shapes.
    is_split: bool
    # For each file, the folders between it and the one that was searched.
    folders: list[list[str]]
    # In the place of all those: photos or clips, or COCO's annotation file and the folder of its images.
    media: "Chosen | None" = None
    coco: tuple[str, str | None] | None = None


_NOTHING = Opened([], [], [], [], False, [])


def read(
    files: Files | object,
    *,
    schema: Mapping[str, Feature] | None = None,
    sample: SampleSize = "auto",
    on_error: str = "raise",
    limits: Limits | None = None,
    split: str | None = None,
    format: str | None = None,
    root: storage.PathLike | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    skip_rows: int = 0,
    missing: str | Iterable[str] | None = None,
    encoding: str = "utf-8",
    names: Iterable[str] | None = None,
    quoted: bool | None = None,
    header: bool | None = None,
    thousands: str | None = None,
    escape: str | None = None,
    sheet: str | int | None = None,
    storage_options: storage.StorageOptions = None,
) -> Source:
    """Opens TFRecord, tar, Parquet, Arrow, CSV, TSV, JSON, Excel or text files, photos, clips, or data in memory.

    Args:
        files: A path, a glob, a folder, `name@16`, `shard-{000..009}.tar`, or a list of those. Or a dict of lists
            or arrays, a frame of pandas or Polars, an Arrow table, or a dataset of pyarrow or Hugging Face. Or any
            object with `__len__` and `__getitem__`, whose items are dicts or serialized Examples.
        schema: What each record holds. By default it is inferred.
        sample: How many records to infer it from; `None` for all. By default it is 10,000, but in CSV and JSON
            every row, up to 1 GiB.
        on_error: `"raise"`, or `"skip"` to pass over bad records and count them in `source.skipped`.
        limits: Bounds on the sizes of records, tar members, lines and the schema.
        split: Which to read of a folder or glob that holds several, such as `"train"`, or `"all"`.
        format: `"csv"`, `"tsv"`, `"json"`, `"jsonl"`, `"xlsx"` or `"text"`, for files whose suffix does not say it.
            `"image"` or `"audio"` for only those files of a folder, or `"coco"` for an annotation file.
        root: For `"coco"`: the folder of the images. By default it is that of the annotation file.
        delimiter: What separates the cells of CSV. By default, whichever of `,`, `;`, tab, `|` and `::` fits.
        decimal: The decimal mark in CSV, `"."` or `","`. By default the numbers show it.
        skip_rows: How many lines to pass over at the start of each text file, such as a title.
        missing: More words that mean no value in CSV, such as `["unknown"]`.
        encoding: That of text files.
        names: Those of the columns, for CSV without a header.
        quoted: `False` makes a quote in CSV a character like any other. `True` trusts a cell in quotes that
            holds what looks like further rows.
        header: Whether the first row of CSV names the columns. By default it does, unless `names` is given.
        thousands: What separates the thousands in CSV. `"."` or `","` makes the other one the decimal mark.
        escape: The character that makes a quote or a delimiter in CSV text, such as Spark's backslash.
        sheet: The name of a sheet in Excel files, or its position from 0.
        storage_options: What fsspec needs for `s3://` and the like, such as `key`, `secret` and `endpoint_url`.
    """
    one_of("read: on_error", on_error, ("raise", "skip"))
    sample = sample if sample is None or str(sample) == "auto" else whole_number("read: sample", sample, 1)
    options = TableOptions(
        format,
        delimiter,
        decimal,
        skip_rows,
        missing,
        encoding,
        names,
        quoted,
        header,
        thousands,
        escape,
        sheet,
    )
    how = Inference(
        None if schema is None else as_schema(schema), sample, Faults(on_error == "skip"), limits or Limits()
    )
    if is_in_memory(files) or is_indexable(files):
        _check_root(root, None)
        return _of_memory(files, split, options, how)
    opened = open_files(files, how.faults.skipping, format, split, storage_options, root)  # type: ignore[arg-type]
    if opened.missing and not how.faults.skipping:
        raise DataError(
            f"{describe_missing(opened.missing, most=2)} Restore them, list the files to read by name, or pass "
            'on_error="skip" (--skip-errors).'
        )
    report_losses([*opened.damage, *(describe_missing([path]) for path in opened.missing)], how.faults)
    return source_of(opened, options, how)


def describe_missing(missing: list[str], most: int = 12) -> str:
    more = ", or more" if len(missing) == shard_sets.MOST_MISSING else ""
    return f"Shards are missing, going by the names of the others: {quote_all(missing, most)}{more}."


def open_files(
    files: Files,
    skipping: bool,
    table_format: str | None,
    split: str | None,
    options: storage.StorageOptions = None,
    root: storage.PathLike | None = None,
) -> Opened:
    _check_root(root, table_format)
    with Store(options).remembering() as store:
        if table_format == COCO:
            path = _annotation_file(expand(files, store), split)
            return _NOTHING._replace(coco=(path, None if root is None else storage.located(root, store)))
        found = search(files, store, table_format)
        return (
            _of_media(found, split)
            if isinstance(found, Media)
            else _opened(found, skipping, table_format, split)
        )


def _check_root(root: object, table_format: str | None) -> None:
    if root is not None and table_format != COCO:
        raise SchemaError('read: root= is for format="coco". For a table of paths, give it to the step Open.')


def _annotation_file(found: list[Found], split: str | None) -> str:
    if len(found) > 1 or split not in (None, named_splits.ALL):
        raise SchemaError(
            'read: format="coco" takes one annotation file, and no split=. Name the file, and give the folder of '
            "its images as root= (--root). To join several, use tg.mix."
        )
    return found[0].path


def _of_media(found: Media, split: str | None) -> Opened:
    from tfgraph.sources.media.folder import choose

    chosen = choose(found, split)
    _mention(chosen.passed_over)
    if found.others.coco:
        warn(
            f"Passing over {quote(found.others.coco)}, which looks like COCO's annotations. For the boxes, read that "
            'file with format="coco", and the folder of its images as root= (--format, --root). For the photos '
            'alone, pass format="image".'
        )
    # Whoever has only such files has a way to decode them.
    if 0 < len(chosen.undecoded) < len(chosen.files):
        warn(
            f"Decode does not read the kind of {quote_all(chosen.undecoded, most=3)}, and takes each for a bad record. "
            "Convert them, or give a glob that matches only the others."
        )
    return _NOTHING._replace(media=chosen)


def _opened(named: list[Found], skipping: bool, table_format: str | None, split: str | None) -> Opened:
    # A split is chosen by names alone, so that the files of the others are never opened.
    choice = named_splits.choose(hugging_face.without_leftovers(named), split)
    found = choice.files
    width = at_once((each.path for each in found), READS)
    sniffed = list(parallel_map(lambda each: sniff(storage.absolute(each.path), each.path), found, width))
    data, others = sidecars.separate(found, sniffed, skipping, table_format)
    refuse_logged_tables(data)
    named_splits.check([each.found for each in data], sidecars.lesser_tables(data, others), choice)
    data = once_each(data)
    refuse_copies([each.found for each in data])
    missing = shard_sets.missing_shards([each.found for each in data], [each.found for each in others])
    damage = shard_sets.emptied(data) | sidecars.packed(data, others)
    unread = [
        each for each in others if each.data_file.name not in damage and each.data_file.name not in missing
    ]
    _mention(sidecars.worth_a_word(data, unread) | {"in no split": choice.unassigned})
    formats = [each.format for each in data if each.format is not None]
    folders = [each.found.search.below(each.found.path)[:-1] if each.found.search else [] for each in data]
    return Opened(
        [each.data_file for each in data], formats, missing, list(damage.values()), split is not None, folders
    )


def _mention(passed_over: Mapping[str, Sequence[str]]) -> None:
    """One warning for all the files, which come by the reason."""
    if listed := "; ".join(
        f"{quote_all(names, most=3)}: {why}" for why, names in passed_over.items() if names
    ):
        warn(f"Passing over {listed}. To silence this, give a glob that matches only the files to read.")


def source_of(opened: Opened, options: TableOptions, how: Inference) -> FileSource:
    if opened.coco:
        from tfgraph.sources.media.coco import coco_source

        options.check_use((), "a COCO file")
        return coco_source(*opened.coco, how)
    if opened.media:
        from tfgraph.sources.media.opening import folder_source

        if not opened.media.metadata:
            options.check_use((), "a folder without a metadata file")
        return folder_source(opened.media, how, partial(_of_metadata, replace(options, format=None)))
    readers: list[Any] = []
    names = opened.formats or [each.container or "tfrecord" for each in opened.data_files]
    for data_file, name in zip(opened.data_files, names, strict=True):
        # A smaller one is parsed, which tells for sure.
        is_large_json = name == "json" and not options.format and data_file.size > how.limits.line_bytes
        if is_large_json and looks_like_coco(data_file.path):
            raise DataError(f"{quote(data_file.name)} {IS_COCO}")
        readers.append(reader_class(name).of(data_file, options, how.limits, readers))
    options.check_use(opened.formats, readers[0].kind if opened.formats else "TFRecord or tar")
    if not opened.formats:
        return _of_records(readers, how, opened.data_files[0].path if opened.is_split else None)
    # pyarrow takes long to import, and only tables need it.
    from tfgraph.sources.tables import hive
    from tfgraph.sources.tables.source import TableSource

    for reader, folders in zip(readers, opened.folders, strict=True):
        reader.from_folders = hive.values_in(folders)
    return TableSource(readers, options, how)


def _of_metadata(options: TableOptions, paths: Sequence[str], how: Inference) -> Source:
    return source_of(_opened(list(map(Found, paths)), how.faults.skipping, None, None), options, how)


def _of_memory(data: object, split: str | None, options: TableOptions, how: Inference) -> FileSource:
    items = None if is_in_memory(data) else Items(cast(Indexable, data))
    options.check_use((), "data in memory" if items else "a table in memory")
    if items and split not in (None, "all"):
        raise SchemaError(f"{items.name} has no named splits. Leave split= out, and call source.split.")
    if items and items.kind is bytes:
        return _of_records([ExampleSequenceReader(items)], how)
    from tfgraph.sources.tables import memory
    from tfgraph.sources.tables.arrow_dataset import DatasetReader
    from tfgraph.sources.tables.sequence import DictSequenceReader
    from tfgraph.sources.tables.source import TableSource

    if items:
        return TableSource([DictSequenceReader(items, how.limits)], options, how)
    data = memory.split_of(data, split)
    reader = (
        DatasetReader(data, how.limits)
        if hasattr(data, "get_fragments")
        else memory.part_of(data, how.limits)
    )
    return TableSource([reader], options, how)


def _of_records(readers: Sequence[Reader], how: Inference, split_path: str | None = None) -> RecordSource:
    """The folder of a named split may state shapes."""
    if (schema := how.schema) is None:
        schema = infer(readers, how.records, how.faults, how.limits)
        schema = schema if split_path is None else tfds.with_shapes(schema, split_path)
    else:
        glance(readers, schema, how.faults, how.limits)
    return RecordSource(
        readers, schema, how.faults, how.limits, how.schema is None and how.sample is not None
    )


def as_source(files: Source | Files | object, storage_options: storage.StorageOptions = None) -> Source:
    return files if isinstance(files, Source) else read(files, storage_options=storage_options)
