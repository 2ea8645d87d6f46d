"""Excel files."""

import datetime
import sys
import zipfile

import openpyxl
import pandas as pd
import pytest

import tfgraph as tg
from tests.support import read_all, records_of, refusal

ROWS = [["name", "n", "x", "code"], ["Zoë", 1, 1.00000001, "007"], [None] * 4, ["Bo", "#DIV/0!", 2, 12]]
RECORDS = [
    {"name": "Zoë", "n": 1, "x": 1.00000001, "code": "007"},
    {"name": "Bo", "n": None, "x": 2, "code": "12"},
]


@pytest.fixture
def book(tmp_path):
    def book(name="a.xlsx", **sheets):
        made = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = made.create_sheet(title)
            for row in rows:
                sheet.append(row)
        made.save(tmp_path / name)
        return tmp_path / name

    return book


@pytest.mark.parametrize(
    "rows", [ROWS, [["A report"], [], *ROWS], [[], *([None, None, *each] for each in ROWS)]]
)
def test_a_sheet_reads_as_its_csv_would(book, rows):
    assert records_of(tg.read(book("A.XLSX", data=rows))) == RECORDS


def test_times_and_truth_values_keep_their_types(book):
    day = datetime.datetime(1970, 1, 2)
    path = book(data=[["day", "ok", "mixed"], [day, True, day], [None, False, "soon"]])
    source = tg.read(path)
    assert source.schema["day"] == tg.Feature("int64", optional=True, unit="us")
    assert records_of(source) == [
        {"day": 86_400 * 10**6, "ok": True, "mixed": "1970-01-02"},
        {"day": None, "ok": False, "mixed": "soon"},
    ]
    assert read_all(tg.read(path, schema={"day": tg.Feature("int64", optional=True, unit="D")}))["day"] == [
        1,
        0,
    ]


def test_what_pandas_writes(tmp_path):
    frame = pd.DataFrame({"a": [0.1, None], "b": ["x", "y"]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert [each["b"] for each in records_of(tg.read(tmp_path))] == ["x", "y"]


def test_several_sheets(book):
    path = book(first=ROWS, second=[["y"], [5]])
    assert "the sheets `first`, `second`. Choose one with sheet=" in refusal(lambda: tg.read(path))
    assert records_of(tg.read(path, sheet="second")) == records_of(tg.read(path, sheet=2)) == [{"y": 5}]
    assert "no sheet `third`" in refusal(lambda: tg.read(path, sheet="third"))


def test_options_and_faults(book):
    path = book(data=[[1, 2], [3, 4]])
    assert "row 1: `1`, `2` may be data" in refusal(lambda: tg.read(path))
    assert read_all(tg.read(path, names=["a", "b"], skip_rows=1)) == {"a": [3], "b": [4]}
    assert "cell B2: its formula was never computed" in refusal(
        lambda: tg.read(book(data=[["a", "b"], [1, "=A2+1"]]))
    )
    assert "row 4: it holds the sums" in refusal(
        lambda: tg.read(book(data=[["k", "n"], ["a", 1], ["b", 2], ["Total", 3]]))
    )
    assert "member_bytes" in refusal(lambda: tg.read(book(data=ROWS), limits=tg.Limits(member_bytes=8000)))
    with zipfile.ZipFile(path, "w") as other:
        other.writestr("a.txt", "a")
    assert "a.xlsx` as Excel" in refusal(lambda: tg.read(path))


def test_excel_s_lock_file_and_a_codebook_are_no_data(book, tmp_path):
    book(data=ROWS)
    (tmp_path / "~$a.xlsx").write_bytes(b"\x03Ada" + b" " * 50)
    assert records_of(tg.read(tmp_path)) == RECORDS
    (tmp_path / "b.csv").write_text("x\n1\n")
    with pytest.warns(UserWarning, match="Passing over .*a.xlsx"):
        assert records_of(tg.read(tmp_path)) == [{"x": 1}]


def test_without_the_extra(book, monkeypatch):
    path = book(data=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    monkeypatch.delitem(sys.modules, "tfgraph.sources.tables.delimited.excel", raising=False)
    assert "the extra `excel`" in refusal(lambda: tg.read(path))
