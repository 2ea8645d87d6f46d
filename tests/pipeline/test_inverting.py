"""`prep.invert`, `export(invert=)`, `prep.counts`, and a filter that only training has."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import column, plain, records_of, refusal

DATA = {
    "shop": [7, 8, 7, 8, 7],
    "y": [1e9 + 1, 10.5, 1e9 + 3, 30.5, 1e9 + 2],
    "kind": ["é", "b", "é", "c", "é"],
    "past": [[1, 2], [], [3], [9], [4]],
}


def fitted(*steps):
    return tg.Pipeline(*steps).fit(tg.read(DATA))


def test_numbers_come_back_through_steps_that_keep_their_units():
    steps = tg.Standardize("y", by="shop"), tg.Fill("y", 0), tg.Cast("y", "float64"), tg.Rescale("y")
    prep = fitted(
        tg.Vocabulary("shop"), *steps, tg.Rename({"y": "label"}), tg.Standardize("past"), tg.Pad("past")
    )
    batch = prep(DATA)
    for given in batch["label"], batch["label"].numpy()[:, None], plain(batch["label"]):
        found = prep.invert("label", given, by=DATA["shop"])
        assert found.shape == np.shape(given) and found.ravel() == pytest.approx(DATA["y"], abs=1e-4)
    assert prep.invert("label", 0.5, by=8) == pytest.approx(20.5)
    assert prep.invert("past", batch["past"])[0] == pytest.approx([1, 2])
    assert prep.invert("past", tf.ragged.constant([[0.0], []])).to_list() == [[pytest.approx(3.8)], []]


@pytest.mark.parametrize("plus", [1, 0, 2.5])
def test_a_logarithm(plus):
    prep = fitted(
        tg.Clip("shop", 0, 99), tg.Log("shop", plus=plus), tg.Standardize("shop"), tg.Vector("x", "shop")
    )
    assert prep.invert("shop", prep(DATA)["x"]).ravel() == pytest.approx(DATA["shop"])


def test_ids_and_scores_come_back_as_values():
    prep = fitted(tg.Vocabulary(["kind", "shop"]))
    assert prep.invert("kind", [[1, 3], [0, 4]]).tolist() == [["é", "c"], ["", ""]]
    assert prep.invert("kind", np.eye(5)[[2, 1]]).tolist() == ["b", "é"]
    assert prep.invert("kind", [[0, 1, np.nan, 0, 0], [0, 1, 0.5, 0, 0]]).tolist() == ["", "é"]
    assert prep.invert("shop", [2, 1, 3]).tolist() == [8, 7, -1]
    assert (prep.counts("kind"), prep.vocabulary("kind")) == ([3, 1, 1], ["é", "b", "c"])


DOUBLED = tg.Map(lambda batch: {"y": batch["y"] * 2})


@pytest.mark.parametrize(
    ("steps", "call", "words"),
    [
        ([tg.Standardize("y")], lambda prep: prep.invert("shop", [0]), "nothing to invert"),
        ([tg.Standardize("y"), DOUBLED], lambda prep: prep.invert("y", [0]), "Step 2, Map"),
        ([tg.Rescale("y"), DOUBLED, tg.Standardize("y")], lambda prep: prep.invert("y", [0]), "Step 2, Map"),
        (
            [tg.Standardize("y"), tg.Bucketize("y", 2)],
            lambda prep: prep.invert("y", [0]),
            "cannot be inverted",
        ),
        ([tg.Standardize("y", by="shop")], lambda prep: prep.invert("y", [0]), "Pass by="),
        (
            [tg.Standardize("y", by="shop")],
            lambda prep: prep.invert("y", [0], by=[7, 8]),
            "2 entries for 1 rows",
        ),
        ([tg.Standardize("y")], lambda prep: prep.invert("y", [0], by=[7]), "Leave by= out"),
        ([tg.Vocabulary("kind")], lambda prep: prep.invert("kind", [[0.5]]), "a score for each of its 5 ids"),
        ([tg.Vocabulary("kind")], lambda prep: prep.invert("kind", [5]), "5 is none of them"),
        ([tg.Vocabulary("kind", values=["b"])], lambda prep: prep.counts("kind"), "without counts"),
    ],
)
def test_mistakes(steps, call, words):
    assert words in refusal(lambda: call(fitted(*steps)))


def test_a_map_before_the_steps_or_beside_them_does_no_harm():
    prep = fitted(DOUBLED, tg.Rescale("y"), tg.Map(lambda batch: {**batch, "shop": batch["shop"] + 1}))
    assert prep.invert("y", [0]) == [21]


def test_an_export_answers_in_the_label_s_units_without_being_sent_one(tmp_path):
    prep = fitted(
        tg.Standardize("y", by="shop"),
        tg.Vocabulary(["shop", "kind"]),
        tg.Truncate("past", 1),
        tg.Pad("past"),
    )

    @tf.function
    def model(batch):
        first = batch["past"][:, 0]
        return {"amount": tf.cast(first, tf.float32)[:, None], "kind": tf.one_hot(first, 5), "raw": first}

    prep.export(tmp_path, model=model, invert={"amount": "y", "kind": "kind"})
    served = tf.saved_model.load(tmp_path).signatures["serve_tensors"]
    found = plain(served(past=tf.constant([[1], [2]], tf.int64), past_length=[1, 1], shop=np.array([8, 8])))
    assert found == {"amount": [[30.5], [40.5]], "kind": ["é".encode(), b"b"], "raw": [1, 2]}
    assert "no output of the model" in refusal(
        lambda: prep.export(tmp_path, model=model, invert={"output": "y"})
    )
    assert "goes with model=" in refusal(lambda: prep.export(tmp_path, invert={"output": "y"}))


def test_a_filter_for_training_shapes_the_fit_and_is_not_served(tmp_path):
    small = tg.Filter(tg.ByPredicate("y", lambda y: y < 100), training_only=True)
    fitted(tg.Select("y"), small, tg.Standardize("y")).save(tmp_path / "saved")
    prep, source = tg.load(tmp_path / "saved"), tg.read(DATA)
    assert column(prep.dataset(source, batch_size=9), "y") == [-1, 1]
    assert len(column(prep.dataset(source, batch_size=9, training=False), "y")) == 5
    prep.export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serve_tensors"]
    assert plain(served(y=np.array([1020.5]))) == {"y": [100]}


def test_a_flat_list_of_floats_is_not_one_row_of_scores():
    prep = tg.Pipeline(tg.Vocabulary("y", reserved=0, oov_buckets=0)).fit(tg.read({"y": ["no", "no", "yes"]}))
    for probabilities in [0.9, 0.8], [[0.9], [0.8]]:
        assert "above 0.5" in refusal(lambda: prep.invert("y", probabilities))  # noqa: B023
    assert prep.invert("y", (np.array([0.9, 0.2]) > 0.5).astype(int)).tolist() == ["yes", "no"]


def test_write_gives_a_model_s_answers_in_the_feature_s_units(tmp_path):
    source = tg.read({"shop": list("aabb"), "sold": [1.0, 3.0, 10.0, 30.0]})
    prep = tg.Pipeline(tg.Standardize("sold", by="shop")).fit(source)
    model = tf.function(lambda batch: -batch["sold"])
    with ThreadPoolExecutor(1) as pool:
        for name, executor in ("a", None), ("b", pool):
            prep.write(source, tmp_path / name, model=model, invert={"output": "sold"}, executor=executor)
            assert records_of(tg.read(tmp_path / name)) == [{"output": each} for each in (3, 1, 30, 10)]
