"""Real public files, read with no schema."""

import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import SHARED, needs_shared, read_all, records_of, refusal, shared_json
from tfgraph.profiling.hints import hints

pytestmark = needs_shared
FACTS = {name: facts for name, facts in shared_json("data/facts.json").items() if not name.startswith("elwc")}


def real_values(batches, key):
    parts = []
    for batch in batches:
        tensor = batch[key]
        if isinstance(tensor, tf.RaggedTensor):
            parts.append(tensor.flat_values.numpy().ravel())
        else:
            parts.append(
                tensor.numpy()[batch[f"{key}_mask"].numpy() if f"{key}_mask" in batch else ...].ravel()
            )
    return np.concatenate(parts)


@pytest.mark.parametrize("name", FACTS)
def test_facts(name):
    source, facts = tg.read(SHARED / "data" / name), FACTS[name]
    stored = facts["features"] | facts.get("feature_lists", {})
    assert set(source.schema) - {"__key__"} == set(stored)
    assert eval(repr(source.schema), vars(tg) | {"Schema": tg.Schema, "Feature": tg.Feature}) == source.schema
    batches = list(tg.Pipeline().compile(source.schema).dataset(source, batch_size=500))
    assert sum(batch[next(iter(stored))].shape[0] for batch in batches) == facts["records"]
    for key, fact in stored.items():
        values = real_values(batches, key)
        assert len(values) == fact["value_count"]["total"]
        if fact["kind"] == "bytes":
            assert sum(map(len, values)) == fact.get("gunzipped", fact)["byte_length"]["total"]
        else:
            assert np.nansum(values, dtype=np.float64) == pytest.approx(fact["sum"])


@pytest.mark.parametrize(
    ("name", "key"),
    [(name, key) for name in FACTS for key, fact in FACTS[name]["features"].items() if "decoded" in fact],
)
def test_the_suggested_decode_gives_the_facts(name, key):
    source = tg.read(SHARED / "data" / name)
    prep = tg.Pipeline(tg.Select(key), eval(hints(source)[key].step), tg.Pad()).compile(source.schema)
    found = real_values(prep.dataset(source, batch_size=16), key).sum(dtype=np.float64)
    assert found == pytest.approx(FACTS[name]["features"][key]["decoded"]["sum"], rel=1e-5)


def test_images_of_mixed_sizes():
    source = tg.read(SHARED / "data/images")
    prep = tg.Pipeline(tg.Decode("image_raw", "image"), tg.Pad()).compile(source.schema)
    (batch,) = prep.dataset(source, batch_size=7)
    assert (
        batch["image_raw_mask"].numpy().sum(axis=(1, 2)).tolist()
        == (batch["height"] * batch["width"]).numpy().tolist()
    )


@pytest.mark.parametrize(
    "options", [{}, {"on_error": "skip"}, {"schema": {"x": tg.Feature("int64", (None,))}}]
)
def test_another_proto_is_refused(options):
    with pytest.raises(tg.DataError, match="train_elwc.*not a tf.train.Example"):
        tg.read(SHARED / "data/elwc", **options)


def test_packing_fills_the_rows():
    source = tg.read(list((SHARED / "data/wmt").iterdir()))
    prep = tg.Pipeline(tg.Select("inputs"), tg.Truncate("inputs", 256), tg.Pack("inputs", 256)).compile(
        source.schema
    )
    assert (
        np.concatenate([batch["inputs_mask"] for batch in prep.dataset(source, batch_size=64)]).mean() > 0.993
    )


def test_taxi_trips():
    path = SHARED / "tables/taxi.parquet"
    assert records_of(tg.read(path)) == pq.read_table(path).to_pylist()


def test_banking_queries():
    with open(SHARED / "tables/banking77.csv", newline="", encoding="utf-8") as file:
        assert records_of(tg.read(file.name)) == list(csv.DictReader(file))


def test_nulls_inside_lists():
    path = SHARED / "tables/list_columns.parquet"
    for key, row in ("int64_list", 1), ("utf8_list", 2):
        message = refusal(lambda key=key: read_all(tg.read(path), tg.Select(key)))
        assert f"row {row}: `{key}` has a null inside a list" in message
    found = read_all(tg.read(path, on_error="skip"), tg.Select("utf8_list"))
    assert found == {"utf8_list": [[b"abc", b"efg", b"hij"], []]}


def test_chats():
    def plucked(value, names):
        if isinstance(value, list):
            return [plucked(each, names) for each in value]
        return plucked(value.get(names[0]), names[1:]) if names and value is not None else value

    path = SHARED / "tables/chats.jsonl"
    source, chats = tg.read(path), list(map(json.loads, path.read_text().splitlines()))
    with pytest.warns(UserWarning, match="Leaving out .*`messages.content`"):
        found = records_of(source)
    assert len(found[0]) == 9
    assert found == [{key: plucked(each, key.split(".")) for key in found[0]} for each in chats]
    message = refusal(lambda: read_all(source, tg.Select("messages.content")))
    assert "line 13: `messages.content` holds a list where other rows have a string" in message
