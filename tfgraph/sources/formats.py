"""The table of formats. A new one is a file with its Reader, and a line here."""

import importlib
from typing import Any, NamedTuple


class Format(NamedTuple):
    # Its module under `tfgraph.sources`, and its class. It is imported at its first use, since pyarrow takes long.
    reader: str
    suffixes: tuple[str, ...] = ()
    # What its files start with. Without that, a table is text, and only its suffix or `format=` tells it.
    magic: tuple[bytes, ...] = ()


# These are told by the checksums in their headers.
RECORD_FORMATS = {
    "tfrecord": Format("tfrecord.reader:TFRecordReader"),
    "tar": Format("tar.reader:TarReader"),
}
TABLE_FORMATS = {
    "parquet": Format("tables.typed:ParquetReader", ("parquet",), (b"PAR1",)),
    "arrow": Format("tables.typed:ArrowReader", ("arrow",), (b"ARROW1", b"\xff\xff\xff\xff")),
    "csv": Format("tables.delimited:DelimitedReader", ("csv",)),
    "tsv": Format("tables.delimited:TsvReader", ("tsv", "tab")),
    "jsonl": Format("tables.json_lines:JsonReader", ("jsonl", "ndjson", "json")),
    "text": Format("tables.text:LinesReader", ("txt",)),
}
# For a file that lies among tables, and is none.
_NO_TABLE = Format("tables.reader:OtherFileReader")


def reader_class(name: str) -> Any:
    module, _, kind = (RECORD_FORMATS | TABLE_FORMATS).get(name, _NO_TABLE).reader.partition(":")
    return getattr(importlib.import_module(f"tfgraph.sources.{module}"), kind)
