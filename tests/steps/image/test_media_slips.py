"""What newcomers do with photos: folders, paths, steps in another order and statistics from elsewhere."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, coordinates, encoded, noise
from tests.support import INT, column, compiled, plain, refusal

OPENING = tg.Map(lambda record: {"x": tf.io.read_file(record["path"])}, per_record=True)


def test_a_map_for_one_record_is_told_to_say_so():
    assert "per_record=True" in refusal(lambda: compiled(tg.Map(OPENING.fn), path=BYTES))


def test_slips_on_the_way_to_a_first_batch():
    photo, pipeline = encoded(noise(9, 9, 3), "JPEG"), tg.Pipeline(tg.Decode("x", "image", shape=(4, 4, 3)))
    with pytest.raises(AttributeError, match=r"compile\(source.schema\).preview"):
        pipeline.preview()
    prep = pipeline.compile({"x": BYTES})
    assert "{name: [data]}" in refusal(lambda: prep(photo))
    assert "add a Resize" in refusal(lambda: prep({"x": [photo]}))


def test_a_missing_file_is_a_bad_record(tmp_path):
    (tmp_path / "a").write_text("first")
    table, prep = {"path": [tmp_path / "a", str(tmp_path / "b")]}, compiled(OPENING, path=BYTES)
    message = refusal(lambda: list(prep.dataset(tg.read(table), batch_size=2)))
    assert "row 1" in message and "No such file" in message
    assert column(prep.dataset(tg.read(table, on_error="skip"), batch_size=2), "x") == [b"first"]


def test_a_map_that_opens_files_warns_in_a_cache_and_an_export(tmp_path):
    (tmp_path / "a").write_text("first")
    prep = compiled(OPENING, tg.Cache(), path=BYTES)
    with pytest.warns(UserWarning, match="reads files.*this dataset only"):
        prep.dataset(tg.read({"path": [str(tmp_path / "a")]}), batch_size=1, cache=tmp_path / "cache")
    with pytest.warns(UserWarning, match="opens files on the server"):
        prep.export(tmp_path / "model")


def test_keys_from_both_halves():
    late = tg.Map(lambda batch: {"x": batch["x"] + 1}, on_device=True)
    square = tg.Feature("int64", (2, 2))
    crop = tg.RandomCrop(["x", "y"], (1, 1))
    assert "put the crop before the Map" in refusal(lambda: compiled(late, crop, x=square, y=square))
    prep = compiled(
        late, tg.Slice("y", start="x"), tg.Cast("y", "float32"), x=INT, y=tg.Feature("int64", (3,))
    )
    assert plain(prep({"x": [1], "y": [[7, 8, 9]]})["y"]) == [[9]]


@pytest.mark.parametrize("decodes", [False, True])
def test_a_crop_within_a_resize_has_a_fixed_shape(decodes):
    images = [coordinates(6, 9), coordinates(8, 6)]
    steps = [tg.Decode("x", "image")] * decodes + [tg.Resize("x", 6)]
    feature, given = (
        (BYTES, list(map(encoded, images))) if decodes else (IMAGE, [each.tolist() for each in images])
    )
    found = compiled(*steps, tg.RandomCrop("x", (4, 6)), x=feature).for_evaluation()({"x": given})["x"]
    np.testing.assert_array_equal(found.numpy(), [images[0][1:5, 1:7], images[1][2:6]])
    assert compiled(*steps, tg.RandomCrop("x", (4, 7)), x=feature).output_spec["x"].shape[2] is None


def test_statistics_for_another_range(recwarn):
    compiled(tg.Standardize("x", mean=0, stddev=255), x=IMAGE)
    assert not recwarn
    with pytest.raises(tg.SchemaError, match="Multiply both by 255"):
        compiled(tg.Standardize("x", mean=[0.485, 0.456, 0.406], stddev=0.225), x=IMAGE)


@pytest.mark.parametrize("encoding", ["image", "audio", "wav"])
def test_a_path_in_the_place_of_bytes_is_told_to_be_opened(encoding):
    prep = compiled(tg.Decode("x", encoding, **{"sample_rate": 8000} if encoding == "audio" else {}), x=BYTES)
    assert "Put an Open before" in refusal(lambda: prep({"x": ["my files/café.MP3"]}))
    assert "Open" not in refusal(lambda: prep({"x": ["Good morning."]}))


def test_bytes_in_the_place_of_a_path_are_not_printed():
    message = refusal(lambda: compiled(tg.Open("x"), x=BYTES)({"x": [encoded(noise(9, 9, 3), "JPEG")]}))
    assert message == "`x` holds no path, but seems to hold a file's bytes already. Leave the Open out."


def test_an_export_asks_for_a_batch(tmp_path):
    compiled(tg.Decode("x", "image"), tg.Resize("x", (2, 2)), x=BYTES).export(tmp_path / "served")
    loaded, photo = tf.saved_model.load(str(tmp_path / "served")), encoded(noise(4, 4, 3))
    serve = loaded.signatures["serve_tensors"]
    assert serve(x=tf.constant([photo]))["x"].shape == (1, 2, 2, 3)
    assert "`x` is a single value. Send a batch" in refusal(lambda: serve(x=tf.constant(photo)))
    steps = tg.Decode("x", "audio", sample_rate=8000), tg.Pad("x", tg.FixedLength(4))
    compiled(*steps, x=BYTES).export(tmp_path / "clips")
    loaded = tf.saved_model.load(str(tmp_path / "clips"))
    assert "Send a batch" in refusal(lambda: loaded.signatures["serve_tensors"](x=tf.constant(b"RIFF")))
