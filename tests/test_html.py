"""What a notebook shows, and the pages of `--html`."""

import json
import re
from dataclasses import asdict, replace
from html.parser import HTMLParser

import numpy as np
import pytest

import tfgraph as tg
from tests.support import INT, ROOT, example, rows, write
from tfgraph.accumulators.quantiles import Weighted
from tfgraph.cli.main import main
from tfgraph.profiling import bars

KEY = "</td></table><script>alert(1)</script>\"'&amp;\x1b\u202e"
SHOWN_KEY = KEY[:-2] + "\\x1b\\u202e"
VALUE = "<img src=x>"
FRAGMENT_TAGS = "div style h3 h4 p span small code details summary table thead tbody tr th td svg title path"
ATTRIBUTES = {"class", "d", "open", "preserveaspectratio", "role", "title", "viewbox"}


class Page(HTMLParser):
    """Checks that tags nest, and keeps the text of each row, apart for those behind a fold."""

    def __init__(self, source):
        super().__init__()
        self.inside, self.tags, self.attributes, self.text, self.style = [], [], set(), "", ""
        self.rows, self.folded_rows = [], []
        self.feed(source)
        assert not self.inside

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag != "meta":
            self.attributes |= {name for name, _ in attributes}
            self.inside.append("fold" if tag == "details" and ("open", "") not in attributes else tag)
        if tag == "tr":
            self.row = []
            if "tbody" in self.inside:
                (self.folded_rows if "fold" in self.inside else self.rows).append(self.row)
        if tag == "td":
            self.row.append("")

    def handle_endtag(self, tag):
        assert self.inside.pop().replace("fold", "details") == tag

    def handle_data(self, data):
        if "style" in self.inside:
            self.style += data
        else:
            self.text += data
        if "td" in self.inside:
            self.row[-1] += data


def shown(thing):
    return Page(thing._repr_html_())


@pytest.fixture(scope="module")
def hostile():
    source = tg.read({KEY: [[VALUE] * (n % 4) for n in range(1, 200)]})
    later = tg.profile({KEY: [["</svg><b>"] * (n % 9) for n in range(200)]})
    return source, tg.profile(source), later


def test_keys_and_values_stay_text(hostile):
    source, first, later = hostile
    prep = tg.Pipeline(tg.Vocabulary(KEY, values=[VALUE]), tg.Pad()).compile(source.schema)
    for thing in source, prep, first, tg.compare(first, later):
        page = shown(thing)
        assert set(page.tags) <= set(FRAGMENT_TAGS.split()) and page.attributes <= ATTRIBUTES
        assert SHOWN_KEY in page.text and VALUE in page.text


def test_styles_reach_nothing_else_and_leave_the_text_its_colour(hostile):
    rules = re.findall(r"([^{}]+)\{([^{}]*)\}", shown(hostile[1]).style)
    assert len(rules) > 10
    for selectors, body in rules:
        assert all(each.strip().startswith("div.tfgraph") for each in selectors.split(","))
        assert not re.search(r"(?<!-)color:(?!inherit)", body) or "background:#" in body


def test_a_source_shows_a_few_rows_and_its_faults(tmp_path):
    records = [example(x=n, raw=b"\xff\x00", ids=list(range(500))) for n in range(5)]
    page = shown(tg.read(write(tmp_path / "a", [*records * 100, example(x=b"late")]), sample=5))
    cells = {key: rest for key, *rest in page.rows}
    assert cells["x"] == ["int64", "0", "1", "2"] and cells["raw"][1] == "<2 bytes>"
    assert cells["ids"][1].endswith("... (500 items)") and "Cannot be read" not in page.text
    bad = write(tmp_path / "b", rows(1, b"no number", 3, 4))
    assert "record 1" in shown(tg.read(bad, schema={"x": INT})).text
    skipping = tg.read(bad, schema={"x": INT}, on_error="skip")
    assert shown(skipping).rows == [["x", "int64", "1", "3", "4"]] and skipping.skipped == 0


def test_sources_that_are_empty_wide_mixed_or_gone(tmp_path):
    source = tg.read(path := write(tmp_path / "a", rows(1, 2)))
    assert len(shown(tg.mix([source, source])).rows[0]) == 2 + 3
    assert shown(tg.read(write(tmp_path / "none", []), schema={"x": INT})).rows == [["x", "int64"]]
    wide = shown(tg.read({f"k{n}": [n] for n in range(1000)}))
    assert (len(wide.rows), len(wide.folded_rows)) == (40, 960)
    (tmp_path / "a").unlink()
    assert path in shown(source).rows[-1][0]


def test_a_preprocessor_shows_its_steps():
    steps = tg.Select("x"), tg.Truncate("x", 3), tg.Pad("x", tg.FixedLength(3), mask=False)
    page = shown(tg.Pipeline(*steps).compile({"x": tg.Feature("int64", (None,)), "y": INT}))
    assert page.rows[2] == ["2", "Truncate('x', 3)", "host", "x: int64[?] "]
    assert page.rows[-1] == ["x", "int64", "[batch, 3]"] and page.folded_rows == [["y", "int64"]]


def test_of_a_thousand_features_the_worst_come_first():
    found = tg.profile({"fine": np.arange(100.0), "broken": [np.inf, 1.0] * 50}).features
    first = tg.Profile(100, {f"k{n}": found["fine"] for n in range(1000)})
    later = replace(first, features=first.features | {f"k{n}": found["broken"] for n in range(950, 1000)})
    page = shown(later)
    assert page.rows[0][0] == "k950" and (len(page.rows), len(page.folded_rows)) == (40, 960)
    result = tg.compare(first, later)
    page = shown(result)
    assert len(page.rows) == 30 and len(page.rows + page.folded_rows) == len(result.changes) > 30
    assert set(asdict(result)) == {"changes", "threshold"}


def test_two_sides_share_their_bins():
    sides = (Weighted(np.arange(start, start + 4), np.ones(4)) for start in (0, 4))
    assert bars.of_numbers(4, *sides) == ([[2, 2, 0, 0], [0, 0, 2, 2]], "0 to 7")
    huge = Weighted(np.array([-1, 0, 1]) * np.finfo(float).max, np.ones(3))
    assert bars.of_numbers(3, huge).series == [[1, 1, 1]]


def test_a_table_s_profile_has_one_row_for_each_column(tmp_path):
    table = {"day": np.array(["2024-02-29", "2024-03-01", "2024-03-01", "2024-03-06"], "M8[D]")}
    found = tg.profile(table | {"fare": [1.5, 1.5, 6.0, np.inf], "note": ['" onclick="alert(1)'] * 4})
    found.save_html(tmp_path / "table.html")
    page = Page((tmp_path / "table.html").read_text())
    assert page.rows == shown(found).rows and shown(found).attributes <= ATTRIBUTES
    day, fare, note = page.rows
    assert day[:5] == ["day", "date", "100%", "2024-02-29 to 2024-03-06", "2024-03-01mean 2024-03-02"]
    assert day[5:] == ["2024-02-29 to 2024-03-06", "3", "2024-03-01 50%2024-02-29 25%2024-03-06 25%"]
    assert fare[3:5] == ["1.5 to 61 NaN or inf", "1.5mean 3"] and note[-1] == '" onclick="alert(1) 100%'
    assert "Lengths" not in page.text and "Advice" not in page.text


def test_a_profile_of_format_1_is_drawn():
    old = tg.Profile.load(ROOT / "saved_models/profile-v1.json")
    keys = list(old.features)
    swapped = replace(old, features=dict(zip(keys, reversed(old.features.values()), strict=True)))
    assert "svg" in shown(old).tags and shown(tg.compare(old, swapped)).rows


def test_the_commands_write_one_file(hostile, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    _, first, later = hostile
    first.save("a")
    later.save("b")
    assert main(["profile", "a", "--html", "profile.html"]) == 0
    capsys.readouterr()
    assert main(["compare", "a", "b", "--json", "--html", "drift.html"]) == 1
    assert json.loads(capsys.readouterr().out)["drifted"]
    for name, thing in ("profile", tg.Profile.load("a")), ("drift", tg.compare("a", "b")):
        source = (tmp_path / f"{name}.html").read_text()
        page = Page(source)
        assert thing._repr_html_() in source and "url(" not in page.style
        assert set(page.tags) - set(FRAGMENT_TAGS.split()) == {"html", "head", "meta", "body"}
    assert page.tags.count("path") == 2 * page.tags.count("svg") > 0
    for line in "profile a --html a", "compare a b --html b", "profile a --html c --out c":
        assert main(line.split()) == 2 and "--html" in capsys.readouterr().err
    assert tg.Profile.load("b").records == 200
