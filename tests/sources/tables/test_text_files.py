"""CSV, TSV, JSONL and lines of text, as people save them."""

import csv
import gzip
import io
import json
import random

import pytest

import tfgraph as tg
from tests.support import read_all, records_of, refusal
from tfgraph.sources.tables import text

CLEAN = 'name,age,score\nAda,36,1.5\n"Bo, ""B""\nJr",7,\n'
RECORDS = [{"name": "Ada", "age": 36, "score": 1.5}, {"name": 'Bo, "B"\nJr', "age": 7, "score": None}]


def separated(delimiter):
    made = io.StringIO()
    csv.writer(made, delimiter=delimiter).writerows(csv.reader(io.StringIO(CLEAN)))
    return made.getvalue()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.rstrip(), {}),
        *((separated(each), {}) for each in ",;\t|"),
        (separated("\t"), {"name": "A.TSV"}),
        (separated(":"), {"delimiter": ":"}),
        ("sep=;\n" + separated(";"), {}),
        ("\n\n" + CLEAN.replace("1.5\n", "1.5\n\n,,\n  \n") + "\n,,\n", {}),
        (CLEAN.replace("name,age,score", " name , age,score "), {}),
        (CLEAN.replace("36,1.5", " 36 , 1.5"), {}),
        (CLEAN.replace("score", "score,").replace("1.5", "1.5,").replace("7,", "7,,"), {}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "A.CSV.GZ"}),
        (CLEAN, {"name": "a.dat", "format": "csv"}),
        ("Report\n\n" + CLEAN, {"skip_rows": 2}),
        (separated(";").replace("1.5", "1,5"), {"decimal": ","}),
        (CLEAN.replace("7,", "7,?"), {"missing": "?"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("36", "\uff13\uff16"), {}),
    ],
)
def test_it_reads_like_the_clean_file(read, content, options):
    assert records_of(read(content, **options)) == RECORDS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("1.5", '"1,5"'), 'line 2: `score` holds `1,5`.* decimal=","'),
        ('x\n"1,234"\n5\n', "line 2: `x` holds `1,234`.* thousands="),
        ("x\n1\n*\n2\n", r"line 3: `x` holds `\*`.* missing=\['\*'\]"),
        (CLEAN + "Cy,1\n", "line 5: it has 2 cells, but the header has 3"),
        (CLEAN + '"Cy,1,2\n', "line 5: a quote opens a field and is never closed"),
        (
            CLEAN.replace("Ada", "Zoë").encode("cp1252"),
            'line 2: it is not text in the encoding utf-8.* encoding="cp1252"',
        ),
        (CLEAN.encode("utf-16"), 'line 1: it is not text in the encoding utf-8.* "utf-16"'),
        (CLEAN.encode("utf-16-le"), 'line 1: it is not text in the encoding utf-8.* "utf-16"'),
        ("x\n1\n(2.5)\n3-\n", r"line 3: `x` holds `\(2.5\)`. Save negative numbers with a minus sign"),
        ("x,x\n1,2\n", "`x` is the name of two columns"),
        ("", "a.csv` has no columns"),
    ],
)
def test_or_it_says_the_line_the_cause_and_the_option(read, content, message):
    with pytest.raises(tg.DataError, match=message):
        read_all(read(content))


def test_other_habits(read):
    assert records_of(read("a, b, c\n\u22121, x y, ?\n", missing="?")) == [{"a": -1, "b": "x y", "c": None}]
    assert records_of(read("a,b\nword\0, x\n")) == [{"a": b"word\0", "b": " x"}]
    for bad in "", "1,2\n":
        source = read(f'x\n1\n""\n\n \n{bad}3\n', on_error="skip")
        assert records_of(source) == [{"x": 1}, {"x": None}, {"x": 3}]
    with pytest.warns(UserWarning, match="line 4 starts with `Total`"):
        assert read("name,n\na,1\nb,2\nTotal,7\n").count() == 3


def test_a_last_row_of_sums_is_no_record(read):
    text = "name,note,n\na,x,1.5\nb,y,\nc,z,2\nTotal,,3.5\n"
    assert "line 5: it holds the sums of the rows above" in refusal(lambda: read(text))
    source = read(text, on_error="skip")
    assert [each["name"] for each in records_of(source)] == ["a", "b", "c"] and source.skipped == 1


def test_words_codes_and_missing_numbers(read):
    source = read("word,code,number,date\nNA,007,0,2024-01-02\nnull,010,,02/01/2024\nFR,1,NA,20240102x\n")
    assert read_all(source) == {
        "word": [b"NA", b"null", b"FR"],
        "code": [b"007", b"010", b"1"],
        "number": [0, 0, 0],
        "number_mask": [True, False, False],
        "date": [b"2024-01-02", b"02/01/2024", b"20240102x"],
    }


def column_file(name, values):
    if name == "a.csv":
        return "n,x\n" + "".join(f"1,{'' if each is None else each}\n" for each in values)
    return "".join(json.dumps({"n": 1, "x": each}) + "\n" for each in values)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_late_value_among_nulls(read, name):
    assert read_all(read(column_file(name, [None] * 20_000 + ["x"]), name), batch_size=4096)["x"][-1] == b"x"


def test_declared_types_for_cells(read):
    schema = {
        "a": tg.Feature("bool"),
        "b": tg.Feature("string"),
        "c": tg.Feature("uint64"),
        "d": tg.Feature("int8"),
    }
    source = read(f"a,b,c,d\nTRUE,1,{2**64 - 1},007\n0,2.0,0,-1\n", schema=schema)
    assert records_of(source) == [
        {"a": True, "b": "1", "c": 2**64 - 1, "d": 7},
        {"a": False, "b": "2.0", "c": 0, "d": -1},
    ]


@pytest.mark.parametrize("seed", range(8))
def test_random_cells_are_those_of_python_s_csv_module(read, monkeypatch, seed):
    monkeypatch.setattr(text, "CHUNK_BYTES", 64)
    rng, made = random.Random(seed), io.StringIO()
    rows = [
        ["a" + "".join(rng.choices('b,;"\n\r é山', k=rng.randrange(6))) for _ in "xyz"] for _ in range(60)
    ]
    csv.writer(made, delimiter=rng.choice(",;\t")).writerows([list("xyz"), *rows])
    assert records_of(read(made.getvalue())) == [dict(zip("xyz", row, strict=True)) for row in rows]


def test_skipping_keeps_the_other_rows(read):
    source = read(b"x,y\n1,a\n2\n3,\xff\n4,d,e\n5,f\n", on_error="skip")
    assert read_all(source, batch_size=1) == {"x": [1, 5], "y": [b"a", b"f"]} and source.skipped == 3


def test_a_cut_gzip_file(read):
    content = gzip.compress(column_file("a.csv", range(200_000)).encode())[:-9]
    assert "a.csv.gz` as CSV" in refusal(lambda: read(content, "a.csv.gz").count())


def test_files_with_other_columns_in_another_order(read, tmp_path):
    read("x,y\n1,a\n", "a.csv"), read("z;x\nb;2.5\n", "b.csv"), read("Read me", "README.txt")
    assert records_of(tg.read(tmp_path)) == [{"x": 1, "y": "a", "z": None}, {"x": 2.5, "y": None, "z": "b"}]


def test_tables_that_are_named_after_splits(read, tmp_path):
    read("x\n1\n2\n", "train.csv"), read("x\n3\n", "test.csv")
    assert tg.read(tmp_path, split="all").count() == 3
    assert records_of(tg.read(tmp_path, split="test")) == [{"x": 3}]


def test_a_first_row_that_may_be_data(read):
    for content in "1,2.5,a\n3,4,b\n", "1,2\n3,4\n", "1,2,3\n4,5,6\n":
        assert "header=False" in refusal(lambda content=content: read(content))
    content = "1,2\n3,4\n"
    assert records_of(read(content, header=True)) == [{"1": 3, "2": 4}]
    assert records_of(read(content, header=True, names=["a", "b"])) == [{"a": 3, "b": 4}]
    assert read_all(read(content, header=False)) == {"column_1": [1, 3], "column_2": [2, 4]}
    for names in "1990,1991,1992", "0,1,2":
        assert list(read(f"{names}\n4,5,6\n").schema) == names.split(",")
    assert "True or False" in refusal(lambda: read(content, header=0))
    assert read_all(read("1, a\n3, b\n", names=["n", "w"])) == {"n": [1, 3], "w": [b"a", b"b"]}


@pytest.mark.parametrize(
    ("name", "content", "limits", "message"),
    [
        (
            "a.csv",
            "x\n1\n" + "a" * 200 + "\n2\n",
            {"line_bytes": 100},
            "line 3: the row has a length over the limit of 100",
        ),
        (
            "a.txt",
            "a\n" + "a" * 200,
            {"line_bytes": 100},
            "line 2: the row has a length over the limit of 100",
        ),
        ("a.csv", "a,b,c\n1,2,3\n", {"features": 2}, "columns over the limit of 2"),
        ("a.jsonl", '{"a":1,"b":2,"c":3}', {"features": 2}, "keys over the limit of 2"),
        (
            "a.jsonl",
            '{"a":' + "[" * 40 + "]" * 40 + "}",
            {},
            "line 1: it is nested to a depth over the limit of 32",
        ),
        (
            "a.jsonl",
            '{"a":1}\n{"b":' + "[" * 10**5 + "]" * 10**5 + "}",
            {},
            "line 2: it is nested to a depth over the limit",
        ),
    ],
    ids=range(6),
)
def test_limits(read, name, content, limits, message):
    assert message in refusal(lambda: read_all(read(content, name, limits=tg.Limits(**limits))))


def test_json_lines(read):
    lines = [
        {
            "id": 2**60 + 1,
            "when": "2024-01-02",
            "ok": True,
            "m": {"a": 1.5},
            "t": [{"r": "u", "k": [1]}, {"r": "v", "k": []}],
        },
        {"id": 2, "when": "\u2028é", "ok": None, "m": None, "t": []},
    ]
    content = "\ufeff" + "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in lines)
    assert records_of(read(content, "A.JSONL")) == [
        {"id": 2**60 + 1, "when": "2024-01-02", "ok": True, "m.a": 1.5, "t.r": ["u", "v"], "t.k": [[1], []]},
        {"id": 2, "when": "\u2028é", "ok": None, "m.a": None, "t.r": [], "t.k": []},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1', "line 3: it is not JSON"),
        ('{"x": 1}{"x": 2}', "line 3: it is not JSON"),
        ("[1]", "line 3: it holds a list"),
        ('{"x": "1"}', "line 3: `x` holds a string where other rows have a whole number"),
        ('{"x": true}', "line 3: `x` holds true or false where"),
    ],
)
def test_a_bad_line_of_json_is_named_or_skipped(read, line, message):
    content = f'{{"x": 1}}\n\n{line}\n{{"x": 3}}\n'
    assert message in refusal(lambda: read_all(read(content, "a.jsonl")))
    source = read(content, "a.jsonl", on_error="skip")
    assert read_all(source) == {"x": [1, 3]} and source.skipped == 1


def test_mixed_json_is_an_error_only_where_it_is_used(read):
    source = read('{"n": 1, "c": 5}\n{"n": 2, "c": 6}\n{"n": 3, "c": [1]}\n', "a.jsonl")
    assert read_all(source, tg.Select("n")) == {"n": [1, 2, 3]}
    assert "line 3: `c` holds a list where other rows have a whole number" in refusal(
        lambda: read_all(source)
    )


def test_lines_of_text(read):
    source = read('\ufeff a, "b\r\n\r\n007\x0bé\n \nlast', "a.TXT")
    assert records_of(source) == [{"text": ' a, "b'}, {"text": "007\x0bé"}, {"text": "last"}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a.bin"}, "pass format="),
        ({"format": "xls"}, "format must be one of"),
        ({"delimiter": "→"}, "one ASCII character"),
        ({"decimal": ",", "thousands": ","}, "are both"),
        ({"sheet": 0}, "sheet= is for Excel"),
        ({"decimal": ";"}, "decimal must be one of"),
        ({"encoding": "utf-9"}, "no encoding `utf-9`"),
        ({"name": "a.txt", "delimiter": ";"}, "delimiter= is for CSV"),
    ],
)
def test_mistakes_in_the_options(read, options, message):
    assert message in refusal(lambda: read(CLEAN, **options))


def test_lists_that_are_empty_in_one_file_or_in_all(read, tmp_path):
    assert read_all(read('{"x": []}', "a.jsonl")) == {"x": [[]]}
    read('{"x": [1]}', "b.jsonl")
    assert read_all(tg.read(tmp_path)) == {"x": [[], [1]]}


@pytest.mark.parametrize("line", ['{"a": [{"b": 1}, {"b": 2}]}', '{"a": {"b": [1, 2]}}', '{"a.b": [1, 2]}'])
def test_a_declared_key_that_the_sample_lacks(read, line):
    source = read("{}\n" + line, "a.jsonl", sample=1, schema={"a.b": tg.Feature("int64", (None,))})
    assert read_all(source) == {"a.b": [[], [1, 2]]}


def test_commas_that_may_be_decimal_marks(read):
    content = "Name;Preis, EUR\nApfel;1,5\nBirne;2,25\n"
    assert "both ',' and ';' split its rows evenly" in refusal(lambda: read(content))
    assert read_all(read(content, decimal=","))["Preis, EUR"] == [1.5, 2.25]
    for content in "x\n1,5\n2,5\n", 'x,y\n"1,5",a\n"2,5",b\n':
        assert read_all(read(content, decimal=","))["x"] == [1.5, 2.5]
    assert read_all(read("x;y\n1.000,5;a\n", decimal=","))["x"] == [1000.5]


def test_quotes_that_are_text(read):
    content = 't\tn\n"Hi" he said\t1\n"so\t2\nbye"\t3\n'
    with pytest.raises(tg.DataError, match="line 2: a cell starts with quotes.* quoted=False"):
        read(content, "a.tsv")
    assert records_of(read('t,n\n"""Hi"" he said",1\n')) == [{"t": '"Hi" he said', "n": 1}]
    for bad in "", "one cell\n":
        found = read_all(read(content + bad, "a.tsv", quoted=False, on_error="skip"))
        assert found == {"t": [b'"Hi" he said', b'"so', b'bye"'], "n": [1, 2, 3]}


def test_skipping_keeps_the_rows_before_a_quote_that_is_never_closed(read):
    source = read("a,b\n" + "1,x\n" * 5 + '2,"y\n3,z\n', on_error="skip")
    assert (source.count(), source.skipped) == (5, 1)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_whole_numbers_with_a_point(read, name):
    schema = {"x": tg.Feature("int64", optional=True)}
    assert read_all(read(column_file(name, [123456789.0, None]), name, schema=schema))["x"] == [123456789, 0]


def test_what_would_otherwise_be_lost_in_silence(read):
    assert "`a.b` is the name of two keys" in refusal(
        lambda: read_all(read('{"a.b": 1, "a": {"b": 2}}', "a.jsonl"))
    )


def test_splits_in_folders_of_their_own(read, tmp_path):
    for name in "train", "test":
        (tmp_path / name).mkdir()
        read(f"x\n{name}\n", f"{name}/0000.csv")
    assert "holds the splits `test`, `train`" in refusal(lambda: tg.read(tmp_path))
    assert records_of(tg.read(tmp_path, split="train")) == [{"x": "train"}]
