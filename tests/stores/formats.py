"""Files of every format with the same numbers, large enough to take several requests."""

import gzip
import io
import json
import random
import tarfile
from functools import cache

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet

from tests.support import example, records_of
from tfgraph.sources.tfrecord import frames

FORMATS = ["tfrecord", "tfrecord.gz", "tar", "tar.gz", "parquet", "arrow", "csv", "csv.gz", "jsonl", "txt"]
COUNT = 300


@cache
def encoded(form, first=0, count=COUNT, width=1500):
    """Each record has a number, and `width` bytes that do not compress. The size does not depend on `first`."""
    if form.endswith(".gz"):
        return gzip.compress(encoded(form.removesuffix(".gz"), first, count, width), 1, mtime=0)
    rng = random.Random(first)
    table = [{"x": f"n{first + n:06}", "noise": rng.randbytes(width).hex()} for n in range(count)]
    if form == "tfrecord":
        records = (example({key: each.encode() for key, each in row.items()}) for row in table)
        return b"".join(frames.frame(each, frames.checksum(each)) for each in records)
    if form == "tar":
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for row in table:
                for key, value in row.items():
                    (member := tarfile.TarInfo(f"{row['x']}.{key}")).size = len(value)
                    archive.addfile(member, io.BytesIO(value.encode()))
        return packed.getvalue()
    if form in ("parquet", "arrow"):
        sink, whole = pa.BufferOutputStream(), pa.Table.from_pylist(table)
        if form == "parquet":
            pa.parquet.write_table(
                whole, sink, row_group_size=100, compression="none", write_statistics=False
            )
        else:
            pa.feather.write_feather(whole, sink, "uncompressed", chunksize=100)
        return sink.getvalue().to_pybytes()
    lines = [json.dumps(row) if form == "jsonl" else ",".join(row.values()) for row in table]
    return "\n".join([*["x,noise"] * (form == "csv"), *lines, ""]).encode()


def numbers(source):
    return [int(row.get("x", row.get("text"))[1:7]) for row in records_of(source)]
