"""A profile of what a pipeline is about to pad."""

import json
import warnings

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import example, read_all, rows, write
from tfgraph.cli.main import main

SPLIT = tg.Map(lambda batch: {"text": tf.strings.split(batch["text"])})
TEXTS = {"text": ["a b c d e", "a", "b a", "c c c", "x y"], "label": [1, 1, 1, 1, 0]}


def test_lengths_are_in_tokens_after_filters_and_before_cuts_and_padding():
    source = tg.read(TEXTS)
    steps = [
        SPLIT,
        tg.Filter(tg.ByKeyValue("label", 1)),
        tg.Map(lambda batch: {"text": batch["text"][:, :1]}, training_only=True),
        tg.Vocabulary("text"),
    ]
    ending = [tg.Truncate("text", 3), tg.Truncate("text", 2), tg.Pad("text", tg.FixedLength(9))]
    late = tg.Map(lambda batch: {"late": batch["text"] + 1})
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        found = tg.profile(source, pipeline=tg.Pipeline(*steps, *ending, late))
    text = found.features["text"]
    assert (found.records, set(found.features)) == (4, {"text", "label"})
    assert (text.dtype, text.lengths, text.values.count) == ("int64", {1: 1, 2: 1, 3: 1, 5: 1}, 11)
    advice = found.advice(buckets=2)["text"][3]
    masks = read_all(source, *steps[:2], *eval(f"[{advice.steps}]"))["text_mask"]
    assert 1 - sum(map(sum, masks)) / sum(map(len, masks)) == pytest.approx(advice.padding)


def test_a_cut_that_another_step_works_on_stays():
    pipeline = tg.Pipeline(
        SPLIT, tg.Truncate("text", 2), tg.Hash("text", 9), tg.Select("text"), tg.Pack("text", 2)
    )
    with pytest.warns(UserWarning, match="Step 2, Truncate.*move the Truncate"):
        assert tg.profile(TEXTS, pipeline=pipeline).features["text"].lengths == {1: 1, 2: 4}


def test_a_concat_s_cut_stays_and_the_packed_features_are_advised_together():
    joined = tg.Concat("ids", [b"<", "text", b">"], max_length=6, marks={"part": [0, 1, 0]})
    pipeline = tg.Pipeline(SPLIT, tg.Select("text"), joined, tg.Pack(["ids", "part"], 8, ids="seq"))
    with pytest.warns(UserWarning, match="Step 3, Concat.*cut `ids`.*leave its max_length out") as caught:
        found = tg.profile(TEXTS, pipeline=pipeline)
    assert len(caught) == 1 and list(found.advice()) == ["ids,part"]
    assert found.features["ids"].lengths == found.features["part"].lengths == {3: 1, 4: 2, 5: 1, 6: 1}
    assert found.features["part"].values.max == 1


def test_any_dtype_and_shape(tmp_path):
    def made(batch):
        words = tf.strings.split(batch["text"])
        sizes = tf.strings.length(words)
        return {
            "letters": tf.strings.bytes_split(words),
            "frames": sizes.with_flat_values(tf.ones([tf.size(sizes), 2, 3], tf.bfloat16)),
            "grid": tf.ones([words.nrows(), 2, 4], tf.float16),
            "long": sizes > 1,
            "huge": tf.cast(sizes, tf.uint64) + 2**63,
        }

    data = {"text": ["ab c", "", "def"], "maybe": [1.5, None, 2.5]}
    found = tg.profile(data, pipeline=tg.Pipeline(tg.Map(made)), together=["letters", "frames"])
    seen = {key: (each.lengths, each.step_lengths, each.values.count) for key, each in found.features.items()}
    words = {0: 1, 1: 1, 2: 1}
    assert seen == {
        "text": ({1: 3}, None, 3),
        "maybe": ({0: 1, 1: 2}, None, 2),
        "letters": (words, {1: 1, 2: 1, 3: 1}, 6),
        "frames": (words, {6: 3}, 18),
        "grid": ({2: 3}, {4: 6}, 24),
        "long": (words, None, 3),
        "huge": (words, None, 3),
    }
    assert found.features["long"].top == [(1, 2), (0, 1)] and found.features["huge"].values.min == 2**63
    assert found.advice()["letters,frames"][-1].goal == "2 buckets"
    found.save(tmp_path / "saved")
    assert tg.compare(found, tmp_path / "saved").changes == []


def test_a_list_that_the_sample_shows_as_fixed(tmp_path):
    source = tg.read(write(tmp_path / "a", rows([1, 2], [1, 2, 3])), sample=1)
    assert tg.profile(source, pipeline=tg.Pipeline(tg.Pad("x"))).features["x"].lengths == {2: 1, 3: 1}


def test_bad_records_are_named_or_skipped(tmp_path):
    path = write(tmp_path / "a", [example(text=each) for each in (b"1 2", b"3", b"4 oops", b"5 6")])
    pipeline = tg.Pipeline(
        SPLIT, tg.Map(lambda batch: {"text": tf.strings.to_number(batch["text"])}), tg.Pad()
    )
    with pytest.raises(tg.DataError, match="/a`, record 2.*oops"):
        tg.profile(path, pipeline=pipeline)
    source = tg.read(path, on_error="skip")
    assert tg.profile(source, pipeline=pipeline).features["text"].lengths == {1: 1, 2: 2}
    assert source.skipped == 1


def test_what_is_no_pipeline():
    with pytest.raises(tg.SchemaError, match="not a str.*tg.load"):
        tg.profile(TEXTS, pipeline="saved.tfgraph")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("\n".join(TEXTS["text"]))
    (tmp_path / "p.py").write_text(
        "import tensorflow as tf, tfgraph as tg\n"
        "split = tg.Map(lambda batch: {'text': tf.strings.split(batch['text'])})\n"
        "pipeline = tg.Pipeline(split, tg.Vocabulary('text'), tg.Truncate('text', 2), tg.Pad())\n"
    )

    def run(line, status=0):
        assert main(line.split()) == status
        return "".join(capsys.readouterr())

    run("fit p.py a.txt fitted")
    first = json.loads(run("profile p.py a.txt --json --out saved"))
    assert first["features"]["text"]["lengths"] == [[1, 1], [2, 2], [3, 1], [5, 1]]
    assert json.loads(run("profile a.txt --pipeline fitted --json")) == first
    assert "3 records" in run("profile p.py --format text")
    assert "Name the data files after it" in run("profile fitted", 2)
    assert "needs records" in run("profile p.py saved", 2)
    assert "would replace `p.py`" in run("profile p.py a.txt --out p.py", 2)
