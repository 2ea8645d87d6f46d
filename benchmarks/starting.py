"""The time to the first batch. Each figure comes from a new process that has imported TensorFlow."""

import importlib
import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.grouping import sentences
from benchmarks.kernels import NATIVE
from benchmarks.measure import in_new_process
from benchmarks.workloads import TEXT, example_of

FEATURES = 1000


def _padded(package, files, **options):
    tg = importlib.import_module(package)
    source = tg.read(files)
    keys = [key for key, feature in source.schema.items() if None in feature.shape]
    prep = tg.Pipeline(tg.Truncate(keys, 256), tg.Pad(keys, tg.FixedLength(256))).compile(source.schema)
    return prep.dataset(source, batch_size=256, **options)


def _scalars(package, files):
    if package == "tensorflow":
        spec = {f"f{index}": tf.io.FixedLenFeature([], tf.int64) for index in range(FEATURES)}
        blocks = tf.data.TFRecordDataset(files).batch(4)
        return blocks.map(lambda block: tf.io.parse_example(block, spec), tf.data.AUTOTUNE).prefetch(
            tf.data.AUTOTUNE
        )
    tg = importlib.import_module(package)
    source = tg.read(files)
    return tg.Pipeline().compile(source.schema).dataset(source, batch_size=4)


def _child(job, package, options, *files):
    warnings.simplefilter("ignore")
    # Importing this module has loaded parts of tfgraph, which a user's clock would count.
    for name in [name for name in sys.modules if name.partition(".")[0] == "tfgraph"]:
        del sys.modules[name]
    start = time.perf_counter()
    next(iter({"padded": _padded, "scalars": _scalars}[job](package, files, **json.loads(options))))
    print(time.perf_counter() - start)


def _race(bench, what, job, files, contestants, at_most):
    """`contestants` has two names, each for a package and options. It reports the first's time over the second's."""
    rounds = [
        [
            in_new_process("benchmarks.starting", job, package, json.dumps(options), *files)
            for package, options in contestants.values()
        ]
        for _ in range(bench.rounds)
    ]
    medians = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"\n{what}: "
        + ", ".join(f"{name} {each:.2f} s" for name, each in zip(contestants, medians, strict=True))
    )
    ratios = [first / second for first, second in rounds]
    name = "time, " + " / ".join(contestants)
    bench.report(what, name, statistics.median(ratios), at_most=at_most, spread=(min(ratios), max(ratios)))


def start(bench):
    files = sentences(bench)[0]
    times = [
        in_new_process("benchmarks.starting", "padded", "tfgraph", {}, *files) for _ in range(bench.rounds)
    ]
    print("\nfirst batch")
    bench.report("first batch", "seconds", statistics.median(times), spread=(min(times), max(times)))
    path = Path(bench.folder, "scalars.tfrecord")
    with tf.io.TFRecordWriter(str(path)) as writer:
        for number in range(20):
            writer.write(example_of({f"f{index}": np.array([number]) for index in range(FEATURES)}))
    contestants = {NATIVE: ("tfgraph", {}), "parse_example": ("tensorflow", {})}
    _race(bench, "first batch of 1,000 features", "scalars", [path], contestants, 3)


def resume(bench):
    options = {"shuffle": True, "seed": 1, "epochs": None, "repeatable": True}
    contestants = {
        "batch 10,000,000": ("tfgraph", options | {"start_batch": 10**7}),
        "batch 0": ("tfgraph", options),
    }
    _race(bench, "resuming", "padded", TEXT.files(bench.folder), contestants, 2)


if __name__ == "__main__":
    _child(*sys.argv[1:])
