"""Fitted steps on the census records, against Keras's preprocessing layers."""

import statistics
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks import baselines
from benchmarks.tables import CENSUS_ROWS, census_as_csv

BATCH, QUANTILES = 256, 10


def census_records(folder):
    out = Path(folder, "census-records")
    if not out.exists():
        tg.convert(census_as_csv(folder), out, num_shards=4)
    return sorted(map(str, out.iterdir()))


def _keys(schema):
    """Five to standardize, one to cut into quantiles, and six for vocabularies."""
    numbers, words = (
        sorted(key for key, each in schema.items() if each.dtype == kind) for kind in (tf.int64, tf.string)
    )
    return numbers[1:6], numbers[0], words[:6]


def pipeline(schema):
    scaled, cut, words = _keys(schema)
    steps = tg.Standardize(scaled), tg.Bucketize(cut, QUANTILES), tg.Fill(words, "?"), tg.Vocabulary(words)
    return tg.Pipeline(tg.Select(*scaled, cut, *words), *steps)


def _parsed(files, schema, keys, batch):
    spec = {
        key: tf.io.FixedLenFeature([], schema[key].dtype, "?" if schema[key].dtype == tf.string else None)
        for key in keys
    }
    blocks = tf.data.TFRecordDataset(files).batch(batch)
    return blocks.map(lambda block: tf.io.parse_example(block, spec), baselines.AUTOTUNE).prefetch(
        baselines.AUTOTUNE
    )


def _adapted(files, schema):
    scaled, cut, words = _keys(schema)
    layers = {key: keras.layers.Normalization(axis=None) for key in scaled}
    layers |= {cut: keras.layers.Discretization(num_bins=QUANTILES)} | {
        key: keras.layers.StringLookup() for key in words
    }
    for key, layer in layers.items():
        # Keras takes a dataset of vectors to be unbatched.
        layer.adapt(_parsed(files, schema, [key], 4096).map(lambda batch, key=key: batch[key][:, None]))
    return layers


def _timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def fit(bench):
    files = census_records(bench.folder)
    source = tg.read(files)
    schema, (scaled, cut, words) = source.schema, _keys(source.schema)
    keys = [*scaled, cut, *words]
    jobs = {
        "fit": lambda: pipeline(schema).fit(source),
        "profile": lambda: tg.profile(source),
        "parsing": lambda: sum(1 for _ in _parsed(files, schema, keys, 4096)),
        "parsing all": lambda: sum(1 for _ in _parsed(files, schema, schema, 4096)),
    }
    rounds = [{name: _timed(job)[0] for name, job in jobs.items()} for _ in range(bench.rounds)]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in jobs}
    seconds["adapt"], layers = _timed(lambda: _adapted(files, schema))
    print(
        f"\nfitting {CENSUS_ROWS:,} records: "
        + ", ".join(f"{name} {each:.2f} s" for name, each in seconds.items())
    )
    for ours, theirs, most in ("fit", "parsing", 1.5), ("fit", "adapt", 0.1), ("profile", "parsing all", 2):
        bench.report("fitting", f"time, {ours} / {theirs}", seconds[ours] / seconds[theirs], at_most=most)

    prep = jobs["fit"]()
    ours = prep.dataset(source, batch_size=BATCH, epochs=None)
    blocks = baselines.records(files).batch(BATCH)
    spec = {key: tf.io.FixedLenFeature([], schema[key].dtype, "?" if key in words else None) for key in keys}

    def expert_map(block):
        return {key: layers[key](each) for key, each in tf.io.parse_example(block, spec).items()}

    expert = blocks.map(expert_map, baselines.AUTOTUNE).prefetch(baselines.AUTOTUNE)
    first, expected = next(iter(ours)), next(iter(expert))
    for key in scaled:
        np.testing.assert_allclose(first[key], np.ravel(expected[key]), atol=1e-2)
    for key in words:
        theirs = np.array(layers[key].get_vocabulary())[expected[key]]
        np.testing.assert_array_equal(np.array(prep.vocabulary(key))[first[key] - 1], theirs)
    # Keras's quantiles are approximate, and it keeps repeated edges.
    assert np.corrcoef(first[cut], np.ravel(expected[cut]))[0, 1] > 0.95
    bench.race(
        "fitted batches", {"tfgraph": (ours, BATCH), "expert": (expert, BATCH)}, [("tfgraph", "expert", 2)]
    )
