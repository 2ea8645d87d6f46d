"""A training step under XLA, on deferred batches and on padded ones."""

import statistics
import time
from itertools import islice

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks.workloads import TEXT

BATCH, WIDTH, STEPS, VOCABULARY, UNITS = 32, 256, 400, 32_000, 8


def _make_step(finish):
    """A pooled embedding and a logistic unit. It is tiny, so that what `finish` adds shows."""
    table = tf.constant(np.random.default_rng(0).normal(size=(VOCABULARY, UNITS)), tf.float32)
    weights = tf.Variable(tf.zeros([UNITS]))

    @tf.function(jit_compile=True)
    def step(given):
        batch = finish(given)
        mask = tf.cast(batch["input_ids_mask"], tf.float32)[..., None]
        pooled = tf.reduce_sum(tf.gather(table, batch["input_ids"] + batch["type_ids"] * 0) * mask, 1)
        with tf.GradientTape() as tape:
            logits = tf.linalg.matvec(pooled / tf.reduce_sum(mask, 1), weights)
            loss = tf.reduce_mean(
                tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(batch["label"], tf.float32), logits)
            )
        weights.assign_sub(0.1 * tape.gradient(loss, weights))
        return loss

    return step


def deferred(bench):
    """Each round meets batches that neither step has seen, so a new compilation would be counted."""
    source = tg.read(TEXT.files(bench.folder), sample=1000)
    prep = TEXT.pipeline(WIDTH).compile(source.schema)
    batches = [
        iter(prep.dataset(source, batch_size=BATCH, epochs=None, device=each)) for each in ("defer", None)
    ]
    steps, seconds = [_make_step(prep.device), _make_step(dict)], [[], []]
    for _ in range(bench.rounds + 1):
        losses = []
        for iterator, step, times in zip(batches, steps, seconds, strict=True):
            ready = list(islice(iterator, STEPS))
            start = time.perf_counter()
            losses.append([step(each).numpy() for each in ready])
            times.append((time.perf_counter() - start) / STEPS)
        np.testing.assert_allclose(*losses, rtol=1e-4)
    ours, padded = (each[1:] for each in seconds)
    ratios = [a / b for a, b in zip(ours, padded, strict=True)]
    print(
        f"\nXLA step: deferred {statistics.median(ours) * 1e3:.2f} ms, padded {statistics.median(padded) * 1e3:.2f} ms"
    )
    bench.report(
        "XLA step",
        "time, deferred / padded",
        statistics.median(ratios),
        at_most=2,
        spread=(min(ratios), max(ratios)),
    )
    bench.report(
        "XLA step",
        f"shapes in {STEPS * (bench.rounds + 1)} batches",
        steps[0].experimental_get_tracing_count(),
    )
