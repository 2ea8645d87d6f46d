"""A dataset's arguments lose, double and reorder nothing unless they say so."""

import warnings

import keras
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, column, compiled, plain, refusal, rows, write

LISTS = [[n] * (1 + n * 5 % 8) for n in range(20)]


@pytest.mark.parametrize(
    "options", [{"batch_size": 3}, {"tokens_per_batch": 24}, {"batch_size": 3, "cache": True}]
)
def test_evaluation_keeps_the_records_order_in_buckets(options, tmp_path):
    prep, source = compiled(tg.Pad("x", tg.Buckets([2, 4, 8]))), tg.read(write(tmp_path / "a", rows(*LISTS)))

    def order(dataset):
        batches = [plain(batch["x"]) for batch in dataset]
        assert all(len(each[0]) in (2, 4, 8) and len(each) * len(each[0]) <= 24 for each in batches)
        return [row[0] for batch in batches for row in batch]

    assert order(prep.dataset(source, training=False, **options)) == list(range(20))
    assert order(prep.for_evaluation().dataset(source, device="defer", **options).map(prep.device)) == list(
        range(20)
    )
    assert order(prep.dataset(source, **options)) != list(range(20))


def test_several_shards_need_an_index():
    prep, source = compiled(x=INT), tg.read({"x": [1, 2]})
    assert "shard_index" in refusal(lambda: prep.dataset(source, batch_size=2, num_shards=4))
    assert column(prep.dataset(source, batch_size=2, num_shards=1), "x") == [1, 2]


def from_file(path):
    return tf.data.TFRecordDataset(path)


@pytest.mark.parametrize(
    "records",
    [
        lambda path: from_file(path).shuffle(8).prefetch(1),
        lambda path: from_file(path).shuffle(8, seed=1),
        lambda path: tf.data.Dataset.list_files(path).flat_map(from_file),
        lambda path: tf.data.Dataset.from_tensors(path).flat_map(lambda each: from_file(each).shuffle(8)),
        lambda path: tf.data.Dataset.sample_from_datasets([from_file(path)] * 2),
        lambda path: from_file(path).filter(lambda _: tf.random.uniform([]) < 0.5),
        lambda path: from_file(path).map(tf.identity, num_parallel_calls=2, deterministic=False),
        lambda path: tf.data.Dataset.from_tensors(path).interleave(
            from_file, 2, num_parallel_calls=2, deterministic=False
        ),
    ],
)
def test_one_s_own_dataset_in_a_random_order_cannot_be_sharded(records, tmp_path):
    prep, own = compiled(x=INT), records(write(tmp_path / "a", rows(*range(8))))
    assert "would overlap" in refusal(lambda: prep.dataset(own, batch_size=2, num_shards=2, shard_index=1))


def test_one_s_own_dataset_in_a_fixed_order_can(tmp_path):
    own = tf.data.Dataset.list_files(write(tmp_path / "a", rows(*range(8))), shuffle=False)
    own, options = (
        own.interleave(from_file, num_parallel_calls=2),
        {"batch_size": 2, "shuffle": 4, "num_shards": 2},
    )
    shards = [column(compiled(x=INT).dataset(own, **options, shard_index=n), "x") for n in (0, 1)]
    assert list(map(sorted, shards)) == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_drop_is_one_more_remainder():
    prep, source = compiled(x=INT), tg.read({"x": [1, 2, 3]})
    for options in (
        {"remainder": "drop"},
        {"drop_remainder": True},
        {"remainder": "drop", "drop_remainder": True},
    ):
        dataset = prep.dataset(source, batch_size=2, **options)
        assert (column(dataset, "x"), dataset.element_spec["x"].shape) == ([1, 2], [2])


def noisy(batch):
    return {"x": batch["x"] + tf.random.uniform(tf.shape(batch["x"]))}


DROPOUT = keras.layers.Dropout(0.5, seed=1)


@pytest.mark.parametrize(
    "step",
    [
        tg.Map(noisy),
        tg.Map(noisy, on_device=True),
        tg.Map(lambda batch: {"x": DROPOUT(batch["x"], training=True)}, track=DROPOUT),
        tg.Filter(lambda batch: noisy(batch)["x"] > 0),
    ],
)
def test_a_draw_that_the_seed_does_not_cover_gets_a_warning(step):
    source = tg.read({"x": [1.0, 2.0]}, schema={"x": tg.Feature("float32")})
    prep = tg.Pipeline(step).compile(source.schema)
    with pytest.warns(UserWarning, match="Step 1, .*seed= does not cover.*seeded=True"):
        prep.dataset(source, batch_size=2, seed=1)
    seeded = tg.Map(
        lambda batch, seed: {"x": tf.random.stateless_uniform(tf.shape(batch["x"]), seed)}, seeded=True
    )
    with warnings.catch_warnings(action="error"):
        prep.dataset(source, batch_size=2)
        tg.Pipeline(seeded).compile(source.schema).dataset(source, batch_size=2, seed=1)


def test_a_label_that_only_training_makes(tmp_path):
    make = tg.Map(lambda batch: {"made": batch["x"] + 1}, training_only=True)
    prep, source = compiled(tg.Cast("x", "int32"), make, x=INT), tg.read({"x": [1]})
    for run in (
        lambda: prep.dataset(source, batch_size=1, label="made", training=False),
        lambda: prep.for_evaluation().dataset(source, batch_size=1, label="made"),
        lambda: prep.export(tmp_path / "a", inputs="made"),
    ):
        assert "comes from step 2, Map(<lambda>, training_only=True), which evaluation" in refusal(run)


def failing(x):
    raise KeyError(f"no price for {x.numpy() if tf.is_tensor(x) else x}")


@pytest.mark.parametrize("wrap", [tf.numpy_function, tf.py_function])
@pytest.mark.parametrize("per_record", [False, True])
def test_a_python_error_in_a_map_gives_the_step_and_the_cause(wrap, per_record, tmp_path):
    def call(batch):
        return {"y": tf.ensure_shape(wrap(failing, [batch["x"]], tf.int64), batch["x"].shape)}

    steps, source = (tg.Cast("x", "int32"), tg.Map(call, per_record=per_record)), tg.read({"x": [7]})
    prep = tg.Pipeline(*steps).compile(source.schema)
    for run in (
        lambda: list(prep.dataset(source, batch_size=1)),
        lambda: prep.write(source, tmp_path / "out"),
        lambda: tg.Pipeline(*steps, tg.Standardize("y")).fit(source),
    ):
        message = refusal(run)
        assert "Step 2: KeyError" in message and "no price for" in message
        assert len(message) < 400
    assert "KeyError" in str(prep.preview(source))
