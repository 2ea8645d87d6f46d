"""prep.preview and tfgraph run --preview."""

import re
from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.reference.draws import draw
from tests.support import ROOT, column, example, refusal, rows, write
from tfgraph.cli.main import main


def preview(data, *steps, **options):
    source = data if isinstance(data, tg.Source) else tg.read(data)
    return tg.Pipeline(*steps).compile(source.schema).preview(source, **options)


def parts(shown):
    """The lines of each section, without its title and with single spaces."""
    return [[" ".join(line.split()) for line in each.split("\n")[1:]] for each in str(shown).split("\n\n")]


def pictures(shown):
    found = re.findall(r'src="data:image/png;base64,([^"]+)"', shown._repr_html_())
    return [tf.io.decode_png(b64decode(each)).numpy() for each in found]


def test_the_page_shows_what_is_printed(capsys):
    code, printed = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)[:2]
    exec(code, {"tg": tg})
    assert capsys.readouterr().out.endswith(printed)


def test_what_each_step_adds_changes_drops_and_filters():
    source = tg.read(
        {"text": ["b a", "c", "a", "later"], "y": [1, 0, None, 1], "z": [0, 9, 2, 4], "id": [0] * 4}
    )
    prep = tg.Pipeline(
        tg.Cast("id", "int32"),
        tg.Select("text", "y", "z"),
        tg.Filter(tg.ByKeyValue("y", 0), invert=True),
        tg.Tokenize("text"),
        tg.Vocabulary("text"),
        tg.Rescale("z"),
        tg.Rename({"y": "label"}),
        tg.Histogram("z"),
        tg.Map(lambda batch: {"label": tf.where(batch["label_mask"], batch["label"], -1)}),
        tg.Pad("text", tg.FixedLength(3), pad_value=9, padding_side="left"),
    ).fit(source)
    shown = prep.preview(source)
    read, cast, select, filtered, tokens, ids, scaled, renamed, idle, filled, padded = parts(shown)
    assert repr(shown) == str(shown) and "'later'" not in str(shown)
    assert {"Not read, since no output needs it: `id`.", "record 0 'b a'", "record 2 absent"} <= set(read)
    assert cast == ["Not computed, since no output needs it: `id`."]
    assert (select, filtered) == (["Drops `id`."], ["Filters out record 1."])
    assert tokens[1:] == ["record 0 ['b', 'a']", "record 2 ['a']"]
    assert "was string[?]; 3 values" in ids[0] and ids[1:] == ["record 0 [2, 1]", "record 2 [1]"]
    assert scaled[1:] == ["record 0 0.0", "record 2 0.5"]
    assert (renamed, idle) == (["Renames `y` to `label`."], ["Changes nothing."])
    assert filled[1:] == ["record 0 unchanged", "record 2 absent, filled with -1"]
    assert padded[1:4] == [
        "record 0 [<pad 9 x 1>, 2, 1]",
        "record 2 [<pad 9 x 2>, 1]",
        "text_mask: bool[3] (added)",
    ]
    assert '<span class="tg-pad">&lt;pad 9 x 2&gt;</span>' in shown._repr_html_()


def test_chunks_and_packed_rows_say_where_they_come_from():
    data = {"x": [list(range(9)), [20]], "y": [1, 2]}
    steps = tg.Chunk("x", 2), tg.Filter(lambda batch: batch["y"] > 0), tg.Select("x"), tg.Pack("x", 2)
    _, chunked, filtered, _, packed = parts(preview(data, *steps))
    assert chunked == [
        "The preview leaves out 2 chunks from the middle.",
        "x: int64[?] (changed)",
        "record 0 (chunk 1 of 5) [0, 1]",
        "record 0 (chunk 2 of 5) [2, 3]",
        "record 0 (chunk 5 of 5) [8]",
        "record 1 (chunk 1 of 1) [20]",
    ]
    assert filtered == ["Filters out none of these records."]
    shared = "record 0 (chunk 5 of 5) + record 1 (chunk 1 of 1)"
    assert {f"{shared} [8, 20]", f"{shared} [1, 2]"} <= set(packed)
    assert [line[-1] for line in parts(preview(data, steps[0], tg.Cast("y", "int32")))[2][1:]] == list("1112")
    joined = parts(preview(data, tg.Select("x"), tg.Chunk("x", 4, across_records=True)))[2]
    assert joined[-2:] == ["chunk 2 of 3 [4, 5, 6, 7]", "chunk 3 of 3 [8, 20]"]


def test_it_looks_further_when_the_filters_leave_nothing():
    source = tg.read({"x": list(range(1100))})
    found = parts(preview(source, tg.Filter(tg.ByKeyValue("x", 70)), tg.Cast("x", "int32"), n=2))
    assert found[1:] == [["Filters out record 0, record 1."], ["x: int32 (was int64)", "record 70 70"]]
    read, _, cast = parts(preview(source, tg.Filter(tg.ByKeyValue("x", 1000)), tg.Cast("x", "int32")))
    assert "found none that passes" in " ".join(read) and cast == ["No record is left."]


def test_a_failure_is_shown_at_its_step_and_the_others_go_on(tmp_path):
    path = write(tmp_path / "a", rows(b"1 2", b"\xff\0" * 50, b"3 4 5"))
    steps = tg.Decode("x", "number", shape=(None,)), tg.Truncate("x", 9), tg.Pack("x", 2)
    read, decoded, cut, packed = parts(preview(path, *steps))
    assert f"Record 1: `{path}`, record 1" in read and read[-2].endswith(r"\xff\x00'... (100 bytes)")
    assert decoded[0].startswith("Fails on record 1: `x` holds")
    assert decoded[2:] == ["record 0 [1, 2]", "record 2 [3, 4, 5]"]
    assert cut[1:] == ["record 0 unchanged", "record 2 unchanged"]
    assert "Fails on record 2: `x` has a record of length 3" in packed[1] and "record 0 [1, 2]" in packed
    one_row = tg.Map(lambda batch: {"x": batch["x"][:1]})
    assert parts(preview(path, one_row))[1][0].startswith(
        "Fails on the records together: A Map or Call returned 1"
    )


def test_unreadable_records_and_none(tmp_path):
    path, schema = write(tmp_path / "a", rows(b"text", 2)), {"x": tg.Feature("int64")}
    assert "record 0" in refusal(lambda: preview(tg.read(path, schema=schema)))
    source = tg.read(path, schema=schema, on_error="skip")
    assert parts(preview(source)) == [[f"Record 0: `{path}`, record 1", "x: int64", "record 0 2"]]
    assert source.skipped == 0
    empty = tg.read(write(tmp_path / "b", []), schema=schema)
    assert parts(preview(empty, tg.Cast("x", "int32"))) == [
        ["The source has no records."],
        ["No record is left."],
    ]
    with pytest.raises(tg.SchemaError, match="n must be at least 1"):
        preview(source, n=0)
    with pytest.raises(tg.SchemaError, match="Pass tg.read"):
        tg.Pipeline().compile(schema).preview(path)


def test_a_random_step_draws_as_the_first_epoch_does(tmp_path):
    def noise(record, seed):
        return {"y": tf.random.stateless_uniform([], seed, 0, 10**9, tf.int64)}

    source = tg.read({"x": [1, 2, 3]})
    step = tg.Map(noise, per_record=True, seeded=True, training_only=True)
    tg.Pipeline(step).compile(source.schema).save(tmp_path / "saved")
    prep = tg.load(tmp_path / "saved")
    note, _, *lines = parts(prep.preview(source, seed=5))[1]
    assert note.startswith("Random")
    assert [int(line.split()[-1]) for line in lines] == column(
        prep.dataset(source, batch_size=2, seed=5), "y"
    )
    assert parts(prep.for_evaluation().preview(source))[1] == ["Left out in evaluation."]


def test_long_values_keep_both_ends_and_count_the_rest():
    data = {"a": [list(range(1000))], "b": [[7] * 20 + [8]], "c": ["x" * 999 + "y"], "d": [[[1], [2, 3]]]}
    a, b, c, d = parts(preview(data))[0][2::2]
    assert a.endswith("10, 11, ...984 more..., 996, 997, 998, 999] (1,000 items, from 0 to 999)")
    assert b.startswith("record 0 [7 x 20, 8] (21 items")
    assert len(c) < 220 and "x'...'x" in c and c.endswith("xy' (1,000 characters)")
    assert d == "record 0 [[1], [2, 3]] (2 lists)"


def test_images_and_masks_are_pictures_whose_padding_is_clear(tmp_path):
    def record(width):
        image, mask = np.full((4, width, 3), (200, 100, 0), np.uint8), np.zeros((4, width, 1), np.uint8)
        mask[1], mask[2] = 1, 2
        return example(image=tf.io.encode_png(image).numpy(), mask=tf.io.encode_png(mask).numpy())

    steps = tg.Decode("image", "image"), tg.Decode("mask", "mask"), tg.Pad("image", mask=False)
    image, _, mask, _, padded = pictures(preview(write(tmp_path / "a", [record(2), record(8)]), *steps))
    assert image.shape == (144, 72, 4) and (image == (200, 100, 0, 255)).all()
    colours = mask[18::36, 0, :3].astype(int)
    assert min(np.abs(colours[a] - colours[b]).max() for a, b in [(0, 1), (0, 2), (1, 2)]) > 100
    assert (
        padded.shape == (72, 144, 4) and (padded[:, :36] == image[0, 0]).all() and not padded[:, 36:, 3].any()
    )


def test_a_matrix_of_floats_is_stretched_past_what_is_not_finite():
    matrix = np.linspace(-5, 5, 64).reshape(8, 8)
    matrix[3, 3], matrix[4, 4] = np.nan, np.inf
    shown = preview({"x": [matrix.tolist()]})
    (picture,) = pictures(shown)
    assert (picture[0, 0, 0], picture[-1, -1, 0]) == (0, 255)
    assert "(8 x 8, from -5 to 5, 2 not finite)" in str(shown)


def test_keys_and_values_stay_text():
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attrs):
            seen.add(tag)

    nasty, seen = "<script>\x1b[2J\n\u202e</td>", set()
    steps = tg.Copy({nasty: nasty + "2"}), tg.Rename({nasty + "2": nasty + "3"}), tg.Decode(nasty, "number")
    shown = preview({nasty: [nasty]}, *steps)
    html = shown._repr_html_()
    Tags().feed(html)
    assert "td" in seen and "script" not in seen and "&lt;script&gt;" in html
    assert r"<script>\x1b[2J\n\u202e</td>: string" in str(shown)
    assert not re.search("[\x1b\u202e]", str(shown) + html)


def test_of_many_features_those_that_change_come_first(tmp_path):
    path = write(
        tmp_path / "a", [example({f"f{n:02}": [1.0, np.nan if n == 29 else 2.0] for n in range(30)})]
    )
    shown = preview(path, tg.Fill(tg.ByPrefix("f"), 0))
    filled = parts(shown)[1]
    assert filled[0].startswith("f29") and filled[1] == "record 0 [1, 0]" and len(filled) == 41
    assert filled[-1].startswith("Not shown: `f19`, `f20`")
    assert shown._repr_html_().count("More features (10)") == 2


@pytest.mark.parametrize("seed", range(4))
def test_any_pipeline_can_be_previewed(seed, tmp_path):
    case = draw(None, seed)
    source = tg.read(write(tmp_path / "a", case.serialized), schema=case.schema)
    shown = preview(source, *case.steps, n=99)
    assert "Fails" not in str(shown) + shown._repr_html_()
    filtered = re.findall(r"record \d+", " ".join(re.findall("Filters out .*", str(shown))))
    assert len(filtered) == len(case.serialized) - len(case.kept)


def test_the_command(tmp_path, capsys):
    (tmp_path / "steps.py").write_text("import tfgraph as tg\npipeline = tg.Pipeline(tg.Cast('x', 'uint8'))")
    command = ["run", "--preview", str(tmp_path / "steps.py")]
    assert main([*command, write(tmp_path / "a", rows(1, 2))]) == 0
    assert capsys.readouterr().out.endswith("(was int64)\n    record 0  1\n    record 1  2\n")
    bad = write(tmp_path / "b", rows(1, 300))
    assert main([*command, bad]) == 2
    assert "Fails on record 1" in capsys.readouterr().out
    assert main([*command, bad, "--skip-errors"]) == 0
