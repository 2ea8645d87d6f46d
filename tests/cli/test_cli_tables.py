"""The commands, on tables and with saved schemas."""

import json
import re
from pathlib import Path

import pytest

import tfgraph as tg
from tests.support import records_of, rows, write
from tfgraph.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("name,age\n[red]Ada\x1b,36\nBo,\nCy,7\nDi,9\n")
    Path("a.jsonl").write_text('{"x": [1, 2], "odd": 1}\n{"x": [3], "odd": "b"}\n{"x": [], "odd": 2}\n')
    Path("pipeline.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline(tg.Select('x'), tg.Pad())\n")

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    return run


def test_inspect_shows_types_missing_values_and_rows(cli):
    shown = cli("inspect a.csv")
    assert "1 file (CSV)" in shown and "4 records" in shown
    assert re.search(r"age +int64 optional +3 +1 ", shown)
    assert re.search(r"name +\[red\]Ada\\x1b +Bo +Cy *\n", shown)


def test_inspect_shows_a_column_that_cannot_be_read(cli):
    shown = cli("inspect a.jsonl")
    assert "line 2: `odd` holds a string" in shown and "Warning" not in shown
    assert "Verified 1 file: 1 fault." in cli("inspect a.jsonl --verify", 1)


def test_the_reading_flags(cli):
    Path("b.out").write_bytes("Title\nn\tword\n1,5\tné\n?\tb\n".encode("cp1252"))
    assert "--format" in cli("inspect b.out", 2)
    cli(
        "convert b.out out --format csv --skip-rows 1 --delimiter tab --decimal , --missing ? --encoding cp1252"
    )
    assert records_of(tg.read("out")) == [{"n": 1.5, "word": "né"}, {"n": None, "word": "b"}]


def test_the_other_commands(cli):
    assert "3 records in 1 batch" in cli("run pipeline.py a.jsonl --shuffle 5")
    assert "serve_tensors" in cli("export pipeline.py a.jsonl served")
    cli("profile a.jsonl --out saved.json")
    Path("b.json").write_text(Path("a.jsonl").read_text())
    assert "No drift" in cli("compare saved.json b.json")
    assert json.loads(cli("profile a.csv --json"))["features"]["age"]["present"] == 3


def test_a_saved_schema_is_used_and_verified(cli):
    write("good", rows(1, 2))
    write("bad", rows(1, [2, 3], 4, b"x"))
    cli("inspect good --out schema.json")
    assert "no damage" in cli("inspect good --verify --schema schema.json")
    shown = cli("inspect bad --verify --schema schema.json", 1)
    assert (
        "record 1: `x` has 2 values" in shown
        and "record 3: `x` holds string" in shown
        and "2 faults" in shown
    )
    tg.Schema({"age": tg.Feature("int8")}).save("schema.json")
    assert "line 3: `age` is missing" in cli("inspect a.csv --verify --schema schema.json", 1)
    assert "Wrote 3 records" in cli("convert a.csv out --schema schema.json --skip-errors")
    assert "Cannot read `none.json`" in cli("profile a.csv --schema none.json", 2)
