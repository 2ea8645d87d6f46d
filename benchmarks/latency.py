"""What a dataset costs apart from its records: building it, starting an epoch, and passing over bad records."""

import logging
import statistics
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks import baselines
from benchmarks.kernels import OnStockOps
from benchmarks.reading import write_tar
from benchmarks.tables import census_as_csv, text_as_parquet
from benchmarks.workloads import TEXT, example_of

BATCH, WIDTH = TEXT.cpu


def _seconds(run):
    # The threads of an earlier iterator end meanwhile.
    time.sleep(0.1)
    start = time.perf_counter()
    kept = run()
    return time.perf_counter() - start, kept


def _starts(make):
    """The seconds from `dataset()` to the first batch, and from there the same for a second iteration."""

    def first(dataset):
        next(batches := iter(dataset))
        return dataset, batches

    built, (dataset, batches) = _seconds(lambda: first(make()))
    del batches
    return built, _seconds(lambda: first(dataset))[0]


def _datasets(folder):
    """By the kind of source: a function that calls `dataset`."""
    files, tar = TEXT.files(folder), Path(folder, "few.tar")
    records, census = tg.read(files, sample=1000), tg.read(census_as_csv(folder))
    write_tar(tar, 2000)
    words = [key for key, each in census.schema.items() if each.dtype == tf.string][:2]
    numbers = [key for key, each in census.schema.items() if each.dtype != tf.string][:5]
    steps = tg.Select(*numbers, *words), tg.Standardize(numbers), tg.Vocabulary(words)

    def of(source, pipeline=TEXT.pipeline(WIDTH), **options):  # noqa: B008
        prep = pipeline.fit(source, records=10_000)
        return lambda: prep.dataset(source, batch_size=BATCH, **options)

    on_records, table = of(records), tg.read(text_as_parquet(folder))
    return {
        "TFRecords": on_records,
        "TFRecords, permuted": of(records, shuffle=True),
        "TFRecords, buffer": of(records, shuffle=8192),
        "TFRecords, stock ops": lambda: OnStockOps(on_records),
        "gzip": of(tg.read(TEXT.gzipped(folder), sample=1000)),
        "tar": of(tg.read(tar), tg.Pipeline()),
        "Parquet": of(table),
        "CSV, with 7 fitted columns": of(census, tg.Pipeline(*steps)),
        "an object": of(tg.read(_Listed(records.head(20_000)), sample=1000)),
        "a split": of(records.split([0.8, 0.2])[0]),
        "a mixture": of(tg.mix([records, table], [1, 1])),
    }


class _Listed:
    def __init__(self, items):
        self._items = items

    def __len__(self):
        return len(self._items)

    def __getitem__(self, index):
        return self._items[index]


def latency(bench):
    """In a process that has made a dataset before. Each is against the expert's time to its first batch."""
    expert, makers = (
        lambda: baselines.expert(TEXT, TEXT.files(bench.folder), BATCH, WIDTH),
        _datasets(bench.folder),
    )
    rounds = [
        {name: _starts(make) for name, make in {"expert": expert, **makers}.items()}
        for _ in range(bench.rounds + 1)
    ]
    print(f"\nstarting: the expert takes {statistics.median(each['expert'][0] for each in rounds[1:]):.3f} s")
    for number, (what, target) in enumerate([("first batch", 0.5), ("later epoch", 1)]):
        for name in makers:
            ratios = [each["expert"][0] / each[name][number] for each in rounds[1:]]
            bench.report(
                "starting",
                f"{what}, {name}",
                statistics.median(ratios),
                target,
                spread=(min(ratios), max(ratios)),
            )


def skipping(bench):
    """98 bad records in 4,000."""
    good, seconds = example_of({"x": np.array([1])}), []
    logging.getLogger("tfgraph").disabled = True
    for bad in good, b"\xff":
        with tf.io.TFRecordWriter(path := str(Path(bench.folder, "skipping.tfrecord"))) as writer:
            for number in range(4000):
                writer.write(bad if number % 41 == 7 else good)
        source = tg.read(path, on_error="skip")
        prep = tg.Pipeline().compile(source.schema)
        times = (_seconds(lambda: list(prep.dataset(source, batch_size=64)))[0] for _ in range(bench.rounds))  # noqa: B023
        seconds.append(statistics.median(times))
    logging.getLogger("tfgraph").disabled = False
    print(f"\nskipping: {seconds[0]:.2f} s when clean, and {seconds[1]:.2f} s with bad records")
    bench.report(
        "skipping", "seconds beyond three times the clean file's", seconds[1] - 3 * seconds[0], at_most=1
    )
