"""JSON arrays, and other JSON that is not an object on each line."""

import json

import pandas as pd
import pytest

import tfgraph as tg
from tests.support import read_all, records_of, refusal
from tfgraph.sources.tables import text

ROWS = [{"n": n, "t": f'é ]}}, "{n}"\n', "x": None if n == 3 else n / 2} for n in range(40)]


@pytest.mark.parametrize("chunk", [16, 2**20])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        "\ufeff\n " + json.dumps(ROWS, indent=2, ensure_ascii=False).replace("\n ", "\r\n "),
        "\n".join(json.dumps(each, indent=1) for each in ROWS),
        json.dumps(ROWS[:7]) + "\n" + json.dumps(ROWS[7:]),
        *(
            pd.DataFrame(ROWS).to_json(orient=each, indent=len(each) % 2)
            for each in ("records", "columns", "index", "split")
        ),
        pd.DataFrame(ROWS).to_json(orient="table", index=False),
    ],
    ids=range(9),
)
def test_it_reads_as_lines_would(read, monkeypatch, content, chunk):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk)
    assert records_of(read(content, "a.json")) == ROWS


def test_an_array_may_be_longer_than_a_row(read):
    limits = tg.Limits(line_bytes=200)
    assert read(json.dumps(ROWS), "a.json", limits=limits).count() == 40
    assert "line_bytes" in refusal(lambda: read(json.dumps([{"t": "a" * 1000}]), "a.json", limits=limits))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"x": 1},\n{"x": 2}', "line 2: it is not JSON (The array is never closed)"),
        ('[{"x": 1},\n{"x": 2}\n{"x": 3}]', "line 3: it is not JSON (Expecting ','"),
        ('[{"x": 1},\n{"x": \n2,}]', "line 3: it is not JSON"),
        ('[{"x": 1},\n[2]]', "line 2, item 1: it holds a list, but a record is an object"),
        ("[]", "has no columns"),
    ],
)
def test_faults_are_named(read, content, message):
    assert message in refusal(lambda: read(content, "a.json"))


def test_one_object_may_be_a_record_or_hold_a_table(read, tmp_path):
    content = json.dumps({"version": 1, "rows": [{"x": 1}, {"x": 2}]})
    assert "json.load(file)['rows']" in refusal(lambda: read(content, "a.json"))
    record = {"version": 1, "rows.x": [1, 2]}
    assert records_of(read(content, "a.json", format="jsonl")) == [record]
    assert records_of(read('{"version": 2}', "b.json")) == [{"version": 2}]
    assert records_of(tg.read(tmp_path))[0] == record


def test_strings_beside_other_values_are_all_text(read):
    values = ["a", [{"type": "text", "text": "é"}], 1776, "b", None]
    source = read("\n".join(json.dumps({"m": [{"c": each}]}) for each in values), "a.jsonl")
    assert [each["m.c"] for each in records_of(source)] == [
        ["a"],
        ['[{"type": "text", "text": "é"}]'],
        ["1776"],
        ["b"],
        [None],
    ]


def test_an_empty_list_in_one_file_and_objects_in_another(read, tmp_path):
    read('{"l": [], "o": null}', "0.jsonl"), read('{"l": [{"id": 1}], "o": {"a": 2}}', "1.jsonl")
    assert read_all(tg.read(tmp_path)) == {"l.id": [[], [1]], "o.a": [0, 2], "o.a_mask": [False, True]}


@pytest.mark.parametrize(
    "text", ['{"2023": {"x": 1, "y": 2}, "2024": {"x": 3, "y": 4}}', '{"a": {"p": 1, "q": 2}}']
)
def test_objects_whose_keys_may_name_rows_or_columns(read, text):
    assert "pandas.read_json(path" in refusal(lambda: read(text, "a.json"))
