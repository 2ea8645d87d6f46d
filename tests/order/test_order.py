"""The batches depend on the data, the steps and the arguments of `dataset`, and on nothing else."""

import copy
import gzip
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    column,
    compiled,
    example,
    graphs_of,
    needs_native,
    plain,
    read_all,
    rows,
    write,
    write_tar,
)
from tfgraph import seeds
from tfgraph.dataset import assembly
from tfgraph.graph.defs import nodes_in
from tfgraph.native import ops
from tfgraph.order.buffers import RecordBuffer
from tfgraph.order.order import Epoch, Order
from tfgraph.seeds import Use
from tfgraph.sources import blocks, running
from tfgraph.sources.source import Request
from tfgraph.sources.tfrecord.locations import LENGTH

SHUFFLED = {"batch_size": 32, "shuffle": 1000, "seed": 1}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """6,000 records of 1 to 14 KB, whose first ones mislead about the rest."""
    records = [example(n=n, filler=bytes(1000 + n * 13_000 // 6000)) for n in range(6000)]
    return write(tmp_path_factory.mktemp("order") / "uneven", records)


def numbers(source, **options):
    return tg.Pipeline(tg.Select("n")).compile(source.schema).dataset(source, **SHUFFLED | options)


@pytest.fixture(scope="module")
def whole(uneven):
    found = column(numbers(tg.read(uneven)), "n")
    assert sorted(found) == list(range(6000)) != found
    return found


def test_resuming_with_a_declared_schema(uneven, whole):
    source = tg.read(uneven, schema=tg.read(uneven).schema)
    assert column(numbers(source, start_batch=20), "n") == whole[640:]


def test_resuming_under_another_global_seed(uneven, whole):
    try:
        tf.random.set_seed(123)
        assert column(numbers(tg.read(uneven, sample=1), start_batch=20), "n") == whole[640:]
    finally:
        tf.random.set_seed(None)


def test_a_peek_changes_nothing_in_a_repeatable_dataset(uneven, whole):
    for start in (0, 20):
        dataset = numbers(tg.read(uneven), repeatable=True, start_batch=start)
        next(iter(dataset))
        assert column(dataset, "n") == whole[32 * start :]


def test_a_shuffled_dataset_can_be_snapshotted(tmp_path):
    dataset = numbers(tg.read(write(tmp_path / "a", rows(*range(50), key="n"))))
    assert sorted(column(dataset.snapshot(str(tmp_path / "snapshot")), "n")) == list(range(50))


def test_repeatable_without_a_seed(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(50), key="n")))
    first, second = (numbers(source, seed=None, repeatable=True) for _ in range(2))
    assert column(first, "n") == column(first, "n") != column(second, "n")


@pytest.mark.parametrize("shuffle", [0, 8])
@pytest.mark.parametrize(("start", "counts"), [(2, [4, 8, 8]), (5, [6, 8, 8]), (11, [2, 8, 8])])
def test_the_skip_is_spent_once(tmp_path, shuffle, start, counts):
    source = tg.read(write(tmp_path / "a", rows(*range(8), key="n")))
    dataset = numbers(source, batch_size=2, shuffle=shuffle, start_batch=start)
    passes = [column(dataset, "n") for _ in counts]
    assert list(map(len, passes)) == counts
    everything = column(numbers(source, batch_size=2, shuffle=shuffle, epochs=5), "n")
    assert [n for each in passes for n in each] == everything[2 * start :][: sum(counts)]


def test_a_skip_that_ends_with_a_pass_says_so(tmp_path):
    dataset = numbers(tg.read(write(tmp_path / "a", rows(*range(8), key="n"))), batch_size=2, start_batch=4)
    with pytest.warns(UserWarning, match="start_batch=4 is the end of a pass"):
        assert [len(column(dataset, "n")) for _ in range(2)] == [0, 8]


def test_a_skip_past_the_end_says_so(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(8), key="n")))
    with pytest.warns(UserWarning, match="start_batch=5 is past the end of the stream's 4 batches"):
        assert list(numbers(source, batch_size=2, start_batch=5, repeatable=True)) == []


def test_a_skip_in_a_source_without_records_ends(tmp_path):
    assert list(numbers(tg.read(write(tmp_path / "a", []), schema={"n": INT}), start_batch=1)) == []


def test_an_endless_dataset_goes_on_with_new_epochs(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(32), key="n")))
    dataset = numbers(source, batch_size=8, epochs=None, start_batch=1).take(4)
    first, second = column(dataset, "n"), column(dataset, "n")
    assert first == column(numbers(source, batch_size=8, epochs=2), "n")[8:40]
    assert sorted(second) == list(range(32)) and second[8:] != first[:24]


def test_files_come_one_by_one_without_a_shuffle(tmp_path):
    files = [write(tmp_path / name, rows(*range(n * 5000, n * 5000 + 5000))) for n, name in enumerate("abc")]
    assert read_all(tg.read(files), batch_size=1000)["x"] == list(range(15_000))


NOISE = tg.Map(
    lambda batch, seed: {"x": batch["x"] * 0 + tf.random.stateless_uniform([], seed, 1, 10**6, tf.int64)},
    seeded=True,
)
ODD = tg.Filter(tg.ByPredicate("x", lambda x: x.row_lengths() % 2 == 1))


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([tg.Pad()], {"shuffle": 100}),
        ([ODD, tg.Pad()], {"shuffle": 2048}),
        ([ODD, tg.Pad()], {"shuffle": 100, "cache": True}),
        ([tg.Pad("x", tg.Buckets([2, 5, 9]))], {}),
        ([tg.Pack("x", 16)], {}),
        ([NOISE, ODD, tg.Pad()], {}),
        ([NOISE, tg.Pack("x", 16)], {"cache": True}),
    ],
    ids=["shuffle", "windows", "cache", "buckets", "pack", "seeded", "seeded from a cache"],
)
def test_the_size_of_a_read_and_the_cores_never_show(tmp_path, monkeypatch, steps, options):
    records = rows(*([n] * (1 + n * 7 % 9) for n in range(2600)))
    files = [write(tmp_path / str(start), records[start : start + 1100]) for start in (0, 1100, 2200)]

    def batches(name):
        cache = {"cache": tmp_path / name} if "cache" in options else {}
        return list(
            map(plain, compiled(*steps).dataset(tg.read(files), batch_size=50, seed=3, **options | cache))
        )

    expected = batches("first")
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 333)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    for module in (assembly, running):
        monkeypatch.setattr(module, "cores", lambda: 9)
    assert len(expected) > 10 and batches("second") == expected


def test_every_container_gives_one_order(tmp_path):
    """Even where the end of a file is lost, which TensorFlow's reader notices at another record."""
    parts = [
        range(start, start + size) for start, size in ((0, 300), (300, 5), (305, 140), (445, 0), (445, 260))
    ]

    def order(files):
        source = tg.read(files, schema={"n": tg.Feature("string")}, on_error="skip")
        return column(numbers(source, shuffle=20), "n")

    def written(name, compression, extra=()):
        records = [[*rows(*(b"%d" % n for n in part), key="n"), *extra] for part in parts]
        return [write(tmp_path / f"{name}{n}", each, compression) for n, each in enumerate(records)]

    tars = [
        write_tar(tmp_path / f"t{n}", [(f"{k}.n", b"%d" % k) for k in part]) for n, part in enumerate(parts)
    ]
    cut = written("cut", "", [b"lost"])
    for path in cut:
        with open(path, "r+b") as file:
            file.truncate(file.seek(-1, 2))
    expected = order(written("plain", ""))
    assert len(expected) == 705
    assert order(written("zlib", "ZLIB")) == order(tars) == order(cut) == expected


def test_a_monitor_does_not_change_the_order_of_a_cache(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(3000))))
    steps = tg.Histogram("x"), tg.Filter(tg.ByPredicate("x", lambda x: x % 3 > 0)), tg.Histogram("x")
    options = {"shuffle": 50, "seed": 1, "epochs": 2, "cache": tmp_path / "cache"}
    with tg.Monitor(tmp_path / "logs") as monitor:
        assert read_all(source, *steps, **options, monitor=monitor) == read_all(source, *steps, **options)
    assert [each.num for each in monitor.histograms().values()] == [6000, 4000]


def test_a_monitor_does_not_change_what_is_skipped(tmp_path):
    path, cache = write(tmp_path / "a", rows(1, 300, 2)), tmp_path / "cache"
    other = write(tmp_path / "b", [example(x=1, y=1), example(x=2, y=b"text")])
    for monitor in (None, tg.Monitor(tmp_path / "logs")):
        steps = tg.Histogram("x"), tg.Cast("x", "uint8")
        assert read_all(tg.read(path, on_error="skip"), *steps, cache=cache, monitor=monitor) == {"x": [1, 2]}
        source = tg.read(other, schema={"x": INT, "y": INT}, on_error="skip")
        assert read_all(source, tg.Histogram("y"), tg.Select("x"), monitor=monitor) == {"x": [1]}


def test_a_monitor_does_not_group_records(tmp_path):
    source = tg.read(write(tmp_path / "a", [example(n=n, x=[1] * (1 + n % 2 * 3)) for n in range(6)]))
    steps = tg.Pad("x", tg.Buckets([1, 4])), tg.Map(lambda batch: {"y": batch["x"] + 1}), tg.Histogram("y")
    with tg.Monitor(tmp_path / "logs") as monitor:
        assert read_all(source, *steps, tg.Select("n"), batch_size=2, monitor=monitor) == {
            "n": list(range(6))
        }
    assert monitor.histograms()["y/values"].sum == 30


def block_sizes(source, key, shuffle):
    """The records and the bytes of each block that the graph gets."""
    request = Request({key: source.schema[key]}, source.schema, source.block_size({}, 8), Order(shuffle))
    found = source.scan(request, lambda columns, *_: tf.strings.length(columns[key].values))
    return [(len(each), np.sum(each)) for each in found]


@pytest.mark.parametrize("shuffle", [0, 10, 1024])
def test_blocks_are_bounded_in_bytes(tmp_path, monkeypatch, shuffle):
    """`make bench ARGS=memory` measures the process, at full size."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**19)
    growing = write(tmp_path / "a", rows(*[b"1"] * 10_000, *[bytes(2**15)] * 1500))
    swelling = write_tar(tmp_path / "b", [(f"{n}.gz", gzip.compress(bytes(2**15))) for n in range(1500)])
    for path, key, count in ((growing, "x", 11_500), (swelling, "gz", 1500)):
        records, sizes = np.array(block_sizes(tg.read(path), key, shuffle=shuffle)).T
        assert records.sum() == count and sizes.max() <= 2**19 + 8 * 2**15


@needs_native
@pytest.mark.parametrize("kept", ["x", "n"])
def test_batches_that_are_read_together_are_bounded_in_bytes(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**19)
    records = [example(x=b"1" if n < 2000 else bytes(2**15), n=n) for n in range(2500)]
    source, fetch, sizes = tg.read(write(tmp_path / "a", records)), ops.fetch, []

    def watched(places, *others):
        tf.numpy_function(lambda each: sizes.append(each[:, LENGTH].sum()), [places], [])
        return fetch(places, *others)

    monkeypatch.setattr(ops, "fetch", watched)
    assert read_all(source, tg.Select(kept, "n"), batch_size=8)["n"] == list(range(2500))
    assert 2**18 <= max(sizes) <= 2**19 + 9 * 2**15


@pytest.mark.parametrize("buffer", [1, 7, 100])
def test_the_buffer_of_single_records_is_that_of_tf_data(buffer):
    order, epoch = Order(buffer), Epoch(np.array([3, 4]))
    first, second = seeds.derive(order.seed_for(epoch, Use.BUFFER), Use.BUFFER) + 1
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(tf.data.Dataset.range(500)),
        buffer_size=buffer,
        seed=first,
        seed2=second,
        reshuffle_each_iteration=False,
        output_types=[tf.int64],
        output_shapes=[[]],
    )
    expected = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
    assert RecordBuffer(order, epoch).step([128, 372], True)[0].tolist() == list(map(int, expected))


@pytest.mark.parametrize("optional", [False, True])
def test_many_features_travel_as_a_few_tensors(tmp_path, optional):
    """`make bench ARGS=start` measures the time that this saves."""
    keys = [f"f{n:04}" for n in range(1000)]
    records = [example({key: row * 1000 + n for n, key in enumerate(keys)}) for row in range(20)]
    source = tg.read(
        write(tmp_path / "a", records), schema=dict.fromkeys(keys, tg.Feature("int64", (), optional))
    )
    dataset = tg.Pipeline().compile(source.schema).dataset(source, batch_size=8)
    found = np.concatenate([np.stack([batch[key] for key in keys], 1) for batch in dataset])
    assert found.tolist() == np.arange(20_000).reshape(20, 1000).tolist()
    assert sum(len(list(nodes_in(graph))) for graph in graphs_of(dataset)) < 5 * len(keys)


def test_bundles_keep_optional_features_apart(tmp_path):
    keys = [f"f{n:02}" for n in range(20)]
    records = [
        example({key: n + row for n, key in enumerate(keys) if (n + row) % 3}, x=[1] * row)
        for row in range(7)
    ]
    source = tg.read(write(tmp_path / "a", records))
    prep = tg.Pipeline(tg.Pad("x", tg.Buckets([8]))).compile(source.schema)
    for cache in (None, tmp_path / "cache"):
        found = list(map(plain, prep.dataset(source, batch_size=3, cache=cache)))
        assert found == [plain(prep(records[start : start + 3])) for start in (0, 3, 6)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_copies_work(tmp_path, duplicate):
    path = write(tmp_path / "a", [example(n=1, x=[1]), b"\xff", example(n=0, x=[2]), example(n=1, x=[3, 4])])
    source = tg.read(path, on_error="skip")
    prep = compiled(tg.Filter(tg.ByKeyValue("n", 1)), tg.Pad(), n=INT, x=INTS)
    (compact,) = prep.dataset(duplicate(source), batch_size=2, label="n", device="defer")
    twin, other = duplicate(prep), duplicate(source)
    assert column(twin.dataset(other, batch_size=2), "x") == [[1, 0], [3, 4]]
    assert (other.skipped, source.skipped, plain(twin.device(compact)[1])) == (1, 0, [1, 1])


def test_a_deep_copy_exports_the_tables_of_its_maps(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
    prep = compiled(tg.Map(lambda batch: {"x": table[batch["x"]]}, track=table), x=tg.Feature("string"))
    copy.deepcopy(prep).export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model")
    assert plain(served.signatures["serve_tensors"](x=tf.constant(["a"]))) == {"x": [7]}
