"""Concat, Shift, ByLength, Filter with a function, Cache and Pack's shared ids."""

import json
from itertools import product

import keras
import numpy as np
import pytest
import tensorflow as tf
import tokenizers

import tfgraph as tg
from tests.support import INT, INTS, both_forms, column, compiled, plain, refusal
from tests.tokenizer_files import small_wordpiece


def pair_lengths(limit, lengths):
    step = tg.Concat("ids", [101, "a", 102, "b", 102], max_length=limit, marks={"part": [0, 1, 0, 2, 0]})
    batch = {key: [[7] * each[n] for each in lengths] for n, key in enumerate("ab")}
    return [(row.count(1), row.count(2)) for row in plain(compiled(step, a=INTS, b=INTS)(batch))["part"]]


def test_pairs():
    assert pair_lengths(8, [(6, 6), (7, 6), (2, 9), (0, 9)]) == [(2, 3), (3, 2), (2, 3), (0, 5)]


@pytest.mark.parametrize("limit", [4, 9, 10])
def test_pairs_are_cut_as_hugging_face_cuts_them(limit, tmp_path):
    cut = {"direction": "Right", "max_length": limit - 3, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(small_wordpiece(tmp_path)[1].read_text())
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings | {"truncation": cut}))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    # Past the limit, some of its versions stop reading a text, and so no longer know which is the longer.
    lengths = list(product(range(limit - 2), repeat=2))
    found = [tokenizer.encode_batch([("a " * a, "b " * b)])[0].ids for a, b in lengths]
    a, b = (settings["model"]["vocab"][each] for each in "ab")
    assert pair_lengths(limit, lengths) == [(each.count(a), each.count(b)) for each in found]


def test_concat_after_a_cut_and_of_other_types():
    steps = tg.Truncate("a", 2), tg.Concat("a", ["a", 0, "n", "a"], marks={"w": [0.5, 0, 1, 0.5]})
    assert plain(compiled(*steps, a=INTS, n=INT)({"a": [[1, 2, 3], []], "n": [8, 9]})) == {
        "a": [[1, 2, 0, 8, 1, 2], [0, 9]],
        "w": [[0.5, 0.5, 0, 1, 0.5, 0.5], [0, 1]],
    }
    words = compiled(
        tg.Tokenize("x"), tg.Concat("y", [b"<s>", "x"]), tg.Shift("y", "y", by=-1), x=tg.Feature("string")
    )
    assert plain(words({"x": ["a b"]})) == {"y": [[b"a", b"b", b""]]}


def test_ids_are_counted_through_the_list_steps():
    steps = (
        tg.Vocabulary("x", values=[5, 6]),
        tg.Concat("y", ["x", 9]),
        tg.Shift("y", "z", fill=11),
        tg.Chunk(["y", "z"], 2),
    )
    prep = compiled(*steps)
    assert (prep.num_ids("y"), prep.num_ids("z"), prep.vocabulary("y")) == (10, 12, [5, 6])


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: tg.Concat("y", "x"), "a list of names"),
        (lambda: tg.Concat("y", [1, 2]), "at least one name"),
        (lambda: tg.Concat("y", [1, "x", 2], max_length=1), "never cuts"),
        (lambda: tg.Concat("y", [1, "x"], marks={"m": [0]}), "each of the 2 parts"),
        (lambda: tg.Concat("y", [1.5, "x"]), "cannot hold"),
        (lambda: tg.Concat("y", ["x", "words"]), "one type"),
        (lambda: tg.Concat("y", [101, "words"]), "Make ids first"),
        (lambda: tg.Concat("words", ["x"]), "already"),
        (lambda: tg.Concat("y", ["x"], marks={"y": [1]}), "already"),
        (lambda: tg.Concat("y", ["[CLS]", "x"]), "no feature `[CLS]`"),
        (lambda: tg.Shift("x", "words"), "already"),
        (lambda: tg.Shift("words", "y", fill=-100), "cannot hold"),
        (lambda: tg.Filter(tg.ByLength("n", min=2)), "a single value"),
        (lambda: tg.Filter(tg.ByLength("x", min=2, max=1)), "at least 2"),
        (lambda: tg.Filter(lambda batch: batch["x"] > 0), "one bool for each record"),
        (lambda: tg.Filter(lambda batch: batch), "returned a dict"),
        (lambda: tg.Pack(["x", "words"], {"x": 3, "words": 4}, ids="seq"), "one length"),
    ],
)
def test_mistakes(make, says):
    assert says in refusal(lambda: compiled(make(), x=INTS, n=INT, words=tg.Feature("string", (None,))))


def test_no_label_crosses_a_record():
    steps = tg.Shift("x", "y", by=-1, fill=-100), tg.Pack(["x", "y"], 6, ids="seq", pad_value={"y": -100})
    assert both_forms(compiled(*steps), {"x": [[1, 2, 3], [4, 5]]}) == {
        "x": [[1, 2, 3, 4, 5, 0]],
        "y": [[2, 3, -100, 5, -100, -100]],
        "seq_mask": [[True] * 5 + [False]],
        "seq_segment_ids": [[1, 1, 1, 2, 2, 0]],
        "seq_positions": [[0, 1, 2, 0, 1, 0]],
    }


def test_shared_ids_need_equal_lengths():
    prep = compiled(tg.Pack(["x", "y"], 6, ids="seq"), x=INTS, y=INTS)
    batch = {"x": [[1, 2], [3]], "y": [[1], [2, 3]]}
    for run in lambda: prep(batch), lambda: list(prep.dataset(tg.read(batch), batch_size=1, features="x")):
        assert "`x`, `y` have the lengths [2 1]" in refusal(run)


def test_a_map_that_narrows_packed_features_must_narrow_their_shared_ids():
    with pytest.raises(tg.SchemaError, match="not `seq_mask`, `seq_segment_ids`, `seq_positions`"):
        compiled(tg.Pack("x", 6, ids="seq"), tg.Map(lambda batch: {"x": batch["x"][:, 1:]}))


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        (tg.ByLength("x", min=1, max=2), [1, 2]),
        (tg.ByLength("x", max=1), [0, 1]),
        (~tg.ByLength("x", min=2) & "x", [0, 1]),
        (tg.ByLength("x", min=3) | tg.ByKeyValue("x", [7]), [1, 3]),
    ],
    ids=repr,
)
def test_by_length(selection, kept):
    lists = [[7] * n for n in range(4)]
    assert list(map(len, plain(compiled(tg.Filter(selection))({"x": lists}))["x"])) == kept
    assert [len(each) for each in lists if selection.select_sample({"x": each})] == kept


def test_a_function_filters_and_reads_only_what_it_needs(tmp_path):
    steps = tg.Filter(lambda batch: batch["x"].row_lengths() > batch["n"]), tg.Select("x"), tg.Pad(mask=False)
    prep = compiled(*steps, x=INTS, n=INT, other=INT)
    assert "Skipped: other" in prep.explain()
    prep.save(tmp_path / "saved")
    tg.load(tmp_path / "saved").save(tmp_path / "again")
    assert plain(tg.load(tmp_path / "again")({"x": [[1], [2, 3]], "n": [1, 1]})) == {"x": [[2, 3]]}


def cached(steps, folder, **options):
    source = tg.read({"x": [1, 2, 3]})
    return column(
        tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=2, cache=folder, **options), "x"
    )


def test_maps_before_the_mark_run_once(tmp_path):
    seen = []

    def doubled(x):
        seen.extend(x.tolist())
        return x * 2

    step = tg.Map(
        lambda batch: {"x": tf.ensure_shape(tf.numpy_function(doubled, [batch["x"]], tf.int64), [None])}
    )
    with pytest.warns(UserWarning, match="serves this dataset only"):
        assert cached([step, tg.Cache()], tmp_path, epochs=3) == [2, 4, 6] * 3
    assert seen == [1, 2, 3]
    assert cached([step, tg.Cache()], None) == cached([step], True) == [2, 4, 6]
    # Batches may be mapped at the same time.
    assert sorted(seen) == sorted([1, 2, 3] * 3)


def test_the_key_covers_the_maps_with_their_variables_and_tables(tmp_path):
    def run(factor, offset, vocabulary, *later):
        variable = tf.Variable(offset, dtype=tf.int64)
        lookup = keras.layers.IntegerLookup(vocabulary=np.array(vocabulary))
        step = tg.Map(lambda batch: {"x": lookup(batch["x"]) * factor + variable})
        return cached([step, tg.Cache(), *later], tmp_path), len(list(tmp_path.iterdir()))

    assert run(1, 0, [1, 2, 3]) == ([1, 2, 3], 1)
    assert run(2, 0, [1, 2, 3]) == ([2, 4, 6], 2)
    assert run(2, 1, [1, 2, 3]) == ([3, 5, 7], 3)
    assert run(2, 1, [3, 2, 1]) == ([7, 5, 3], 4)
    assert cached([tg.Map(lambda batch: {"x": -batch["x"]}), tg.Cache()], tmp_path) == [-1, -2, -3]
    assert cached([tg.Map(lambda batch: {"x": -batch["x"]}), tg.Cache(), tg.Cast("x", "int8")], tmp_path) == [
        -1,
        -2,
        -3,
    ]
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ([tg.Map(lambda batch, seed: {}, seeded=True)], "Step 1 is random"),
        ([tg.Map(lambda batch: {"y": tf.random.normal([batch["x"].nrows()])})], "Step 1 is random"),
        ([tg.Filter(lambda batch: tf.random.uniform([batch["x"].nrows()]) < 0.5)], "Step 1 is random"),
        ([tg.Pad()], "cannot follow a Pad"),
        ([tg.Cache()], "one cache"),
    ],
)
def test_where_the_mark_cannot_stand(steps, says):
    assert says in refusal(lambda: compiled(*steps, tg.Cache()))


def test_slips_with_lengths():
    with pytest.raises(tg.SchemaError, match="invert=True"):
        compiled(tg.Filter(~tg.ByLength("x", max=2)), x=INTS, y=INT)
    assert "one Filter for each" in refusal(lambda: tg.ByLength(["x", "y"]))


@pytest.mark.parametrize(
    "fn", [lambda b: len(b["x"]) > 2, lambda b: b["y"] == 1 and b["y"] < 3, lambda b: 7 in b["y"]]
)
def test_a_function_that_is_written_for_one_record(fn):
    assert "a whole batch of tensors" in refusal(lambda: compiled(tg.Filter(fn), x=INTS, y=INT))


def test_shared_ids_go_by_their_name():
    pack = tg.Pack("x", 4, ids="seq")
    assert "x_" not in compiled(pack).explain().replace("max_", "")
    assert "tf.cast in a Map" in refusal(lambda: compiled(pack, tg.Cast("seq_mask", "int32")))
