"""Map(per_record=True) and Map(on_device=True)."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    INTS,
    both_forms,
    column,
    compiled,
    example,
    plain,
    read_all,
    refusal,
    rows,
    write,
)
from tfgraph.dataset import device

MAYBE = tg.Feature("int64", optional=True)


def each(fn, **options):
    return tg.Map(fn, per_record=True, **options)


def summary(record):
    x = record["x"]
    return {"x": tf.reverse(x, [0]), "sum": tf.reduce_sum(x) + record["k"], "table": x[:, None] * x}


def test_every_way_of_running_gives_each_record_its_own_result(tmp_path):
    lists = [[1, 2], [], [3]]
    records = [example(x=x, k=10 * n) for n, x in enumerate(lists)]
    prep = compiled(each(summary), tg.Pad(mask=False), x=INTS, k=INT)
    expected = {
        "k": [0, 10, 20],
        "sum": [3, 10, 23],
        "table": [[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[9, 0], [0, 0]]],
        "x": [[2, 1], [0, 0], [3, 0]],
    }
    assert both_forms(prep, records) == expected
    assert plain(prep(records[2])) == {"k": 20, "sum": 23, "table": [[9]], "x": [3]}
    source = tg.read(write(tmp_path / "a", records), schema=prep.schema)
    assert list(map(plain, prep.dataset(source, batch_size=3))) == [expected]
    assert list(map(plain, prep.graph_function(tf.constant(records)))) == list(expected.values())
    prep.save(tmp_path / "saved")
    loaded = tg.load(tmp_path / "saved")
    assert plain(next(iter(loaded.dataset(source, batch_size=3, features="sum")))) == {"sum": [3, 10, 23]}
    loaded.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert plain(served(examples=tf.constant(records))) == expected
    nothing = tf.constant([], tf.string)
    for empty in (prep(nothing), served(examples=nothing)):
        assert {key: tuple(tensor.shape) for key, tensor in empty.items()} == {
            "k": (0,),
            "sum": (0,),
            "table": (0, 0, 0),
            "x": (0, 0),
        }


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ((), [1, 2]),
        ((2,), [[1, 2], [3, 4]]),
        ((None, 2), [[[1, 2]], [], [[3, 4], [5, 6]]]),
        ((2, None), [[[1], [2]], [[], []], [[3, 4], [5, 6]]]),
        ((None, None, 1), [[], [[[1], [2]]], [[], []], [[[3]], [[4]]], []]),
        ((None, 2, None), [[], [[[1], [2]]]]),
    ],
)
def test_a_record_arrives_dense_and_in_its_declared_shape(shape, values):
    def fn(record):
        assert record["x"].shape == shape
        return {"y": record["x"] + 0, "size": tf.size(record["x"])}

    prep = compiled(each(fn), x=tg.Feature("int64", shape))
    assert prep.output_spec["y"] == prep.output_spec["x"]
    for run in (prep, tf.function(lambda _: prep({"x": values}), autograph=False)):
        found = plain(run({"x": values}))
        assert found["y"] == values and found["size"] == [np.size(each) for each in values]


@pytest.mark.parametrize("dtype", ["bool", "uint16", "int32", "uint64", "float16", "string"])
def test_results_of_any_type(dtype):
    def fn(record):
        y = tf.strings.as_string(record["x"]) if dtype == "string" else tf.cast(record["x"], dtype)
        return {"y": y, "first": y[0]}

    (batch,) = tf.data.Dataset.from_tensors(rows([1, 0], [1])).map(compiled(each(fn)))
    one, zero = (b"1", b"0") if dtype == "string" else (1, 0)
    assert batch["y"].dtype == dtype
    assert (plain(batch["y"]), plain(batch["first"])) == ([[one, zero], [one]], [one, one])


def test_absent_values_are_as_in_a_batch_map():
    def fill(record):
        return {"x": record["x"] if record["x_mask"] else tf.constant(-1, tf.int64)}

    def run(fn):
        return plain(compiled(each(fn), x=MAYBE)({"x": [3, None, 5]}))

    assert run(fill) == {"x": [3, -1, 5], "x_mask": [True, False, True]}
    assert run(lambda record: {"x": record["x"] + 1}) == {"x": [4, 0, 6], "x_mask": [True, False, True]}
    assert run(lambda record: {"x_mask": record["x"] > 3}) == {"x": [0, 0, 5], "x_mask": [False, False, True]}
    sizes = compiled(each(lambda r: {"n": tf.shape(r["x"])}), x=tg.Feature("int64", (None, 2), optional=True))
    assert plain(sizes({"x": [None, [[1, 2]]]})["n"]) == [[0, 2], [1, 2]]


def test_only_what_the_wanted_results_read_is_parsed(tmp_path):
    step = each(lambda record: {"a": record["x"] + 1, "b": record["k"] + 1, "c": record["pair"][1]})
    prep = compiled(step, tg.Select("a"), x=INTS, k=INT, pair=tg.Feature("int64", (2,)))
    prep.save(tmp_path / "saved")
    for run in (prep, tg.load(tmp_path / "saved")):
        assert plain(run(rows([1, 2]))) == {"a": [[2, 3]]}


def test_an_error_names_the_record_or_it_is_skipped(tmp_path):
    path = write(tmp_path / "a", rows([1, 2], [3, 4], [5], [6, 7]))
    step = each(lambda record: {"x": record["x"][1]})
    message = refusal(lambda: read_all(tg.read(path), step))
    assert "record 2: " in message and "out of bounds" in message
    assert read_all(tg.read(path, on_error="skip"), step) == {"x": [2, 4, 7]}


def test_a_function_that_only_checks_still_runs(tmp_path):
    def check(record):
        tf.debugging.assert_less(record["x"], tf.constant(5, tf.int64), "too large")
        return {}

    message = refusal(lambda: read_all(tg.read(write(tmp_path / "a", rows(1, 7))), each(check)))
    assert "record 1" in message and "too large" in message


def test_a_record_that_is_not_a_box_is_refused():
    prep = compiled(each(lambda record: {"n": tf.size(record["x"])}), x=tg.Feature("int64", (None, None)))
    assert "different lengths on axis 1" in refusal(lambda: prep({"x": [[[1], [2, 3], []]]}))


def noise(record, seed):
    return {"noise": tf.random.stateless_uniform([], seed, dtype=tf.float64)}


def test_each_record_has_a_seed_of_its_own(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(100))))
    prep = compiled(each(noise, seeded=True), x=INT)

    def draws(dataset):
        return {x: drawn for batch in map(plain, dataset) for drawn, x in zip(*batch.values(), strict=True)}

    dataset = prep.dataset(source, batch_size=7, seed=1)
    first, second = draws(dataset), draws(dataset)
    assert draws(prep.dataset(source, batch_size=16, seed=1, shuffle=True, cache=True)) == first
    other = draws(prep.dataset(source, batch_size=7, seed=2))
    assert len({*first.values(), *second.values(), *other.values()}) == 300
    records = tf.constant(rows(1, 1))
    assert plain(prep(records)) != plain(prep(records))
    assert plain(prep.graph_function(records)[0]) == plain(prep.graph_function(records)[0])
    training_only = compiled(each(noise, seeded=True, training_only=True), x=INT)
    assert list(training_only.output_spec) == ["noise", "x"]
    assert plain(training_only.for_evaluation()(records)) == {"x": [1, 1]}


def test_before_a_cache_it_runs_once():
    seen = []

    def noted(record):
        y = tf.numpy_function(lambda x: seen.append(int(x)) or x * 2, [record["x"]], tf.int64)
        return {"y": tf.ensure_shape(y, [])}

    dataset = compiled(each(noted), tg.Cache(), x=INT).dataset(
        tg.read({"x": [1, 2, 3]}), batch_size=2, epochs=2, cache=True
    )
    assert column(dataset, "y") == [2, 4, 6] * 2 and sorted(seen) == [1, 2, 3]


def double(batch):
    return {"y": tf.cast(batch["k"], tf.float32) * 2}


ON_DEVICE = tg.Map(double, on_device=True)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([tg.Pad(), each(summary)], "A per_record Map cannot follow a Pad"),
        ([each(lambda r: {"y": tf.ragged.range(r["x"])})], "`y` is ragged"),
        ([each(lambda r: {"y": tf.io.parse_tensor(tf.as_string(r["k"]), tf.int64)})], "unknown rank"),
        ([each(noise, seeded=True), tg.Cache()], "Step 1 is random"),
        ([tg.Map(lambda batch: {"y": batch["x"] + 1}, on_device=True)], "`x` is int64.*Pad it first"),
        ([ON_DEVICE, tg.Filter("x")], r"Filter cannot follow a Map\(on_device=True\)"),
        ([ON_DEVICE, tg.Cache()], "Cache cannot follow a Map"),
        ([ON_DEVICE, tg.Pad(), tg.Truncate("x", 1)], r"already padded\. Swap"),
    ],
)
def test_refusals(steps, words):
    with pytest.raises(tg.SchemaError, match=words):
        compiled(*steps, x=INTS, k=INT)


def test_a_map_is_not_both():
    with pytest.raises(tg.SchemaError, match="does not go with on_device"):
        each(double, on_device=True)


def test_on_device_sends_the_inputs_and_has_gpu_kernels(tmp_path):
    def scaled(batch, seed):
        shift = tf.random.stateless_uniform([], seed) // 1
        return {"image": tf.cast(batch["image"], tf.float32) / 2 + shift, "k": batch["k"] + 1}

    steps = tg.Cast("image", "uint8"), tg.Map(scaled, on_device=True, seeded=True)
    prep = compiled(*steps, image=tg.Feature("int64", (2,)), k=MAYBE)
    records = [example(image=[2, 4], k=1), example(image=[6, 8])]
    expected = {"image": [[1, 2], [3, 4]], "k": [2, 0], "k_mask": [True, False]}
    assert both_forms(prep, records) == expected
    assert [each.dtype for each in tf.nest.flatten(prep.host(records)) if each.shape.rank == 2] == [tf.uint8]
    assert "on_device=True)  [device half" in prep.explain()
    assert device.on_a_gpu(prep._whole, "GPU:0") == device.Placement("GPU:0")
    prep.save(tmp_path / "saved")
    loaded = tg.load(tmp_path / "saved")
    source = tg.read(write(tmp_path / "a", records), schema=prep.schema)
    assert list(map(plain, loaded.dataset(source, batch_size=2, device="defer").map(loaded.device))) == [
        expected
    ]
    loaded.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert plain(served(examples=tf.constant(records))) == expected


def test_on_device_leaves_other_features_to_a_later_pad():
    source = tg.read({"x": [[1], [1, 2, 3], [2]], "k": [1, 2, 3]})
    found = read_all(source, ON_DEVICE, tg.Pad("x", tg.Buckets([1, 3]), mask=False), batch_size=2)
    assert found == {"k": [1, 3, 2], "x": [[1], [2], [1, 2, 3]], "y": [2, 6, 4]}
