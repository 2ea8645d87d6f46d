"""shuffle=True: a permutation of all the records, from an index."""

import os
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, GraphError, column, compiled, on_both_routes, rows, write, write_tar
from tfgraph.order import permutation
from tfgraph.order.order import Order
from tfgraph.sources import blocks, reading

PREP = compiled(x=INT)
NUMBERS = compiled(tg.Decode("x", "number"), x=tg.Feature("string"))
NOISE = tg.Map(
    lambda batch, seed: {
        "noise": tf.random.stateless_uniform(tf.shape(batch["x"]), seed, 0, 10**9, tf.int64)
    },
    seeded=True,
)


def stored(folder, kinds, sizes, bad=()):
    """Files with the numbers from 0 on as text. A kind is "t" for a tar, or "r" for TFRecords."""
    paths, start = [], 0
    for kind, size in zip(kinds, sizes, strict=True):
        texts = [b"oops" if n in bad else b"%d" % n for n in range(start, start + size)]
        path, start = folder / f"{kinds}{len(paths)}", start + size
        members = [(f"{n}.x", text) for n, text in enumerate(texts)]
        paths.append(write_tar(path, members) if kind == "t" else write(path, rows(*texts)))
    return paths


@pytest.mark.parametrize("count", [300, 4097, 10_000])
def test_each_epoch_is_a_new_permutation_that_is_well_mixed(tmp_path, count):
    source = tg.read(
        [
            write(tmp_path / f"{n}", rows(*part.tolist()))
            for n, part in enumerate(np.array_split(range(count), 3))
        ]
    )

    def run():
        dataset = PREP.dataset(source, batch_size=256, shuffle=True, seed=-1, epochs=2)
        return column(dataset, "x") + column(dataset, "x")

    epochs = np.reshape(on_both_routes(run), (4, count))
    assert (np.sort(epochs) == np.arange(count)).all()
    # No epoch follows the files' order, another epoch, or its own last record.
    correlations = np.corrcoef([np.arange(count), *epochs, np.roll(epochs[0], 1)]) - np.eye(6)
    assert np.abs(correlations).max() < 4 / count**0.5
    assert np.abs(np.diff(epochs)).mean() == pytest.approx(count / 3, rel=0.1)


def test_without_a_seed_each_dataset_has_its_own_order(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(50))))
    first, second = (column(PREP.dataset(source, batch_size=64, shuffle=True), "x") for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == list(range(50))


def test_the_permutation_of_every_size_is_whole_and_can_be_entered_anywhere():
    for total in (1, 2, 3, 4095, 4096, 4097, 8191, 8192, 8193, 2**16 + 1):
        order = permutation.permuted(total, total, np.arange(total))
        assert (np.sort(order) == np.arange(total)).all()
        assert (permutation.permuted(total, total, np.arange(total // 2, total)) == order[total // 2 :]).all()
    far = permutation.permuted(1, 2**40 + 1, np.arange(2**40 - 999, 2**40 + 1))
    assert (
        len(set(far)) == 1000 and far.min() >= 0 and far.max() <= 2**40 and 0.45 < far.mean() / 2**40 < 0.55
    )


def test_no_order_and_no_place_is_favoured():
    seen = Counter(tuple(permutation.permuted(key, 4, np.arange(4))) for key in range(2400))
    assert set(seen) == set(permutations(range(4))) and min(seen.values()) > 60 and max(seen.values()) < 140
    pairs = np.array([permutation.permuted(key, 5000, np.arange(2)) // 1000 for key in range(2500)])
    counts = np.bincount(pairs @ [5, 1], minlength=25)
    assert counts.min() > 60 and counts.max() < 140


@pytest.mark.parametrize(
    ("on_error", "options"),
    [("raise", {}), ("skip", {}), ("raise", {"num_shards": 2, "shard_index": 1})],
    ids=["raising", "skipping", "sharded"],
)
def test_the_order_is_the_same_for_tfrecords_tars_and_both(tmp_path, monkeypatch, on_error, options):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8)
    prep = compiled(tg.Decode("x", "number"), NOISE, x=tg.Feature("string"))
    bad = {3, 60} if on_error == "skip" else set()

    def run(kinds):
        source = tg.read(stored(tmp_path, kinds, (90, 1, 9), bad), on_error=on_error)
        batches = list(prep.dataset(source, batch_size=6, shuffle=True, seed=5, epochs=2, **options))
        assert source.skipped == len(bad)
        return column(batches, "x"), column(batches, "noise")

    found, noise = on_both_routes(lambda: run("rrr"))
    assert (found, noise) == run("ttt") == run("trr")
    assert len(set(noise)) == len(noise) and set(Counter(found).values()) == {2}
    assert options or set(found) == set(range(100)) - bad


@pytest.mark.parametrize("sizes", [(20, 20, 20), (31, 0, 2, 1, 7)], ids=["by file", "by record"])
def test_a_shard_permutes_the_records_that_it_has_in_order(tmp_path, sizes):
    source, found = tg.read(stored(tmp_path, "r" * len(sizes), sizes)), []
    for index in range(3):
        options = {"batch_size": 4, "num_shards": 3, "shard_index": index}
        own, mixed = (
            column(NUMBERS.dataset(source, **options, shuffle=each, seed=1), "x") for each in (0, True)
        )
        assert sorted(mixed) == own != mixed
        assert (own[-1] - own[0] == len(own) - 1) == (len(sizes) == 3)
        found += own
    assert sorted(found) == list(range(sum(sizes)))


def test_an_empty_file_or_shard(tmp_path):
    for records, options in ([], {}), (rows(1), {"num_shards": 2, "shard_index": 1}):
        source = tg.read(write(tmp_path / "a", records), schema={"x": INT})
        for cache in (False, True):
            dataset = PREP.dataset(source, batch_size=2, shuffle=True, cache=cache, **options)
            assert len(dataset) == 0 and list(dataset) == []


@pytest.mark.parametrize(("remote", "reason"), [(False, "compressed"), (True, "on a remote file system")])
def test_files_without_an_index_are_refused_with_fixes_that_work(tmp_path, remote, reason):
    odd = (
        write(f"ram://{tmp_path.name}/b", rows(3, 4)) if remote else write(tmp_path / "b", rows(3, 4), "GZIP")
    )
    source = tg.read([write(tmp_path / "a", rows(1, 2)), odd])
    with pytest.raises(
        tg.SchemaError, match=f"b` is {reason}. Add cache=True or cache=folder.*shuffle=10_000"
    ):
        PREP.dataset(source, batch_size=2, shuffle=True)
    for fix in (
        {"shuffle": True, "cache": True},
        {"shuffle": True, "cache": tmp_path / "c"},
        {"shuffle": 10_000},
    ):
        assert sorted(column(PREP.dataset(source, batch_size=2, **fix), "x")) == [1, 2, 3, 4]


def test_a_user_s_dataset_and_a_service_are_refused_with_a_fix_that_works(tmp_path):
    records, source = (
        tf.data.Dataset.from_tensor_slices(rows(1, 2, 3)),
        tg.read(write(tmp_path / "a", rows(1))),
    )
    for given, options in (records, {}), (source, {"service": "stand-in"}):
        with pytest.raises(tg.SchemaError, match="shuffle=10_000"):
            PREP.dataset(given, batch_size=2, shuffle=True, **options)
    assert sorted(column(PREP.dataset(records, batch_size=2, shuffle=10_000), "x")) == [1, 2, 3]


@pytest.mark.parametrize("after", [(7, 8, 9), (1, 2, 3, 4), (1,), None], ids=str)
def test_a_file_that_changes_under_the_index_is_an_error(tmp_path, after):
    paths = [write(tmp_path / name, rows(1, 2, 3)) for name in ("same", "other")]
    source, skipping = tg.read(paths), tg.read(paths, on_error="skip")
    dataset, tolerant = (PREP.dataset(each, batch_size=2, shuffle=True) for each in (source, skipping))
    assert len(column(dataset, "x")) == 6
    if after is None:
        os.remove(paths[1])
    else:
        write(paths[1], rows(*after))
    with pytest.raises(
        GraphError, match="other` has changed since shuffle=True.*Call dataset again" if after else "other`"
    ):
        list(dataset)
    assert sorted(column(tolerant, "x")) == [1, 2, 3] and skipping.skipped == 1
    if after:
        assert sorted(column(PREP.dataset(source, batch_size=2, shuffle=True), "x")) == sorted(
            [1, 2, 3, *after]
        )


def test_a_tar_that_changes_under_the_index_is_an_error(tmp_path):
    dataset = NUMBERS.dataset(tg.read(stored(tmp_path, "t", [3])), batch_size=2, shuffle=True)
    stored(tmp_path, "t", [30])
    with pytest.raises(GraphError, match="t0`: it has changed.*Call tg.read again"):
        list(dataset)


def test_the_index_takes_at_most_16_bytes_a_record(tmp_path):
    path, count = Path(write(tmp_path / "a", rows(1))), 100_000
    path.write_bytes(path.read_bytes() * count)
    source = tg.read(path, sample=1)
    tracemalloc.start()
    try:
        request = source.request({})
        assert source.stream(replace(request, order=Order(True))).count == count
        # Other shards of the same files share it.
        assert source.stream(replace(request, order=Order(True, 2, 1))).count == count // 2
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count < held <= 16 * count


@pytest.mark.parametrize("kinds", ["rr", "tr"])
def test_a_checkpoint_holds_a_place_in_the_permutation(tmp_path, monkeypatch, kinds):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8)
    paths = stored(tmp_path, kinds, (40, 21))
    running, restored = (
        iter(NUMBERS.dataset(tg.read(paths), batch_size=5, shuffle=True, seed=1, epochs=3)) for _ in range(2)
    )
    head = column([next(running) for _ in range(15)], "x")
    tf.train.Checkpoint(batches=restored).read(tf.train.Checkpoint(batches=running).write(tmp_path / "state"))
    tail = column(restored, "x")
    assert tail == column(running, "x") and sorted(head + tail) == sorted([*range(61)] * 3)


@pytest.mark.parametrize("cache", [None, True])
def test_a_checkpoint_is_not_applied_to_other_records(tmp_path, monkeypatch, cache):
    monkeypatch.setattr(reading, "_LOCATED_AT_ONCE", 512)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8)

    def batches(count):
        source = tg.read(write(tmp_path / "a", rows(*range(count))))
        return iter(PREP.dataset(source, batch_size=64, shuffle=True, seed=1, epochs=None, cache=cache))

    running = batches(20_000)
    next(running)
    state = tf.train.Checkpoint(batches=running).write(tmp_path / "state")
    del running
    restored = batches(21_000)
    tf.train.Checkpoint(batches=restored).read(state)
    with pytest.raises(GraphError, match="changed"):
        for _ in range(300):
            next(restored)
