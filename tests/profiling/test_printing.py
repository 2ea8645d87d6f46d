"""What a profile says of each feature, and how that fits a terminal."""

import io
import re
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.cells import cell_len

import tfgraph as tg
from tests.support import ROOT, example, write
from tfgraph.cli.main import main
from tfgraph.profiling import notation, overview
from tfgraph.profiling.notation import Notation

RECORDS = 5000
FIRST_ID = 2**62 + 1
ODD_KEY = "[red]x[/red]\x1b[2J\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    n = np.arange(RECORDS)
    columns = {
        "id": FIRST_ID + n,
        "near": FIRST_ID + n % 5,
        "when": np.datetime64("2024-02-29T08:00:00.250", "ms") + (n % 2 * 1500).astype("m8[ms]"),
        "day": np.datetime64("1969-12-31") + n % 4 // 3,
        "took": (n % 3 * 90_000).astype("m8[s]"),
        "absent": pa.nulls(RECORDS, pa.float64()),
        "gap": pa.array(n % 2, mask=n == 0),
        "same": np.full(RECORDS, 7),
        "flag": n % 4 == 0,
        "lat": 40.7 + n % 3 * 1e-7,
        "ratio": np.where(n < 2, np.inf, 0.1),
        "kind": ["cash"] * 3998 + [""] * 1000 + ["a, b"] * 2,
        "name": [f"n{each % 4000:04}" for each in n],
        "essay": ["word " * 100] * RECORDS,
        "blob": [b"\xff\x00" if each % 4 else b"\xff\xd8" * 200 for each in n],
        ODD_KEY: ["[bold]\x1b[2J\n" if each % 4 else "東京" * 30 for each in n],
        "a_long_name_" * 6: n % 2,
        "tags": [[1] * (each % 4) for each in n],
    }
    pq.write_table(pa.table(columns), path := tmp_path_factory.mktemp("profiled") / "table.parquet")
    return path


@pytest.fixture(scope="module")
def found(path):
    return tg.profile(path)


@pytest.fixture(scope="module")
def rows(found):
    return {key: overview.row(key, each, RECORDS, 10) for key, each in found.features.items()}


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("near", f"int64|100%|{FIRST_ID} to {FIRST_ID + 4}|{FIRST_ID + 2}||5"),
        ("day", "date|100%|1969-12-31 to 1970-01-01|1969-12-31|1969-12-31|2"),
        ("took", "time (s)|100%|00:00:00 to 2d 02:00:00|1d 01:00:00|1d 00:59:42|3"),
        ("absent", "float64|0%|no values|||"),
        ("gap", "int64|>99.9%|0 to 1|1|0.5001|2"),
        ("same", "int64|100%|7|||1"),
        ("flag", "bool|100%|false to true|false|0.25|2"),
        ("lat", "float64|100%|40.7 to 40.7000002|40.7000001|40.7000001|3"),
        ("kind", "string|100%|0 to 4 bytes|4 bytes|3.2|3"),
        ("tags", "int64[?]|75.0%|1|||1"),
    ],
)
def test_a_row(rows, key, expected):
    row = rows[key]
    assert "|".join([row.type, row.present, row.range, row.median, row.mean, row.distinct]) == expected


def test_the_commonest_values(rows):
    assert rows["kind"].commonest == (("cash", "80%"), ('""', "20%"), ('"a, b"', "2x"))
    assert rows["when"].commonest == (("2024-02-29 08:00:00.250", "50%"), ("2024-02-29 08:00:01.750", "50%"))
    assert rows["blob"].commonest == ((r"b'\xff\x00'", "75%"), ("<binary>", "25%"))
    assert rows["essay"].commonest == (("word " * 40 + "...", "100%"),)
    assert (rows["ratio"].commonest, rows["ratio"].non_finite) == ((("0.1", "100%"),), "2 NaN or inf")
    assert rows["name"].commonest[0] == ("n0000", "2x")


def test_ids_have_no_commonest_value(rows, monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    row = rows["id"]
    assert (row.range, row.commonest) == (f"{FIRST_ID} to {FIRST_ID + RECORDS - 1}", ())
    assert row.remark == "few or no repeats" and re.fullmatch(r"~(4,[6-9]|5,0)00", row.distinct)
    assert "no repeats, e.g. b" in str(tg.profile({"name": ["a", "b", "c"]}))


def test_the_histograms(rows):
    assert rows["near"].histogram.series == [[1000] * 5]
    assert rows["kind"].histogram == ([[3998, 1000, 2]], "the 3 commonest values")
    assert rows["day"].histogram == ([[3750, 1250]], "1969-12-31 to 1970-01-01")
    assert not rows["same"].histogram.series


@pytest.mark.parametrize(
    ("dtype", "unit", "low", "high", "expected"),
    [
        ("int64", "s", 1709164800, 1709164800 + 3601, "2024-02-29 to 2024-02-29 01:00:01"),
        ("int64", "s", 1709164801, 1735689599, "2024-02-29 to 2024-12-31"),
        ("int64", "ns", 1709164800 * 10**9 + 1, 1709164800 * 10**9 + 1, "2024-02-29 00:00:00.000000001"),
        ("float64", "s", 1709164800.1, 1709164800.1, "2024-02-29 00:00:00.100"),
        ("int64", "ms", -1500, 20, "-00:00:01.500 to 00:00:00.020"),
        ("int64", "s", 0, 2**63 - 1, f"1970-01-01 to {2**63 - 1} s"),
        ("float64", None, -1.7e308, 1.7e308, "-1.7e+308 to 1.7e+308"),
        ("float64", None, 5e-324, 17031010100.0, "4.94066e-324 to 17031010100"),
        ("float32", None, float(np.float32(0.1)), 1234567.25, "0.1 to 1234567"),
    ],
)
def test_a_range(dtype, unit, low, high, expected):
    assert Notation(dtype, unit, low, high).span(low, high) == expected


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [notation.share(part, 1000) for part in (0, 1, 994, 1000)] == ["0%", "<1%", ">99%", "100%"]


@pytest.mark.parametrize("width", [60, 80, 120, 160, 240])
def test_it_fits_and_loses_no_digit(found, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    text = str(found)
    assert all(cell_len(line) <= width and line.isprintable() for line in text.split("\n"))
    assert "2024-02-29" in text and "cash (80%)" in text and r"b'\xff\x00' (75%)" in text
    assert width < 80 or {str(FIRST_ID), str(FIRST_ID + RECORDS - 1)} <= set(text.split())


def test_the_command_prints_the_same_and_only_lists_have_lengths(path, found, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "120")
    found.save(tmp_path / "saved")
    for each in path, tmp_path / "saved":
        assert main(["profile", str(each)]) == 0
        assert capsys.readouterr().out == f"{found}\n"
    table, lengths, advice = re.split(r"\nLengths\n|\nAdvice for ", str(found))
    assert r"[red]x[/red]\x1b[2J\n" in table and r"[bold]\x1b[2J\n" in table
    assert [line.split()[:6] for line in lengths.splitlines()[2:]] == [["tags", "0", "1", "3", "3", "3"]]
    assert advice.startswith("tags\n")


def test_the_manual_s_example_and_its_two_lines_at_80_columns(monkeypatch):
    manual, names = (ROOT / "docs/monitoring.md").read_text(), {"tg": tg}
    exec(re.search(r"import datetime\n.*?tg.profile\(trips\)", manual, re.DOTALL)[0], names)
    monkeypatch.setenv("COLUMNS", "120")
    assert f"```text\n{names['trips_profile']}\n```" in manual
    monkeypatch.setenv("COLUMNS", "80")
    assert str(names["trips_profile"]).splitlines()[6:8] == [
        "fare     float64    75.0%  █        ▄  6.5 to 41.25",
        "         median 6.5, 2 distinct: 6.5 (67%), 41.25 (33%)",
    ]


def test_an_output_without_blocks_gets_ascii(found, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    text = str(tg.Profile(RECORDS, {"near": found.features["near"]}))
    assert text.isascii() and "@@@@@" in text


def test_records_of_lists_and_no_records(tmp_path):
    records = [example(ids=[3] * size, pair=[0.5, 1.5]) for size in (1, 2, 2, 9)]
    text = str(tg.profile(source := tg.read(write(tmp_path / "a", records))))
    assert re.search(r"ids +int64\[\?\] +100% ", text) and re.search(r"pair +float32\[2\] ", text)
    assert re.search(r"\nids +1 +2 +9 +9 +9 ", text) and "tg.Pad('ids', tg.FixedLength(9))," in text
    empty = str(tg.profile(tg.read(write(tmp_path / "b", []), schema=source.schema)))
    assert empty.startswith("Profile of 0 records and 2 features") and empty.count("no values") == 2


def test_of_many_features_it_says_which_it_leaves_out(found):
    features = {f"k{n}": found.features["gap" if n == 400 else "flag"] for n in range(500)}
    text = str(tg.Profile(RECORDS, features))
    assert re.findall(r"^k(\d+)", text, re.MULTILINE) == ["400", *map(str, range(39))]
    assert text.endswith("save_html(path) shows the other 460 features.")


@pytest.mark.parametrize("version", [1, 2])
def test_a_profile_of_an_earlier_release(version):
    text = str(tg.Profile.load(ROOT / f"saved_models/profile-v{version}.json"))
    assert re.search(r"ids +int64\[\?\] +100% .*0 to 6", text) and re.search(r"\nids +1 +2 +7 +7 +7 ", text)
