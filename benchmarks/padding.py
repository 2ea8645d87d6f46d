"""Padded batches, on the CPU."""

import os
from functools import partial
from importlib.util import find_spec
from itertools import islice, product

import numpy as np

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.kernels import NATIVE, STOCK, OnStockOps, both_ways
from benchmarks.measure import assert_same
from benchmarks.workloads import FRAMES, TEXT, WIDE

BUFFER = 8192
# The filter drops about one record in 25.
SHORTEST_KEPT = 30


def ours(work, files, batch, width, *steps, on_error="raise", **options):
    source = tg.read(files, sample=1000, on_error=on_error)
    prep = work.pipeline(width, *steps).compile(source.schema)
    return prep.dataset(source, batch_size=batch, **{"epochs": None} | options)


def _race(bench, work, batch, contestants, ratios):
    bench.race(work, {name: (each, batch) for name, each in contestants.items()}, ratios)


def _cpu(bench, work, batch, target):
    width = work.cpu[1]

    def contestants(files):
        by_hand = {
            "expert": baselines.expert,
            "best by hand": baselines.best_by_hand,
            "tutorial": baselines.tutorial,
        }
        made = both_ways(lambda: ours(work, files, batch, width))
        return made | {name: make(work, files, batch, width) for name, make in by_hand.items()}

    first, *others = contestants(work.files(bench.folder)[:1]).values()
    for each in others:
        assert_same(first, each)
    racing = contestants(work.files(bench.folder)) | {"ceiling": baselines.ceiling(first)}
    ratios = [
        (NATIVE, "expert", target),
        *((NATIVE, each, None) for each in ("best by hand", "tutorial", "ceiling")),
        (STOCK, "expert", 0.8),
    ]
    _race(bench, f"{work.name}, batch {batch}", batch, racing, ratios)


def text(bench):
    _cpu(bench, TEXT, 256, 4)


def small(bench):
    _cpu(bench, TEXT, 32, 1.5)


def wide(bench):
    _cpu(bench, WIDE, WIDE.cpu[0], 3)


def frames(bench):
    _cpu(bench, FRAMES, FRAMES.cpu[0], 1.2)


def record_sums(dataset):
    """A number for each record of an epoch, whatever their order."""
    weights = np.random.default_rng(0).integers(1, 2**40, TEXT.cpu[1])
    sums = [
        sum(value @ weights if value.ndim > 1 else value for value in batch.values())
        for batch in dataset.as_numpy_iterator()
    ]
    return np.sort(np.concatenate(sums)[: TEXT.records])


def shuffled(bench):
    files, (batch, width) = TEXT.files(bench.folder), TEXT.cpu
    cache = os.path.join(bench.folder, "cache")

    def make(**options):
        return ours(TEXT, files, batch, width, **options)

    expected = record_sums(make(epochs=1))
    for shuffle, folder in product((True, BUFFER), (None, cache)):
        np.testing.assert_array_equal(record_sums(make(shuffle=shuffle, cache=folder, epochs=1)), expected)
    racing = {
        **both_ways(lambda: make(shuffle=BUFFER), ", buffer"),
        **both_ways(lambda: make(shuffle=BUFFER, cache=cache), ", cached buffer"),
        "tfgraph, permuted": make(shuffle=True),
        "tfgraph, cached and permuted": make(shuffle=True, cache=cache),
        "expert": baselines.expert(TEXT, files, batch, width, BUFFER),
        "snapshot": baselines.snapshot(
            TEXT, files, batch, width, BUFFER, os.path.join(bench.folder, "snapshot")
        ),
    }
    racing["stock ops, permuted"] = OnStockOps(lambda: make(shuffle=True))
    ratios = [(name, "expert", 4 if "cached" in name else 3) for name in racing if name.startswith(NATIVE)]
    ratios += [(name, "expert", None) for name in racing if name.startswith(STOCK)]
    _race(bench, "text, shuffled", batch, racing, [*ratios, ("tfgraph, cached buffer", "snapshot", None)])


def variants(bench):
    """Each against the expert, who does none of these."""
    files, (batch, width) = TEXT.files(bench.folder), TEXT.cpu
    with tg.Monitor(os.path.join(bench.folder, "logs")) as monitor:

        def contestants(files):
            make = partial(ours, TEXT, files, batch, width)
            return {
                "histogram of lengths": make(tg.Histogram("input_ids", of="lengths"), monitor=monitor),
                "histogram of values": make(tg.Histogram("input_ids"), monitor=monitor),
                "skipping": make(on_error="skip"),
                "tfgraph": make(),
                "Cast": make(tg.Cast("input_ids", "int32")),
                "expert": baselines.expert(TEXT, files, batch, width),
            }

        *others, expected = contestants(files[:1]).values()
        source = tg.read(files, sample=1000)
        prep = TEXT.pipeline(width).compile(source.schema)
        deferred = prep.dataset(source, batch_size=batch, epochs=None, device="defer")
        for each in (*others, map(prep.device, deferred)):
            assert_same(expected, each)
        targets = {"deferred": 5, "histogram of lengths": 2.7, "histogram of values": 2, "skipping": None}
        ratios = [(name, "expert", target) for name, target in (targets | {"Cast": 3, "Filter": 3}).items()]
        filtered = ours(TEXT, files, batch, width, tg.Filter(tg.ByLength("input_ids", min=SHORTEST_KEPT)))
        kept = (each for each in expected.unbatch() if np.sum(each["input_ids_mask"]) >= SHORTEST_KEPT)
        np.testing.assert_array_equal(
            next(iter(filtered))["input_ids"], [each["input_ids"] for each in islice(kept, batch)]
        )
        racing = contestants(files) | {"deferred": deferred, "Filter": filtered}
        _race(bench, "text, variants", batch, racing, [*ratios, ("histogram of lengths", "tfgraph", 0.85)])


def compressed(bench):
    files, (batch, width) = TEXT.gzipped(bench.folder), TEXT.cpu

    def contestants(files):
        return {
            NATIVE: ours(TEXT, files, batch, width),
            "expert": baselines.expert(TEXT, files, batch, width),
        }

    assert_same(*contestants(files[:1]).values())
    _race(bench, "text, gzip", batch, contestants(files), [(NATIVE, "expert", 2.5)])


def others(bench):
    files, (batch, width) = TEXT.files(bench.folder)[:1], TEXT.cpu
    racing = {
        NATIVE: ours(TEXT, files, batch, width),
        "Grain": rivals.grain_padded(TEXT, files[0], batch, width),
    }
    assert_same(racing[NATIVE], racing["Grain"])
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        racing["DALI"] = rivals.dali_padded(TEXT, files[0], batch, width)
        unmasked = ({key: each[key] for key in (*TEXT.lists, *TEXT.scalars)} for each in racing[NATIVE])
        assert_same(unmasked, racing["DALI"])
    _race(bench, "text, one file", batch, racing, [(NATIVE, name, None) for name in list(racing)[1:]])
