"""The latency of a one-record request."""

import os
import statistics
import time

import tensorflow as tf

import tfgraph as tg
from benchmarks.measure import assert_same
from benchmarks.workloads import TEXT


def serving(bench):
    files, width = TEXT.files(bench.folder), TEXT.cpu[1]
    paths = [os.path.join(bench.folder, name) for name in ("ours", "by_hand")]
    TEXT.pipeline(width).compile(tg.read(files).schema).export(paths[0])
    by_hand = tf.function(lambda examples: TEXT.pad(TEXT.parse(examples), width))
    tf.saved_model.save(
        tf.Module(), paths[1], by_hand.get_concrete_function(tf.TensorSpec([None], tf.string))
    )
    models = [tf.saved_model.load(path) for path in paths]
    calls = [model.signatures["serving_default"] for model in models]
    request = next(iter(tf.data.TFRecordDataset(files).batch(1)))
    assert_same(*([call(examples=request)] for call in calls))
    times = [[], []]
    for _ in range(600 * bench.rounds):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call(examples=request)
            taken.append(time.perf_counter() - start)
    ours, theirs = map(statistics.median, times)
    print(f"\nserving: tfgraph {ours * 1e6:.0f} us, by hand {theirs * 1e6:.0f} us")
    bench.report("serving", "latency: tfgraph / by hand", ours / theirs, at_most=1.2)
