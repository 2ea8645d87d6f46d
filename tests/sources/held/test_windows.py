"""`source.windows`, and splits of what it gives."""

import csv
import pickle
import random

import numpy as np
import pytest

import tfgraph as tg
from tests.sources.held.forms import FORMS, as_csv, as_records, numbers
from tests.support import SHARED, column, needs_shared, read_all, records_of, refusal
from tfgraph.order.order import ONLY_EPOCH, Order
from tfgraph.sources import blocks
from tfgraph.sources.source import Request


def random_rows(seed, count=90):
    rng = random.Random(seed)
    return [
        {
            "n": n,
            "t": rng.randrange(30),
            "s": rng.choice("aabbbc" + "d" * (n < 9)),
            "w": f"w{rng.randrange(4)}",
        }
        for n in range(count)
    ]


def reference(rows, keys, length, min_length, horizon, order="t", by="s"):
    found = []
    for row in rows:
        series = sorted((each for each in rows if each[by] == row[by]), key=lambda each: each[order])
        history = [each for each in series if each[order] < row[order]][-length:]
        future = series[series.index(row) :][:horizon]
        if len(history) >= min_length and len(future) == horizon:
            parts = {"history": history} | ({"future": future} if horizon else {})
            found.append(
                row
                | {
                    f"{key}_{name}": [each[key] for each in own]
                    for name, own in parts.items()
                    for key in keys
                }
            )
    return found


def test_interleaved_series():
    source = tg.read({"s": list("babaaba"), "x": [13, 2, 11, 4, 1, 12, 3]})
    windows = source.windows("x", 2, order="x", by="s")
    assert {each["x"]: each["x_history"] for each in records_of(windows)} == {
        3: [1, 2],
        4: [2, 3],
        13: [11, 12],
    }
    assert windows.schema["x_history"] == tg.Feature("int64", (2,))


def test_rows_at_one_time_are_not_in_each_other_s_history():
    windows = tg.read({"t": [1, 2, 2, 3], "x": [10, 21, 20, 30]}).windows("x", 3, order="t", min_length=0)
    assert [each["x_history"] for each in records_of(windows)] == [[], [10], [10], [10, 21, 20]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("length", "min_length", "horizon"), [(3, 3, 0), (5, 1, 3)])
def test_against_plain_python(form, length, min_length, horizon, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 32)
    rows = random_rows(f"{form}{length}")
    windows = FORMS[form](tmp_path, rows).windows(
        ["n", "w"], length, order="t", by="s", min_length=min_length, horizon=horizon
    )
    expected = reference(rows, ["n", "w"], length, min_length, horizon)
    assert records_of(windows) == expected
    found = read_all(windows, shuffle=True, seed=1, batch_size=7)
    assert found["n"] != sorted(found["n"])
    assert sorted(zip(found["n"], found["t"], found["n_history"], strict=True)) == [
        (each["n"], each["t"], each["n_history"]) for each in expected
    ]


@pytest.mark.parametrize("seed", range(3))
def test_no_future_reaches_a_later_side(seed):
    rows = random_rows(seed, 150)
    windows = tg.read(rows).windows(["n", "t"], 2, order="t", by="s", horizon=3)
    expected = reference(rows, ["n", "t"], 2, 2, 3)

    def between(*edges):
        bounds = zip((-1, *edges), (*edges, 99), strict=True)
        return [
            [each for each in expected if low <= each["t"] and each["t_future"][-1] < high]
            for low, high in bounds
        ]

    assert list(map(records_of, windows.split(order="t", at=[12, 20]))) == between(12, 20)
    edge = sorted(each["t"] for each in expected)[round(0.7 * len(expected) + 1e-9)]
    assert list(map(records_of, windows.split([0.7, 0.3], order="t"))) == between(edge)
    earlier = windows.split(order="t", at=20)[0]
    assert list(map(records_of, earlier.split(order="t", at=12))) == between(12, 20)[:2]
    series = [
        sorted((each for each in expected if each["s"] == s), key=lambda each: each["t"]) for s in "abcd"
    ]
    last = {each["n"] for own in series if len(own) > 2 for each in own[-2:]}
    train, valid = map(numbers, windows.split(order="t", last=2, within="s"))
    assert valid == sorted(last)
    assert train == [each["n"] for each in expected if last.isdisjoint(each["n_future"])]


def test_splits_that_would_share_futures_are_refused():
    source = tg.read(random_rows(0))
    windows = source.windows("n", 2, order="t", by="s", horizon=2)
    for options in {}, {"by": "w"}, {"stratify": "s"}, {"order": "n"}:
        for each in windows, tg.mix([windows, windows]):
            message = refusal(lambda each=each, options=options: each.split([0.5, 0.5], **options))
            assert (
                "Split with order='t', or keep each series whole with by='s'" in message
                or "mix the" in message
            )
    assert "Split each source" in refusal(lambda: tg.mix([windows]).split(order="t", at=9))
    assert "cross the groups of `w`" in refusal(lambda: windows.split(order="t", last=1, within="w"))
    assert "only the last call" in refusal(lambda: windows.windows("t", 2, order="t"))
    by_series = [
        {each["s"] for each in records_of(side)} for side in windows.split([0.5, 0.5], by="s", seed=1)
    ]
    assert all(by_series) and not by_series[0] & by_series[1]


def test_windows_of_a_side_of_windows_and_in_a_mixture():
    rows = random_rows(1)
    later = tg.read(rows).split(order="t", at=10)[1]
    windows = later.windows("n", 2, order="t", by=["s"])
    expected = reference([each for each in rows if each["t"] >= 10], ["n"], 2, 2, 0)
    assert records_of(windows) == expected
    assert records_of(windows.windows("t", 1, order="t", by="s")) == reference(expected, ["t"], 1, 1, 0)
    assert records_of(tg.mix([windows, windows])) == expected * 2
    sides = [records_of(each) for each in windows.split([0.5, 0.5], stratify="w")]
    assert sorted(sides[0] + sides[1], key=lambda each: each["n"]) == expected
    found = read_all(tg.mix([windows, later], [1, 1]), shuffle=True)
    assert {
        n: history for n, history in zip(found["n"], found["n_history"], strict=True) if any(history)
    } == {each["n"]: each["n_history"] for each in expected}


@pytest.mark.parametrize("form", ["memory", "records"])
def test_absent_values_keep_their_places(form, tmp_path):
    rows = [{"n": n, "f": n / 2, "i": n, "w": f"w{n}"} for n in range(5)]
    rows[1] |= dict.fromkeys("fiw")
    windows = FORMS[form](tmp_path, rows).windows(list("fiw"), 2, order="n")
    assert [each["i_history"] for each in windows.head()] == [[0, None], [None, 2], [2, 3]]
    np.testing.assert_equal(read_all(windows, tg.Select("f_history"))["f_history"][0], [0, np.nan])
    assert " 1: `i` is absent, so `i_history` has a null inside a list" in refusal(lambda: read_all(windows))
    found = read_all(windows, tg.Fill("i_history", -1), tg.Fill("w_history", "?"), shuffle=True)
    assert sorted(found["i_history"]) == [[-1, 2], [0, -1], [2, 3]] and [b"w0", b"?"] in found["w_history"]
    skipping = FORMS[form](tmp_path, rows, on_error="skip").windows("i", 2, order="n")
    assert read_all(skipping)["i_history"] == [[2, 3]] and skipping.skipped == 2


def test_an_absent_value_that_no_window_holds_is_no_fault():
    windows = tg.read({"n": [0, 1, 2], "i": [5, 6, None]}).windows("i", 2, order="n")
    assert read_all(windows)["i_history"] == [[5, 6]]


def test_units_shapes_and_types():
    data = {
        "t": np.array([3, 1, 2], "M8[s]"),
        "v": np.arange(12, dtype=np.float16).reshape(3, 2, 2),
        "ok": [True, False, True],
    }
    windows = tg.read(data).windows(list(data), 2, order="t", horizon=1)
    assert windows.schema["t_history"] == tg.Feature("int64", (2,), unit="s")
    assert windows.schema["v_future"] == tg.Feature("float16", (1, 2, 2))
    (found,) = windows.head()
    assert found["v_history"] == data["v"][1:].tolist() and found["ok_history"] == [False, True]
    prep = tg.Pipeline().compile({"t_history": tg.Feature("int64", (None,), unit="ms")})
    assert column(prep.dataset(windows, batch_size=1), "t_history") == [[1000, 2000]]


def test_a_bad_row_of_a_csv_is_named_or_skipped_in_a_permutation(tmp_path):
    rows = [{"n": n, "x": "oops" if n == 4 else n} for n in range(8)]
    schema = dict.fromkeys("nx", tg.Feature("int64"))
    windows = as_csv(tmp_path, rows, schema=schema, on_error="skip").windows("n", 2, order="n")
    assert sorted(read_all(windows, shuffle=True)["x"]) == [2, 3, 5, 6, 7] and windows.skipped == 1
    windows = as_csv(tmp_path, rows, schema=schema, sample=2).windows("n", 2, order="n")
    assert "line 6: `x`" in refusal(lambda: read_all(windows, shuffle=True))


def test_fit_profile_convert_preview_and_cache(tmp_path):
    windows = as_csv(tmp_path, rows := random_rows(2)).windows(["t", "w"], 4, order="t", by="s", min_length=1)
    expected = reference(rows, ["t", "w"], 4, 1, 0)
    prep = tg.Pipeline(tg.Standardize(["t_history", "n"]), tg.Vocabulary("w_history"), tg.Pad()).fit(windows)
    mean = np.mean([t for each in expected for t in each["t_history"]])
    assert prep.statistics("t_history")["mean"] == pytest.approx(mean)
    assert "rows.csv`, line" in str(prep.preview(windows))
    assert max(tg.profile(windows).features["t_history"].lengths) == 4
    assert records_of(tg.read(tg.convert(windows, tmp_path / "out").files)) == expected
    assert records_of(pickle.loads(pickle.dumps(windows))) == expected
    for length in 1, 2:
        own = tg.read(windows.files).windows("t", length, order="t", min_length=0)
        assert max(map(len, read_all(own, cache=tmp_path / "cache")["t_history"])) == length


def test_a_window_has_its_row_s_id_in_every_order(tmp_path):
    windows = as_csv(tmp_path, random_rows(3)).windows("n", 2, order="t")
    for shuffle in 0, 8, True:
        features = {"n": windows.schema["n"]}
        stream = windows.stream(
            Request(features, windows.schema, windows.block_size(features), Order(shuffle))
        )
        found = list(stream.blocks(ONLY_EPOCH))
        assert found and all(each.ids.tolist() == each.columns["n"].to_pylist() for each in found)


def test_a_block_of_longer_windows_is_no_larger():
    source = tg.read({"x": np.arange(50_000.0)})
    for length in 100, 10_000:
        windows = source.windows("x", length, order="x")
        assert windows.block_size(windows.schema).rows * length * 8 <= blocks.BLOCK_BYTES


def test_other_columns_are_held_only_for_a_permutation_without_an_index(tmp_path):
    rows, limits = [{"n": n, "large": f"{n:01000}x"} for n in range(100)], tg.Limits(held_bytes=20_000)
    windows = as_csv(tmp_path, rows, limits=limits, on_error="skip").windows("n", 50, order="n")
    assert "tg.Limits(held_bytes=...)" in refusal(lambda: read_all(windows, shuffle=True))
    assert len(read_all(windows, shuffle=10)["large"]) == 50
    assert len(read_all(windows, tg.Select("n_history"), shuffle=True)["n_history"]) == 50
    indexed = as_records(tmp_path, rows, limits=limits)
    assert len(read_all(indexed.windows("n", 50, order="n"), shuffle=True)["large"]) == 50
    assert "windows holds `n`, `large`" in refusal(lambda: indexed.windows("large", 2, order="n"))


@pytest.mark.parametrize("form", ["csv", "records"])
def test_a_file_that_changes_is_an_error(form, tmp_path):
    windows = FORMS[form](tmp_path, random_rows(0)).windows("n", 2, order="t")
    dataset = tg.Pipeline().compile(windows.schema).dataset(windows, batch_size=8, shuffle=True)
    FORMS[form](tmp_path, random_rows(1))
    for use in windows.head, lambda: list(dataset):
        assert "Call tg.read again" in refusal(use)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": "xx"}, "Did you mean `x`"),
        ({"keys": []}, "names no feature"),
        ({"keys": "ids"}, "declare its shape"),
        ({"keys": "y"}, "would add `y_history`"),
        ({"length": 0}, "length must be at least 1"),
        ({"min_length": 3}, "more than the length"),
        ({"horizon": -1}, "horizon must be at least 0"),
        ({"by": "ids"}, "Give by= a feature with one value"),
        ({"order": None}, "order takes the name of one feature"),
    ],
)
def test_mistakes(options, message):
    source = tg.read({"x": [1], "ids": [[1, 2]], "y": [1], "y_history": [1]})
    with pytest.raises(tg.SchemaError, match=message):
        source.windows(**{"keys": "x", "length": 2, "order": "x"} | options)


def test_series_that_are_too_short():
    source = tg.read({"x": [1, 2, 3]})
    windows = source.windows("x", 10**30, order="x")
    assert windows.count() == 0 and "Lower length" in refusal(source.windows("x", 3, order="x").head)
    assert source.split([1, 0])[1].windows("x", 1, order="x", horizon=2).count() == 0


@needs_shared
def test_weather():
    path = SHARED / "tables/weather.csv"
    windows = tg.read(path).windows("temp_max", 14, order="date", by="location", horizon=7)
    train, valid = windows.split(order="date", at=["2015-01-01"])
    assert (train.count(), valid.count()) == (2 * (1096 - 14 - 6), 2 * (365 - 6))
    with open(path) as file:
        seattle = [float(each["temp_max"]) for each in csv.DictReader(file) if each["location"] == "Seattle"]
    first = valid.head(1)[0]
    assert first["temp_max_history"] + first["temp_max_future"] == pytest.approx(
        seattle[1096 - 14 : 1096 + 7]
    )
