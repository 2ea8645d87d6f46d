"""Which files are photos or clips, and whether they are a folder's data or only lie beside it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tfgraph import storage
from tfgraph.decoding.file_kinds import kind_of
from tfgraph.errors import DataError, SchemaError
from tfgraph.sources.files.data_file import sniff
from tfgraph.sources.files.names import Found, is_ordinary_sidecar
from tfgraph.sources.files.round_trips import READS, at_once
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.table_files import is_note_name, suffix_of
from tfgraph.sources.formats import AUDIO, IMAGE, KINDS
from tfgraph.threads import parallel_map

NOUNS = {IMAGE: "photos", AUDIO: "clips"}
FILE_NAME = "file_name"
IS_COCO = (
    'looks like COCO\'s annotations. Pass format="coco", and the folder of its images as root= (--format, --root). '
    'If it is one record, pass format="jsonl".'
)

_METADATA = re.compile(r"metadata\.(csv|jsonl)", re.IGNORECASE)
_DATA = ("tfrecord", "tfrecords", "tar", "tgz", "parquet", "arrow", "csv", "tsv", "tab", "jsonl", "ndjson")
# These may be data, or notes on the photos.
_MAYBE_DATA = ("txt", "json", "xlsx", "xlsm", "dat", "data")
# What cameras, editors and labelling tools leave.
_STRAYS = ("xml", "xmp", "aae", "thm", "db", "ini", "html", "pdf", "py", "ipynb", "mat", "m3u", "cue")
# Photos are the data only where there are more than so many for each file that may be.
_OUTNUMBERING = 2
_HEAD_BYTES = 2**16
# Either of COCO's lists may come first, and fill the head of the file.
_COCO = re.compile(
    rb'"images"\s*:\s*\[\s*\{[^]]*"file_name"|"annotations"\s*:\s*\[\s*\{.*"image_id"', re.DOTALL
)
_MOST_COCO_TRIALS = 8


class Others(NamedTuple):
    """The files beside those whose suffix is that of a photo or a clip."""

    # Photos and clips by their bytes, with the kind.
    media: dict[Found, str]
    metadata: list[Found]
    # Those that are worth a word.
    unknown: list[str]
    # One that looks like COCO's annotations, unless `format=` has chosen the photos.
    coco: str | None


def _head(path: str) -> bytes:
    with suppress(*READ_ERRORS), opened(path) as file:
        return file.read(_HEAD_BYTES)
    return b""


def looks_like_coco(path: str) -> bool:
    """By its head, in which a line that starts another object shows JSONL."""
    return bool(_COCO.search(head := _head(path))) and b"\n{" not in head.replace(b",\n{", b"").lstrip()


def _by_bytes(found: Found) -> str:
    """A kind, "data", or nothing."""
    with suppress(DataError):
        file = sniff(storage.absolute(found.path), found.path)
        if file.size and (file.container or file.looks_like in ("Parquet", "Arrow")):
            return "data"
    if (kind := kind_of(_head(found.path))) and kind.holds in ("images", "audio"):
        return IMAGE if kind.holds == "images" else AUDIO
    return ""


def sorted_out(others: Sequence[Found], media: int, paired: set[str], is_asked: bool) -> Others | None:
    """None if the data is among them, and the photos or clips are strays. `paired` share a photo's stem."""
    metadata, unsure, rivals, unpaired = list[Found](), list[Found](), 0, list[str]()
    for found in others:
        name, suffix = storage.split(found.path)[1], suffix_of(found.path).partition("-")[0]
        if _METADATA.fullmatch(name):
            metadata.append(found)
            rivals += FILE_NAME.encode() not in _head(found.path).replace(b"\0", b"").lower()
        elif is_note_name(name) or name.startswith(".") or suffix in _STRAYS:
            continue
        elif suffix in _DATA:
            if not is_asked:
                return None
        elif suffix in _MAYBE_DATA:
            unpaired += [found.path] * (found.path not in paired)
        elif not is_ordinary_sidecar(name):
            unsure.append(found)
    if not is_asked and media <= _OUTNUMBERING * (rivals + len(unpaired)):
        return None
    notes = [each.path for each in others if suffix_of(each.path) == "json" and each.path not in paired]
    coco = (path for path in notes[:_MOST_COCO_TRIALS] if looks_like_coco(path))
    result = Others({}, metadata, [], None if is_asked else next(coco, None))
    if not (is_asked or result.coco):
        result.unknown.extend(unpaired)
    kinds = parallel_map(_by_bytes, unsure, at_once((each.path for each in unsure), READS))
    for found, kind in zip(unsure, kinds, strict=True):
        if kind == "data" and not is_asked:
            return None
        if kind in KINDS:
            result.media[found] = kind
        elif not kind and found.path not in paired:
            result.unknown.append(found.path)
    return result


def commoner(counts: Counter[str], where: str) -> str:
    if counts[IMAGE] == counts[AUDIO]:
        raise SchemaError(
            f'{where} holds as many photos as clips. Choose with format="image" or format="audio" (--format).'
        )
    return max(KINDS, key=counts.__getitem__)
