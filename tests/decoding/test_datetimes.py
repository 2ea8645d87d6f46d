import datetime
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.steps.numeric.routes import everywhere
from tests.support import compiled, plain, read_all, refusal
from tfgraph.columns.column import Column
from tfgraph.columns.dictionary import Dictionary
from tfgraph.decoding import datetimes
from tfgraph.decoding.datetime_fields import NO_TIME
from tfgraph.decoding.datetime_formats import DatetimeFormat

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
TEXT = tg.Feature("string")


def counted(time):
    return (time.replace(tzinfo=time.tzinfo or datetime.UTC) - EPOCH) // datetime.timedelta(microseconds=1)


def decoded(texts, written=None):
    return plain(compiled(tg.Decode("t", "datetime", format=written), t=TEXT)({"t": texts}))["t"]


def random_time(rng):
    time = datetime.datetime(1000, 1, 1) + datetime.timedelta(rng.randrange(3_000_000), rng.randrange(86_400))
    offset = datetime.timedelta(
        seconds=rng.choice([0, 60 * rng.randint(-1439, 1439), rng.randint(-9999, 9999)])
    )
    return time.replace(
        microsecond=rng.choice([0, 120_000, rng.randrange(10**6)]), tzinfo=datetime.timezone(offset)
    )


def damaged(rng, text):
    place = rng.randrange(len(text))
    if rng.random() < 0.5:
        text = re.sub(r"0(?=\d)", lambda _: rng.choice(["", "0"]), text)
    new = rng.choice([text[place : place + 1], "", rng.choice("0123456789"), rng.choice("0139x/\0é")])
    return text[:place] + new + text[place + 1 :] + rng.choice([""] * 20 + ["x", "0", "\0"])


@pytest.mark.parametrize(
    "written",
    [
        *("%Y/%m/%d %H:%M", "%d.%m.%y", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d", "%Y%m%d%H%M%S", "%H%M", "%Y-%j"),
        *("%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S%z", "%Y年%m月%d日 (%I%%)", "%Y-%m-01", "%Y-%m"),
        *("%G-W%V-%u", "%Y %W %w", "%Y %U %u"),
    ],
)
def test_random_text_is_read_as_strptime_reads_it(written):
    def wanted(text):
        try:
            time = datetime.datetime.strptime(text, written)
        except ValueError:
            return NO_TIME
        # Unlike tfgraph, it moves a day that its year lacks into another year.
        for field in re.findall("%[jUWV]", written):
            if int(time.strftime(field)) != int(re.findall(r"\d+", text)[1]):
                return NO_TIME
        return counted(time)

    def is_comparable(text):
        """tfgraph also takes spaces around a text, longer fractions, and more forms of offsets."""
        has_odd_offset = "%z" in written and not re.search(r"[+-]\d{4}(\d\d)?$", text)
        return text == text.strip() and not re.search(r"\.\d{7}", text) and not has_odd_offset

    rng, parsed = random.Random(written), DatetimeFormat.of(written)
    whole = [random_time(rng).strftime(written) for _ in range(1500)]
    texts = whole + list(filter(is_comparable, (damaged(rng, each) for each in whole)))
    answers = list(map(wanted, texts))
    found = plain(datetimes._in_any_layout(tf.constant(texts), parsed))
    assert [each for each in zip(texts, found, answers, strict=True) if each[1] != each[2]] == []
    assert answers.count(NO_TIME) > 50 and decoded(whole, written) == answers[: len(whole)]
    if parsed.padded:
        quick = plain(datetimes._padded(tf.constant(texts), parsed))
        assert quick[: len(whole)] == answers[: len(whole)]
        assert all(each in (answer, NO_TIME) for each, answer in zip(quick, answers, strict=True))


def test_random_iso_text():
    rng, texts = random.Random(0), []
    for time in (random_time(rng) for _ in range(3000)):
        time = rng.choice([time, time.replace(tzinfo=None)])
        text = time.isoformat(
            rng.choice("T "), rng.choice(["hours", "minutes", "seconds", "milliseconds", "auto"])
        )
        basic = text[:10].replace("-", "") + text[10:].replace(":", "")
        texts.append(
            rng.choice([text, text[:10], basic, basic[:8], text.replace("+00:00", "Z").replace(".", ",")])
        )
    assert decoded(texts) == [counted(datetime.datetime.fromisoformat(each)) for each in texts]


def test_iso_text_may_be_loose():
    texts = ["1970-1-2", " 1970-01-01t1:2:3z\n", "1970-01-01 01:00 +01", "1969-12-31T23:59:59.999999999"]
    assert decoded(texts) == [86_400 * 10**6, 3723 * 10**6, 0, -1]
    assert decoded([]) == decoded([], "%F") == []


@pytest.mark.parametrize("written", [None, "%Y-%m-%d %H:%M"])
@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29 00:00",
        "1900-02-29 00:00",
        "2024-01-01 25:00",
        "2024-01-01 00:00 x",
        "0000-01-01 00:00",
        "",
        "1/2/24",
    ],
)
def test_what_is_no_time_is_quoted(text, written):
    message = refusal(lambda: decoded(["2024-02-29 23:59", text], written))
    assert f"`t` holds `{text}`" in message and "format=" in message


@pytest.mark.parametrize(
    "text", [b"\xff\x1b", b"2024-01-01\0", b"2024-01-01" + b" " * 100 + b"x", b"9" * 10**6], ids=len
)
def test_odd_bytes_are_refused_in_few_words(text):
    message = refusal(lambda: decoded([b"2024-01-01", text]))
    assert "no real date" in message and message.isprintable() and len(message) < 400


@pytest.mark.parametrize("written", [None, "%Y-%m-%d"])
def test_only_the_entries_that_rows_use_can_fail(written):
    def read(indices, present):
        rows = Column(tf.constant(indices), (), tf.constant(present))
        column = Dictionary(tf.constant(["junk", "1970-01-02", "", "1970-1-3"]), rows)
        return plain(datetimes.read(column, DatetimeFormat.of(written), "t").values // (86_400 * 10**6))

    assert read([1, 2, 1], [True, False, True]) == [1, 0, 1] and read([3], [True]) == [2]
    assert "`junk`" in refusal(lambda: read([1, 0], [True, True]))


def test_a_bad_row_is_named_or_skipped(tmp_path):
    pq.write_table(pa.table({"t": ["02.01.1970"] * 300 + ["30.02.1970"]}), path := tmp_path / "a.parquet")
    step = tg.Decode("t", "datetime", format="%d.%m.%Y")
    assert re.search("a.parquet.*30[01].*`30.02.1970`", refusal(lambda: read_all(tg.read(path), step)))
    assert read_all(tg.read(path, on_error="skip"), step) == {"t": [86_400 * 10**6] * 300}


def test_the_same_everywhere(tmp_path):
    features = {"t": tg.Feature("string", optional=True), "u": tg.Feature("string", (2,))}
    prep = compiled(tg.Decode(["t", "u"], "datetime", format="%H:%M"), **features)
    found = everywhere(prep, {"t": ["00:01", None, "0:2"], "u": [[b"00:00", b"00:01"]] * 3}, tmp_path)
    start = counted(datetime.datetime(1900, 1, 1))
    assert found["t"] == [start + 60 * 10**6, 0, start + 120 * 10**6] and found["u"][0] == [
        start,
        found["t"][0],
    ]


@pytest.mark.parametrize(
    ("options", "feature", "words"),
    [
        ({"format": "%d %B %Y"}, TEXT, "`%B`"),
        ({"format": "yyyy-MM-dd"}, TEXT, "no field"),
        ({"format": "%Y-%m-%d %H:%m"}, TEXT, "twice"),
        ({"format": "%Y-%M-%d"}, TEXT, "no hour"),
        ({"format": "%H:%m"}, TEXT, "no day"),
        ({"format": "%H %p"}, TEXT, "%I"),
        ({"format": "%Y-%W"}, TEXT, "weekday"),
        ({"dtype": "float32"}, TEXT, "Leave dtype="),
        ({}, tg.Feature("int64", unit="s"), "a time already"),
        ({}, tg.Feature("int64"), "declare it a string"),
    ],
)
def test_mistakes(options, feature, words):
    assert words in refusal(lambda: compiled(tg.Decode("t", "datetime", **options), t=feature))


@pytest.mark.parametrize(
    "step", [tg.Cast("t", "float32"), tg.Standardize("t"), tg.Decode("t", "number")], ids=repr
)
def test_other_steps_lead_here(step):
    table = {"t": ["2024-02-29"]}
    assert '"datetime"' in refusal(lambda: tg.Pipeline(step).fit(tg.read(table))(table))


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "t,n\n29.02.2024,1\n"), ("a.jsonl", '{"t": "2001/01/01 01:10"}\n')]
)
def test_a_date_that_is_declared_a_number_leads_here(name, text, tmp_path):
    (path := tmp_path / name).write_text(text)
    assert 'Decode(key, "datetime")' in refusal(
        lambda: read_all(tg.read(path, schema={"t": tg.Feature("int64")}))
    )
