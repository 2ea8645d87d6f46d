"""One contract for every way of batching: each record arrives once an epoch, whole, and a resumed run agrees."""

import copy
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    GraphError,
    both_forms,
    column,
    compiled,
    example,
    plain,
    read_all,
    rows,
    run_python,
    write,
)
from tfgraph.sources import blocks

RECORDS = [[n + 1] * (1 + n * 5 % 8) for n in range(23)]
KINDS = {
    "plain": [tg.Pad("x", tg.FixedLength(8))],
    "filtered": [tg.Filter(tg.ByPredicate("x", lambda x: x.row_lengths() > 2)), tg.Pad("x")],
    "bucketed": [tg.Pad("x", tg.Buckets([2, 4, 8]))],
    "packed": [tg.Pack("x", 12)],
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    # Small blocks, so that these few records cross every kind of boundary.
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 6)
    return tg.read(
        [
            write(tmp_path / f"part-{start}-{stop}", rows(*RECORDS[start:stop]))
            for start, stop in ((0, 17), (17, 17), (17, 23))
        ]
    )


def records_in(batches):
    found = []
    for batch in batches:
        for row, ids in zip(batch["x"], batch.get("x_segment_ids", batch["x_mask"]), strict=True):
            found += [np.array(row)[np.array(ids) == each].tolist() for each in range(1, max(ids) + 1)]
    return found


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("shuffle", [0, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_each_record_arrives_once_an_epoch(source, kind, shuffle, shards):
    prep, epochs = compiled(*KINDS[kind]), [[], []]
    for index in range(shards):
        dataset = prep.dataset(
            source, batch_size=3, shuffle=shuffle, seed=5, epochs=2, num_shards=shards, shard_index=index
        )
        batches = list(map(plain, dataset))
        found = records_in(batches)
        epochs[0] += found[: len(found) // 2]
        epochs[1] += found[len(found) // 2 :]
        assert sum(len(batch["x"]) < 3 for batch in batches) <= (6 if kind == "bucketed" else 2)
    assert (
        sorted(epochs[0])
        == sorted(epochs[1])
        == [each for each in RECORDS if kind != "filtered" or len(each) > 2]
    )
    assert (epochs[0] != epochs[1]) == bool(shuffle)


@pytest.mark.parametrize("kind", KINDS)
def test_resuming_at_every_step(source, kind, tmp_path):
    prep = compiled(*KINDS[kind])
    options = {
        "batch_size": 7,
        "shuffle": 10,
        "seed": 5,
        "epochs": 2,
        "repeatable": True,
        "num_shards": 2 if kind == "bucketed" else 1,
        "shard_index": 0,
    }
    whole = list(map(plain, prep.dataset(source, **options)))
    assert len(whole) >= 4
    running, restored = (iter(prep.dataset(source, **options)) for _ in range(2))
    for step in range(len(whole) + 1):
        assert list(map(plain, prep.dataset(source, **options, start_batch=step))) == whole[step:]
        tf.train.Checkpoint(batches=restored).read(
            tf.train.Checkpoint(batches=running).write(tmp_path / "state")
        )
        assert list(map(plain, restored)) == whole[step:]
        next(running, None)


RESUME = """
import json, sys
import tensorflow as tf, tfgraph as tg

def batches(folder):
    source = tg.read(f"{folder}/data")
    prep = tg.Pipeline(tg.Histogram("x"), tg.Pack("x", 12)).compile(source.schema)
    return iter(prep.dataset(source, batch_size=2, shuffle=10, seed=1, epochs=2, monitor=tg.Monitor(f"{folder}/logs")))

if __name__ == "__main__":
    iterator = batches(sys.argv[1])
    tf.train.Checkpoint(batches=iterator).read(f"{sys.argv[1]}/state")
    print([batch["x"].numpy().tolist() for batch in iterator])
"""


def test_a_checkpoint_resumes_in_a_new_process(tmp_path):
    write(tmp_path / "data", rows(*RECORDS), "GZIP")
    script = {"__name__": "saving"}
    exec(RESUME, script)
    iterator = script["batches"](tmp_path)
    next(iterator), next(iterator)
    tf.train.Checkpoint(batches=iterator).write(tmp_path / "state")
    rest = [plain(batch["x"]) for batch in iterator]
    assert len(rest) > 2 and run_python("-c", RESUME, tmp_path).stdout.strip() == str(rest)


def test_one_file_keeps_its_order_and_drops_only_the_remainder(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(5000))))
    assert read_all(source, batch_size=7)["x"] == list(range(5000))
    assert read_all(source, batch_size=7, drop_remainder=True, epochs=2)["x"] == list(range(4998)) * 2


def test_large_records(tmp_path):
    files = [
        write(tmp_path / name, [example(n=n, x=bytes(20_000)) for n in numbers])
        for name, numbers in (("a", range(5)), ("b", range(5, 9)))
    ]
    found = read_all(tg.read(files), tg.Select("n"), batch_size=2, shuffle=9, seed=1)["n"]
    assert sorted(found) == list(range(9)) != found


def test_a_dataset_of_records_as_the_source():
    records, prep = tf.data.Dataset.from_tensor_slices(rows(*range(10))), compiled(x=INT)
    assert sorted(
        column(prep.dataset(records, batch_size=3, shuffle=5, num_shards=2, shard_index=1), "x")
    ) == [1, 3, 5, 7, 9]
    assert column(prep.dataset(records, batch_size=4, epochs=None).take(4), "x") == [*range(10), *range(4)]


def test_shuffling_mixes_as_well_as_the_stock_shuffle(tmp_path):
    """On a file sorted by label."""
    source = tg.read(write(tmp_path / "sorted", rows(*(n // 500 for n in range(60_000)))), sample=100)

    def mixing(labels):
        batches = np.array(labels)[: 60_000 // 256 * 256].reshape(-1, 256)
        distinct = np.mean([len(set(each)) for each in batches])
        return (
            distinct,
            np.mean(batches[:, 1:] != batches[:, :-1]),
            np.abs(np.array(labels) - np.sort(labels)).mean(),
        )

    stock = mixing(
        column(tf.data.Dataset.range(60_000).map(lambda n: {"x": n // 500}).shuffle(8192, 1).batch(4096), "x")
    )
    for cache in (None, tmp_path / "cache"):
        labels = read_all(source, batch_size=256, shuffle=8192, seed=1, cache=cache)["x"]
        assert Counter(labels) == dict.fromkeys(range(120), 500)
        assert all(ours >= 0.99 * theirs for ours, theirs in zip(mixing(labels), stock, strict=True))


def test_buckets():
    prep = compiled(tg.Pad("x", tg.Buckets([4, 8])))
    records = tf.data.Dataset.from_tensor_slices(rows(*([1] * n for n in (3, 5, 4, 8))))
    assert [batch["x"].shape for batch in prep.dataset(records, batch_size=2)] == [(2, 4), (2, 8)]
    records = tf.data.Dataset.from_tensor_slices(rows(*([1] * n for n in (6, 2, 2, 2))))
    assert [batch["x"].shape for batch in prep.dataset(records, tokens_per_batch=8)] == [
        (1, 8),
        (2, 4),
        (1, 4),
    ]
    with pytest.raises(tg.SchemaError, match="less than one row of 8"):
        prep.dataset(records, tokens_per_batch=7)


def test_packing():
    assert both_forms(compiled(tg.Pack("x", 6, pad_value=-1)), rows([1, 2], [0, 4, 5])) == {
        "x": [[1, 2, 0, 4, 5, -1]],
        "x_mask": [[1, 1, 1, 1, 1, 0]],
        "x_segment_ids": [[1, 1, 2, 2, 2, 0]],
        "x_positions": [[0, 1, 0, 1, 2, 0]],
    }
    assert len(both_forms(compiled(tg.Pack("x", 6, max_segments=2)), rows([1], [2], [3]))["x"]) == 2
    with pytest.raises(GraphError, match="`x` has a record of length 3.*Truncate"):
        compiled(tg.Pack("x", 2))(rows([1, 2, 3]))


def test_features_are_packed_together():
    prep = compiled(tg.Pack(["a", "b"], {"a": 4, "b": 2}), a=INTS, b=INTS)
    result = both_forms(prep, [example(a=[1], b=[1, 1]), example(a=[2], b=[2]), example(a=[3, 3], b=[])])
    assert sorted(zip(result["a"], result["b"], strict=True))[0] in [
        ([1, 3, 3, 0], [1, 1]),
        ([1, 0, 0, 0], [1, 1]),
    ]
    for row in range(2):
        segments = [
            dict(zip(result[key][row], result[f"{key}_segment_ids"][row], strict=True)) for key in "ab"
        ]
        assert all(segments[0][token] == segment for token, segment in segments[1].items() if token)


@pytest.mark.parametrize("padded_first", [False, True])
def test_seeded_maps(padded_first):
    noise = tg.Map(
        lambda batch, seed: {"y": tf.random.stateless_uniform(tf.shape(batch["n"]), seed)},
        seeded=True,
        training_only=True,
    )
    prep, records = (
        compiled(*[tg.Pad()] * padded_first, noise, x=INTS, n=INT),
        tf.data.Dataset.from_tensor_slices([example(x=[1], n=0)] * 2),
    )
    options = {"batch_size": 1, "seed": 1, "epochs": 2}
    first = column(prep.dataset(records, **options), "y")
    assert len(set(first)) == 4
    assert column(prep.dataset(records, **options, device="defer").map(prep.device), "y") == first
    assert column(prep.dataset(records, **options, start_batch=3), "y") == first[3:]
    assert "y" not in prep.dataset(records, batch_size=1, training=False).element_spec


def test_for_evaluation():
    steps = tg.Map(lambda batch: {"x": batch["x"] + 1}, training_only=True), tg.Pad()
    prep, records = compiled(*steps), tf.data.Dataset.from_tensor_slices(rows([1]))
    fair = prep.for_evaluation()
    assert (plain(prep(rows([1]))["x"]), plain(fair(rows([1]))["x"])) == ([[2]], [[1]])
    assert column(fair.dataset(records, batch_size=1), "x") == [[1]]
    assert column(
        prep.dataset(records, batch_size=1, training=False, device="defer").map(fair.device), "x"
    ) == [[1]]
    assert plain(fair.graph_function(rows([1]))[0]) == [[1]] and "[left out in evaluation]" in fair.explain()
    assert plain(copy.deepcopy(fair).for_evaluation()(rows([1]))["x"]) == [[1]]


def test_inputs_are_bare_tensors():
    prep, records = compiled(x=INT, y=INT), tf.data.Dataset.from_tensor_slices([example(x=1, y=2)])

    def first(**names):
        return tf.nest.map_structure(int, next(iter(prep.dataset(records, batch_size=1, **names).unbatch())))

    assert (first(inputs="x"), first(inputs="x", label="y"), first(features="x")) == (1, (1, 2), {"x": 1})
    assert first(inputs=["y", "x"]) == ((2, 1),)


def test_features_label_and_weight():
    prep, records = (
        compiled(tg.Pad(), x=INTS, y=INTS, n=INT),
        tf.data.Dataset.from_tensor_slices([example(x=[1], y=[2], n=3)]),
    )
    features, label, weight = next(
        iter(prep.dataset(records, batch_size=1, label=["y", "n"], weight="y_mask"))
    )
    assert (sorted(features), plain(label), plain(weight)) == (
        ["x", "x_mask"],
        {"y": [[2]], "n": [3]},
        [[True]],
    )
    deferred = prep.dataset(records, batch_size=1, features="x", label="n", device="defer")
    assert [plain(each) for each in prep.device(next(iter(deferred)))] == [{"x": [[1]]}, [3]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either batch_size or tokens_per_batch"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 1, "shuffle": True}, "a tf.data dataset cannot"),
        ({"batch_size": 1, "shard_index": 1}, "below num_shards"),
        ({"batch_size": 1, "shuffle": 5, "start_batch": 1}, "needs a seed"),
        ({"batch_size": 1, "label": "z"}, "no output"),
        ({"batch_size": 1, "cache": "folder"}, "needs a Source"),
        ({"batch_size": 1, "device": "GPU:9"}, "no device `GPU:9`"),
        ({"batch_size": 1, "service": "host:1", "repeatable": True}, "no fixed order"),
        ({"batch_size": 1, "service": "nonsense"}, "grpc://host:port"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tg.SchemaError, match=message):
        compiled().dataset(tf.data.Dataset.from_tensor_slices(rows([1])), **options)
