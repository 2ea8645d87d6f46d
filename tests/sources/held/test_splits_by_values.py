"""`split` with `stratify` or `order`."""

import datetime
import pickle
import random
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.sources.held.forms import FORMS, as_parquet, as_records, numbers
from tests.support import SHARED, needs_shared, read_all, refusal
from tfgraph.order.order import ONLY_EPOCH
from tfgraph.sources import blocks
from tfgraph.sources.held import dates


def sides_of(values, *fractions, **options):
    source = tg.read({"t": values, "n": range(len(values))})
    return list(map(numbers, source.split(*fractions, order="t", **options)))


def random_rows(seed, count=120):
    rng = random.Random(seed)
    return [
        {"n": n, "t": rng.randrange(40), "g": rng.choice(["a"] * 9 + ["b"] * 4 + ["c", None, f"rare {n}"])}
        for n in range(count)
    ]


@pytest.mark.parametrize("form", FORMS)
def test_against_plain_python(form, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 32)
    rows = random_rows(form)
    source, ordered = FORMS[form](tmp_path, rows), sorted(each["t"] for each in rows)

    def between(*edges):
        sides = [sum(each["t"] >= edge for edge in edges) for each in rows]
        return [[n for n, own in enumerate(sides) if own == side] for side in range(len(edges) + 1)]

    assert list(map(numbers, source.split([0.6, 0.3, 0.1], order="t"))) == between(ordered[72], ordered[108])
    assert list(map(numbers, source.split(order="t", at=[10, 30.5]))) == between(10, 30.5)
    groups = [[each for each in rows if each["g"] == g] for g in {each["g"] for each in rows}]
    last = {
        each["n"] for own in groups if len(own) > 2 for each in sorted(own, key=lambda row: row["t"])[-2:]
    }
    found = list(map(numbers, source.split(order="t", last=2, within="g")))
    assert found == [sorted(set(range(120)) - last), sorted(last)]
    found = list(map(numbers, source.split(shares := [0.5, 0.3, 0.2], stratify="g")))
    assert sorted(np.concatenate(found)) == list(range(120))
    for side, share in zip(found, shares, strict=True):
        counts = Counter(rows[n]["g"] for n in side)
        assert all(abs(counts[own[0]["g"]] - share * len(own)) < 1 for own in groups)


def test_strata_draw_from_the_seed_and_rare_values_reach_every_side():
    source = tg.read({"n": range(2000), "g": [0, 1] * 1000, "h": [0.0, -0.0, None, np.nan] * 500})
    first, again, other = (
        numbers(source.split([0.8, 0.2], stratify="g", seed=each)[1]) for each in (1, 1, 2)
    )
    assert first == again and len(first) == 400 and 40 < len({*first} & {*other}) < 120
    assert source.split([0.8, 0.2], stratify="n")[1].count() == pytest.approx(400, rel=0.15)
    both = numbers(source.split([0.9, 0.1], stratify=["g", "h"])[1])
    assert Counter(n % 4 for n in both) == dict.fromkeys(range(4), 50)


def test_splits_of_sides(tmp_path):
    source = as_records(tmp_path, [{"n": n, "g": n % 10} for n in range(200)])
    hashed = source.split([0.5, 0.5], by="g")[0]
    own = numbers(hashed)
    earlier = hashed.split(order="n", last=5)[0]
    assert numbers(earlier) == own[:-5]
    for by in None, "g":
        halves = earlier.split([0.5, 0.5], by=by, seed=1)
        found = list(map(numbers, halves))
        assert all(found) and sorted(found[0] + found[1]) == own[:-5]
        assert sorted(read_all(halves[0], shuffle=True)["n"]) == found[0]
    # Service workers ask in a graph.
    side = earlier.split([0.5, 0.5])[0]
    assert np.flatnonzero(side.holds({}, tf.range(300, dtype=tf.int64), {})).tolist() == numbers(side)


def test_a_mixture_is_stratified_by_its_tag():
    sources = [tg.read({"n": range(10)}), tg.read({"n": range(100, 140)})]
    valid = numbers(tg.mix(sources, tag="from").split([0.8, 0.2], stratify="from")[1])
    assert Counter(n < 100 for n in valid) == {True: 2, False: 8}
    assert numbers(tg.mix(sources).split(order="n", at=5)[0]) == [0, 1, 2, 3, 4]
    assert "on each source, and mix" in refusal(lambda: tg.mix(sources, [1, 1]).split(order="n", at=5))


def test_spellings_and_offsets_are_compared_as_instants():
    ascending = [
        "0001-01-01",
        "1969-12-31T23:59:59.5Z",
        "2001",
        "2001/01/01 01:10",
        "2001-01-01T09:00+05:30",
        "20010101T040000",
        "2001-01-01 00:00:00-0500",
        "2001.01.02",
        "2001-02",
        "20040229",
        "9999-12-31 23:59:59 UTC",
    ]
    found = sides_of(ascending[::-1], at=ascending[1:])
    assert found == [[n] for n in range(len(ascending))][::-1]
    fine = [f"2001-01-01T00:00:00.{each}" for each in ("000000002", "000000001", "1")]
    assert sides_of(fine, at=[fine[0], "2001-01-01 00:00:00,01"]) == [[1], [0], [2]]
    assert "Round the times" in refusal(lambda: sides_of([*fine, "9999-12-31"], [0.5, 0.5]))


def test_dates_against_numpy():
    times = np.random.default_rng(0).integers(-6 * 10**16, 2 * 10**17, 5000).astype("M8[us]")
    found = dates.instants(pa.array(times.astype(str).tolist(), pa.large_binary())[1:])
    assert found.is_date.all() and (found.microseconds == times.view(np.int64)[1:]).all()


@pytest.mark.parametrize(
    "text",
    ["1/2/2001", "01/02/2001", "2001-1-2", "2001-13-01", "2023-02-29", "2001-01-01 1:10", "010203", "", "x"],
)
def test_other_text_is_an_error(text):
    message = refusal(lambda: sides_of(["2001-01-01", text], [0.5, 0.5]))
    assert f"row 1: `t` holds {text!r}, which is no date with the year first" in message


@pytest.mark.parametrize(
    "values", [[1.0, np.nan, 3.0], [1, None, 3], ["2001", None, "2003"], ["2001", "soon", "2003"]]
)
def test_a_record_without_a_place_is_named_or_skipped(values):
    data = {"t": values, "n": range(3)}
    assert 'pass on_error="skip"' in refusal(lambda: tg.read(data).split([0.5, 0.5], order="t"))
    source = tg.read(data, on_error="skip")
    assert list(map(numbers, source.split([0.5, 0.5], order="t"))) == [[0], [2]] and source.skipped == 1


def test_skipping_does_not_hide_a_column_that_has_no_date():
    source = tg.read({"t": ["1/2/2001", "1/3/2001"]}, on_error="skip")
    assert "no date with the year first" in refusal(lambda: source.split([0.5, 0.5], order="t"))


@pytest.mark.parametrize("unit", ["D", "s", "ms", "us", "ns", "text"])
def test_each_form_of_an_edge(unit):
    days = np.arange("2024-02-28", "2024-03-02", dtype="M8[D]")
    days = days.astype(str).tolist() if unit == "text" else days.astype(f"M8[{unit}]")
    east = datetime.timezone(datetime.timedelta(hours=2))
    for edge in (
        "2024-02-29",
        datetime.date(2024, 2, 29),
        datetime.datetime(2024, 2, 28, 12),
        datetime.datetime(2024, 2, 29, 2, tzinfo=east),
        np.datetime64("2024-02-28T00:00:00.000000001"),
        pd.Timestamp("2024-02-28T00:00:00.000000001"),
    ):
        assert sides_of(days, at=[edge]) == [[0], [1, 2]], edge
    assert sides_of(days, at=np.array(["2024-03"], "M8[M]")) == [[0, 1], [2]]


def test_numbers_are_compared_exactly():
    assert sides_of(np.float32([0.6, 0.7, np.inf]), at=[0.7]) == [[0], [1, 2]]
    assert sides_of([2**62, 2**62 + 1], at=[2**62 + 1]) == [[0], [1]]
    assert sides_of(np.uint8([0, 255]), at=[-1, 0.5, 300]) == [[], [0], [1], []]
    assert sides_of(np.array([1, 2], "M8[s]"), at=2) == [[0], [1]]
    assert sides_of(np.array([1, 90], "m8[s]"), at=datetime.timedelta(minutes=1)) == [[0], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "It was given none"),
        ({"order": "t"}, "It was given `order`"),
        ({"fractions": [1], "order": "t", "by": "t"}, "`fractions`, `by`, `order`"),
        ({"fractions": [1], "order": "t", "at": [1]}, "or order= with at="),
        ({"fractions": [1], "order": "tt"}, "Did you mean `t`"),
        ({"fractions": [1], "order": "flag"}, "is a bool"),
        ({"fractions": [1], "stratify": "ids"}, "a feature with one value"),
        ({"fractions": [2], "stratify": "t"}, "add up to 2"),
        ({"order": "t", "at": [2, 1]}, "ascending"),
        ({"order": "t", "at": []}, "one or more"),
        ({"order": "t", "at": ["2001-01-01"]}, "as a finite number"),
        ({"order": "t", "at": [np.nan]}, "as a finite number"),
        ({"order": "day", "at": [2001]}, "as a datetime, or text"),
        ({"order": "day", "at": ["1/1/2001"]}, "as a datetime, or text"),
        ({"order": "day", "at": [np.datetime64("NaT", "s")]}, "as a datetime, or text"),
        ({"order": "t", "last": 0}, "at least 1"),
        ({"order": "t", "last": 1, "within": 3}, "a list of names"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(tg.SchemaError, match=message):
        tg.read({"t": [1], "day": ["2001"], "flag": [True], "ids": [[1, 2]]}).split(**options)


def test_an_empty_side_is_an_error_unless_its_fraction_is_0():
    source = tg.read({"t": [5, 5, 5]})
    assert "too few different values" in refusal(source.split([0.5, 0.5], order="t")[0].head)
    assert "Move the edges" in refusal(source.split(order="t", at=[9])[1].head)
    assert "more than last=3" in refusal(source.split(order="t", last=3)[1].head)
    first, whole, last = source.split([0, 1, 0], order="t")
    assert (first.head(), whole.count(), last.head()) == ([], 3, [])
    for options in (
        {"fractions": [1], "stratify": "t"},
        {"fractions": [1], "order": "t"},
        {"order": "t", "last": 1},
    ):
        assert first.split(**options)[0].count() == 0


@pytest.mark.parametrize("form", ["parquet", "csv", "records"])
def test_the_limit(form, tmp_path):
    rows = [{"t": n, "g": f"{n:0100}x", "large": "x" * 1000} for n in range(100)]
    source = FORMS[form](tmp_path, rows, limits=tg.Limits(held_bytes=8000))
    assert source.split([0.5, 0.5], order="t")[0].count() == 50
    message = refusal(lambda: source.split([0.5, 0.5], stratify="g"))
    assert "split holds `g` of every record" in message and "tg.Limits(held_bytes=...)" in message


def test_too_many_rows_are_refused_unread(tmp_path, monkeypatch):
    source = as_parquet(tmp_path, random_rows(0), limits=tg.Limits(held_bytes=1000))
    monkeypatch.setattr(type(source), "stream", None)
    assert "held_bytes" in refusal(lambda: source.split([0.5, 0.5], order="t"))


def test_sides_stay_tables_and_have_fingerprints_of_their_own(tmp_path):
    def sides(source):
        return [*source.split([0.5, 0.5], order="t"), *source.split([0.5, 0.5], stratify="g", seed=1)]

    first = sides(as_parquet(tmp_path, random_rows(0)))
    again = pickle.loads(pickle.dumps(sides(tg.read(first[0].files))))
    assert len({each.fingerprint() for each in first}) == 4
    assert [each.fingerprint() for each in first] == [each.fingerprint() for each in again]
    stream = first[0].stream(first[0].request(first[0].schema))
    assert stream.decoder.is_of_table and "t" in next(stream.blocks(ONLY_EPOCH)).columns


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"cache": True}])
def test_a_rewritten_file_is_an_error(tmp_path, options):
    source = as_records(tmp_path, [{"n": n} for n in range(9)])
    train = source.split([0.5, 0.5], order="n")[0]
    as_records(tmp_path, [{"n": n} for n in range(9, 0, -1)])
    assert "Call tg.read again" in refusal(lambda: read_all(train, **options))
    assert numbers(source)[0] == 9


@needs_shared
def test_flights():
    flights = tg.read(SHARED / "tables/flights-5k.json")
    train, valid = (
        read_all(each, batch_size=5000)["date"] for each in flights.split([0.8, 0.2], order="date")
    )
    assert max(train) < min(valid) and len(train) + len(valid) == 5000 and 1000 <= len(valid) < 1005
