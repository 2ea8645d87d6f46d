"""Tells the data in a folder from the files that lie beside it."""

import re
from contextlib import suppress
from typing import NamedTuple

from tfgraph import storage
from tfgraph.errors import DataError, quote, quote_all
from tfgraph.limits import Limits
from tfgraph.sources.blocks import ObjectBlock
from tfgraph.sources.faults import OR_SKIP_DAMAGE
from tfgraph.sources.files.data_file import ARRAY_RECORD, DataFile
from tfgraph.sources.files.names import Found, is_ordinary_sidecar
from tfgraph.sources.files.table_files import choose_tables, format_of, is_note_name, suffix_of
from tfgraph.sources.reader import Wanted
from tfgraph.sources.tfrecord.examples import open_record
from tfgraph.sources.tfrecord.reader import TFRecordReader

# Compressions that tfgraph does not read, or only around text.
_PACKED = re.compile(r"(.*)\.(zstd?|bz2|xz|lz4|zip|br|snappy)", re.IGNORECASE)
_BESIDE_MEDIA = (
    ' (format="image" or "audio" reads the photos or clips in their place. If the table describes them, call it '
    "metadata.csv or metadata.jsonl, with their paths in a column `file_name`, or add an Open of its paths)"
)


class File(NamedTuple):
    found: Found
    data_file: DataFile
    # Among tables, its format, which is empty if it has none. Among records it is None.
    format: str | None = None


def separate(
    found: list[Found], data_files: list[DataFile], skipping: bool, table_format: str | None
) -> tuple[list[File], list[File]]:
    """The data, and the other files that may matter."""
    paths = {each.path for each in found}
    files = [file for file in map(File, found, data_files) if not _is_spec(file, paths)]
    formats, passed_over = choose_tables(
        [each.data_file for each in files], [not each.found.search for each in files], table_format
    )
    if formats:
        lesser = set(passed_over)
        tables = [files[number]._replace(format=kind) for number, kind in formats.items()]
        return tables, [each for n, each in enumerate(files) if n not in formats and each.data_file in lesser]
    data: list[File] = []
    others: list[File] = []
    for file in files:
        if _is_passed_over(file):
            others.append(file)
        elif file.data_file.container or skipping:
            data.append(file)
        elif format_of(file.data_file, table_format):
            raise DataError(
                f"{quote(file.data_file.name)} is a table, and the other files hold records. Read each kind as a "
                "source of its own, and join the two with tg.mix."
            )
        else:
            raise DataError(file.data_file.unrecognised())
    array_records = [each.data_file for each in others if each.data_file.looks_like == ARRAY_RECORD]
    if array_records and not any(each.data_file.container for each in data):
        raise DataError(array_records[0].unrecognised())
    if not data:
        raise DataError(
            f"Found only {quote_all(each.path for each in found)}: no records, table or text. "
            "Check the path, or pass format= (--format)."
        )
    return data, others


def _is_spec(file: File, paths: set[str]) -> bool:
    """TF-Agents describes `x` in `x.spec`, which is a TFRecord file of another proto."""
    (path, _, search, _), data_file, _ = file
    if not (search and data_file.container == "tfrecord" and path.endswith(".spec") and path[:-5] in paths):
        return False
    with suppress(DataError):
        if isinstance(
            first := next(TFRecordReader(data_file, Limits()).blocks(0, Wanted({}, 1)), None), ObjectBlock
        ):
            open_record(first.items[0])
            return False
    return True


def _is_passed_over(file: File) -> bool:
    found, data_file, _ = file
    if data_file.container and data_file.size:
        return False
    return found.maybe_sidecar or (found.search is not None and data_file.looks_like == ARRAY_RECORD)


def _is_table(data_file: DataFile) -> bool:
    """`.txt`, `.json` and spreadsheets are as likely to be notes."""
    is_known = format_of(data_file, None) not in (None, "text", "json", "dat", "xlsx")
    return is_known and not is_note_name(data_file.path)


def _stem(data_file: DataFile) -> tuple[str, str]:
    folder, name = storage.split(data_file.path)
    return folder, name.partition(".")[0]


def lesser_tables(data: list[File], others: list[File]) -> list[Found]:
    """The tables that give way to those of another kind."""
    return [] if data[0].format is None else [each.found for each in others if _is_table(each.data_file)]


def packed(data: list[File], others: list[File]) -> dict[str, str]:
    """By name, a message for each table that belongs with the data, but has a compression that cannot be read."""
    suffixes = {suffix_of(each.data_file.path) for each in data if each.format}
    unpacked = {each.data_file.path.removesuffix(".gz") for each in data}
    return {
        data_file.name: f"{quote(data_file.name)} has a compression that tfgraph does not read. "
        f"Unpack it{OR_SKIP_DAMAGE}."
        for _, data_file, _ in others
        if (name := _PACKED.fullmatch(data_file.path))
        and suffix_of(name[1]) in suffixes
        and name[1] not in unpacked
        and not format_of(data_file, None)
    }


def worth_a_word(data: list[File], others: list[File]) -> dict[str, list[str]]:
    """The names of the other files that may be data, by the reason why they are not read."""
    data_files = [each.data_file for each in others]
    if data[0].format is not None:
        has_media = any(each.is_media for each in data_files)
        hint = _BESIDE_MEDIA * has_media
        return {f"not of the same kind as the other tables{hint}": [each.name for each in data_files]}
    # A table that is named after a shard describes it, as img2dataset's `00000.parquet` does `00000.tar`.
    stems = {_stem(each.data_file) for each in data}
    return {
        f"{ARRAY_RECORD}, which tfgraph does not read": [
            each.name for each in data_files if each.looks_like == ARRAY_RECORD
        ],
        "tables, while the other files hold records": [
            each.name for each in data_files if _is_table(each) and _stem(each) not in stems
        ],
        "not TFRecord or tar": [
            each.name
            for each in data_files
            if each.looks_like != ARRAY_RECORD and not is_ordinary_sidecar(each.name)
        ],
    }
