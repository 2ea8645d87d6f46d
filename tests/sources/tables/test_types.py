"""The types of CSV and JSON come from every row, and no digit is lost."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import read_all, records_of, refusal
from tfgraph.sources.tables import infer, text

FORMATS = ["a.csv", "a.jsonl", "a.json"]


def table_of(name, cells):
    """Each cell is written as it is given, and None is absent."""
    if name.endswith("csv"):
        return "n,x\n" + "".join(f"1,{(each or '').strip(chr(34))}\n" for each in cells)
    rows = [f'{{"n": 1, "x": {each or "null"}}}' for each in cells]
    return "\n".join(rows) if name.endswith("jsonl") else "[" + ",\n".join(rows) + "]"


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("late", "feature", "value"),
    [
        (None, "int64 optional", None),
        ("1.5", "float32", 1.5),
        ("-122.4194155", "float64", -122.4194155),
        (str(2**70), "string", str(2**70)),
    ],
)
def test_a_late_value_counts_as_if_it_came_first(read, monkeypatch, name, late, feature, value):
    monkeypatch.setattr(text, "CHUNK_BYTES", 2**12)
    for cells in ["1"] * 12_000 + [late], [late] + ["1"] * 12_000:
        source = read(table_of(name, cells), name)
        assert str(source.schema["x"]) == feature
        assert source.head(12_001)[cells.index(late)]["x"] == value


def test_a_late_code_and_a_late_key(read):
    assert read(table_of("a.csv", ["501"] * 12_000 + ["00501"])).head(12_001)[-2:] == [
        {"n": 1, "x": "501"},
        {"n": 1, "x": "00501"},
    ]
    source = read('{"n": 1}\n' * 12_000 + '{"n": 2, "new": {"a": true}}', "a.jsonl")
    assert source.head(12_001)[-2:] == [{"n": 1, "new.a": None}, {"n": 2, "new.a": True}]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["12.8", "0.1", "3", "1e-7", "16777216"], "float32"),
        (["0.12345679", "3.4028235e38"], "float32"),
        (["-122.4194155", "-122.4194170"], "float64"),
        (["1700000001.5"], "float64"),
        (["100100037.0", "1.0"], "float64"),
        (["16777217", "0.5"], "float64"),
        (["0.10000000149011612"], "float64"),
        (["1e39"], "float64"),
        (["1e-50"], "float64"),
        ([str(2**53 + 1), "0.5"], "string"),
    ],
)
def test_no_digit_is_lost(read, name, cells, dtype):
    source = read(table_of(name, cells), name)
    assert source.schema["x"] == tg.Feature(dtype)
    found = [each["x"] for each in records_of(source)]
    assert (
        found == cells
        if dtype == "string"
        else [float(str(np.dtype(dtype).type(each))) for each in found] == list(map(float, cells))
    )


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("7", "0.5", "float32"),
        ("16777217", "0.5", "float64"),
        ("0.5", "1.00000001", "float64"),
        ("7", '"w"', "string"),
    ],
)
def test_files_share_the_type_that_holds_all(read, tmp_path, suffix, first, second, expected):
    read(table_of(suffix, [first]), f"a.{suffix}"), read(table_of(suffix, [second]), f"b.{suffix}")
    source = tg.read(tmp_path)
    assert source.schema["x"] == tg.Feature(expected)
    assert [str(each["x"]).removesuffix(".0") for each in records_of(source)] == [first, second.strip('"')]


def test_codes_with_a_point(read):
    assert read_all(read("code\n38.11\n038.11\n")) == {"code": [b"38.11", b"038.11"]}
    assert read_all(read("code\n0.5\n-0.5\n-05\n0x1F\n"))["code"][2:] == [b"-05", b"0x1F"]


@pytest.mark.parametrize(("name", "line"), [("a.csv", 20_002), ("a.jsonl", 20_001)])
def test_beyond_a_sample_nothing_is_rounded(read, monkeypatch, name, line):
    content = table_of(name, ["1"] * 20_000 + ["1.5"])
    source = read(content, name, sample=100, on_error="skip")
    assert read_all(source, batch_size=4096)["x"] == [1] * 20_000 and source.skipped == 1
    monkeypatch.setattr(infer, "SAMPLE_BYTES", 1000)
    monkeypatch.setattr(text, "CHUNK_BYTES", 2**12)
    for options in {"sample": 100}, {}:
        message = refusal(lambda options=options: read_all(read(content, name, **options), batch_size=4096))
        assert f"line {line}: `x` holds" in message and "1.5" in message and "sample=None" in message
    assert read_all(read(content, name, sample=None), batch_size=4096)["x"][-2:] == [1, 1.5]


@pytest.mark.parametrize(("name", "line"), [("a.csv", 12_002), ("a.jsonl", 12_001)])
def test_a_late_fault_is_known_before_the_first_batch(read, name, line):
    content = table_of(name, ["1"] * 12_000 + ['"oops"'])
    source = read(content, name)
    prep = tg.Pipeline().compile(source.schema)
    assert f"line {line}: `x` holds" in refusal(lambda: prep.dataset(source, batch_size=1))
    assert f"line {line + 1}: it " in refusal(lambda: read(content.rstrip() + "\n{,,\n", name))


def test_a_split_hashes_an_inferred_float64_as_float32(read):
    content = table_of("a.csv", [f"{each / 7:.9f}" for each in range(200)])
    narrow = {"x": tg.Feature("float32")}
    sides = [
        source.split([0.5, 0.5], by="x")[0]
        for source in (read(content), read(content, "b.csv", schema=narrow))
    ]
    assert [side.schema["x"].dtype for side in sides] == [tf.float64, tf.float32]
    wide, expected = (np.float32(read_all(side)["x"]).tolist() for side in sides)
    assert wide == expected and 50 < len(wide) < 150


def test_an_export_takes_a_float64_from_a_float_list(read, tmp_path):
    source = read(table_of("a.csv", ["1.00000001", None, "3"]))
    prep = tg.Pipeline(tg.Select("x"), tg.Fill("x", 2), tg.Standardize("x")).fit(source)
    prep.export(tmp_path / "model")
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.append(3)
    records = tf.constant([example.SerializeToString(), b""])
    answer = tf.saved_model.load(tmp_path / "model").signatures["serving_default"](records)
    for found in answer, prep(records), prep({"x": tf.constant([3.0, 2.0])}):
        np.testing.assert_allclose(found["x"], [1.5**0.5, 0], atol=1e-6)


def test_steps_for_float32_still_take_such_a_file(read):
    prep = tg.Pipeline().compile({"x": tg.Feature("float32")})
    (batch,) = prep.dataset(read(table_of("a.csv", ["1.00000001"])), batch_size=1)
    assert batch["x"].dtype == tf.float32 and batch["x"].numpy().tolist() == [1]


def test_a_long_json_file_is_surveyed_as_a_short_one_is(read, monkeypatch):
    rows = [{"a": {"b": n, "c": [0.5]}, "t": [{"r": "u", "w": 1}], "z": None} for n in range(600)]
    rows[300]["a"]["c"], rows[400]["a"], rows[500]["t"], rows[550]["z"] = (
        [1.00000001],
        None,
        [{"r": "v"}],
        True,
    )
    content = "\n".join(map(json.dumps, rows))
    whole = read(content, "a.jsonl")
    monkeypatch.setattr(text, "CHUNK_BYTES", 2**9)
    for source in whole, read(content, "a.jsonl"):
        assert {key: str(each) for key, each in source.schema.items()} == {
            "a.b": "int64 optional",
            "a.c": "float64[?] optional",
            "t.r": "string[?]",
            "t.w": "int64[?]",
            "z": "bool optional",
        }
        assert "line 501: `t.w` has a null inside a list" in refusal(lambda source=source: read_all(source))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("cells", [["123456790.0", "1700000100.0"], ["987650000", "0.5"]])
def test_a_whole_number_is_never_rounded(read, name, cells):
    lines = ["x", *cells] if name == "a.csv" else [f'{{"x": {each}}}' for each in cells]
    assert [each["x"] for each in records_of(read("\n".join(lines), name))] == list(map(float, cells))


@pytest.mark.parametrize("cells", [["8,20", "8,2", *"5" * 30, "1,2,3"], ["+4915112345678", "+14155550123"]])
def test_lists_of_ids_and_telephone_numbers_stay_text(read, cells):
    source = read("n\tx\n" + "".join(f"{n}\t{each}\n" for n, each in enumerate(cells)), "a.tsv")
    assert [each["x"] for each in records_of(source)] == cells
