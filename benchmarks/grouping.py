"""Packing and bucketing, on the WMT sample where it is beside the checkout and on made-up text otherwise."""

from pathlib import Path

import numpy as np

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.kernels import NATIVE, both_ways
from benchmarks.measure import assert_same, rows_of
from benchmarks.workloads import TEXT

WMT = Path(__file__).parents[2] / "shared/data/wmt"
WIDTH, BATCH = 256, 64


def sentences(bench):
    """A list of one file, and the key of its token lists."""
    if WMT.exists():
        return [str(each) for each in WMT.iterdir()], "inputs"
    return TEXT.files(bench.folder)[:1], "input_ids"


def _dataset(files, key, last, **options):
    source = tg.read(files)
    prep = tg.Pipeline(tg.Select(key), tg.Truncate(key, WIDTH), last).compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, **options)


def _tokens(batches, key):
    return np.sort(
        np.concatenate(
            [np.asarray(each[key])[np.asarray(each[f"{key}_segment_ids"]) > 0] for each in batches]
        )
    )


def pack(bench):
    files, key = sentences(bench)
    packed = {
        NATIVE: list(_dataset(files, key, tg.Pack(key, WIDTH))),
        "Grain": list(rivals.grain_packed(files[0], key, WIDTH, BATCH)),
    }
    np.testing.assert_array_equal(*(_tokens(each, key) for each in packed.values()))

    def records(rows):
        return int(np.asarray(rows[f"{key}_segment_ids"]).max(axis=1).sum())

    racing = both_ways(lambda: _dataset(files, key, tg.Pack(key, WIDTH), epochs=None))
    racing["Grain"] = rivals.Endless(lambda: rivals.grain_packed(files[0], key, WIDTH, BATCH))
    ratios = [(NATIVE, "Grain", 5)]
    bench.race("pack", {name: (each, records) for name, each in racing.items()}, ratios)
    for name, batches in packed.items():
        fill = len(_tokens(batches, key)) / sum(np.asarray(each[key]).size for each in batches)
        bench.report(
            "pack",
            f"{name}: percent filled",
            100 * fill,
            99.3 if name == "tfgraph" and WMT.exists() else None,
        )


def buckets(bench):
    files, key = sentences(bench)
    edges = [16, 32, 64, 128, WIDTH]
    racing = both_ways(lambda: _dataset(files, key, tg.Pad(key, tg.Buckets(edges)), epochs=None))
    racing["by hand"] = baselines.bucket_by_length(files, key, edges, BATCH)
    assert_same(racing[NATIVE], racing["by hand"], batches=50)
    ratios = [(NATIVE, "by hand", 3)]
    bench.race("buckets", {name: (each, rows_of) for name, each in racing.items()}, ratios)
