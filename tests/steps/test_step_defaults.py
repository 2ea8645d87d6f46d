"""Steps that could give wrong data in silence give the right data, or an error whose fix works."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, both_forms, column, compiled, example, plain, read_all, refusal, write

FLOATS = tg.Feature("float32", (None,))


def test_a_width_that_depends_on_the_values_must_take_its_mask_along():
    cut = tg.Map(lambda batch: {"x": batch["x"][:, : tf.reduce_min(batch["x"][:, 0])]})
    prep = compiled(tg.Pad(), cut)
    assert both_forms(prep, {"x": [[2, 5], [3]]})["x"] == [[2, 5], [3, 0]]
    assert "Step 2 changes the padded shape of `x` but not `x_mask`" in refusal(
        lambda: prep({"x": [[1, 5], [3]]})
    )
    with pytest.raises(tf.errors.InvalidArgumentError):
        prep.device(prep.host({"x": [[1, 5], [3]]}))
    assert plain(compiled(tg.Pad(mask=False), cut)({"x": [[1, 5], [3]]})) == {"x": [[1], [3]]}


def test_a_layer_that_is_adapted_too_late_is_refused():
    layer = keras.layers.Normalization()
    step, schema = (
        tg.Map(lambda batch: {"x": layer(batch["x"])}, track=layer),
        {"x": tg.Feature("float32", (1,))},
    )
    assert "Call its adapt before" in refusal(lambda: compiled(step, **schema))
    layer.adapt(np.array([[1.0], [3.0]]))
    assert plain(compiled(step, **schema)({"x": [[3.0]]})) == {"x": [[1]]}


PEOPLE = {"age": [30.0, None], "fare": [7.0, 8.0]}


@pytest.mark.parametrize(
    "before",
    [
        (),
        (tg.Standardize(["age", "fare"]),),
        (tg.Copy({"age": "b"}), tg.Select("b", "fare"), tg.Rename({"b": "age"})),
    ],
)
def test_an_absent_scalar_does_not_give_its_place_to_the_next(before):
    source = tg.read(PEOPLE)
    prep = tg.Pipeline(*before, tg.Concat("x", ["age", "fare"])).fit(source)
    assert "`age` is absent" in refusal(lambda: list(prep.dataset(source, batch_size=2)))


def test_the_fixes_for_an_absent_part_work(tmp_path):
    join, source = tg.Concat("x", ["age", "fare"]), tg.read(PEOPLE)
    assert read_all(source, tg.Fill("age", -1), join) == {"x": [[30, 7], [-1, 8]]}
    assert read_all(source, tg.Filter("age"), join) == {"x": [[30, 7]]}
    path = write(tmp_path / "a", [example(age=30.0, fare=7.0), example(fare=8.0)])
    assert "`age` is absent" in refusal(lambda: read_all(tg.read(path, sample=1), join))
    assert read_all(tg.read(path, schema={"age": FLOATS, "fare": FLOATS}), join) == {"x": [[30, 7], [8]]}


@pytest.mark.parametrize("before", [(), (tg.Map(lambda batch: {"x": batch["x"] + 1}),)])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_single_value_cannot_be_shifted(before, shape):
    message = refusal(lambda: compiled(*before, tg.Shift("x", "y"), x=tg.Feature("int64", shape)))
    assert "never between records" in message and "(None,)" in message


@pytest.mark.parametrize("word", ["mode", "Median", "most_frequent"])
def test_fill_takes_no_name_of_a_statistic(word):
    text = tg.Feature("string", optional=True)
    assert f'write b"{word}"' in refusal(lambda: compiled(tg.Fill("x", word), x=text))
    assert "names a way" in refusal(lambda: compiled(tg.Fill("x", {"x": word}), x=INT))
    assert plain(compiled(tg.Fill("x", word.encode()), x=text)({"x": [None]})) == {"x": [word.encode()]}


@pytest.fixture
def vectors(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"v": [1, 1000]}\n{"v": null}\n{"v": [3, 3000]}\n')
    return tg.read(path)


@pytest.mark.parametrize("before", [(), (tg.Pad("v", tg.FixedLength(5)),), (tg.Pack("v", 5),)])
def test_lists_of_one_length_may_be_vectors(vectors, before):
    message = refusal(lambda: tg.Pipeline(*before, tg.Standardize("v")).fit(vectors))
    assert (
        "all have 2 numbers" in message and "per_channel=True" in message and "per_channel=False" in message
    )
    assert (
        tg.Pipeline(*before, tg.Standardize("v", per_channel=False)).fit(vectors).statistics("v")["mean"]
        == 1001
    )


def test_vectors_are_scaled_place_by_place(vectors, tmp_path):
    tg.Pipeline(tg.Standardize("v", per_channel=True), tg.Pad()).fit(vectors).save(tmp_path / "saved")
    prep = tg.load(tmp_path / "saved")
    assert column(prep.dataset(vectors, batch_size=3), "v") == [[-1, -1], [0, 0], [1, 1]]
    assert "a list of 4 numbers" in refusal(lambda: prep({"v": [[1, 2, 3, 4]]}))
    given = tg.Standardize("v", mean=[1, 1000], stddev=2, per_channel=True)
    assert read_all(vectors, given)["v"] == [[0, 0], [], [1, 1000]]


def test_vectors_in_each_step_of_a_series():
    source = tg.read(
        {"v": [[[1, 10], [3, 30]], [[1, 10]], [[3, 30]]]}, schema={"v": tg.Feature("int64", (None, None))}
    )
    assert "per_channel" in refusal(lambda: tg.Pipeline(tg.Standardize("v")).fit(source))
    prep = tg.Pipeline(tg.Standardize("v", per_channel=True)).fit(source)
    assert plain(prep({"v": [[[1, 30], [2, 20]]]})) == {"v": [[[-1, 1], [0, 0]]]}


def test_lists_of_several_lengths_are_one_quantity():
    source = tg.read({"v": [[1, 3]] * 5000 + [[2]]})
    assert tg.Pipeline(tg.Standardize("v")).fit(source).statistics("v")["mean"] == 2
    assert "of 1 and of 2 numbers" in refusal(
        lambda: tg.Pipeline(tg.Standardize("v", per_channel=True)).fit(source)
    )


def test_fixed_channels_can_share_their_statistics():
    source = tg.read({"v": np.array([[1, 3], [1, 3]])})
    assert tg.Pipeline(tg.Standardize("v", per_channel=False)).fit(source).statistics("v") == {
        "mean": 2,
        "stddev": 1,
    }


@pytest.mark.parametrize("step", [tg.Standardize("x"), tg.Rescale("x")])
@pytest.mark.parametrize(
    "values", [np.array([0.3, 0.1 + 0.2]), np.array([0.3, np.nextafter(np.float32(0.3), 1)], "float32")]
)
def test_a_spread_of_rounding_errors_is_none(step, values):
    prep = tg.Pipeline(step).fit(tg.read({"x": np.tile(values, 50)}))
    assert plain(prep({"x": [0.4]}))["x"] == pytest.approx([0.1])


@pytest.mark.parametrize(
    "values", [[1e-12, 3e-12], [1e15, 1e15 + 2], np.float32([2**24 - 3, 2**24 - 1]), [1, 1 + 2**-40]]
)
def test_a_small_spread_is_still_one(values):
    given = {"x": np.array(values)}
    assert plain(tg.Pipeline(tg.Standardize("x")).fit(tg.read(given))(given))["x"] == pytest.approx([-1, 1])


@pytest.mark.parametrize("channels", [1, 3])
def test_statistics_for_values_up_to_1_do_not_suit_bytes(channels):
    step, image = tg.Standardize("x", mean=0.5, stddev=0.25), tg.Feature("uint8", (1, 1, channels))
    assert "Multiply both by 255" in refusal(lambda: compiled(step, x=image))
    found = compiled(tg.Cast("x", "float32"), step, x=image)({"x": np.ones((1, 1, 1, channels), "uint8")})
    assert plain(found)["x"] == [[[[2] * channels]]]


JOIN = tg.Concat("ids", [8, "x", 9], marks={"part": [0, 1, 2]})
LISTS = {"x": [[1, 2, 3, 4], [1]]}


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([tg.Truncate("ids", 4)], [8, 1, 2, 9]),
        ([tg.Truncate("ids", 4, keep=0)], [8, 1, 2, 3]),
        ([tg.Truncate("ids", 4, truncation_side="left")], [8, 3, 4, 9]),
        ([tg.Truncate("ids", 5), tg.Cast("ids", "int32"), tg.Truncate("ids", 3, axis=-1)], [8, 1, 9]),
        ([tg.Copy({"ids": "b"}), tg.Select("b"), tg.Rename({"b": "ids"}), tg.Truncate("ids", 3)], [8, 1, 9]),
        ([tg.Select(tg.ByLength("ids", min=2)), tg.Truncate("ids", 3)], [8, 1, 9]),
        ([tg.Concat("ids", ["ids", 7]), tg.Truncate("ids", 4)], [8, 1, 9, 7]),
        ([tg.Slice("ids", ":5", clamp=True), tg.Truncate("ids", 3)], [8, 1, 2]),
        ([tg.Truncate("ids", 4), tg.Shift("ids", "next", by=-1)], [8, 1, 2, 9]),
    ],
)
def test_truncate_spares_what_concat_put_at_the_ends(steps, expected):
    assert plain(compiled(JOIN, *steps)(LISTS))["ids"][0] == expected


NEXT = tg.Shift("ids", "next", by=-1)


@pytest.mark.parametrize(
    "steps",
    [
        [tg.Truncate(["ids", "part"], 4)],
        [NEXT, tg.Truncate(["ids", "next"], 4)],
        [NEXT, tg.Truncate("ids", 4), tg.Truncate("next", 4, keep=0)],
        [NEXT, tg.Truncate("next", 4, keep=0), tg.Truncate("ids", 4)],
        [tg.Map(lambda batch: {"ids": batch["ids"] + 1}), tg.Truncate("ids", 4)],
    ],
)
def test_lists_that_line_up_must_be_told_what_to_keep(steps):
    assert "write keep= in each Truncate" in refusal(lambda: compiled(JOIN, *steps))


def test_lists_that_are_told_stay_in_line():
    found = plain(compiled(JOIN, NEXT, tg.Truncate(["ids", "next", "part"], 3, keep=0))(LISTS))
    assert [found[key][0] for key in ("ids", "next", "part")] == [[8, 1, 2], [1, 2, 3], [0, 1, 1]]


def test_a_later_concat_does_not_cut_an_end_token():
    assert "Join all the parts" in refusal(lambda: compiled(JOIN, tg.Concat("all", ["ids", 7], max_length=4)))


IS_A = tg.ByKeyValue("l", 1)


@pytest.mark.parametrize("other", [INT, INTS, tg.Feature("int64", optional=True)])
@pytest.mark.parametrize(
    "selection",
    [
        ~IS_A,
        ~(IS_A | tg.ByKeyValue("l", 2)),
        ~IS_A & tg.ByKeyValue("x", 1),
        [~tg.ByPredicate("l", lambda n: n > 0)],
    ],
)
def test_a_negated_test_is_no_filter(other, selection):
    assert "pass invert=True" in refusal(lambda: compiled(tg.Filter(selection), l=INT, x=other))


def test_the_filters_that_drop_what_a_test_picks():
    for step in tg.Filter(IS_A, invert=True), tg.Filter(tg.ByKey("l") & ~IS_A):
        assert plain(compiled(step, l=INT, x=INT)({"l": [1, 2], "x": [3, 4]})) == {"l": [2], "x": [4]}
    assert "invert=True" in refusal(lambda: compiled(tg.Filter(~tg.ByKey("x")), l=INT, x=INTS))


HALF = tg.Cast("x", "float16")


@pytest.mark.parametrize("padding", [tg.Pad("x"), tg.Pack("x", 4)])
def test_a_cast_after_the_padding_is_checked_on_the_host(padding, tmp_path):
    prep, source = (
        compiled(padding, HALF),
        tg.read(write(tmp_path / "a", [example(x=[1, 2]), example(x=70_000)])),
    )
    assert both_forms(prep, {"x": [[1, 60_000]]})["x"][0][:2] == [1, 60_000]
    assert "70000, which float16 cannot hold" in refusal(lambda: prep.host({"x": [[70_000]]}))
    assert "record 1" in refusal(lambda: list(prep.dataset(source, batch_size=2, device="defer"))).lower()
    assert "float16" in refusal(lambda: prep.graph_function([example(x=70_000)]))
    assert "Cast" in str(prep.preview(source, 1))


def test_a_cast_that_no_output_needs_asks_for_nothing():
    prep = compiled(tg.Pad("x"), HALF, tg.Select("y"), x=INTS, y=INT)
    assert plain(prep({"y": [1]})) == {"y": [1]}


def test_a_cast_of_what_the_device_half_made_is_checked_there():
    prep = compiled(tg.Pad("x"), tg.Map(lambda batch: {"x": batch["x"] * 100}), HALF, x=FLOATS)
    assert both_forms(prep, {"x": [[1, np.inf]]})["x"] == [[100, np.inf]]
    for run in prep, lambda x: prep.device(prep.host(x)):
        assert "float16 cannot hold" in refusal(lambda run=run: run({"x": [[700]]}))
    assert "pad_value" in refusal(lambda: compiled(tg.Pad("x", pad_value=-1e9), HALF, x=FLOATS))
