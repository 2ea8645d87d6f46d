"""Slice, with bounds that each record holds."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, both_forms, compiled, example, plain, read_all, refusal, write

MAYBE = tg.Feature("int64", optional=True)
PAIR = tg.Feature("int64", (2,))
BOTH = {"start": "a", "stop": "b"}


def sliced(batch, x=INTS, bound=INT, **options):
    return plain(
        compiled(tg.Slice("x", **options), x=x, **{key: bound for key in batch if key != "x"})(batch)["x"]
    )


def test_scalars_cut_the_first_axis_and_either_may_be_left_out():
    batch = {"x": [[1, 2, 3], [4, 5], []], "a": [1, 2, 0], "b": [2, 2, 0]}
    assert sliced(batch, **BOTH) == [[2], [], []]
    assert sliced(batch, start="a") == [[2, 3], [], []]
    assert sliced(batch, stop="b") == [[1, 2], [4, 5], []]
    assert sliced({"x": [], "a": [], "b": []}, **BOTH) == []


@pytest.mark.parametrize("shape", [(4, 5, 3), (None, None, 3), (4, None, 3), (None, 5, None)])
@pytest.mark.parametrize("bound", [(), (2,), (3,), (None,)])
@pytest.mark.parametrize("clamp", [False, True])
def test_boxes_equal_numpys(shape, bound, clamp):
    rng, axes = np.random.default_rng(0), (bound[0] or 3) if bound else 1
    x = rng.integers(0, 99, (12, 4, 5, 3))
    ends = np.sort(rng.integers(0, np.add([5, 6, 4][:axes], 2 * clamp), (2, 12, axes)), axis=0)
    expected = [each[tuple(map(slice, a, b))].tolist() for each, a, b in zip(x, *ends, strict=True)]
    a, b = (each.tolist() for each in (ends if bound else ends[..., 0]))
    features = tg.Feature("int64", shape), tg.Feature("int32", bound)
    assert sliced({"x": x.tolist(), "a": a, "b": b}, *features, clamp=clamp, **BOTH) == expected


def test_an_absent_bound_is_an_open_end_and_an_absent_record_stays_empty():
    batch = {"x": [[1, 2, 3]] * 3, "a": [None, 1, None], "b": [2, None, None]}
    assert sliced(batch, bound=MAYBE, **BOTH) == [[1, 2], [2, 3], [1, 2, 3]]
    lists = batch | {"a": [[], [1], []], "b": [[2], [], []]}
    assert sliced(lists, bound=INTS, **BOTH) == [[1, 2], [2, 3], [1, 2, 3]]
    for shape in ((None,), (3,)):
        absent = {"x": [None, [1, 2, 3], None], "a": [9, 1, 0]}
        assert sliced(absent, tg.Feature("int64", shape, optional=True), start="a") == [[], [2, 3], []]
    fill = tg.Map(lambda each: {"b": tf.where(each["b_mask"], each["b"], 1)})
    assert plain(compiled(fill, tg.Slice("x", stop="b"), x=INTS, b=MAYBE)(batch)["x"]) == [[1, 2], [1], [1]]


@pytest.mark.parametrize(
    ("a", "b", "clamp", "words"),
    [
        (1, 4, False, "reaches 4, out of range on axis 0 of `x`, whose size in a record is 3"),
        (4, [], False, "reaches 4, out of range"),
        (2, 1, True, "goes from [2] to [1] in a record"),
        (-1, 2, True, "goes from [-1] to [2]"),
        ([], -1, True, "goes from [0] to [-1]"),
        ([0, 1], 1, True, "`a` has 2 bounds in a record, but `x` needs 1"),
    ],
)
def test_bad_bounds(a, b, clamp, words):
    prep = compiled(tg.Slice("x", clamp=clamp, **BOTH), x=INTS, a=INTS, b=INTS)
    assert words in refusal(
        lambda: prep([example(x=[1, 2, 3, 4, 5], a=0, b=5), example(x=[1, 2, 3], a=a, b=b)])
    )


def test_a_dataset_names_the_record_with_bad_bounds(tmp_path):
    source = tg.read(write(tmp_path / "a", [example(x=[1, 2, 3], b=3), example(x=[1], b=2)]))
    assert "record 1: The slice reaches 2" in refusal(lambda: read_all(source, tg.Slice("x", stop="b")))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [tg.Slice("x")], "either a hint"),
        (lambda: [tg.Slice("x", "0:1", start="a")], "either a hint"),
        (lambda: [tg.Slice("x", start=0)], "start takes the name of a feature, not 0"),
        (lambda: [tg.Slice("x", stop="c")], "no feature `c`"),
        (lambda: [tg.Slice("x", stop="real")], "The stop `real` is float32"),
        (lambda: [tg.Slice("x", start="a", stop="pair")], "Give both one bound for each axis"),
        (lambda: [tg.Slice("x", start="pair")], "rank 2, but `x` is"),
        (lambda: [tg.Slice("real", start="x")], "of rank 0"),
        (lambda: [tg.Pad("x"), tg.Slice("pair", start="x")], "The start `x` is already padded"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(tg.SchemaError, match=words):
        compiled(*make(), x=INTS, a=INT, pair=PAIR, real=tg.Feature("float32"))


def test_a_request_says_which_region_it_wants(tmp_path):
    corner = tg.Feature("int64", (2,), optional=True)
    steps = tg.Slice("x", **BOTH), tg.Select("x"), tg.Pad(mask=False)
    compiled(*steps, x=tg.Feature("int64", (2, 3)), a=corner, b=corner).save(tmp_path / "saved")
    prep, grid = tg.load(tmp_path / "saved"), [1, 2, 3, 4, 5, 6]
    records = [example(x=grid, a=[1, 0], b=[2, 2]), example(x=grid, a=[0, 2])]
    expected = {"x": [[[4, 5], [0, 0]], [[3, 0], [6, 0]]]}
    assert both_forms(prep, records) == expected
    prep.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert plain(served(examples=tf.constant(records))) == expected
    assert served(examples=tf.constant([], tf.string))["x"].shape == (0, 0, 0)
