"""Shuffled windows of many series, against Keras."""

import json
import sys
from itertools import islice
from pathlib import Path

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfgraph as tg
from benchmarks.measure import in_new_process, peak_megabytes

SERIES, STEPS, LENGTH, BATCH = 1000, 2000, 96, 256


def _values():
    """A row for each series."""
    return np.random.default_rng(0).normal(size=(SERIES, STEPS)).cumsum(1).astype(np.float32)


def series_file(folder):
    path = Path(folder, f"series-{SERIES}x{STEPS}.parquet")
    if not path.exists():
        series, step = np.divmod(np.arange(SERIES * STEPS), STEPS)
        pq.write_table(pa.table({"series": series, "step": step, "y": _values().ravel()}), path)
    return path


def _ours(path, length, inputs="y_history", **options):
    source = tg.read(path).windows("y", length, order="step", by="series")
    prep = tg.Pipeline().compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, inputs=inputs, label="y", **options)


def _of_keras(values, shuffle):
    """One call on the series laid end to end is its fastest form. Some of its windows then span two series."""
    flat = values.ravel()
    return keras.utils.timeseries_dataset_from_array(
        flat[:-1], flat[LENGTH:], LENGTH, batch_size=BATCH, shuffle=shuffle, seed=1
    )


def _assert_same(path, values):
    pairs = zip(_ours(path, LENGTH), _of_keras(values, False), strict=False)
    # Within the first series, both give the same windows.
    for ours, theirs in islice(pairs, (STEPS - LENGTH) // BATCH):
        for own, other in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(own, other)
    (history, *row), labels = next(iter(_ours(path, LENGTH, ["y_history", "series", "step"], shuffle=True)))
    series, steps = (each.numpy()[:, None] for each in row)
    np.testing.assert_array_equal(history, values[series, steps + np.arange(-LENGTH, 0)])
    np.testing.assert_array_equal(labels, values[series, steps][:, 0])


def _child(path, length):
    count = sum(len(labels) for _, labels in _ours(path, int(length), shuffle=True))
    print(json.dumps([count, peak_megabytes()]))


def windows(bench):
    path, values = series_file(bench.folder), _values()
    _assert_same(path, values)
    work = f"shuffled windows of {LENGTH} over {SERIES:,} series"
    contestants = {
        "tfgraph": _ours(path, LENGTH, shuffle=True, epochs=None),
        "Keras": _of_keras(values, True).repeat(),
    }
    sized = {name: (each, lambda batch: len(batch[1])) for name, each in contestants.items()}
    bench.race(work, sized, [("tfgraph", "Keras", 5)])
    peaks = []
    for length in LENGTH, 10 * LENGTH:
        count, peak = in_new_process("benchmarks.series", path, length)
        assert count == SERIES * (STEPS - length)
        peaks.append(peak)
    bench.report(work, "peak memory at 10x the length", peaks[1] / peaks[0], at_most=1.1)


if __name__ == "__main__":
    _child(*sys.argv[1:])
