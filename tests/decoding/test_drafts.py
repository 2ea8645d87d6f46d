"""Decode(draft=True)."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

import tfgraph as tg
from tests.pictures import BYTES, encoded, noise
from tests.support import compiled, exact, on_both_routes, plain, refusal


def blotches(height, width, seed=0):
    coarse = Image.fromarray(noise(height // 150 + 2, width // 150 + 2, 3, seed=seed))
    return np.asarray(coarse.resize((width, height), Image.BICUBIC))


def photo(height, width, orientation=1, **options):
    (exif := Image.Exif())[0x0112] = orientation
    return encoded(blotches(height, width), "JPEG", quality=90, exif=exif, **options)


def prepared(*steps, draft=True, **options):
    return compiled(tg.Decode("image", "image", draft=draft, **options), *steps, image=BYTES)


def pixels(prep, files):
    source = tg.read({"image": files})
    return [np.asarray(plain(batch["image"])[0]) for batch in prep.dataset(source, batch_size=1, seed=0)]


def test_it_takes_the_smallest_scale_that_still_has_enough_pixels():
    """At exactly that scale the resize changes nothing, so the pixels are libjpeg's."""
    files = {ratio: photo(24 * ratio, 40 * ratio) for ratio in (1, 2, 4, 8)}
    prep = prepared(tg.Resize("image", 24))
    for (ratio, file), found in zip(files.items(), pixels(prep, list(files.values())), strict=True):
        np.testing.assert_array_equal(found, tf.io.decode_jpeg(file, 3, ratio))
    short = [photo(47, 400)]
    whole = prepared(tg.Resize("image", 24), draft=False)
    np.testing.assert_array_equal(pixels(prep, short), pixels(whole, short))


@pytest.mark.parametrize("step", [tg.Resize("image", 60), tg.RandomResizedCrop("image", (40, 56))], ids=repr)
def test_a_draft_shows_what_the_whole_photo_does_however_it_is_turned(step):
    files = [photo(701, 1003, each) for each in range(1, 9)]
    files += [
        photo(333, 251, progressive=True),
        photo(600, 900, mode="L"),
        photo(500, 500) + b"a motion clip",
    ]
    for draft, whole in zip(
        *(pixels(prepared(step, draft=each), files) for each in (True, False)), strict=True
    ):
        assert draft.shape == whole.shape
        assert 0 < np.abs(draft - whole).mean() < 4


def test_it_agrees_with_pillows_draft():
    image = Image.open(io.BytesIO(file := photo(960, 1280, 6)))
    image.draft("RGB", (133, 100))
    expected = ImageOps.exif_transpose(image).resize((100, 133), Image.BILINEAR)
    assert np.abs(pixels(prepared(tg.Resize("image", 100)), [file])[0] - expected).mean() < 1


@pytest.mark.parametrize("channels", [1, 3])
def test_other_formats_and_cmyk_are_decoded_whole(channels):
    files = [encoded(blotches(200, 300)), photo(200, 300, 6, mode="CMYK")]
    found = [
        pixels(prepared(tg.Resize("image", 20), draft=each, shape=(None, None, channels)), files)
        for each in (True, False)
    ]
    for draft, whole in zip(*found, strict=True):
        np.testing.assert_array_equal(draft, whole)


def test_the_pixels_are_the_same_with_a_cache_another_reader_a_saved_file_and_an_export(tmp_path):
    files, resize = [photo(400, 640), photo(500, 300, 8)], tg.Resize("image", (32, 32))
    prep, source = prepared(resize), tg.read({"image": files})
    expected = on_both_routes(lambda: exact(prep({"image": files})["image"]))
    assert expected != exact(prepared(resize, draft=False)({"image": files})["image"])
    height = tg.Map(lambda batch: {"height": batch["image"].row_lengths()})
    for other in prepared(tg.Cache(), resize), prepared(height, resize):
        batch = next(iter(other.dataset(source, batch_size=2, cache=True)))
        assert exact(batch["image"]) == expected
    assert batch["height"].numpy().tolist() == [400, 300]
    prep.save(tmp_path / "saved")
    assert exact(tg.load(tmp_path / "saved")({"image": files})["image"]) == expected
    prep.export(tmp_path / "served")
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["serve_tensors"]
    assert exact(served(image=tf.constant(files))["image"]) == expected


def test_a_mask_shares_the_crop_of_a_draft():
    mask = np.zeros((800, 1000), np.uint8)
    mask[200:600, 300:800] = 1
    source = tg.read({"image": [encoded(mask * 255, "JPEG")] * 20, "mask": [encoded(mask)] * 20})
    prep = tg.Pipeline(
        tg.Decode("image", "image", draft=True),
        tg.Decode("mask", "mask"),
        tg.RandomResizedCrop(["image", "mask"], 48, method={"mask": "nearest"}),
    ).compile(source.schema)
    (batch,) = prep.dataset(source, batch_size=20)
    image, found = batch["image"].numpy()[..., :1], batch["mask"].numpy()
    assert found[image > 240].all() and not found[image < 15].any()
    assert 0.2 < found.mean() < 0.8


def test_the_limits_and_the_checks_of_a_whole_photo_hold():
    resize, file = tg.Resize("image", 20), photo(400, 640)
    steps = tg.Decode("image", "image", draft=True), resize
    small = tg.Pipeline(*steps).compile({"image": BYTES}, limits=tg.Limits(image_pixels=10_000))
    assert "256000 pixels" in refusal(lambda: small({"image": [file]}))
    assert "row 1" in refusal(lambda: pixels(prepared(resize), [file, file[: len(file) // 2]]))
    beside = compiled(*steps, tg.Decode("mask", "mask"), image=BYTES, mask=BYTES)
    given = {"image": [photo(400, 640, 6)], "mask": [encoded(noise(4, 4))]}
    assert "EXIF orientation 6" in refusal(lambda: beside(given))


def test_it_says_where_it_cannot_help():
    with pytest.warns(UserWarning, match="draft=True gains nothing"):
        prepared(tg.RandomFlip("image"), tg.Resize("image", 20))
    assert "of 1 or 3 channels" in refusal(lambda: prepared(shape=(None, None, 4)))
    assert "draft is for the encoding 'image'" in refusal(lambda: tg.Decode("x", "mask", draft=True))
    assert "[joined with step 2: a large JPEG" in prepared(tg.Resize("image", 20)).explain()
