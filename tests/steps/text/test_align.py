"""Align."""

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INTS, both_forms, compiled, example, needs_text, plain, read_all, refusal, write
from tests.tokenizer_files import hugging_face_ids, small_wordpiece

PIECES = tg.Feature("int64", (None, None))
BATCH = {"x": [[[], [7, 8], [], [9]], [], [[5], []]], "y": [[1, 2, 3, 4], [], [0, 6]]}
WORDS = tg.Tokenize("x"), tg.Vocabulary("x", values=["a", "-", "b"])


def aligned(*later, y=INTS, **options):
    return compiled(tg.Align("x", "y", **options), *later, x=PIECES, y=y)


def test_a_word_without_a_piece_leaves_the_others_aligned():
    found = both_forms(aligned(tg.Pad(mask=False), word_ids="word"), BATCH)
    assert found == {
        "x": [[7, 8, 9], [0, 0, 0], [5, 0, 0]],
        "y": [[2, -100, 4], [-100] * 3, [0, -100, -100]],
        "word": [[1, 1, 3], [-1] * 3, [0, -1, -1]],
    }


@needs_text
def test_the_pieces_are_the_library_s(tmp_path):
    vocab, settings = small_wordpiece(tmp_path)
    words = ["Playing", "\u200b", "the", "", "cat's", "山山"]
    source = tg.read({"x": [words], "y": [list(range(6))]})
    pieces = hugging_face_ids(settings, words)
    assert read_all(source, tg.Tokenize("x", vocab), tg.Align("x", "y")) == {
        "x": [[each for word in pieces for each in word]],
        "y": [[-100 if place else n for n, word in enumerate(pieces) for place in range(len(word))]],
    }


@pytest.mark.parametrize(("others", "padding"), [(-1, -1), (0, -100), (9, -100)])
def test_the_padding_is_never_a_class(others, padding):
    found = plain(aligned(tg.Pad(), others=others)(BATCH))["y"]
    assert found[::2] == [[2, others, 4], [0, padding, padding]]


@pytest.mark.parametrize(
    ("feature", "labels", "wanted"),
    [
        (tg.Feature("uint8", (None,)), [200], [200, -100]),
        (tg.Feature("bool", (None,)), [True], [1, -100]),
        (tg.Feature("float32", (None,)), [0.5], [0.5, -100]),
        (tg.Feature("int64", (None, 2)), [[1, 2]], [[1, 2], [-100, -100]]),
    ],
)
def test_other_kinds_of_labels(feature, labels, wanted):
    assert plain(aligned(y=feature)({"x": [[[7, 8]]], "y": [labels]}))["y"] == [wanted]


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("labels", [[1, 2, 3], [1], []])
def test_another_count_of_labels_names_the_record(labels, cache, tmp_path):
    records = [example(x=[b"a"], y=[1]), example(x=[b"a", b"b"], y=labels)]
    source = tg.read(
        write(tmp_path / "data", records), schema={"x": tg.Feature("string", (None,)), "y": INTS}
    )
    message = refusal(lambda: read_all(source, *WORDS, tg.Align("x", "y"), cache=cache))
    assert "record 1" in message and f"2 words, but `y` has {len(labels)} labels" in message


def test_a_call_checks_the_labels_that_it_is_given():
    prep = aligned(others=0)
    assert "1 words, but `y` has 2" in refusal(lambda: prep({"x": [[[7]]], "y": [[1, 2]]}))
    assert plain(prep({"x": [[[7, 8]], [[9]]], "y": [None, [1]]}))["y"] == [[-100, -100], [1]]
    assert plain(prep({"x": [[[7, 8]]]})) == {"x": [[7, 8]], "y": [[-100, -100]]}


def test_an_export_needs_no_labels(tmp_path):
    steps = *WORDS, tg.Align("x", "y"), tg.Pad(["x", "y"], tg.Buckets([4]))
    prep = compiled(*steps, x=tg.Feature("string", (None,)), y=INTS)
    prep.export(tmp_path / "ids", inputs="x")
    serve = tf.saved_model.load(tmp_path / "ids").signatures["serve_tensors"]
    assert plain(serve(x=tf.constant([["a-b"]]), x_length=tf.constant([1]))) == {"x": [[1, 2, 3, 0]]}
    prep.export(tmp_path / "all")
    serve = tf.saved_model.load(tmp_path / "all").signatures["serving_default"]
    answer = serve(tf.constant([example(x=[b"a-"]), example(x=[b"a-"], y=[5])]))
    assert plain(answer["y"]) == [[-100] * 4, [5, -100, -100, -100]]


def test_special_tokens_and_a_cut_keep_both_lists_in_line():
    steps = tg.Concat("x", [1, "x", 2]), tg.Concat("y", [-100, "y", -100]), tg.Truncate(["x", "y"], 4)
    assert plain(aligned(*steps, tg.Pad(mask=False))(BATCH)) == {
        "x": [[1, 7, 8, 2], [1, 2, 0, 0], [1, 5, 2, 0]],
        "y": [[-100, 2, -100, -100], [-100] * 4, [-100, 0, -100, -100]],
    }


def test_a_sample_whose_records_are_equally_long_fixes_no_length():
    schema = {"x": tg.Feature("string", (2,)), "y": tg.Feature("int64", (2,))}
    prep = compiled(*WORDS, tg.Align("x", "y"), **schema)
    assert plain(prep([example(x=[b"a-"], y=[4])])) == {"x": [[1, 2]], "y": [[4, -100]]}


def test_cells_of_text_are_fitted_saved_previewed_and_inverted(tmp_path):
    source = tg.read({"x": ["a-b b", "a"], "y": ["NAME O", "O"]})
    tags = tg.Vocabulary("y", reserved=0, oov_buckets=0)
    steps = tg.Tokenize(["x", "y"], separator=" "), *WORDS, tags, tg.Align("x", "y")
    tg.Pipeline(*steps).fit(source).save(tmp_path / "saved")
    prep = tg.load(tmp_path / "saved")
    assert "[1, -100, -100, 0]" in str(prep.preview(source))
    assert plain(prep({"x": ["a-"]}))["y"] == [[-100, -100]]
    assert prep.invert("y", [1, 0]).tolist() == ["NAME", "O"] and prep.num_ids("y") == 2


def test_the_manual_s_map_puts_a_space_before_each_word():
    spaces = tg.Map(lambda record: {"x": " " + record["x"]}, per_record=True)
    assert read_all(tg.read({"x": [["a", "b"], []]}), spaces) == {"x": [[b" a", b" b"], []]}


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: tg.Align("x", "x"), "two names"),
        (lambda: tg.Align("x", "y", others=None), "whole number"),
        (lambda: tg.Align("x", "y", word_ids=True), "takes a name"),
        (lambda: aligned(word_ids="y"), "already"),
        (
            lambda: aligned(y=tg.Feature("string", (None,))),
            "Vocabulary('y', reserved=0, oov_buckets=0) first",
        ),
        (lambda: compiled(tg.Align("x", "y"), x=INTS, y=INTS), "Tokenize a list of words"),
        (lambda: compiled(tg.Pad(), tg.Align("x", "y"), x=PIECES, y=INTS), "put Align before it"),
        (
            lambda: aligned(
                tg.Truncate(["x", "y"], 9), tg.Concat("ids", [1, "x", 2], max_length=8), tg.Pad()
            ),
            "Concat('y', [-100, 'y', -100])",
        ),
    ],
)
def test_mistakes(run, message):
    assert message in refusal(run)


@pytest.mark.parametrize(
    "later",
    [
        [tg.Concat("x", [1, "x", 2]), tg.Concat("y", ["y", -100, -100])],
        [tg.Concat("x", [1, "x"], max_length=3), tg.Concat("y", [-100, "y"])],
        [tg.Concat("x", [1, "x", 2]), tg.Concat("y", [-100, "y"])],
        [tg.Truncate("x", 2)],
        [tg.Cast("y", "int32"), tg.Truncate("y", 2), tg.Pad(["x", "y"])],
        [tg.Truncate("x", 2), tg.Truncate("y", 3)],
        [tg.Truncate("x", 2), tg.Truncate("y", 2, truncation_side="left")],
        [tg.Chunk("x", 2)],
        [tg.Chunk("x", 2), tg.Chunk("y", 2)],
    ],
)
def test_later_steps_must_keep_the_two_in_line(later):
    schema = {"x": tg.Feature("int64", (None, None)), "y": tg.Feature("int64", (None,))}
    assert "no longer line up" in refusal(lambda: tg.Pipeline(tg.Align("x", "y"), *later).compile(schema))
