"""Lays out folders of small files in every format."""

import gzip
import io
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

import tfgraph as tg
from tests.support import rows, write

SUFFIXES = [
    *("", ".tfrecord", ".tfrecord.gz", ".tar", ".parquet", ".arrow"),
    *(".csv", ".csv.gz", ".tsv", ".jsonl", ".json", ".txt"),
]


def _write(path):
    name = path.name.removesuffix(".gz")
    if name.endswith((".parquet", ".arrow")):
        writer = pa.parquet.write_table if name.endswith(".parquet") else pa.feather.write_feather
        writer(pa.table({"x": [1, 2]}), path)
    elif name.endswith((".csv", ".tsv", ".txt")):
        path.write_text("x\n1\n2\n")
    elif name.endswith((".jsonl", ".json")):
        path.write_text('{"x": 1}\n{"x": 2}\n')
    elif name.endswith(".tar"):
        with tarfile.open(path, "w") as archive:
            archive.addfile(tarfile.TarInfo("a.x"), io.BytesIO())
    else:
        write(path, rows(1, 2))
    if name != path.name:
        path.write_bytes(gzip.compress(path.read_bytes()))


def lay_out(names, suffix="", root="root"):
    """Each file has the format that its name says."""
    for name in names.split():
        path = Path(root, name + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path)


def files_of(files="root", suffix="", **options):
    """What `read` takes, as `lay_out` was given it."""
    return " ".join(
        each.removeprefix("root/").removesuffix(suffix) for each in tg.read(files, **options).files
    )


def put(names, contents=None, root="root"):
    """By default each file holds its own name."""
    for name in names.split():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = name if contents is None else contents
        path.write_bytes(data.encode(errors="surrogateescape") if isinstance(data, str) else data)
