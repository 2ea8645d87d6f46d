"""The table of formats. A new one is a file with its Reader, and a line here."""

import importlib
from typing import Any, NamedTuple


class Format(NamedTuple):
    # Its module under `tfgraph.sources`, and its class. It is imported at its first use, since pyarrow takes long.
    reader: str
    suffixes: tuple[str, ...] = ()
    # What its files start with. Without that, only a table's suffix or `format=` tells it.
    magic: tuple[bytes, ...] = ()


# These are told by the checksums in their headers.
RECORD_FORMATS = {
    "tfrecord": Format("tfrecord.reader:TFRecordReader"),
    "tar": Format("tar.reader:TarReader"),
}
TABLE_FORMATS = {
    "parquet": Format("tables.parquet:ParquetReader", ("parquet",), (b"PAR1",)),
    "arrow": Format("tables.arrow:ArrowReader", ("arrow",), (b"ARROW1", b"\xff\xff\xff\xff")),
    "csv": Format("tables.delimited.reader:DelimitedReader", ("csv",)),
    "tsv": Format("tables.delimited.reader:TsvReader", ("tsv", "tab")),
    "dat": Format("tables.delimited.reader:DatReader", ("dat", "data")),
    "xlsx": Format("tables.delimited.excel:ExcelReader", ("xlsx", "xlsm")),
    "jsonl": Format("tables.json.reader:JsonReader", ("jsonl", "ndjson")),
    "json": Format("tables.json.reader:JsonReader", ("json",)),
    "text": Format("tables.lines:LinesReader", ("txt",)),
}
# These have a file for each record, and so no reader for each file. They are in `media/`.
IMAGE, AUDIO, COCO = MEDIA_FORMATS = "image", "audio", "coco"
# Each is also the key of the files' bytes.
KINDS = IMAGE, AUDIO
# Decode reads the first of each pair. The second are records all the same, so that none is lost in silence.
_SUFFIXES = {
    IMAGE: (
        "jpg jpeg jpe jfif png apng gif bmp dib webp",
        "tif tiff heic heif avif jp2 j2k jxl ppm pgm pbm pnm exr psd tga dcm dng cr2 cr3 nef arw orf raf rw2",
    ),
    AUDIO: ("wav wave flac mp3 ogg oga opus aif aiff aifc au caf w64 rf64 sph", "m4a aac amr wma"),
}
KIND_BY_SUFFIX = {each: kind for kind, pair in _SUFFIXES.items() for each in " ".join(pair).split()}
UNDECODED = frozenset(each for _, others in _SUFFIXES.values() for each in others.split())

# For a file that lies among tables, and is none.
_NO_TABLE = Format("tables.reader:OtherFileReader")


def media_suffix(path: str) -> str:
    """Empty for a file of another kind."""
    suffix = path[path.rfind(".") + 1 :].lower() if "." in path else ""
    return suffix if suffix in KIND_BY_SUFFIX else ""


def reader_class(name: str) -> Any:
    module, _, kind = (RECORD_FORMATS | TABLE_FORMATS).get(name, _NO_TABLE).reader.partition(":")
    return getattr(importlib.import_module(f"tfgraph.sources.{module}"), kind)
