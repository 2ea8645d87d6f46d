"""Tables, mixtures and splits."""

import csv
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.measure import assert_same
from benchmarks.padding import BUFFER, record_sums
from benchmarks.workloads import TEXT

CENSUS = Path(__file__).parents[2] / "shared/data/adult"
CENSUS_ROWS = 500_000
BATCH, WIDTH = TEXT.cpu


def text_as_parquet(folder):
    """The same files with all their columns, as pyarrow writes them by default."""
    paths = []
    for records in TEXT.files(folder):
        paths.append(Path(records).with_suffix(".parquet"))
        if not paths[-1].exists():
            pq.write_table(pa.Table.from_pylist(tg.read(records).head(TEXT.records)), paths[-1])
    return paths


def census_as_csv(folder, rows=CENSUS_ROWS):
    """Made-up rows of the same kinds stand in where the real ones are not beside the checkout."""
    path = Path(folder, f"census-{rows}.csv")
    if not path.exists():
        rng = np.random.default_rng(0)
        made_up = (
            {f"n{i}": rng.integers(100) for i in range(6)}
            | {f"s{i}": f"word-{rng.integers(20)}" for i in range(9)}
            for _ in range(10_000)
        )
        records = tg.read(CENSUS).head(rows) if CENSUS.exists() else list(made_up)
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(records[0]))
            writer.writeheader()
            writer.writerows(islice(cycle(records), rows))
    return path


def _padded(source, **options):
    prep = TEXT.pipeline(WIDTH).compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, **{"epochs": None} | options)


def _race(bench, work, contestants, ratios):
    bench.race(work, {name: (each, BATCH) for name, each in contestants.items()}, ratios)


def parquet(bench):
    paths, records = text_as_parquet(bench.folder), TEXT.files(bench.folder)
    source, saved = tg.read(paths), rivals.hugging_face_folder(paths, Path(bench.folder, "hugging-face"))
    assert_same(_padded(source), baselines.expert(TEXT, records[:1], BATCH, WIDTH))
    assert_same(_padded(source), rivals.hugging_face_padded(TEXT, saved, BATCH, WIDTH, shuffle=False))
    expected = record_sums(_padded(source, epochs=1))
    for each, shuffle in (source, BUFFER), (tg.read(saved), True):
        np.testing.assert_array_equal(record_sums(_padded(each, shuffle=shuffle, epochs=1)), expected)
    contestants = {
        "Parquet": _padded(source),
        "Parquet, buffer": _padded(source, shuffle=BUFFER),
        "Arrow, permuted": _padded(tg.read(saved), shuffle=True),
        "expert": baselines.expert(TEXT, records, BATCH, WIDTH),
        "Hugging Face": rivals.hugging_face_padded(TEXT, saved, BATCH, WIDTH, shuffle=True),
    }
    ratios = [
        ("Parquet", "expert", 1.5),
        ("Parquet, buffer", "Hugging Face", 5),
        ("Arrow, permuted", "Hugging Face", 5),
    ]
    _race(bench, "text from tables", contestants, ratios)


def census(bench):
    path = census_as_csv(bench.folder)
    source = tg.read(path)
    ours = tg.Pipeline().compile(source.schema).dataset(source, batch_size=BATCH, epochs=None)
    stock = tf.data.experimental.make_csv_dataset(
        str(path),
        BATCH,
        column_defaults=[tf.zeros([], each.dtype) for each in source.schema.values()],
        shuffle=False,
    )
    assert_same(({key: each[key] for key in source.schema} for each in ours), stock)
    _race(
        bench,
        "census as CSV",
        {"tfgraph": ours, "make_csv_dataset": stock},
        [("tfgraph", "make_csv_dataset", 3)],
    )


def _composed(bench, work, files):
    source = tg.read(files)
    halves = [tg.read(files[:2]), tg.read(files[2:])]
    large, small = source.split([0.8, 0.2])
    expected = record_sums(_padded(source, epochs=1))
    for whole in tg.mix(halves, [1, 1]), tg.mix([large, small]):
        np.testing.assert_array_equal(record_sums(_padded(whole, epochs=1)), expected)
    sources = {
        "mixture": (tg.mix(halves, [0.7, 0.3]), 0.8),
        "80% side": (large, 0.6),
        "20% side": (small, None),
    }
    contestants = {name: _padded(each) for name, (each, _) in sources.items()} | {"plain": _padded(source)}
    _race(bench, work, contestants, [(name, "plain", target) for name, (_, target) in sources.items()])


def composed(bench):
    _composed(bench, "composed of TFRecords", TEXT.files(bench.folder))
    _composed(bench, "composed of Parquet", text_as_parquet(bench.folder))
