"""Standardize by series, and like another key."""

import numpy as np
import pandas as pd
import pytest

import tfgraph as tg
from tests.support import column, plain, refusal
from tfgraph.sources import blocks

SALES = {
    "shop": ["a", "b", "a", "b", None, "c", "d"],
    "x": [1, 10, 3, 30, 2, 2, None],
    "past": [[1, 3], [40], [], [20], [8], [5], [8]],
}
MEAN, STDDEV = 8, np.std([1, 10, 3, 30, 2, 2])


def test_each_series_has_its_own_statistics(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 64)
    rng = np.random.default_rng(0)
    shops = rng.integers(40, size=1000)
    frame = pd.DataFrame({"shop": shops.astype(str), "x": rng.normal(1e6 * shops, 1 + shops)})
    prep = tg.Pipeline(tg.Standardize("x", by="shop")).fit(source := tg.read(frame))
    wanted = frame.groupby("shop")["x"].transform(lambda each: (each - each.mean()) / each.std(ddof=0))
    np.testing.assert_allclose(column(prep.dataset(source, batch_size=99), "x"), wanted, atol=1e-5)
    found = prep.statistics("x")
    assert dict(zip(found["series"], found["series_mean"], strict=True)) == pytest.approx(
        dict(frame.groupby("shop")["x"].mean())
    )


def test_unseen_absent_and_constant_series():
    prep = tg.Pipeline(tg.Select("x", "shop"), tg.Standardize("x", by="shop")).fit(tg.read(SALES))
    found = plain(prep({"shop": ["a", "new", None, "d", "c", "a"], "x": [4, 9, 9, 9, 5, None]}))
    assert found["x"] == pytest.approx([2, *[1 / STDDEV] * 3, 3, 0]) and not found["x_mask"][-1]


def test_like_follows_the_series_even_after_its_vocabulary_and_later_steps_wait():
    steps = tg.Standardize("x", by="shop"), tg.Vocabulary("shop"), tg.Standardize("past", like="x")
    prep = tg.Pipeline(*steps, tg.Copy({"past": "unit"}), tg.Rescale("unit")).fit(tg.read(SALES))
    assert plain(prep(SALES))["past"] == [[-1, 1], [2], [], [0], [0], [3], [0]]
    assert (prep.statistics("unit")["min"], prep.statistics("unit")["max"]) == (-1, 3)


def test_like_without_series_and_after_padding():
    prep = tg.Pipeline(tg.Standardize("x"), tg.Pad("past"), tg.Standardize("past", like="x")).fit(
        tg.read(SALES)
    )
    np.testing.assert_allclose(
        prep(SALES)["past"][:2], [[-7 / STDDEV, -5 / STDDEV], [32 / STDDEV, 0]], rtol=1e-6
    )


@pytest.mark.parametrize(("per_channel", "wanted"), [(None, [1, 1]), (False, [-0.5, 1.5] / np.sqrt(1.25))])
def test_channels(per_channel, wanted):
    source = tg.read({"shop": [1, 1, 2], "x": np.array([[0, 2], [1, 3], [7, 9]])})
    prep = tg.Pipeline(tg.Standardize("x", by="shop", per_channel=per_channel)).fit(source)
    found = prep({"shop": [1], "x": [[1, 3]]})["x"]
    np.testing.assert_allclose(found[0], wanted, rtol=1e-6)
    np.testing.assert_allclose(prep.invert("x", found, by=[1]), [[1, 3]], rtol=1e-6)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda: [tg.Standardize("past", like="x")], "no earlier step has standardized"),
        (lambda: [tg.Standardize("x"), tg.Standardize("past", like="x", by="shop")], "Leave by= out"),
        (lambda: [tg.Standardize("x", by="past")], "one string or integer"),
        (lambda: [tg.Standardize("x", by=["shop", "x"])], "Hash"),
        (lambda: [tg.Standardize("x", by="shop", mean=0)], "Leave out mean="),
        (lambda: [tg.Pad("past"), tg.Standardize("past", by="shop")], "Swap the steps"),
    ],
)
def test_mistakes(steps, words):
    assert words in refusal(lambda: tg.Pipeline(*steps()).fit(tg.read(SALES)))


def test_like_needs_the_same_log_on_both():
    source = tg.read({"v": [10.0, 1000.0], "history": [[1000.0], [10.0]]})
    scaling = tg.Standardize("v"), tg.Standardize("history", like="v")
    for logs in [tg.Log("v")], [tg.Log("history")], [tg.Log("v"), tg.Log("history", plus=2)]:
        assert "Name both" in refusal(lambda: tg.Pipeline(*logs, *scaling).fit(source))  # noqa: B023
    prep = tg.Pipeline(tg.Log(["v", "history"]), *scaling).fit(source)
    found = plain(prep({"v": [1000.0], "history": [[1000.0]]}))
    assert found["history"][0] == found["v"] == pytest.approx([1])
