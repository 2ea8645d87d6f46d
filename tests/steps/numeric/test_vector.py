import numpy as np
import pytest

import tfgraph as tg
from tests.steps.numeric.routes import everywhere, fitted
from tests.support import INT, INTS, SHARED, both_forms, column, compiled, needs_shared, plain, refusal

PEOPLE = {"age": [20, None, 40, 30], "job": ["cook", "poet", None, "cook"], "tags": ["a|b", "", "b|b", "c"]}
MAYBE = tg.Feature("int64", optional=True)


def test_a_table_becomes_one_vector_in_one_pass(tmp_path):
    steps = (
        tg.Fill("age", using="median"),
        tg.Tokenize("tags", separator="|"),
        tg.Vocabulary(["job", "tags"]),
        tg.Vector("x", ["age"], one_hot=["job", "tags"]),
    )
    prep, passes = fitted(steps, tg.read(PEOPLE))
    assert passes == 1 and prep.output_spec["x"].shape == [None, 10]
    assert everywhere(prep, PEOPLE, tmp_path) == {
        "x": [
            [20, 0, 1, 0, 0, 0, 1, 1, 0, 0],
            [30, 0, 0, 1, 0, 0, 0, 0, 0, 0],
            [40, 0, 0, 0, 0, 0, 1, 0, 0, 0],
            [30, 0, 1, 0, 0, 0, 0, 0, 1, 0],
        ]
    }
    assert prep.columns("x")[:5] == ["age", "job=<reserved 0>", "job=cook", "job=poet", "job=<unknown 0>"]
    assert prep.vocabulary("job") == ["cook", "poet"]
    assert prep({key: [] for key in PEOPLE})["x"].shape == [0, 10]


def test_a_later_step_gets_the_fitted_width():
    steps = tg.Vocabulary("job", oov_buckets=0), tg.Vector("x", one_hot="job"), tg.Standardize("x")
    prep, passes = fitted(steps, tg.read({"job": ["a", "b", "a", "a"]}))
    assert passes == 2 and prep.statistics("x")["mean"] == [0, 0.75, 0.25]
    assert prep.columns("x") == ["job=<reserved 0>", "job=a", "job=b"]


def test_a_step_that_needs_the_fitted_width_waits_for_it():
    steps = tg.Vocabulary("job", reserved=0), tg.Vector("x", one_hot="job"), tg.Copy({"x": "y"})
    source = tg.read({"job": ["a", "b", "c"]})
    prep = tg.Pipeline(*steps, tg.Reshape("y", (2, 2))).fit(source)
    assert plain(prep({"job": ["c"]}))["y"] == [[[0, 0], [1, 0]]]
    assert prep.columns("x") == ["job=a", "job=b", "job=c", "job=<unknown 0>"]
    assert "Reshape" in refusal(lambda: tg.Pipeline(*steps, tg.Reshape("y", (3,))).fit(source))


def test_shapes_bools_masks_and_other_vectors():
    steps = tg.Vector("inner", ["flag", "grid"]), tg.Vector("x", ["age", "age_mask", "inner"])
    prep = compiled(*steps, age=MAYBE, flag=tg.Feature("bool"), grid=tg.Feature("float64", (2, 1)))
    given = {"age": [7, None], "flag": [True, False], "grid": [[[1], [2]], [[3], [4]]]}
    assert both_forms(prep, given) == {"x": [[7, 1, 1, 1, 2], [0, 0, 0, 3, 4]]}
    assert prep.columns("x") == ["age", "age_mask", "flag", "grid[0, 0]", "grid[1, 0]"]
    assert "cannot hold" in refusal(lambda: prep(given | {"grid": np.full((2, 2, 1), 1e300)}))


def test_the_mask_that_a_fill_removes_can_be_kept():
    fill, vector = tg.Fill("age", 9), tg.Vector("x", ["age", "age_raw_mask"])
    message = refusal(lambda: compiled(fill, tg.Vector("x", ["age", "age_mask"]), age=MAYBE))
    assert 'Copy({"age": "age_raw"})' in message and "age_raw_mask" in message
    prep = compiled(tg.Copy({"age": "age_raw"}), fill, vector, age=MAYBE)
    assert plain(prep({"age": [None, 1]}))["x"] == [[9, 0], [1, 1]]


def test_a_padded_list_joins_in_the_device_half():
    steps = (
        tg.Bucketize("n", [5]),
        tg.Pad("x", tg.FixedLength(2)),
        tg.Vector("x", ["x", "x_mask"], one_hot="n"),
    )
    prep = compiled(*steps, x=INTS, n=INT)
    assert both_forms(prep, {"x": [[3], [4, 5]], "n": [9, 1]}) == {
        "x": [[3, 0, 1, 0, 0, 1], [4, 5, 1, 1, 1, 0]]
    }


def test_a_fixed_list_of_ids_may_be_absent():
    prep = compiled(tg.Bucketize("n", [1, 2]), tg.Vector("x", one_hot="n"), n=tg.Feature("int64", (2,), True))
    assert plain(prep({"n": [[0, 2], None, [1, 1]]})) == {"x": [[1, 0, 1], [0, 0, 0], [0, 1, 0]]}
    assert prep.columns("x") == ["n=0", "n=1", "n=2"]


@pytest.mark.parametrize(
    ("make", "feature", "words"),
    [
        (lambda: [tg.Vector("v", "x")], MAYBE, 'Fill("x", using="median")'),
        (lambda: [tg.Vector("v", "x")], INTS, "Reshape"),
        (lambda: [tg.Vector("v", "x")], tg.Feature("string"), "one_hot="),
        (lambda: [tg.Vector("v", one_hot="x")], INT, "Vocabulary"),
        (lambda: [tg.Vector("v", [])], INT, "needs some features"),
        (lambda: [tg.Vector(["x"])], INT, "name of its result first"),
        (lambda: [tg.Copy({"x": "v"}), tg.Vector("v", "x")], INT, "`v` already"),
    ],
)
def test_mistakes(make, feature, words):
    assert words in refusal(lambda: compiled(*make(), x=feature))


def test_names_are_refused_once_they_no_longer_hold():
    prep = compiled(tg.Vector("v", ["a", "b"]), tg.Slice("v", "1:"), a=INT, b=INT)
    assert "no names" in refusal(lambda: prep.columns("v"))


@pytest.mark.parametrize("shift", [-5, 5])
def test_an_id_without_a_place_is_an_error(shift):
    steps = tg.Hash("x", 3), tg.Map(lambda batch: {"x": batch["x"] + shift}), tg.Vector("v", one_hot="x")
    assert "outside 0 to 3" in refusal(lambda: compiled(*steps, x=INT)({"x": [1]}))


def test_a_huge_width_is_refused_before_the_memory_is_taken():
    def wide(buckets):
        return compiled(tg.Hash("x", buckets), tg.Vector("v", one_hot="x"), x=INT)

    source = tg.read({"x": list(range(5000))})
    assert "batch_elements" in refusal(lambda: wide(2**40)({"x": [1]}))
    assert "batch_elements" in refusal(lambda: wide(2**29)({"x": [1] * 1000}))
    assert "4096 x 536870913" in refusal(lambda: next(iter(wide(2**29).dataset(source, batch_size=4096))))
    # Blocks of the usual size would take gigabytes.
    batches = wide(2**20).dataset(source, batch_size=2)
    assert batches.driver._feed.size.rows == 2 and next(iter(batches))["v"].numpy().sum() == 2


def test_a_low_limit_does_not_refuse_the_blocks_of_a_dataset():
    source, steps = tg.read({"x": list(range(500))}), (tg.Hash("x", 9), tg.Vector("v", one_hot="x"))
    prep = tg.Pipeline(*steps).compile(source.schema, limits=tg.Limits(batch_elements=100))
    assert np.sum(column(prep.dataset(source, batch_size=10), "v")) == 500
    assert "11 x 10" in refusal(lambda: prep({"x": [1] * 11}))


@needs_shared
def test_the_flights_as_pandas_prepares_them():
    pd = pytest.importorskip("pandas")
    flights, written = tg.read(SHARED / "tables/flights-5k.json"), "%Y/%m/%d %H:%M"
    prep = tg.Pipeline(
        tg.Decode("date", "datetime", format=written),
        tg.Calendar("date", ["weekday", "hour"], cyclic=True),
        tg.Log("distance"),
        tg.Standardize("distance"),
        tg.Vocabulary("origin"),
        tg.Vector("x", ["distance", "date_hour"], one_hot=["origin"]),
    ).fit(flights)
    found = pd.DataFrame(column(prep.dataset(flights, batch_size=999), "x"), columns=prep.columns("x"))
    frame = pd.read_json(SHARED / "tables/flights-5k.json", convert_dates=False)
    logs, angles = np.log1p(frame.distance), pd.to_datetime(frame.date, format=written).dt.hour * np.pi / 12
    wanted = pd.get_dummies(frame.origin, prefix="origin", prefix_sep="=", dtype=float).assign(
        distance=(logs - logs.mean()) / logs.std(ddof=0),
        date_hour_sin=np.sin(angles),
        date_hour_cos=np.cos(angles),
    )
    np.testing.assert_allclose(found[wanted.columns], wanted, atol=1e-5)
