from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfgraph as tg
from tests.support import example, read_all, rows, write
from tfgraph.profiling.advice import best_edges


def test_a_profile_counts_records_unlike_the_sample(tmp_path):
    records = [example(x=1, s=b"ab"), example(x=[2, 3], s=b"abcd"), example(f=float("nan"), s=b"")]
    found = tg.profile(tg.read(write(tmp_path / "a", records), sample=1))
    assert (found.records, found.features["x"].lengths, found.features["x"].present) == (
        3,
        {0: 1, 1: 1, 2: 1},
        2,
    )
    assert found.features["x"].values.mean == found.features["s"].values.mean == 2
    assert tg.profile(tmp_path / "a").features["f"].values.non_finite == 1


@given(st.lists(st.integers(0, 30), min_size=1, max_size=12), st.integers(1, 4))
def test_bucket_edges_are_the_best(lengths, buckets):
    def cells(edges):
        return sum(min(edge for edge in edges if edge >= length) for length in lengths)

    top = max(*lengths, 1)
    choices = [
        [*each, top] for size in range(buckets) for each in combinations({max(n, 1) for n in lengths}, size)
    ]
    edges = best_edges(Counter(lengths), buckets)
    assert len(edges) <= buckets and cells(edges) == min(map(cells, choices))


def test_advice_can_be_pasted_and_is_true(tmp_path):
    lengths = np.random.default_rng(0).lognormal(3, 0.7, 2000).astype(int) + 1
    source = tg.read(write(tmp_path / "a", rows(*([1] * n for n in lengths))))
    advice = tg.profile(source).advice(buckets=3)["x"]
    assert [each.goal for each in advice] == ["keep 95%", "keep 99%", "keep 100%", "3 buckets", "pack"]
    assert [round(each.whole, 2) for each in advice[:3]] == [0.95, 0.99, 1]
    for each in advice:
        masks = read_all(source, *eval(f"[{each.steps}]"))["x_mask"]
        assert 1 - np.concatenate(masks).mean() == pytest.approx(
            each.padding, abs=0.01 if each.goal == "pack" else 1e-9
        )


def people(path, seed, count=1500, **changes):
    rng = np.random.default_rng(seed)
    makers = {
        "age": lambda: rng.normal(1000, 5),
        "ids": lambda: rng.integers(0, 5000, rng.poisson(8)).tolist(),
        "town": lambda: b"t%03d" % rng.zipf(1.5),
        "maybe": lambda: [1] * (rng.random() < 0.5),
    } | {key: lambda change=change: change(rng) for key, change in changes.items()}
    return write(path, [example({key: make() for key, make in makers.items()}) for _ in range(count)])


@pytest.mark.parametrize("count", [30, 1500])
def test_two_halves_raise_no_alarm(tmp_path, count):
    result = tg.compare(people(tmp_path / "a", 0, count), people(tmp_path / "b", 1, count))
    assert not result.drifted and all(each.distance < 0.5 for each in result.changes if each.key == "age")


def test_planted_shifts_do(tmp_path):
    tg.profile(people(tmp_path / "a", 0, gone=lambda _: 1, kind=lambda _: 1)).save(tmp_path / "a.json")
    changes = {
        "age": lambda rng: rng.normal(1010, 5),
        "ids": lambda rng: rng.integers(0, 5000, rng.poisson(11)).tolist(),
        "town": lambda rng: b"u%03d" % rng.zipf(1.5),
        "maybe": lambda rng: [1] * (rng.random() < 0.8),
        "new": lambda _: 1,
        "kind": lambda _: 0.5,
    }
    result = tg.compare(tmp_path / "a.json", people(tmp_path / "b", 1, **changes))
    # The worst of each feature.
    alarms = {each.key: each.kind for each in reversed(result.changes) if each.alarm}
    assert alarms == {
        "age": "values",
        "ids": "lengths",
        "town": "values",
        "maybe": "presence",
        "new": "added",
        "gone": "removed",
        "kind": "type",
    }
    assert result.changes[0].distance == 1 and not result.changes[-1].alarm


def test_saved_profiles(tmp_path):
    found = tg.profile(people(tmp_path / "a", 0, 50))
    found.save(tmp_path / "p")
    assert tg.compare(found, tmp_path / "p").changes == []
    loaded = tg.Profile.load(tmp_path / "p")
    assert {
        key: (each.lengths, each.hashes, each.values.build()) for key, each in loaded.features.items()
    } == {key: (each.lengths, each.hashes, each.values.build()) for key, each in found.features.items()}
    text = (tmp_path / "p").read_text()
    for broken, message in (
        (text[:-40], "not a whole"),
        (text.replace('"version": 2', '"version": 3'), "Upgrade"),
    ):
        (tmp_path / "p").write_text(broken)
        with pytest.raises(tg.DataError, match=message):
            tg.Profile.load(tmp_path / "p")


@pytest.mark.parametrize(
    "text",
    [
        '{"a":' * 100_000 + "1" + "}" * 100_000,
        '{"version": 1, "format": ' + "[" * 500 + "]" * 500 + "}",
        '{"format": "tfgraph-profile", "version": 1, "features": {}, "records": Infinity}',
    ],
    ids=["deep", "deep format", "infinite"],
)
def test_an_absurd_profile_is_a_short_error(tmp_path, text):
    (tmp_path / "p").write_text(text)
    with pytest.raises(tg.DataError, match="not a whole") as caught:
        tg.Profile.load(tmp_path / "p")
    assert len(str(caught.value)) < 500
