"""The latency of a one-record request."""

import os
import statistics
import time
from functools import partial

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks.workloads import TEXT


def serving(bench):
    files, width = TEXT.files(bench.folder), TEXT.cpu[1]
    paths = [os.path.join(bench.folder, name) for name in ("ours", "by_hand")]
    TEXT.pipeline(width).compile(tg.read(files).schema).export(paths[0])
    by_hand = tf.function(lambda examples: TEXT.pad(TEXT.parse(examples), width))
    tf.saved_model.save(
        tf.Module(), paths[1], by_hand.get_concrete_function(tf.TensorSpec([None], tf.string))
    )
    request = {"examples": next(iter(tf.data.TFRecordDataset(files).batch(1)))}
    compare_latency(bench, "serving", paths, "serving_default", [request] * 2)


def compare_latency(bench, work, paths, signature, requests):
    """Each list has tfgraph's first, and then the hand-written one's."""
    models = [tf.saved_model.load(path) for path in paths]
    calls = [
        partial(model.signatures[signature], **each) for model, each in zip(models, requests, strict=True)
    ]
    ours, theirs = (call() for call in calls)
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3, err_msg=key)
    times = [[], []]
    for _ in range(600 * bench.rounds):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    ours, theirs = map(statistics.median, times)
    print(f"\n{work}: tfgraph {ours * 1e6:.0f} us, by hand {theirs * 1e6:.0f} us")
    bench.report(work, "latency: tfgraph / by hand", ours / theirs, at_most=1.2)
