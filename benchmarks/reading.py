"""Tar shards and profiles."""

import io
import statistics
import tarfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.measure import rows_of
from benchmarks.workloads import TEXT

SAMPLES = 10_000


def write_tar(path, samples):
    rng = np.random.default_rng(0)
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for sample in range(samples):
            for suffix, data in (
                ("jpg", rng.bytes(int(rng.integers(5_000, 35_000)))),
                ("cls", b"%d" % (sample % 10)),
            ):
                member = tarfile.TarInfo(f"{sample:06}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def tar(bench):
    write_tar(path := Path(bench.folder, "samples.tar"), SAMPLES)
    start = time.perf_counter()
    source = tg.read(path)
    indexing = time.perf_counter() - start
    ours = tg.Pipeline().compile(source.schema).dataset(source, batch_size=64, epochs=None)
    theirs = rivals.webdataset_batches([str(path)], 64)
    first, (_, images, labels) = next(iter(ours)), next(iter(theirs))
    assert (first["jpg"].numpy().tolist(), first["cls"].numpy().tolist()) == (list(images), list(labels))
    bench.race(
        "tar",
        {"tfgraph": (ours, rows_of), "webdataset": (theirs, lambda batch: len(batch[0]))},
        [("tfgraph", "webdataset", 1.0)],
    )
    bench.report("tar", "index pass: thousand samples a second", SAMPLES / indexing / 1000)


def profile(bench):
    """Whole calls, start-up included, against a floor that parses the same four features."""
    files = TEXT.files(bench.folder) * 3
    source = tg.read(files)
    spec = {key: tf.io.RaggedFeature(feature.dtype) for key, feature in source.schema.items()}
    floor = (
        baselines.records(files)
        .batch(1024)
        .map(lambda block: tf.io.parse_example(block, spec), baselines.AUTOTUNE)
    )
    ratios = []
    for _ in range(bench.rounds):
        start = time.perf_counter()
        rate = tg.profile(source).records / (time.perf_counter() - start)
        ratios.append(rate / bench.rate(floor.prefetch(baselines.AUTOTUNE), 1024))
    print("\nprofile")
    bench.report(
        "profile", "profile / floor", statistics.median(ratios), 0.5, spread=(min(ratios), max(ratios))
    )
