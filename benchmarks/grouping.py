"""Packing and bucketing, on the WMT sample where it is beside the checkout and on made-up text otherwise."""

from pathlib import Path

import numpy as np

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.measure import assert_same, rows_of
from benchmarks.workloads import TEXT

WMT = Path(__file__).parents[2] / "shared/data/wmt"
WIDTH = 256


def sentences(bench):
    """A source of one file, and the key of its token lists."""
    if WMT.exists():
        return tg.read(WMT), "inputs"
    return tg.read(TEXT.files(bench.folder)[0]), "input_ids"


def _compile(source, key, last):
    return tg.Pipeline(tg.Select(key), tg.Truncate(key, WIDTH), last).compile(source.schema)


def _tokens(batches, key):
    return np.sort(
        np.concatenate(
            [np.asarray(each[key])[np.asarray(each[f"{key}_segment_ids"]) > 0] for each in batches]
        )
    )


def pack(bench):
    source, key = sentences(bench)
    prep, batch = _compile(source, key, tg.Pack(key, WIDTH)), 64
    packed = {
        "tfgraph": list(prep.dataset(source, batch_size=batch)),
        "Grain": list(rivals.grain_packed(source.files[0], key, WIDTH, batch)),
    }
    np.testing.assert_array_equal(*(_tokens(each, key) for each in packed.values()))

    def records(rows):
        return int(np.asarray(rows[f"{key}_segment_ids"]).max(axis=1).sum())

    contestants = {
        "tfgraph": (prep.dataset(source, batch_size=batch, epochs=None), records),
        "Grain": (rivals.Endless(lambda: rivals.grain_packed(source.files[0], key, WIDTH, batch)), records),
    }
    bench.race("pack", contestants, [("tfgraph", "Grain", 5)])
    for name, batches in packed.items():
        fill = len(_tokens(batches, key)) / sum(np.asarray(each[key]).size for each in batches)
        bench.report(
            "pack",
            f"{name}: percent filled",
            100 * fill,
            99.3 if name == "tfgraph" and WMT.exists() else None,
        )


def buckets(bench):
    source, key = sentences(bench)
    edges, batch = [16, 32, 64, 128, WIDTH], 64
    ours = _compile(source, key, tg.Pad(key, tg.Buckets(edges))).dataset(
        source, batch_size=batch, epochs=None
    )
    stock = baselines.bucket_by_length(source.files, key, edges, batch)
    assert_same(ours, stock, batches=50)
    bench.race(
        "buckets",
        {"tfgraph": (ours, rows_of), "stock": (stock, rows_of)},
        [("tfgraph", "stock", 3)],
    )
