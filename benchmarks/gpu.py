"""Batches delivered on a GPU, against the expert with `prefetch_to_device`."""

import os

import tensorflow as tf

from benchmarks import baselines, images
from benchmarks.measure import assert_same
from benchmarks.padding import BUFFER, ours
from benchmarks.workloads import FRAMES, TEXT, WIDE

GPU = "GPU:0"


def _copied(dataset):
    return dataset.apply(tf.data.experimental.prefetch_to_device(f"/{GPU}"))


def _race(bench, name, batch, tfgraph, expert, target):
    for dataset in (tfgraph, expert):
        assert all(GPU in each.backing_device for each in next(iter(dataset)).values())
    contestants = {"tfgraph": (tfgraph, batch), "expert": (expert, batch)}
    bench.race(f"GPU, {name}", contestants, [("tfgraph", "expert", target)])


def _padded(bench, name, work, shuffle=0, cache=None):
    files, (batch, width) = work.files(bench.folder), work.gpu
    first = ours(work, files[:1], batch, width, device=GPU, cache=cache)
    assert_same(first, baselines.expert(work, files[:1], batch, width), batches=2)
    tfgraph = ours(work, files, batch, width, device=GPU, shuffle=shuffle, cache=cache)
    _race(bench, name, batch, tfgraph, _copied(baselines.expert(work, files, batch, width, shuffle)), 3)


def gpu(bench):
    if not tf.config.list_logical_devices("GPU"):
        print("\nNo GPU: its figures are not measured.")
        return
    for work in (TEXT, WIDE, FRAMES):
        _padded(bench, work.name, work)
    _padded(bench, "text, shuffled", TEXT, BUFFER)
    _padded(bench, "text, cached and shuffled", TEXT, BUFFER, os.path.join(bench.folder, "cache"))
    path = images.photos(bench.folder)
    racing = {"tfgraph": images.ours(path, False, GPU), "expert": _copied(images.expert(path, False))}
    images.assert_alike(racing)
    _race(bench, "images", images.BATCH, *racing.values(), None)
