"""The same rows as each family of source."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq

import tfgraph as tg
from tests.support import example, write


class Objects:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


def as_csv(folder, rows, **options):
    with open(folder / "rows.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return tg.read(folder / "rows.csv", **options)


def as_parquet(folder, rows, **options):
    table, paths = pa.Table.from_pylist(rows), [folder / f"{n}.parquet" for n in range(2)]
    pq.write_table(table[:7], paths[0])
    pq.write_table(table[7:], paths[1], row_group_size=20)
    return tg.read(paths, **options)


def as_records(folder, rows, compression="", **options):
    def stored(row):
        return {
            key: each.encode() if isinstance(each, str) else each
            for key, each in row.items()
            if each is not None
        }

    return tg.read(write(folder / "rows", [example(stored(each)) for each in rows], compression), **options)


FORMS = {
    "memory": lambda folder, rows, **options: tg.read(rows, **options),
    "csv": as_csv,
    "parquet": as_parquet,
    "records": as_records,
    "gzip": lambda folder, rows, **options: as_records(folder, rows, "GZIP", **options),
    "objects": lambda folder, rows, **options: tg.read(Objects(rows), **options),
    "mixture": lambda folder, rows, **options: tg.mix(
        [as_records(folder, rows[:9], **options), as_parquet(folder, rows[9:], **options)]
    ),
}


def numbers(source):
    """Each row has its own number as `n`."""
    if not source.count():
        return []
    return [
        n for _, columns in source.as_arrays({"n": source.schema["n"]}) for n in columns["n"].values.tolist()
    ]
