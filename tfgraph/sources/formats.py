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
# For a file that lies among tables, and is none.
_NO_TABLE = Format("tables.reader:OtherFileReader")


def reader_class(name: str) -> Any:
    module, _, kind = (RECORD_FORMATS | TABLE_FORMATS).get(name, _NO_TABLE).reader.partition(":")
    return getattr(importlib.import_module(f"tfgraph.sources.{module}"), kind)
