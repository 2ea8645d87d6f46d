"""Ranks and common values in profiles, and the drift that they show."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import ROOT, SHARED, needs_shared, records_of
from tfgraph.cli.main import main
from tfgraph.columns.column import Column
from tfgraph.profiling.counts import Counts, as_lists, condensed, of_columns


def profile(values):
    return tg.profile({"x": values})


def alarms(a, b, **options):
    return {
        each.kind: each.detail for each in tg.compare(profile(a), profile(b), **options).changes if each.alarm
    }


def test_a_flag_and_a_few_values_are_exact():
    found = profile([1] * 90 + [0] * 10 + [None]).features["x"]
    assert [found.percentile(p) for p in (0, 10, 11, 50, 100)] == [0, 0, 1, 1, 1]
    assert (found.top, found.distinct) == ([(1, 90), (0, 10)], 2)


@needs_shared
def test_real_medians():
    assert tg.profile(SHARED / "data/adult").features["hours_per_week"].percentile(50) == 40
    source = tg.read(SHARED / "tables/taxi.parquet")
    longitudes = [each["pickup_longitude"] for each in records_of(source)]
    assert tg.profile(source).features["pickup_longitude"].percentile(50) == np.median(longitudes)


def test_many_values_are_close_and_saved_whole(tmp_path):
    rng = np.random.default_rng(0)
    numbers, words = (
        np.sort(1.7e9 + rng.lognormal(0, 2, 200_000)),
        rng.zipf(1.3, 200_000).astype(str).tolist(),
    )
    long = [b"\xff" * 300 + bytes([n % 3]) for n in range(200_000)]
    found = tg.profile({"x": numbers, "w": words, "long": long})
    x, w = found.features["x"], found.features["w"]
    for p in range(101):
        assert abs(np.searchsorted(numbers, x.percentile(p)) / 2000 - p) < 0.5
    assert w.top[:20] == Counter(words).most_common(20) and w.distinct == pytest.approx(
        len(set(words)), rel=0.1
    )
    assert found.features["long"].distinct == len(dict(found.features["long"].top)) == 3
    found.save(tmp_path / "saved")
    loaded = tg.Profile.load(tmp_path / "saved")
    assert loaded.features["w"].top == w.top and loaded.features["x"].percentile(37) == x.percentile(37)
    assert not tg.compare(found, loaded).changes


@pytest.mark.parametrize(
    ("a", "b", "kind", "named"),
    [
        (["DE"] * 2000, ["CN"] * 2000, "values", "came: `CN` 100.0%; went: `DE` 100.0%"),
        (
            [f"id{n}" for n in range(50)] * 160,
            [f"id{n}" for n in range(50, 100)] * 160,
            "values",
            "came: `id50`",
        ),
        (list(range(0, 100, 2)) * 160, list(range(1, 100, 2)) * 160, "values", "went: `0`"),
        ([10001, 10005] * 500, [10002, 10004] * 500, "values", "came: `10002`"),
        ([1] * 5000, [1] * 4600 + [None] * 400, "presence", "always present"),
        (["a", "b"] * 2500, ["a", "b"] * 2300 + ["c"] * 400, "new values", "came: `c`"),
        ([0.0] * 4600 + [2.5] * 400, [0.0] * 5000, "non-zero values", "8.0% -> none"),
        (
            [0] * 4900 + list(range(1, 101)),
            [0] * 4900 + list(range(501, 601)),
            "non-zero values",
            "50.5 -> 550.5",
        ),
    ],
    ids=range(8),
)
def test_drift_that_a_histogram_misses(a, b, kind, named):
    assert named in alarms(a, b)[kind]


def test_what_chance_explains_or_ids_bring_is_no_drift():
    assert not alarms([1] * 5000, [1] * 4997 + [None] * 3)
    assert not alarms(["a", "b"] * 2500, ["a", "b"] * 2500 + ["c"] * 3)
    assert not alarms([[1, 2]] * 2500, [[1, 2]] * 2500 + [[3] * 30])
    ids = [f"{n:08}" for n in range(10_000)]
    assert not alarms(ids[:5000], ids[5000:]) and list(alarms(ids, [each + "x" for each in ids])) == ["bytes"]


def test_thresholds_by_key_and_ignored_keys():
    a, b = (tg.profile({key: np.arange(5000) + shift for key in "xyz"}) for shift in (0, 1000))

    def drifted(**options):
        return {each.key for each in tg.compare(a, b, **options).changes if each.alarm}

    assert drifted() == {*"xyz"} and drifted(threshold={"x": 0.5}, ignore="z") == {"y"}
    with pytest.warns(UserWarning, match="neither side has `xx`"):
        drifted(ignore=["xx"])


def test_format_1_compares_with_format_2(tmp_path):
    old = tg.Profile.load(ROOT / "saved_models/profile-v1.json")
    assert (old.features["ids"].top, old.features["ids"].distinct, old.features["ids"].percentile(100)) == (
        [],
        None,
        6,
    )
    stored = profile(list(range(2000))).to_dict() | {"version": 1}
    for key in "ranks", "top", "top_shortfall", "distinct":
        del stored["features"]["x"][key]
    (tmp_path / "old").write_text(json.dumps(stored))
    assert not tg.compare(tmp_path / "old", profile(list(range(2000)))).drifted
    assert tg.compare(profile(list(range(900, 3000))), tmp_path / "old").drifted


@needs_shared
@pytest.mark.parametrize("name", ["data/adult", "tables/taxi.parquet"])
def test_random_halves_raise_no_alarm(name):
    source = tg.read(SHARED / name)
    records, features, found = records_of(source), as_lists(source), []
    columns = {}
    for key in features:
        lists = [[] if each.get(key) is None else np.ravel(each[key]).tolist() for each in records]
        ragged = tf.ragged.constant(lists, features[key].dtype)
        columns[key] = Column(ragged.values, (ragged.row_splits,))

    def profile_of(rows):
        # As `profile` does, without tracing a reader for each half.
        scan = Counts(features, None)
        ids = tf.constant(rows)
        scan.add(len(rows), of_columns({key: each.take(ids) for key, each in columns.items()}, ids)[1])
        return scan.result()

    whole, plain = profile_of(np.arange(len(records))), tg.profile(source)
    assert all(each.lengths == plain.features[key].lengths for key, each in whole.features.items())
    for seed in range(100):
        halves = np.array_split(np.random.default_rng(seed).permutation(len(records)), 2)
        found += [(seed, each) for each in tg.compare(*map(profile_of, halves)).changes if each.alarm]
    assert found == []


REAL_FILES = [
    path
    for path in sorted([*SHARED.glob("data/*"), *SHARED.glob("tables/*")])
    if path.suffix not in (".md", ".json") and path.name not in ("LICENSES", "elwc")
]


@needs_shared
@pytest.mark.filterwarnings("ignore:Leaving out")
@pytest.mark.parametrize("path", REAL_FILES, ids=lambda path: str(getattr(path, "name", "")))
def test_two_halves_of_any_real_file(path):
    # The WMT folder has one shard of a set.
    sides = tg.read(list(path.iterdir()) if path.name == "wmt" else path).split([0.5, 0.5])
    assert not all(each.count() for each in sides) or not tg.compare(*sides).drifted


def test_the_commands_show_the_worst_of_many_features_first(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, shift in ("a", 0), ("b", 1):
        columns = {f"f{n}": np.arange(300.0) + shift * n for n in range(100)}
        columns["f77"][0] = np.nan
        tg.profile(columns).save(name)

    def keys(line, status):
        assert main(line.split()) == status
        return list(dict.fromkeys(re.findall(r"\bf\d+", capsys.readouterr().out)))

    shown = keys("profile a", 0)
    assert shown[0] == "f77" and len(shown) == 40 and len(keys("profile a --all", 0)) == 100
    shown = keys("compare a b --ignore f99 --threshold f98=0.9", 1)
    assert shown[0] == "f97" and len(shown) == 30 and len(keys("compare a b --all", 1)) == 99


def test_a_new_sentinel_is_named_and_numbers_of_two_types_are_compared():
    incomes = np.random.default_rng(0).lognormal(10, 1, 50_000)
    marked = np.where(np.arange(50_000) < 4000, -999, incomes)
    assert "came: `-999`" in tg.compare(profile(incomes), profile(marked)).changes[0].detail
    assert list(alarms([1, 2] * 500, [1.0, 2.0] * 500)) == ["type"]
    assert set(alarms([1, 2] * 500, [5.0, 6.0] * 500)) >= {"type", "values"}


def quick_profile(values):
    """As `profile` gives it, without tracing a reader."""
    counts = Counts({"x": tg.Feature(values.dtype, (None,))}, None)
    counts.add(
        len(values),
        {"x": condensed(Column(tf.constant(values), (tf.range(len(values) + 1, dtype=tf.int64),)))},
    )
    return counts.result()


def quick_alarms(a, b):
    return [each.kind for each in tg.compare(quick_profile(a), quick_profile(b)).changes if each.alarm]


@pytest.mark.parametrize("size", [891, 300_000])
@pytest.mark.parametrize(
    ("planted", "kinds"),
    [
        ([-999] * 20, ["range"]),
        (np.arange(20) * 7 + 900, ["range"]),
        ([1e9], ["range"]),
        ([-1e9], ["range"]),
        ([np.inf, np.nan] * 10, ["non-finite"]),
        ([90] * 20, []),
        ([-999, np.nan], []),
    ],
    ids=range(7),
)
def test_a_few_values_far_outside_the_range(size, planted, kinds):
    ages, later = np.random.default_rng(0).uniform(0.4, 80, (2, size))
    later[: len(planted)] = planted
    assert quick_alarms(ages, later) == kinds


def test_far_values_are_named_also_from_a_saved_profile_and_far_from_zero(tmp_path):
    times = 1_700_000_000 + np.arange(891)
    profile(times).save(tmp_path / "saved")
    later = np.where(np.arange(891) % 40, times, times + 86_400)
    change = tg.compare(tmp_path / "saved", profile(later)).changes[0]
    assert (change.kind, change.alarm) == ("range", True) and change.detail.startswith(
        "23 far outside 1.7e+09"
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 3, 891),
        lambda rng: rng.standard_cauchy(891),
        lambda rng: rng.zipf(2, 891),
        lambda rng: rng.exponential(1000, 891) * (rng.random(891) < 0.004),
        lambda rng: np.where(np.arange(891) < 4, 0, rng.normal(41.8, 0.05, 891)),
    ],
    ids=["lognormal", "cauchy", "zipf", "nearly all zero", "a few sentinels"],
)
def test_heavy_tails_raise_no_alarm_in_random_halves(draw):
    for rng in map(np.random.default_rng, range(50)):
        assert quick_alarms(*np.array_split(rng.permutation(draw(rng)), 2)) == []
