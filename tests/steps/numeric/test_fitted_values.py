"""Fill(using=), Clip and Log."""

import numpy as np
import pytest

import tfgraph as tg
from tests.steps.numeric.routes import everywhere, fitted
from tests.support import INT, compiled, example, plain, refusal, write
from tfgraph.accumulators import exact_quantiles
from tfgraph.pipeline import fitting
from tfgraph.steps.numeric import _statistics

NAN = float("nan")


@pytest.mark.parametrize("through_graph", [False, True])
@pytest.mark.parametrize(
    ("values", "using", "wanted", "dtype"),
    [
        ([1, None, 2, 10], "median", 2, "int64"),
        ([4, None, 1, 3, 2], "median", 2, "int64"),
        ([2**60 + 1, None, 2**60 + 3], "median", 2**60 + 1, "int64"),
        ([1, None, 2], "mean", 1.5, "float64"),
        ([True, None, False, False, False], "mean", 0.25, "float64"),
        ([True, None, True, False], "mode", True, "bool"),
        (["b", None, "a"], "mode", b"a", "string"),
        (["b", None, "a", "b", None, None], "mode", b"b", "string"),
        ([7, None, -3, 7, -3, 1], "mode", -3, "int64"),
        (np.float32([0.5, NAN, NAN, NAN, 2, 2, np.inf]), "mode", 2, "float32"),
        (np.float32([0.5, NAN, 1.5, np.inf]), "mean", 1, "float32"),
    ],
)
def test_fill_learns_a_value(values, using, wanted, dtype, through_graph, monkeypatch):
    if through_graph:
        monkeypatch.setattr(fitting._Pass, "_table", None)
    else:
        monkeypatch.delattr(fitting._Pass, "_add_computed")
    prep = tg.Pipeline(tg.Fill("x", using=using)).fit(tg.read({"x": values}))
    found = prep({"x": values})
    assert list(found) == ["x"] and found["x"].dtype.name == dtype and plain(found)["x"][1] == wanted
    assert prep.statistics("x")["fill"] == (wanted.decode() if dtype == "string" else wanted)


def test_a_later_step_learns_from_the_fitted_fill(monkeypatch):
    monkeypatch.delattr(fitting._Pass, "_add_computed")
    prep, passes = fitted(
        [tg.Fill("x", using="median"), tg.Standardize("x")], tg.read({"x": [4, None, 4, 8]})
    )
    assert passes == 2 and prep.statistics("x")["mean"] == 5


def test_the_mean_of_times_is_a_time():
    source = tg.read({"t": [0, None, 5, 0]}, schema={"t": tg.Feature("int64", optional=True, unit="D")})
    prep = tg.Pipeline(tg.Fill("t", using="mean"), tg.Calendar("t", ["day"])).fit(source)
    assert plain(prep({"t": [None]})) == {"t": [2], "t_day": [3]}


@pytest.mark.parametrize(("using", "wanted"), [("mean", [2, 200]), ("median", [1, 100]), ("mode", [1, 100])])
def test_each_channel_has_its_own_fill(using, wanted, tmp_path):
    records = [example(x=[1.0, 100.0]), example(), example(x=[1.0, 400.0]), example(x=[4.0, 100.0])]
    source = tg.read(write(tmp_path / "a", records), schema={"x": tg.Feature("float32", (2,), optional=True)})
    prep = tg.Pipeline(tg.Fill("x", using=using)).fit(source)
    assert plain(prep({"x": [None, [NAN, 7]]}))["x"] == [wanted, [wanted[0], 7]]


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize(("capacity", "wanted_passes"), [(2**20, 1), (64, 2)])
def test_quantiles_are_exact_in_bounded_memory(capacity, wanted_passes, shape, monkeypatch):
    monkeypatch.setattr(exact_quantiles, "MOST_DISTINCT", capacity)
    monkeypatch.setattr(_statistics, "_LEAST_CAPACITY", 32)
    values = np.random.default_rng(0).lognormal(size=(20_000, *shape)).round(4)
    values[::3] = 1.25
    source = tg.read({"x": values, "y": values}, schema=dict.fromkeys("xy", tg.Feature("float64", shape)))
    prep, passes = fitted([tg.Fill("x", using="median"), tg.Clip("y", quantiles=(0.01, 0.9))], source)
    assert passes == wanted_passes
    assert prep.statistics("x")["fill"] == np.quantile(values, 0.5, 0, method="lower").tolist()
    np.testing.assert_allclose(
        list(prep.statistics("y").values()), np.quantile(values, [0.01, 0.9], 0), 1e-12
    )


def test_they_give_the_same_everywhere(tmp_path):
    table = {
        "a": [1, None, 2, 101],
        "b": [0.5, None, NAN, 8.5],
        "c": [0, None, 3, 8],
        "d": ["b", None, "a", "b"],
    }
    steps = (
        tg.Clip("a", quantiles=(0.25, 0.75)),
        tg.Fill("b", using="mean"),
        tg.Fill("d", using="mode"),
        tg.Clip("c", min=2),
        tg.Log("c", plus=0),
    )
    prep = tg.Pipeline(*steps).fit(tg.read(table))
    found = everywhere(prep, table, tmp_path)
    assert (found["a"], found["b"], found["d"][1]) == ([1, 0, 2, 52], [0.5, 4.5, 4.5, 8.5], b"b")
    assert found["c"] == pytest.approx(np.log([2, 1, 3, 8])) and found["c_mask"] == [True, False, True, True]
    assert "Fill('b', using='mean')" in prep.explain() and "the mean 4.5" in prep.explain()
    assert "the mode `b`" in prep.explain() and "from 1 to 52" in prep.explain()


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "uint64", "float16", "bfloat16", "float64"])
def test_clip_keeps_the_dtype(dtype):
    prep = compiled(tg.Cast("x", dtype), tg.Clip("x", -(10**6), 5), tg.Clip("x", 2, np.inf), x=INT)
    found = prep({"x": [0, 3, 9]})["x"]
    assert found.dtype.name == dtype and plain(found) == [2, 3, 5]


def test_nan_stays_for_a_later_fill_and_small_numbers_keep_their_logarithm():
    prep = compiled(tg.Clip("x", 0, 1), tg.Log("x"), x=tg.Feature("float32", (None,)))
    (found,) = plain(prep({"x": [[NAN, 1e-20, 5] * 9]}))["x"]
    np.testing.assert_allclose(found, [NAN, 1e-20, np.log(2)] * 9, rtol=1e-6)


def test_log_quotes_what_has_no_logarithm():
    assert "`x` holds -1, but Log needs more than -1" in refusal(
        lambda: compiled(tg.Log("x"))({"x": [[3, -1]]})
    )


@pytest.mark.parametrize(
    ("make", "dtype", "words"),
    [
        (lambda: tg.Fill("x", "median"), "int64", 'Fill("x", using="median")'),
        (lambda: tg.Fill("x", "most_frequent"), "string", 'using="mode"'),
        (lambda: tg.Fill("x", "ffill"), "int64", "on its own"),
        (lambda: tg.Fill("x"), "int64", "no value"),
        (lambda: tg.Fill("x", 0, using="mean"), "int64", "not both"),
        (lambda: tg.Fill("x", using="max"), "int64", "`median`"),
        (lambda: tg.Fill("x", using="mean"), "string", 'using="mode"'),
        (lambda: tg.Fill("x", using="mean"), "int64", "pipeline.fit"),
        (lambda: tg.Clip("x"), "int64", "Give one"),
        (lambda: tg.Clip("x", 0, quantiles=(0, 1)), "int64", "Give one"),
        (lambda: tg.Clip("x", 2, 1), "int64", "Swap"),
        (lambda: tg.Clip("x", NAN), "float32", "finite"),
        (lambda: tg.Clip("x", 0.5), "int64", "Cast"),
        (lambda: tg.Clip("x", quantiles=(1, 99)), "int64", "from 0 to 1"),
        (lambda: tg.Clip("x", quantiles=0.99), "int64", "two rising"),
        (lambda: tg.Log("x"), "string", "holds strings"),
        (lambda: tg.Log("x", plus="1"), "int64", "finite number"),
    ],
)
def test_mistakes(make, dtype, words):
    assert words in refusal(lambda: compiled(make(), x=tg.Feature(dtype)))


def test_a_mode_of_too_many_values_is_refused():
    pipeline, limits = tg.Pipeline(tg.Fill("x", using="mode")), tg.Limits(distinct_values=5)
    assert 'using="median"' in refusal(lambda: pipeline.fit(tg.read({"x": list(range(9))}), limits=limits))
