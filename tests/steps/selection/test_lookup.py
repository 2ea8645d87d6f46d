import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import SHARED, column, needs_shared, on_both_routes, plain, read_all, refusal

ITEMS = {
    "id": ["a", "b", "", None],
    "price": [1.5, None, 9.0, 7.0],
    "kind": ["x", "y", "z", "w"],
    "tags": [[1, 2], [], [3], [4]],
    "place": np.arange(8).reshape(4, 2),
}


def lookup(*columns, key="item", **options):
    return tg.Lookup(key, ITEMS, on="id", columns=columns or None, **options)


def test_a_miss_is_absent_and_so_is_an_absent_key():
    source = tg.read({"item": ["b", "a", "new", None, ""] * 2})
    found = on_both_routes(lambda: read_all(source, lookup(prefix="item_")))
    assert {
        key: each[:5] for key, each in found.items() if key.startswith("item_") and key != "item_mask"
    } == {
        "item_price": [0, 1.5, 0, 0, 9],
        "item_price_mask": [False, True, False, False, True],
        "item_kind": [b"y", b"x", b"", b"", b"z"],
        "item_kind_mask": [True, True, False, False, True],
        "item_tags": [[], [1, 2], [], [], [3]],
        "item_place": [[2, 3], [0, 1], [0, 0], [0, 0], [4, 5]],
        "item_place_mask": [True, True, False, False, True],
    }


def test_the_table_is_stored_with_the_steps(tmp_path):
    (path := tmp_path / "items.csv").write_text("item,size,name\n7,1.25,é\n8,,b\n")
    steps = tg.Lookup("item", path), tg.Fill("size", 0), tg.Vocabulary("name")
    tg.Pipeline(*steps).fit(tg.read({"item": np.array([7, 7, 8], np.int16)})).save(tmp_path / "saved")
    path.unlink()
    (loaded := tg.load(tmp_path / "saved")).export(tmp_path / "served")
    served = tf.saved_model.load(tmp_path / "served").signatures["serve_tensors"]
    found = plain(served(item=tf.constant([8, 7, 9], tf.int16)))
    assert (found["size"], found["name"]) == (
        [0, 1.25, 0],
        [2, 1, 0],
    ) and "<2 rows>" in loaded.explain()


@pytest.mark.parametrize("history", [[["a", "new", "b"], []], np.array([["a", "new", "b"], ["b", "b", "a"]])])
def test_one_unknown_item_leaves_the_others_in_their_places(history):
    source = tg.read({"item": history})
    steps = (
        lookup("price", "kind", "tags"),
        tg.Standardize("price", mean=0.5, stddev=1),
        tg.Fill(["price", "kind"], {"price": -1, "kind": "?"}),
    )
    found = read_all(source, *steps)
    assert [found[key][0] for key in ("price", "kind", "tags")] == [
        [1, -1, -1],
        [b"x", b"?", b"y"],
        [[1, 2], [], []],
    ]
    assert "?" in str(tg.Pipeline(*steps).compile(source.schema).preview(source))
    for name in "price", "kind":
        message = refusal(lambda name=name: read_all(source, lookup(name)))
        assert "row 0: `item` holds" in message and "new" in message and f'Fill("{name}", value)' in message


def test_a_fitted_fill_learns_from_the_items_that_are_known():
    source = tg.read({"item": [["a", "new", "", "b", ""]]})
    prep = tg.Pipeline(lookup("price"), tg.Fill("price", using="median")).fit(source)
    assert column(prep.dataset(source, batch_size=1), "price") == [[1.5, 9, 9, 9, 9]]


def test_times_in_two_units():
    days = [datetime.date(2024, 12, 25), datetime.date(2025, 1, 1)]
    noon = pa.array([datetime.datetime(2024, 12, 25, 12), datetime.datetime(2025, 1, 1)], pa.timestamp("s"))
    for own, theirs in (noon, days), (days, noon):
        assert read_all(tg.read({"day": own}), tg.Lookup("day", {"day": theirs, "n": [1, 2]}))["n"] == [0, 2]


def test_a_monitor_counts_the_misses(tmp_path):
    source = tg.read({"item": ["a", "new", None, "b", "b"]})
    with tg.Monitor(tmp_path) as monitor:
        list(
            tg.Pipeline(lookup("kind")).compile(source.schema).dataset(source, batch_size=9, monitor=monitor)
        )
        assert monitor._read_window()[1] == {"item/missed_fraction": 0.25}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda: [tg.Lookup("item", {"item": [1, 2], "x": [1, 2]})], "holds integers, so none would match"),
        (lambda: [tg.Lookup("n", {"n": ["1"], "x": [1]})], "holds strings, so none would match"),
        (
            lambda: [tg.Lookup("item", {"item": ["a", "b", "a"], "x": [1, 2, 3]})],
            "`a` is the `item` of 2 rows",
        ),
        (lambda: [tg.Lookup("item", ITEMS)], "pass on="),
        (lambda: [tg.Lookup("item", ITEMS, on="price")], "a key is one string or integer"),
        (lambda: [lookup("prize")], "Did you mean `price`"),
        (lambda: [lookup(), lookup()], "Pass a prefix="),
        (lambda: [tg.Lookup("item", {"item": ["a"]})], "no column but its key"),
        (lambda: [tg.Vocabulary("n"), tg.Lookup("n", {"n": [1], "x": [1]})], "already holds ids"),
        (
            lambda: [
                tg.Lookup(
                    "n", tg.read({"n": range(99), "x": range(99)}, limits=tg.Limits(side_table_bytes=999))
                )
            ],
            "side_table_bytes",
        ),
    ],
)
def test_mistakes(steps, words):
    assert words in refusal(lambda: tg.Pipeline(*steps()).fit(tg.read({"item": ["a"], "n": [1]})))


@needs_shared
def test_flights_and_airports_against_pandas():
    flights, airports = (SHARED / "tables" / each for each in ("flights-5k.json", "airports.csv"))
    source = tg.read(flights)
    prep = tg.Pipeline(tg.Lookup("origin", airports, on="iata"), tg.Vocabulary("state")).fit(source)
    wanted = pd.read_json(flights).merge(pd.read_csv(airports), "left", left_on="origin", right_on="iata")
    batches = prep.dataset(source, batch_size=999)
    np.testing.assert_allclose(column(batches, "latitude"), wanted["latitude"], rtol=1e-14)
    assert prep.invert("state", column(batches, "state")).tolist() == wanted["state"].tolist()
