"""Headers, titles, quotes and the ways to write a number."""

import bz2
import csv
import io
import lzma
import random

import pyarrow as pa
import pytest

import tfgraph as tg
from tests.support import read_all, records_of, refusal
from tfgraph.sources.tables import text
from tfgraph.sources.tables.delimited import reader
from tfgraph.sources.tables.delimited.splitting import Splitter


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("a fine film\t1\ndull\t0\nso so\t1\n", ["a fine film", 1]),
        ("39, State-gov, 77516\n50, Private, 83311\n", [39, "State-gov", 77516]),
        ("ham\tSee you\nspam\tWin now\nham\tFine\n", ["ham", "See you"]),
        ("2024-01-01,rain\n2024-01-02,sun\n", ["2024-01-01", "rain"]),
        ("1,2\n3,4\n", [1, 2]),
        ("Ada,1990,2005,1800\nBo,1991,2006,1900\n", ["Ada", 1990, 2005, 1800]),
    ],
)
def test_a_first_row_of_data_is_never_taken_for_names(read, content, first):
    assert "header=False" in refusal(lambda: read(content))
    assert list(records_of(read(content, header=False))[0].values()) == first
    assert read(content, header=True).count() == content.count("\n") - 1


@pytest.mark.parametrize("names", ["1990,1991,1992,1993", "0,1,2,3", "land,2000,2005,2010", "0,1,2,label"])
def test_years_and_positions_are_names(read, names):
    assert list(read(f"{names}\n4,5,6,7\n8,9,10,11\n").schema) == names.split(",")


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "title", ["Sales\n", "Sales,,\n,,\n", "Sales by land\nMade in 2024\n\n", "# a, b, c, d\n"]
)
def test_a_title_above_a_wide_header(read, title, delimiter):
    content = (title + "land,n,x\nFR,1,2.5\nDE,2,3.5\n").replace(",", delimiter)
    assert records_of(read(content)) == [{"land": "FR", "n": 1, "x": 2.5}, {"land": "DE", "n": 2, "x": 3.5}]


def test_a_title_that_may_be_a_header(read):
    assert "skip_rows=1" in refusal(lambda: read("Pets\nname,kind\nRex,dog\nTom,cat\n"))
    content = "id,,\n1,2,3\n4,5,6\n"
    assert "header=True" in refusal(lambda: read(content))
    assert list(read(content, header=True).schema) == ["id", "column_2", "column_3"]


@pytest.mark.parametrize("content", ["a,b,\nx,1\ny,2\n", "a,b\nx,1,\ny,2,\n"])
def test_a_delimiter_after_only_the_header_or_only_the_rows(read, content):
    assert read_all(read(content)) == {"a": [b"x", b"y"], "b": [1, 2]}


@pytest.mark.parametrize("rows", [["a; b", "c; d", "e; f"], ["a;b", "c", "d;e;f", "g"], ["a | b", "c"]])
def test_one_column_of_sentences(read, rows):
    assert [each["text"] for each in records_of(read("\n".join(["text", *rows])))] == rows


@pytest.mark.parametrize("start", ["PAR1", "BZh", "BZh9", "ARROW1"])
def test_a_header_that_starts_as_a_binary_format_does(read, start):
    assert records_of(read(f"{start},b\n1,2\n")) == [{start: 1, "b": 2}]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.dat", 'n::t\n1::"Hi": a, b\n2::c\n', {}),
        ("a.data", 'n,t\n1,"""Hi"": a, b"\n2,c\n', {}),
        ("a.dat", '  n   t\n  1 \t """Hi"": a, b" \n  2   c\n', {}),
        ("a.csv", 'n, t\n1, """Hi"": a, b"\n2, c\n', {}),
        ("a.csv", 'n,t\n1,"\\"Hi\\": a, b"\n2,c\n', {"escape": "\\"}),
        ("a.csv", 'n,t\n1,\\"Hi\\": a\\, b\n2,c\n', {"escape": "\\"}),
        ("a.csv", 'n<>t\n1<>"""Hi"": a, b"\n2<>c\n', {"delimiter": "<>"}),
        ("a.csv", 'n,t\r1,"""Hi"": a, b"\r2,c\r', {}),
        ("a.csv", 'n,t\r\r\n1,"""Hi"": a, b"\r\r\n2,c\r\r\n', {}),
    ],
)
def test_other_dialects(read, name, content, options):
    assert records_of(read(content, name, **options)) == [{"n": 1, "t": '"Hi": a, b'}, {"n": 2, "t": "c"}]


def test_columns_that_spaces_line_up(read):
    assert read_all(read(" 0.5  18   2\n11.25  0   3\n", "a.data", header=False))["column_1"] == [0.5, 11.25]
    assert read_all(read("a  b\n1  2\n", delimiter=r"\s+")) == {"a": [1], "b": [2]}


@pytest.mark.parametrize("before", [0, 30_000])
@pytest.mark.parametrize("delimiter", "\t,")
def test_a_quote_never_swallows_rows(read, before, delimiter):
    rows = ['0\t"He said', "1\tfine", '2\tit is 5"', "3\tend"]
    content = "\n".join(["n\tt", *["9\tplain"] * before, *rows, ""]).replace("\t", delimiter)
    assert f"line {before + 2}: a cell in quotes runs over 3 lines" in refusal(lambda: read(content))
    assert (read(content, quoted=False).count(), read(content, quoted=True).count()) == (
        before + 4,
        before + 2,
    )
    assert "quoted=False" in refusal(lambda: read(content.replace('5"', '5" long')))


def test_sentences_over_several_lines_are_no_such_rows(read):
    assert records_of(read('n,t\n1,"Hello\nworld, again"\n')) == [{"n": 1, "t": "Hello\nworld, again"}]


@pytest.mark.parametrize("cell", ['say "hi"', 'it is 5"', '"a", "b"', 'a",b', "C:\\\\"])
def test_spark_s_escapes(read, cell):
    written = cell.replace("\\", "\\\\").replace('"', '\\"')
    content = "n,t\n" + "0,plain\n" * 200 + f'1,"{written}"\n2,"x, y"\n3,C:\\data\n'
    if '"' in cell:
        assert 'escape="\\\\"' in refusal(lambda: read(content))
    assert [each["t"] for each in records_of(read(content, escape="\\"))[200:]] == [cell, "x, y", "C:\\data"]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ['"1,674,306"', '"198,037"', "5"], [1674306, 198037, 5]),
        (",", ['"12,345"', "5"], [12345, 5]),
        (",", ['"1,234.5"', '"12,34,567"'], [1234.5, 1234567]),
        (",", ["2.125", "987"], [2.125, 987]),
        ("\t", ["2.125", "987"], [2.125, 987]),
        (";", ["19,5", "3", "1.234,25"], [19.5, 3, 1234.25]),
        ("\t", ["19,5", "3"], [19.5, 3]),
        (";", ["1.674.306", "2.155"], [1674306, 2155]),
        (";", ["2.125", "0.5"], [2.125, 0.5]),
        (";", ["1'234.5", "1\u2019000"], [1234.5, 1000]),
        (";", ["1\u202f234,5", "2 000"], [1234.5, 2000]),
        (",", ["1", "?", "-", "#DIV/0!", " NA ", "+2"], [1, None, None, None, None, 2]),
    ],
)
def test_numbers_as_people_write_them(read, delimiter, cells, expected):
    source = read(f"k{delimiter}x\n" + "".join(f"a{delimiter}{each}\n" for each in cells))
    found = [each["x"] for each in records_of(source)]
    assert found == expected and source.schema["x"].dtype.is_floating == (float in map(type, expected))


@pytest.mark.parametrize(
    ("content", "mark", "other"),
    [
        ("k;x\na;2.125\nb;987\nc;13.500\n", ".", ","),
        ("k;x\na;2,125\nb;987\nc;13,500\n", ",", "."),
        ("k\tx\na\t2,125\nb\t987\nc\t13,500\n", ",", "."),
    ],
)
def test_a_mark_that_may_separate_thousands(read, content, mark, other):
    message = refusal(lambda: read(content))
    assert (
        "line 2: `x` holds" in message and f'decimal="{mark}"' in message and f'thousands="{mark}"' in message
    )
    assert read_all(read(content, decimal=mark))["x"] == [2.125, 987, 13.5]
    for options in {"thousands": mark}, {"decimal": other}:
        assert read_all(read(content, **options))["x"] == [2125, 987, 13500]
    assert read_all(read(content, schema={"x": tg.Feature("string")}))["x"][1] == b"987"


def test_other_columns_show_the_decimal_mark(read):
    assert read_all(read("x;y\n2,125;0,5\n"))["x"] == read_all(read("x;y\n2.125;0.5\n"))["x"] == [2.125]
    assert "thousands=" in refusal(lambda: read("x;y\n2.125;0,5\n"))


def test_a_doubtful_number_beyond_the_sample(read):
    source = read("k;x\n" + "a;1\n" * 9 + "a;2,5\na;2.125\n", sample=5, schema={"x": tg.Feature("float32")})
    assert "line 12: `x` holds `2.125`" in refusal(lambda: read_all(source))


def test_many_kinds_of_words_among_numbers_are_codes(read):
    cells = [*map(str, range(1000)), *(f"C{each}" for each in range(30))]
    assert [each["x"] for each in records_of(read("\n".join(["x", *cells])))] == cells


def test_a_lone_return_in_a_file_of_line_feeds(read):
    for name in "a.txt", "a.csv":
        rows = records_of(read("text\n" * (name == "a.csv") + "a\rb\nc\r\nd\n", name))
        assert [each["text"] for each in rows] == ["a\rb", "c", "d"]
    assert read("a\rb\rc", "a.txt").count() == 3


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        ("bz2", bz2.compress),
        ("XZ", lzma.compress),
    ],
)
def test_other_compressions(read, tmp_path, suffix, pack):
    head, rows = b"x\n", b"".join(b"%d\n" % each for each in range(50_000))
    read(pack(head) + pack(rows), f"a.csv.{suffix}"), read("x\n-1\n", "b.csv")
    assert read_all(tg.read(tmp_path), batch_size=4096)["x"] == [*range(50_000), -1]
    assert records_of(read(pack(b'{"x": 1}\n{"x": 2}'), f"c.jsonl.{suffix}")) == [{"x": 1}, {"x": 2}]
    assert f"a.csv.{suffix}` as CSV" in refusal(
        lambda: read(pack(head + rows)[:-9], f"a.csv.{suffix}").count()
    )


@pytest.mark.parametrize("seed", range(30))
def test_pyarrow_and_python_split_any_text_alike(read, monkeypatch, seed):
    rng, made = random.Random(seed), io.StringIO()
    delimiter, is_spaced = rng.choice(",;\t"), rng.random() < 0.2
    writer = csv.writer(made, delimiter=delimiter, lineterminator=rng.choice(["\n", "\r\n"]))
    odd = [
        "",
        " ",
        delimiter * 2,
        f'""{delimiter}{delimiter}""',
        'a"b',
        '"',
        "\r",
        "\ufeff",
        f'5"{delimiter}b{delimiter} "c"',
    ]
    for _ in range(150):
        writer.writerow(
            "".join(
                rng.choices(["a", "é", " ", '"', "\n", delimiter], [9, 2, 2, 1, 1, 1], k=rng.randrange(4))
            )
            for _ in "xyz"
        )
        made.write(rng.choice(odd) + rng.choice(["\n", "\n", ""]) if rng.random() < 0.05 else "")
    content = (delimiter + " " * is_spaced).join("xyz") + "\n" + made.getvalue()
    options = {
        "schema": dict.fromkeys("xyz", tg.Feature("string", optional=True)),
        "on_error": "skip",
        "header": True,
    }

    def outcome():
        source = read(content, delimiter=delimiter, **options)
        return source.head(1000), source.faults.found

    monkeypatch.setattr(text, "CHUNK_BYTES", rng.choice([32, 200, 2**20]))
    monkeypatch.setattr(reader, "_BY_HAND_BYTES", 40)
    found = outcome()
    monkeypatch.setattr(Splitter, "prepared", lambda *_: None)
    assert found == outcome() and len(found[0]) + len(found[1]) > 0


def test_a_comment_as_wide_as_the_table(read):
    assert records_of(read("# made by x, v2\na,b\n1,2\n3,4\n")) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert records_of(read("# a,b\n1,2\n3,4\n5,6\n"))[0] == {"# a": 1, "b": 2}


def test_the_row_names_of_r(read):
    source = read('"a"\t"s"\n"1"\t1.5\t"x"\n"2"\t2.5\t"y"\n', "a.tsv")
    assert records_of(source) == [{"column_1": 1, "a": 1.5, "s": "x"}, {"column_1": 2, "a": 2.5, "s": "y"}]


@pytest.mark.parametrize("first", ["171", "2024-02-29"])
def test_a_word_for_a_gap_does_not_make_a_first_row_a_header(tmp_path, first):
    (path := tmp_path / "a.csv").write_text(f"Ann,{first}\nBo,unknown\nCy,{first}\n")
    assert "may be data" in refusal(lambda: tg.read(path))
    assert tg.read(path, header=False).count() == 3
    path.write_text(f"age,{first}\n30,unknown\n40,{first}\n")
    assert set(tg.read(path).schema) == {"age", first}
