"""A fit in NumPy learns what one through the graph does."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.support import refusal
from tfgraph.pipeline import fitting
from tfgraph.sources import blocks

NUMBERS = ["whole", "wide", "narrow", "flag"]
STEPS = {
    "moments": [tg.Standardize(NUMBERS)],
    "range": [tg.Rescale(NUMBERS)],
    "filled numbers": [tg.Fill(["whole", "wide"], 7), tg.Standardize(["whole", "wide"])],
    "quantiles": [tg.Fill(["wide", "narrow"], 0), tg.Bucketize(["whole", "wide", "narrow"], 7)],
    "counts": [tg.Vocabulary(["word", "name", "whole"], min_count=2)],
    "filled words": [tg.Fill(["word", "name"], "w1"), tg.Vocabulary(["word", "name"], shared=True, top_k=9)],
}


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 128)
    rng, rows = np.random.default_rng(0), 1000
    odd = np.append(rng.normal(1e6, 1, rows - 3), [np.nan, np.inf, -np.inf])
    columns = {
        "whole": rng.integers(-5, 50, rows),
        "wide": rng.permutation(odd),
        "narrow": odd.astype(np.float32),
        "flag": rng.random(rows) < 0.3,
        "word": np.array([f"w{each}" if each else "" for each in rng.integers(6, size=rows)], object),
        "name": np.array([f"n{each}" for each in rng.integers(3000, size=rows)], object),
    }
    table = pa.table({key: pa.array(each, mask=rng.random(rows) < 0.1) for key, each in columns.items()})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=300)
    return tg.read(tmp_path / "a.parquet")


def learnt(prep):
    return {
        (number, key, name): each.tolist()
        for number, step in enumerate(prep._steps)
        for key, arrays in step.state.items()
        for name, each in arrays.items()
    }


@pytest.mark.parametrize("records", [None, 333])
@pytest.mark.parametrize("name", STEPS)
def test_both_ways_agree(source, monkeypatch, name, records):
    pipeline, side = tg.Pipeline(*STEPS[name]), source.split([0.7, 0.3])[0]
    with monkeypatch.context() as patch:
        patch.delattr(fitting._Pass, "_add_computed")
        direct = learnt(pipeline.fit(side, records=records))
    monkeypatch.setattr(fitting._Pass, "_table", None)
    computed = learnt(pipeline.fit(side, records=records))
    assert direct and direct.keys() == computed.keys()
    for key, each in direct.items():
        assert each == (computed[key] if key[2] == "values" else pytest.approx(computed[key], rel=1e-9)), key


def test_a_filter_before_the_step_still_counts():
    steps = tg.Filter(tg.ByPredicate("x", lambda x: x < 5)), tg.Standardize("x")
    assert tg.Pipeline(*steps).fit(tg.read({"x": [1, 3, 100]})).statistics("x")["mean"] == 2


def test_too_many_strings_are_refused(source):
    limits = tg.Limits(distinct_values=100)
    assert "distinct_values" in refusal(lambda: tg.Pipeline(tg.Vocabulary("name")).fit(source, limits=limits))
