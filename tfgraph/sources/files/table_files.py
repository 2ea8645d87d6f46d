"""Tells tables and text from other files, and from their own sidecars. It needs no pyarrow."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfgraph import storage
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.files.names import is_ordinary_sidecar
from tfgraph.sources.formats import TABLE_FORMATS

_BY_BYTES = {name.title(): name for name, each in TABLE_FORMATS.items() if each.magic}
# The binary formats are here so that a file with a damaged start is an error, and no sidecar.
_BY_SUFFIX = {suffix: name for name, each in TABLE_FORMATS.items() for suffix in each.suffixes}
COMPRESSED = re.compile(r"\.(gz|zstd?|bz2|xz)$", re.IGNORECASE)
# A folder's data is of the last of these kinds that it has.
_RANKS = (("dat",), ("xlsx",), ("json",), ("text",), ("csv", "tsv", "jsonl"), ("parquet", "arrow"))
_NOTES = re.compile(
    r"(readme|licen[sc]e|notice|changelog|(check|md5|sha\d*)sums)(\..*)?|_.*|~\$.*"
    r"|(dataset_(infos?|dict)|state|features|metadata|manifest|schema)\.json",
    re.IGNORECASE,
)


class Choice(NamedTuple):
    # By position. It is empty if the files are no tables, and a format is empty for a file that is none.
    formats: dict[int, str]
    # The others that may be data, and so are worth a word.
    passed_over: list[DataFile]


def suffix_of(path: str) -> str:
    name = COMPRESSED.sub("", storage.split(path)[1].lower())
    return name.rpartition(".")[2] if "." in name else ""


def format_of(data_file: DataFile, given: str | None) -> str | None:
    named = given or _BY_SUFFIX.get(suffix_of(data_file.path))
    if not data_file.looks_like or (data_file.looks_like, named) == ("zip", "xlsx"):
        return named
    if data_file.looks_like in ("zstd", "bzip2", "xz"):
        return None if named in (*_BY_BYTES.values(), "xlsx") else named
    return None if data_file.compression else _BY_BYTES.get(data_file.looks_like)


def is_note_name(path: str) -> bool:
    return bool(_NOTES.fullmatch(storage.split(path)[1]))


def _is_note(data_file: DataFile) -> bool:
    name = storage.split(data_file.path)[1]
    is_marker = is_ordinary_sidecar(name) and suffix_of(name) not in _BY_SUFFIX and not data_file.looks_like
    return is_marker or is_note_name(name)


def _rank(data_file: DataFile, given: str | None) -> int:
    """How likely it is to be a folder's data. 0 for no table."""
    suffix = suffix_of(data_file.path)
    own = format_of(data_file, None) or _BY_SUFFIX.get(suffix)
    # A Delta table's log is Parquet too.
    if storage.split(storage.split(data_file.path)[0])[1] == "_delta_log":
        return 0
    if given is not None:
        return 3 if own == given or {own, given} == {"json", "jsonl"} else 2 if own in (None, "dat") else 1
    return next((rank for rank, names in enumerate(_RANKS, 1) if own in names), 0)


def choose_tables(data_files: Sequence[DataFile], named: Sequence[bool], given: str | None) -> Choice:
    """Beside the best kind of data in a folder, the lesser kinds are sidecars. A `named` file never is."""
    # A file that holds nothing passes for TFRecords.
    if any(
        each.container and each.size and (each.stated_size or not format_of(each, given))
        for each in data_files
    ):
        return Choice({}, [])
    ranks = {n: _rank(each, given) for n, each in enumerate(data_files) if not (named[n] or _is_note(each))}
    best = max(ranks.values(), default=0) or -1
    formats = {
        n: format_of(each, given) or ""
        for n, each in enumerate(data_files)
        if named[n] or ranks.get(n) == best
    }
    if best < 0 and not any(formats.values()):
        return Choice({}, [])
    return Choice(formats, [data_files[n] for n in ranks if n not in formats])
