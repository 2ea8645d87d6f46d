"""Padded batches, on the CPU and on a GPU."""

import os

import tensorflow as tf

import tfgraph as tg
from benchmarks import baselines, rivals
from benchmarks.measure import assert_same
from benchmarks.workloads import FRAMES, TEXT, WIDE

BUFFER = 8192


def ours(work, files, batch, width, *steps, on_error="raise", **options):
    source = tg.read(files, sample=1000, on_error=on_error)
    return (
        work.pipeline(width, *steps)
        .compile(source.schema)
        .dataset(source, batch_size=batch, epochs=None, **options)
    )


def _cpu(bench, work, batch, target, tutorial_target=None):
    files, width = work.files(bench.folder), work.cpu[1]
    makers = {
        "tfgraph": ours,
        "expert": baselines.expert,
        "best by hand": baselines.best_by_hand,
        "tutorial": baselines.tutorial,
    }
    for make in makers.values():
        assert_same(ours(work, files[:1], batch, width), make(work, files[:1], batch, width))
    block = batch if work is FRAMES else 1024
    contestants = {name: (make(work, files, batch, width), batch) for name, make in makers.items()}
    contestants |= {
        "floor": (baselines.floor(work, files, batch), batch),
        "tuned floor": (baselines.tuned_floor(work, files, block), block),
    }
    targets = {"expert": target, "tutorial": tutorial_target}
    bench.race(
        f"{work.name}, batch {batch}",
        contestants,
        [("tfgraph", name, targets.get(name)) for name in list(contestants)[1:]],
    )


def text(bench):
    _cpu(bench, TEXT, 256, 1.1, 10)


def small(bench):
    _cpu(bench, TEXT, 32, 1.4)


def wide(bench):
    _cpu(bench, WIDE, WIDE.cpu[0], 1.05)


def frames(bench):
    _cpu(bench, FRAMES, FRAMES.cpu[0], 1.05)


def shuffled(bench):
    files, (batch, width) = TEXT.files(bench.folder), TEXT.cpu
    cache = os.path.join(bench.folder, "cache")
    assert_same(
        ours(TEXT, files[:1], batch, width, cache=cache), baselines.expert(TEXT, files[:1], batch, width)
    )
    contestants = {
        "tfgraph": ours(TEXT, files, batch, width, shuffle=BUFFER),
        "cached": ours(TEXT, files, batch, width, shuffle=BUFFER, cache=cache),
        "expert": baselines.expert(TEXT, files, batch, width, BUFFER),
        "snapshot": baselines.snapshot(
            TEXT, files, batch, width, BUFFER, os.path.join(bench.folder, "snapshot")
        ),
    }
    ratios = [("tfgraph", "expert", None), ("cached", "expert", 3), ("cached", "snapshot", None)]
    bench.race("text, shuffled", {name: (each, batch) for name, each in contestants.items()}, ratios)


def grain(bench):
    files, (batch, width) = TEXT.files(bench.folder)[:1], TEXT.cpu
    pair = ours(TEXT, files, batch, width), rivals.grain_padded(TEXT, files[0], batch, width)
    assert_same(*pair)
    bench.race(
        "text, one file",
        {"tfgraph": (pair[0], batch), "Grain": (pair[1], batch)},
        [("tfgraph", "Grain", None)],
    )


def monitor(bench):
    files, (batch, width) = TEXT.files(bench.folder), TEXT.cpu
    with tg.Monitor(os.path.join(bench.folder, "logs")) as watching:
        contestants = {"plain": ours(TEXT, files, batch, width)}
        for of in ("lengths", "values"):
            contestants[of] = ours(
                TEXT, files, batch, width, tg.Histogram("input_ids", of=of), monitor=watching
            )
        contestants["no monitor"] = ours(TEXT, files, batch, width, tg.Histogram("input_ids"))
        for each in contestants.values():
            assert_same(contestants["plain"], each)
        ratios = [("lengths", "plain", 0.9), ("values", "plain", 0.65), ("no monitor", "plain", None)]
        bench.race("text, histograms", {name: (each, batch) for name, each in contestants.items()}, ratios)


def checks(bench):
    """Given a dataset of records, tfgraph has no files to check."""
    files, (batch, width) = TEXT.files(bench.folder)[:1], TEXT.cpu
    prep = TEXT.pipeline(width).compile(tg.read(files).schema)
    contestants = {
        "checked": ours(TEXT, files, batch, width),
        "unchecked": prep.dataset(
            tf.data.TFRecordDataset(files, buffer_size=2**18), batch_size=batch, epochs=None
        ),
        "skipping": ours(TEXT, files, batch, width, on_error="skip"),
    }
    for each in contestants.values():
        assert_same(contestants["checked"], each)
    ratios = [("checked", "unchecked", 0.95), ("skipping", "checked", 0.6)]
    bench.race("text, checks", {name: (each, batch) for name, each in contestants.items()}, ratios)


def gpu(bench):
    if not tf.config.list_logical_devices("GPU"):
        print("\nNo GPU: its figures are not measured.")
        return
    to_gpu = tf.data.experimental.prefetch_to_device("/GPU:0")
    cases = [(work, 0, None, 1.8) for work in (TEXT, WIDE, FRAMES)]
    for work, shuffle, cache, target in [
        *cases,
        (TEXT, BUFFER, None, 2.5),
        (TEXT, BUFFER, os.path.join(bench.folder, "cache"), 3),
    ]:
        files, (batch, width) = work.files(bench.folder), work.gpu
        first = ours(work, files[:1], batch, width, device="GPU:0", cache=cache)
        assert all("GPU" in each.device for each in next(iter(first)).values())
        assert_same(first, baselines.expert(work, files[:1], batch, width), batches=2)
        contestants = {
            "tfgraph": (ours(work, files, batch, width, device="GPU:0", shuffle=shuffle, cache=cache), batch),
            "expert": (baselines.expert(work, files, batch, width, shuffle).apply(to_gpu), batch),
        }
        name = f"GPU, {work.name}{', cached' if cache else ''}{', shuffled' if shuffle else ''}"
        bench.race(name, contestants, [("tfgraph", "expert", target)])
