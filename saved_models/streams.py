"""Small datasets whose order, cache file and iterator checkpoint are kept as fixtures."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

import tfgraph as tg

SCHEMA = {"x": tg.Feature("int64", (None,))}


def write(path, numbers):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for n in numbers:
            feature = {"x": tf.train.Feature(int64_list={"value": [n] * (1 + n * 7 % 9)})}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    return path


def noise(batch, seed):
    return {"x": batch["x"] + 10_000 * tf.random.stateless_uniform([], seed, 1, 1000, tf.int64)}


ORDERS = {
    "buffer": ([tg.Pad()], {"shuffle": 100}),
    "windows": ([tg.Pad()], {"shuffle": 2048}),
    "shard": ([tg.Pad()], {"shuffle": 1024, "num_shards": 4, "shard_index": 1}),
    "cache": ([tg.Pad()], {"shuffle": 100, "cache": "cache"}),
    "permutation": ([tg.Pad()], {"shuffle": True}),
    "sharded permutation": ([tg.Pad()], {"shuffle": True, "num_shards": 4, "shard_index": 1}),
    "buckets": ([tg.Map(noise, seeded=True), tg.Pad("x", tg.Buckets([3, 9]))], {}),
    "pack": ([tg.Pack("x", 16), tg.Map(noise, seeded=True)], {}),
}


CHUNKS = {
    "chunks": ([tg.Chunk("x", 4, overlap=1), tg.Pad(), tg.Map(noise, seeded=True)], {"shuffle": 100}),
    "cached chunks": ([tg.Chunk("x", 4), tg.Pad()], {"shuffle": True, "cache": "cache"}),
    "joined chunks": ([tg.Chunk("x", 16, across_records=True), tg.Pad()], {"shuffle": True}),
    "cached, joined chunks": (
        [tg.Chunk("x", 16, across_records=True), tg.Pad()],
        {"shuffle": 100, "cache": "cache"},
    ),
}


def order(name, folder):
    steps, options = (ORDERS | CHUNKS)[name]
    options = options | ({"cache": Path(folder, "cache")} if "cache" in options else {})
    files = [write(Path(folder, f"part{n}"), range(n * 700, n * 700 + 700)) for n in range(5)]
    # Past a few thousand records, a permutation is computed in another way.
    source = tg.read(files * 2 if name == "permutation" else files)
    return summary(tg.Pipeline(*steps).compile(SCHEMA), source, options)


def summary(prep, source, options):
    """The start of two epochs' rows, and a hash of all their batches."""
    dataset = prep.dataset(source, batch_size=50, seed=7, epochs=2, **options)
    batches = [batch["x"].numpy().tolist() for batch in dataset]
    digest = hashlib.sha256(json.dumps(batches).encode()).hexdigest()
    return {"start": [row[0] for row in batches[0][:8]], "sha256": digest}


def small(folder, **options):
    source = tg.read(write(Path(folder, "small"), range(6)))
    return tg.Pipeline(tg.Truncate("x", 2), tg.Pad()).compile(SCHEMA).dataset(source, batch_size=2, **options)


def small_table(**options):
    """Its rows all have one size."""
    source = tg.read(
        {"n": [1, 300, None], "x": np.float32([[0.5, 1], [2, 3], [4, 5]]), "ok": [True, False, True]}
    )
    return tg.Pipeline().compile(source.schema).dataset(source, batch_size=2, **options)


def table(numbers):
    return {"x": [[n] for n in numbers], "user": [f"u{n % 500}" for n in numbers]}


def parquet_files(folder):
    paths = [Path(folder, f"{n}.parquet") for n in range(5)]
    for n, path in enumerate(paths):
        pq.write_table(pa.table(table(range(n * 2000, n * 2000 + 2000))), path)
    return tg.read(paths)


def two_sources(folder):
    return [tg.read(write(Path(folder, "a"), range(300))), tg.read(table(range(1000, 2000)))]


SOURCES = {
    "table, buffer": (parquet_files, {"shuffle": 100}),
    "table, windows": (parquet_files, {"shuffle": 2048, "num_shards": 2, "shard_index": 0}),
    "table, permutation": (lambda _: tg.read(table(range(5000))), {"shuffle": True}),
    "split": (lambda folder: parquet_files(folder).split([0.7, 0.3], seed=2)[1], {}),
    "split by a string": (lambda folder: parquet_files(folder).split([0.7, 0.3], by="user")[1], {}),
    "split twice": (
        lambda _: tg.read(table(range(900))).split([0.5, 0.5])[0].split([0.5, 0.5])[1],
        {"shuffle": True},
    ),
    "mixture": (lambda folder: tg.mix(two_sources(folder)), {"shuffle": 100}),
    "weighted mixture": (lambda folder: tg.mix(two_sources(folder), [0.6, 0.4]), {"shuffle": True}),
}


def dated():
    numbers = range(6000)
    days = [f"2001-{1 + n * 7 % 12:02}-{1 + n * 11 % 28:02}" for n in numbers]
    return tg.read(table(numbers) | {"day": days, "kind": [n * n % 7 for n in numbers], "n": numbers})


def windows(horizon=0):
    return dated().windows("n", 2, order="day", by="kind", horizon=horizon)


SERIES = {
    "stratified": (lambda _: dated().split([0.6, 0.3, 0.1], stratify="user", seed=3)[1], {}),
    "stratified twice": (
        lambda _: dated().split([0.5, 0.5], stratify="kind")[0].split([0.5, 0.5], stratify="kind")[1],
        {"shuffle": True},
    ),
    "by order": (lambda _: dated().split([0.7, 0.3], order="day")[1], {"shuffle": 100}),
    "last": (lambda _: dated().split(order="day", last=2, within="user")[1], {}),
    "windows": (lambda _: windows(), {"shuffle": True, "num_shards": 2, "shard_index": 1}),
    "hashed windows": (lambda _: windows().split([0.5, 0.5])[0], {"shuffle": 100}),
    "earlier windows": (lambda _: windows(3).split(order="day", at=["2001-07"])[0], {"shuffle": True}),
}


def source_order(name, folder):
    make, options = (SOURCES | SERIES)[name]
    return summary(tg.Pipeline(tg.Pad()).compile(SCHEMA), make(folder), options)
