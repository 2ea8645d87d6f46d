"""A null inside a list is NaN among floats, and otherwise needs a Fill."""

import json

import numpy as np
import pyarrow as pa
import pytest

import tfgraph as tg
from tests.sources.tables.test_tables import FORMS
from tests.support import plain, read_all, refusal

ROWS = [
    {"turns": [{"content": "hi", "loss": None, "w": 0.5, "calls": None}], "ids": [1, None]},
    {"turns": [{"content": None, "loss": True, "w": None, "calls": [7]}], "ids": [0]},
]
FILLS = tg.Fill("turns.content", "-"), tg.Fill("turns.loss", False), tg.Fill("ids", -1)


@pytest.fixture(params=[*FORMS, "jsonl"])
def source(request, tmp_path):
    if request.param != "jsonl":
        return tg.read(FORMS[request.param](tmp_path / "a", pa.Table.from_pylist(ROWS)))
    (tmp_path / "a.jsonl").write_text(
        "\n".join(json.dumps(each).replace('"loss": null, ', "") for each in ROWS)
    )
    return tg.read(tmp_path / "a.jsonl")


def test_a_fill_makes_the_list_usable(source):
    for options in {}, {"cache": True}:
        found = read_all(source, *FILLS, **options)
        np.testing.assert_array_equal(found.pop("turns.w"), [[0.5], [np.nan]])
        assert found == {
            "turns.content": [[b"hi"], [b"-"]],
            "turns.loss": [[False], [True]],
            "turns.calls": [[[]], [[7]]],
            "ids": [[1, -1], [0]],
        }
    assert tg.Pipeline(*FILLS, tg.Vocabulary("turns.content")).fit(source).vocabulary("turns.content") == [
        "-",
        "hi",
    ]
    assert read_all(tg.mix([source, source]), *FILLS)["ids"] == [[1, -1], [0]] * 2


def test_without_a_fill_first_it_is_an_error(source):
    for steps in (), (tg.Hash("ids", 5), tg.Fill("ids", 0)), (tg.Copy({"ids": "other"}), tg.Fill("other", 0)):
        assert '`ids` has a null inside a list, which no tensor can hold. Put Fill("ids"' in refusal(
            lambda steps=steps: read_all(source, tg.Select("ids"), *steps)
        )


@pytest.mark.filterwarnings("error::UserWarning")
def test_head_shows_them(source):
    first, second = source.head()
    assert (first["ids"], first["turns.loss"], second["turns.content"], second["ids"]) == (
        [1, None],
        [None],
        [None],
        [0],
    )


def test_a_call_takes_them_too():
    prep = tg.Pipeline(tg.Fill("ids", -1)).compile({"ids": tg.Feature("int64", (None,))})
    assert plain(prep({"ids": [[1, None], None]})["ids"]) == [[1, -1], []]


def test_another_fill_is_another_cache(source, tmp_path):
    for fill in 5, 6:
        steps = tg.Select("ids"), tg.Cache(), tg.Fill("ids", fill)
        assert read_all(source, *steps, cache=tmp_path / "cache")["ids"][0] == [1, fill]
