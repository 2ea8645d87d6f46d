"""`write` of a pipeline with a Python map, on two worker processes against one."""

import multiprocessing
import statistics
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

import tfgraph as tg
from benchmarks.taxi import written

ROWS, WORDS, ROW_GROUP = 60_000, 60, 2048
WORK = "write with a Python map"


def _texts(folder, rows):
    def parts():
        rng = np.random.default_rng(0)
        for start in range(0, rows, ROW_GROUP):
            words = rng.zipf(1.3, (min(ROW_GROUP, rows - start), WORDS)) % 50_000
            texts = [" ".join(f"w{each}" for each in row) for row in words.tolist()]
            yield pa.table({"id": start + np.arange(len(texts)), "text": texts})

    return written(Path(folder, f"texts-{rows}.parquet"), parts)


def _sketches(texts):
    """For each text, the least hashes of its pairs of words, by which near copies are found."""

    def sketch(words):
        pairs = [first + b" " + second for first, second in zip(words, words[1:], strict=False)]  # noqa: RUF007
        return [min(zlib.crc32(each, seed) for each in pairs) for seed in range(8)]

    return np.array([sketch(each.split()) for each in texts], np.int64)


def _sketched(batch):
    return {"sketch": tf.ensure_shape(tf.numpy_function(_sketches, [batch["text"]], tf.int64), [None, 8])}


def _without_gpus():
    tf.config.set_visible_devices([], "GPU")


def executors(bench, rows=ROWS):
    source = tg.read(_texts(bench.folder, rows))
    prep = tg.Pipeline(tg.Map(_sketched), tg.Select("id", "sketch")).compile(source.schema)
    client_seconds, seconds = [], []

    def write(name, executor):
        (path,) = prep.write(source, Path(bench.folder, name), overwrite=True, executor=executor).files
        return Path(path).read_bytes()

    def on_one():
        # The client's processor time includes that of the pool's own threads.
        start, used = time.perf_counter(), time.process_time()
        write("one", one)
        seconds.append(time.perf_counter() - start)
        client_seconds.append(time.process_time() - used)

    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, context, _without_gpus) as one,
        ProcessPoolExecutor(2, context, _without_gpus) as two,
    ):
        # This warms the pools too.
        assert write("alone", None) == write("one", one) == write("two", two)
        jobs = {
            "two workers": lambda: write("two", two),
            "one worker": on_one,
            "alone": lambda: write("alone", None),
        }
        bench.times(WORK, jobs, [("two workers", "one worker", 1.6), ("two workers", "alone", None)])
    share = statistics.median(own / whole for own, whole in zip(client_seconds[1:], seconds[1:], strict=True))
    bench.report(WORK, "the client's share of the work", share)
    # Amdahl's limit on the speed-up. The client works beside its workers, so that many keep it busy all the time.
    bench.report(WORK, "workers at which scaling ends", 1 / share)
