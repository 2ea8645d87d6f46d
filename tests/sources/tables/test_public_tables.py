"""Real files, against what pandas and `json` make of them."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.support import SHARED, needs_shared, read_all, records_of, refusal

pytestmark = needs_shared
TABLES = SHARED / "tables"


@pytest.mark.parametrize(
    "name",
    ["airports.csv", "banking77.csv", "newspapers.csv", "weather.csv", "flights-5k.json", "taxi.parquet"],
)
def test_a_flat_table(name):
    path = TABLES / name
    if path.suffix == ".csv":
        # Among words, NA is a word, as for a state or a city.
        frame = pd.read_csv(
            path, thousands=",", float_precision="round_trip", keep_default_na=False, na_values=[""]
        )
    else:
        frame = (
            pd.DataFrame(json.loads(path.read_text())) if path.suffix == ".json" else pd.read_parquet(path)
        )
    source = tg.read(path)
    records = records_of(source)
    assert set(source.schema) == set(frame.columns)
    for key, feature in source.schema.items():
        found = [each[key] for each in records]
        if feature.dtype.name == "float32":
            # Its shortest decimal must be the very number in the file.
            found = [each and float(str(np.float32(each))) for each in found]
        assert found == [None if pd.isna(each) else each for each in frame[key]], key


def test_lists_with_nulls():
    path = TABLES / "list_columns.parquet"
    assert records_of(tg.read(path)) == pq.read_table(path).to_pylist()
    for key, row in ("int64_list", 1), ("utf8_list", 2):
        message = refusal(lambda key=key: read_all(tg.read(path), tg.Select(key)))
        assert f"row {row}: `{key}` has a null inside a list" in message
    found = read_all(tg.read(path, on_error="skip"), tg.Select("utf8_list"))
    assert found == {"utf8_list": [[b"abc", b"efg", b"hij"], []]}


def test_chats_whose_turns_differ():
    def plucked(value, names, found):
        """Where `found` is text, the value may be given as its JSON."""
        if isinstance(found, str) and not names and not isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, list):
            return [plucked(each, names, own) for each, own in zip(value, found, strict=True)]
        if names and value is not None:
            return plucked(value.get(names[0]), names[1:], found)
        # Inside a list, a null list is an empty one.
        return [] if value is None and found == [] else value

    chats = [json.loads(each) for each in (TABLES / "chats.jsonl").read_text().splitlines()]
    source = tg.read(TABLES / "chats.jsonl")
    records = records_of(source)
    assert set(records[0]) == set(source.schema) >= {"messages.role", "messages.content"}
    for record, chat in zip(records, chats, strict=True):
        for key, found in record.items():
            assert found == plucked(chat, key.split("."), found), key
