"""From files, or data in memory, to a TableSource."""

from collections.abc import Sequence

from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.table_options import Inference, TableOptions
from tfgraph.sources.tables import memory
from tfgraph.sources.tables.delimited import DelimitedPart
from tfgraph.sources.tables.json_lines import JsonPart, Ways
from tfgraph.sources.tables.part import OtherFile, Part
from tfgraph.sources.tables.source import TableSource
from tfgraph.sources.tables.text import LinesPart
from tfgraph.sources.tables.typed import ArrowPart, ParquetPart


def of_files(
    data_files: Sequence[DataFile], formats: Sequence[str], options: TableOptions, how: Inference
) -> TableSource:
    parts: list[Part] = []
    ways: Ways = {}
    for data_file, kind in zip(data_files, formats, strict=True):
        if kind in ("parquet", "arrow"):
            parts.append((ParquetPart if kind == "parquet" else ArrowPart)(data_file, how.limits))
        elif kind in ("csv", "tsv"):
            parts.append(DelimitedPart(data_file, options, how.limits, is_tsv=kind == "tsv"))
        elif kind == "jsonl":
            parts.append(JsonPart(data_file, options, how.limits, ways))
        elif kind == "text":
            parts.append(LinesPart(data_file, options, how.limits))
        else:
            parts.append(OtherFile(data_file))
    options.check_use(formats, parts[0].kind)
    return TableSource(parts, options, how)


def of_memory(data: object, split: str | None, options: TableOptions, how: Inference) -> TableSource:
    part = memory.part_of(memory.split_of(data, split), how.limits)
    options.check_use((), part.kind)
    return TableSource([part], options, how)
