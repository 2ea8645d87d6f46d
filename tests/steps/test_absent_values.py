"""The 0 that stands in for an absent value never reaches a statistic or a model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INTS,
    ROOT,
    both_forms,
    column,
    compiled,
    example,
    on_both_routes,
    plain,
    refusal,
    write,
)

MAYBE = tg.Feature("float32", optional=True)
GAP = {"x": [1.0, None, 3.0]}


@pytest.fixture
def houses(tmp_path):
    (path := tmp_path / "houses.csv").write_text("rooms,price,pet\n3,300.5,cat\n4,,dog\n2,210,\n")
    return tg.read(path)


def batches(source, *steps, **options):
    prep = tg.Pipeline(*steps).fit(source)
    return tf.nest.map_structure(plain, list(prep.dataset(source, batch_size=8, **options)))


LOG = tg.Map(lambda batch: {"price": tf.math.log(batch["price"])})


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ((), {}),
        ((), {"inputs": "rooms", "cache": True}),
        ((), {"inputs": "rooms", "remainder": "pad", "weight": "row_mask"}),
        ((tg.Standardize("price"),), {"inputs": "rooms", "device": "defer"}),
        ((LOG,), {"inputs": "rooms"}),
        ((tg.Pad("rooms"), LOG), {"inputs": "rooms"}),
    ],
)
def test_an_absent_label_is_an_error_that_names_its_record(houses, steps, options):
    message = refusal(lambda: batches(houses, *steps, label="price", **options))
    assert "houses.csv`, line 3: `price` is absent" in message
    assert all(fix in message for fix in ('Filter("price")', 'Fill("price"', 'weight="price_mask"'))


@pytest.mark.parametrize("reserved", [0, 1])
def test_an_absent_class_is_no_class(houses, reserved):
    ids = tg.Vocabulary("pet", reserved=reserved, oov_buckets=0)
    assert "`pet` is absent" in refusal(lambda: batches(houses, ids, inputs="rooms", label="pet"))


def test_an_absent_label_in_records(tmp_path):
    source = tg.read(write(tmp_path / "a", [example(x=1, y=1), example(x=2)]))
    message = on_both_routes(lambda: refusal(lambda: batches(source, label="y", shuffle=True, seed=1)))
    assert "record 1" in message.lower() and "`y` is absent" in message


def test_each_fix_for_a_label_works(houses):
    roles = {"inputs": "rooms", "label": "price"}
    assert batches(houses, tg.Filter("price"), **roles) == [([3, 2], [300.5, 210])]
    assert batches(houses, LOG, tg.Filter("price"), **roles)[0][0] == [3, 2]
    assert batches(houses, tg.Fill("price", 9), **roles) == [([3, 4, 2], [300.5, 9, 210])]
    assert batches(houses, **roles, weight="price_mask")[0][2] == [True, False, True]
    weigh = tg.Map(lambda batch: {"weight": tf.cast(batch["price_mask"], tf.float32) * 2})
    assert batches(houses, weigh, **roles, weight="weight")[0][2] == [2, 0, 2]
    assert batches(houses, inputs="rooms", label=["price", "price_mask"])[0][1]["price"] == [300.5, 0, 210]


def test_skipping_counts_a_record_without_its_label(houses):
    source = tg.read(houses.files, on_error="skip")
    assert batches(source, inputs="rooms", label="price") == [([3, 2], [300.5, 210])]
    assert source.skipped == 1


def test_a_cache_of_other_roles_hides_no_absent_label(houses, tmp_path):
    options = {"inputs": "rooms", "label": "price", "cache": tmp_path / "cache"}
    batches(houses, **options, weight="price_mask")
    assert "`price` is absent" in refusal(lambda: batches(houses, **options))


@pytest.mark.parametrize(
    ("steps", "roles"),
    [
        ((), {"inputs": "price"}),
        ((), {"features": ["rooms", "price"], "label": "rooms"}),
        ((), {"inputs": "rooms", "label": "rooms", "weight": "price"}),
        ((tg.Bucketize("price", [250]),), {"inputs": "price"}),
        ((tg.Vocabulary("pet", reserved=0),), {"inputs": "pet"}),
        ((tg.Hash("pet", 9), tg.Standardize("pet")), {"inputs": "pet"}),
        ((tg.Select(tg.ByKeyValue("rooms", 3)),), {"inputs": "rooms"}),
    ],
)
def test_an_absent_input_without_its_mask_is_an_error(houses, steps, roles):
    assert "is absent, and as a model's input" in refusal(lambda: batches(houses, *steps, **roles))


def test_inputs_that_tell_their_own_absence_pass(houses):
    assert batches(houses, inputs=["price", "price_mask"]) == [(([300.5, 0, 210], [True, False, True]),)]
    assert batches(houses, tg.Vocabulary("pet"), tg.Cast("pet", "int32"), inputs="pet") == [[1, 2, 0]]
    assert batches(houses, tg.Hash(["pet", "rooms"], 1, into="both"), inputs="both") == [[1, 1, 0]]
    assert batches(houses, inputs="pet") == [[b"cat", b"dog", b""]]
    fill = tg.Map(lambda batch: {"price": tf.where(batch["price_mask"], batch["price"], 5.0)})
    assert batches(houses, fill, inputs="price") == [[300.5, 5, 210]]


def test_a_model_in_an_export_or_a_write_gets_no_absent_input(houses, tmp_path):
    model = keras.Sequential([keras.Input(()), keras.layers.Identity()])
    prep = tg.Pipeline().compile(houses.schema)
    assert "`price` is absent" in refusal(
        lambda: prep.write(houses, tmp_path / "a", model=model, inputs="price")
    )
    prep.export(tmp_path / "served", model=model, inputs="price")
    served = tf.saved_model.load(tmp_path / "served")
    serve = served.signatures["serving_default"]
    assert plain(serve(examples=tf.constant([example(price=2.0)]))) == {"output": [2]}
    assert "`price` is absent" in refusal(lambda: serve(examples=tf.constant([example(rooms=1)])))


def test_a_model_trained_on_the_zeros_of_revision_1_keeps_them():
    prep = tg.load(ROOT / "saved_models/revision-1/maps-placeholder.tfgraph")
    with pytest.warns(UserWarning, match="Where `x` is absent.*as it did when it was saved"):
        assert plain(next(iter(prep.dataset(tg.read(GAP), batch_size=3, inputs="x")))) == [1, 0, 3]


@tf.function
def both_at_once(batch):
    return {"y": batch["x"] + 10, "other": batch["z"] * 2}


def in_python(batch):
    return {"y": tf.ensure_shape(tf.numpy_function(lambda x: x + 10, [batch["x"]], tf.float32), [None])}


def adding_ten():
    builder = tg.FunctionBuilder("add")
    x = builder.add_input("x", "float32")
    builder.add_output(
        "y", builder.add_node("AddV2", [x, builder.add_node("Const", dtype=tf.float32, value=np.float32(10))])
    )
    return builder.build()


@pytest.mark.parametrize(
    "steps",
    [
        [tg.Map(lambda batch: {"y": batch["x"] + 10})],
        [tg.Map(lambda record: {"y": record["x"] + 10}, per_record=True)],
        [tg.Map(lambda batch: {"y": batch["x"] + 10}, on_device=True)],
        [tg.Map(lambda batch: {"y": batch["x"] + 10, "y_mask": batch["x_mask"]})],
        [tg.Map(lambda batch: {"z": batch["x"] + batch["z"]}), tg.Map(lambda batch: {"y": batch["z"] + 5})],
        [tg.Map(both_at_once)],
        [tg.Map(in_python)],
        [tg.Call(adding_ten(), inputs=["x"], outputs=["y"])],
    ],
)
def test_a_result_is_absent_where_its_input_is(steps):
    given = GAP | {"z": [5.0] * 3}
    prep = tg.Pipeline(*steps, tg.Standardize("y")).fit(
        tg.read(given, schema={"x": MAYBE, "z": tg.Feature("float32")})
    )
    found = both_forms(prep, given)
    assert prep.statistics("y")["mean"] == 12
    assert (found["y"], found["y_mask"]) == ([-1, 0, 1], [True, False, True])


def test_only_the_values_that_go_into_a_result_count(tmp_path):
    def others(batch):
        return both_at_once(batch) | {
            "ones": tf.ones_like(batch["x"]),
            "rows": tf.fill(tf.shape(batch["x"]), 7),
            "filled": tf.where(batch["x_mask"], batch["x"], -1.0),
            "chosen": tf.cond(
                tf.reduce_any(batch["z"] > 0),
                lambda: (batch["z"], batch["x"]),
                lambda: (-batch["z"], batch["x"]),
            )[0],
            "x": batch["z"],
        }

    prep, given = compiled(tg.Map(others), x=MAYBE, z=tg.Feature("float32")), GAP | {"z": [5.0] * 3}
    prep.save(tmp_path / "saved")
    expected = {"y": [11, 0, 13], "y_mask": [True, False, True], "other": [10] * 3, "ones": [1] * 3}
    expected |= {"rows": [7] * 3, "filled": [1, -1, 3], "chosen": [5] * 3, "x": [5] * 3, "z": [5] * 3}
    assert plain(prep(given)) == plain(tg.load(tmp_path / "saved")(given)) == expected


def test_several_gaps_add_up():
    given, schema = {"a": [1, None, 3, 4], "b": [1, 2, None, 4]}, {"a": MAYBE, "b": MAYBE}
    for result, values in [
        (lambda batch: {"a": batch["a"] + batch["b"]}, [2, 0, 0, 8]),
        (
            lambda batch: {"a": batch["a"] + batch["b"], "a_mask": batch["a_mask"] & (batch["a"] < 4)},
            [2, 0, 0, 0],
        ),
        (lambda batch: {"a": batch["a"] + tf.where(batch["b_mask"], batch["b"], 9.0)}, [2, 0, 12, 8]),
    ]:
        found = plain(compiled(tg.Map(result), **schema)(given))
        assert (found["a"], found["a_mask"]) == (values, [each > 0 for each in values])


POSTS = {"title": ["Hi", None], "body": ["a b", "c d"], "x": [1.0, None], "z": [1.0, 2.0]}
JOINED = tg.Map(lambda batch: {"text": batch["title"] + " " + batch["body"]})
STACKED = tg.Map(lambda batch: {"f": tf.stack([batch["x"], batch["z"]], 1)})


@pytest.mark.parametrize(
    ("steps", "roles", "fill", "second"),
    [
        ([JOINED], {"inputs": "text"}, tg.Fill("title", ""), b" c d"),
        (
            [JOINED, tg.Tokenize("text"), tg.Pad("text")],
            {"inputs": ["text", "text_mask"]},
            tg.Fill("title", ""),
            b"c",
        ),
        ([STACKED], {"inputs": "f"}, tg.Fill("x", 0), 2),
        ([tg.Copy({"x": "raw"}), STACKED], {"inputs": ["f", "raw_mask"]}, None, None),
    ],
)
def test_one_gap_wipes_out_no_other_feature_unnoticed(steps, roles, fill, second):
    source = tg.read(POSTS)
    message = refusal(lambda: batches(source, *steps, **roles))
    assert "and so then is all of" in message and "before that Map" in message
    if fill:
        assert f'Fill("{fill.keys}"' in message
        assert second in tf.nest.flatten(batches(source, fill, *steps, **roles))


def test_a_combined_result_may_be_absent_on_purpose():
    source = tg.read(POSTS)
    assert batches(source, STACKED, tg.Fill("f", -1), inputs="f") == [[[1, 1], [-1, -1]]]
    assert batches(source, STACKED, inputs=["f", "f_mask"])[0][0][1] == [True, False]
    assert batches(source, STACKED, inputs="f", label="z", weight="x_mask")[0][2] == [True, False]
    fill = tg.Map(lambda batch: {"g": tf.where(batch["f_mask"], batch["f"][:, 1], 9.0)})
    assert batches(source, STACKED, fill, inputs="g") == [[1, 9]]
    assert batches(source, JOINED, tg.Select("text"))[0]["text"] == [b"Hi a b", b""]


def test_several_labels_take_a_weight_each():
    source, roles = (
        tg.read({"x": [1.0, 1.0], "a": [3.0, None], "b": [None, 5.0]}),
        {"inputs": "x", "label": ["a", "b"]},
    )
    assert 'weight={"a": "a_mask", ...}' in refusal(lambda: batches(source, **roles, weight="b_mask"))
    assert "for each label" in refusal(lambda: batches(source, **roles, weight={"a": "a_mask"}))
    given = keras.Input(())
    model = keras.Model(given, {key: keras.layers.Reshape((1,), name=key)(given) for key in "ab"})
    model.compile(loss={key: keras.losses.MeanAbsoluteError("mean_with_sample_weight") for key in "ab"})
    prep = tg.Pipeline().compile(source.schema)
    weighted = prep.dataset(source, batch_size=2, **roles, weight={"a": "a_mask", "b": "b_mask"})
    assert model.evaluate(weighted, verbose=0, return_dict=True)["loss"] == 2 + 4


def test_a_list_that_is_computed_from_an_absent_value_is_empty():
    words = tg.Map(lambda batch: {"words": tf.strings.split("say " + batch["text"])})
    prep = compiled(words, text=tg.Feature("string", optional=True))
    assert plain(prep({"text": ["a", None]}))["words"] == [[b"say", b"a"], []]


def test_a_padded_result_cannot_be_absent():
    scaled = tg.Map(lambda batch: {"ids": tf.cast(batch["ids"], tf.float32) * batch["x"][:, None]})
    assert "Fill `x` first" in refusal(lambda: compiled(tg.Pad("ids"), scaled, ids=INTS, x=MAYBE))
    prep = compiled(tg.Fill("x", 1), tg.Pad("ids"), scaled, ids=INTS, x=MAYBE)
    assert plain(prep({"ids": [[2], [3]], "x": [2, None]}))["ids"] == [[4], [3]]


def filling(value):
    return tg.Map(lambda batch: {"x": tf.where(batch["x_mask"], batch["x"], value)})


@pytest.mark.parametrize(
    ("values", "fill", "step"),
    [
        ([1.0, None, 3.0], 8.0, tg.Standardize("x")),
        ([1.0, None, 3.0], 8.0, tg.Rescale("x")),
        ([1.0, None, 3.0], 8.0, tg.Bucketize("x", [2, 4])),
        (["a", None, "a"], "?", tg.Vocabulary("x", oov_buckets=0)),
        (["a", None, "b"], "?", tg.Hash("x", 99)),
        (["1", None, "2"], "7", tg.Decode("x", "number")),
        (["a", None, "b"], "no text", tg.Tokenize("x")),
        ([1.0, None, 3.0], 8.0, tg.Concat("x", [0.0, "x"])),
    ],
)
def test_what_a_map_fills_in_is_a_value_like_any_other(values, fill, step):
    source = tg.read({"x": values})
    prep = tg.Pipeline(filling(fill), step).fit(source)
    found = both_forms(prep, {"x": values})
    assert found["x"] == plain(tg.Pipeline(tg.Fill("x", fill), step).fit(source)({"x": values}))["x"]
    assert found.get("x_mask", [True, False, True]) == [True, False, True]
    assert column(prep.dataset(source, batch_size=2), "x") == found["x"]
    assert prep.explain().partition("  2. ")[2].partition("Outputs:")[0].count("  x: ") == 1
    assert "Not computed" not in str(prep.preview(source))
