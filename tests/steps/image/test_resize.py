"""Resize: against Pillow, in each dtype, and at the limits."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, encoded, noise
from tests.support import (
    SHARED,
    compiled,
    exact,
    native_ops_in,
    needs_native,
    needs_shared,
    on_both_routes,
    plain,
    records_of,
    refusal,
)

FILTERS = {
    "nearest": Image.NEAREST,
    "bilinear": Image.BILINEAR,
    "bicubic": Image.BICUBIC,
    "lanczos3": Image.LANCZOS,
}


def resized(image, size, **options):
    image = np.asarray(image)
    feature = tg.Feature(tf.as_dtype(image.dtype), (None, None, *image.shape[2:]))
    return compiled(tg.Resize("x", size, **options), x=feature)({"x": [image]})["x"][0].numpy()


def test_the_worked_cases():
    assert resized([range(6)], (1, 2), method="nearest").tolist() == [[1, 4]]
    assert resized(np.float32([[0, 0, 0, 80, 0, 0, 0, 0]]), (1, 2))[0] == pytest.approx(
        [14.286, 8.571], abs=1e-3
    )
    assert resized(np.float32([[0, 8]]), (1, 4)).tolist() == [[0, 2, 6, 8]]
    assert resized(np.float32([[0, 0, 0, 80, 0, 0, 0, 0]]), (1, 2), antialias=False).tolist() == [[0, 0]]


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("size", [(7, 21), (30, 5)])
def test_floats_are_pillow_s(method, size):
    images = [
        noise(height, width).astype(np.float32)
        for height, width in [(1, 1), (2, 6), (14, 42), (61, 9), (50, 50)]
    ]
    prep = compiled(tg.Resize("x", size, method=method), x=tg.Feature("float32", (None, None)))
    for image, found in zip(images, prep({"x": images})["x"], strict=True):
        wanted = Image.fromarray(image).resize(size[::-1], FILTERS[method])
        np.testing.assert_allclose(found, wanted, atol=0 if method == "nearest" else 2e-3)


@needs_shared
@pytest.mark.parametrize("path", ["images/tf-train-medium.record", "captions/0.tar"])
def test_photos_are_within_a_level_of_pillow_s(path):
    records = records_of(tg.read(SHARED / "data" / path))
    files = [
        each
        for record in records
        for each in tf.nest.flatten(record)
        if isinstance(each, bytes) and each[:2] == b"\xff\xd8"
    ][:4]
    assert files
    whole = compiled(tg.Decode("x", "image"), x=BYTES)({"x": files})["x"]
    found = compiled(tg.Decode("x", "image"), tg.Resize("x", (96, 128)), x=BYTES)({"x": files})["x"].numpy()
    for row, data in enumerate(files):
        same_pixels, own = (
            Image.fromarray(whole[row].to_tensor().numpy()),
            Image.open(io.BytesIO(data)).convert("RGB"),
        )
        errors = [
            np.abs(found[row] - np.asarray(each.resize((128, 96), Image.BILINEAR), int))
            for each in (same_pixels, own)
        ]
        assert errors[0].max() <= 1 and errors[1].mean() < 2


def test_the_shorter_side():
    found = compiled(tg.Resize("x", 4), x=IMAGE)({"x": [noise(8, 13, 3), noise(3, 2, 3)]})["x"]
    assert [np.shape(each) for each in plain(found)] == [(4, 6, 3), (6, 4, 3)]
    assert compiled(tg.Resize("x", 4), x=tg.Feature("uint8", (8, 13, 3))).output_spec["x"].shape[1:] == (
        4,
        6,
        3,
    )


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "int16", "int32", "uint64", "float16", "float64"]
)
def test_the_dtype_stays_and_saturates(dtype):
    top = {"uint8": 255, "int8": 127, "uint16": 65535, "int16": 32767, "float16": 65504}.get(dtype, 1000)
    edge, kind = np.array([[0, 0, top, top]], dtype), np.dtype(dtype).kind
    found = resized(edge, (1, 9), method="bicubic")
    unbounded = np.asarray(Image.fromarray(edge.astype(np.float32)).resize((9, 1), Image.BICUBIC))
    assert unbounded.min() < -1 and unbounded.max() > top + 1 and found.dtype == dtype
    bounds = (np.finfo if kind == "f" else np.iinfo)(dtype)
    wanted = unbounded.astype(float).clip(float(bounds.min), float(bounds.max))
    np.testing.assert_allclose(
        found, wanted, **{"rtol": 1e-3, "atol": 1e-3} if kind == "f" else {"atol": 0.51}
    )


def test_what_float32_cannot_hold_is_refused_unless_it_is_only_picked():
    assert "too large for the float32" in refusal(lambda: resized([[2**40 + 1, 0]], (1, 4)))
    assert "too large for the float32" in refusal(lambda: resized([[1e300, 0]], (1, 4)))
    assert resized([[2**40 + 1, 0]], (1, 4), method="nearest").tolist() == [[2**40 + 1] * 2 + [0] * 2]
    assert resized([[True, False]], (1, 4), method="nearest").tolist() == [[True, True, False, False]]


@needs_native
@pytest.mark.parametrize(("channels", "antialias"), [(1, True), (3, True), (3, False), (4, False)])
def test_native_and_stock_ops_give_the_same_bits(channels, antialias):
    sizes = np.random.default_rng(channels).integers(1, [[4], [40], [200]] * 20, (60, 2))
    files = [encoded(noise(*size, channels)[..., 0 if channels == 1 else slice(None)]) for size in sizes]
    prep = compiled(
        tg.Decode("x", "image", shape=(None, None, channels)),
        tg.Resize("x", (37, 24), antialias=antialias),
        tg.Standardize("x", mean=[3.3, 100, 7, 0][:channels], stddev=[58.4, 0, 3, 0.1][:channels]),
        x=BYTES,
    )

    def run():
        dataset = prep.dataset(tg.read({"x": files}), batch_size=16)
        assert ("Scale" in native_ops_in(dataset)) == tg.has_native_ops()
        return list(map(exact, dataset))

    assert on_both_routes(run)[0] == exact(prep({"x": files[:16]}))


def test_an_absent_image_stays_absent():
    prep = compiled(tg.Decode("x", "image"), tg.Resize("x", (1, 1)), x=tg.Feature("string", optional=True))
    grey = encoded(np.full((2, 2, 3), 9, np.uint8))
    assert plain(prep({"x": [None, grey]})) == {"x": [[[[0] * 3]], [[[9] * 3]]], "x_mask": [False, True]}
    assert plain(prep({"x": [None]}))["x_mask"] == [False]


@pytest.mark.parametrize(
    ("image", "size", "limits", "words"),
    [
        ([[1, 2], [3]], (2, 2), {}, "different lengths"),
        ([], (2, 2), {}, "`x` has no pixels"),
        ([[0] * 20_000], 224, {}, "image_pixels"),
        ([[0] * 100], (20, 1), {"image_pixels": 1000}, "image_pixels"),
        ([[0]], (2**31 - 1, 2**31 - 1), {}, "batch_elements"),
        ([[0]], (10, 10), {"batch_elements": 150}, "batch_elements"),
    ],
)
def test_what_cannot_be_resized(image, size, limits, words):
    schema = {"x": tg.Feature("uint8", (None, None))}
    prep = tg.Pipeline(tg.Resize("x", size)).compile(schema, limits=tg.Limits(**limits))
    assert words in refusal(lambda: prep({"x": [image, image]}))


@pytest.mark.parametrize(
    ("make", "feature", "words"),
    [
        (lambda: tg.Resize("x", (1, 2, 3)), IMAGE, r"\(height, width\)"),
        (lambda: tg.Resize("x", 0), IMAGE, "at least 1"),
        (lambda: tg.Resize("x", 2.5), IMAGE, "whole number"),
        (lambda: tg.Resize("x", 2, method="area"), IMAGE, "must be one of"),
        (lambda: tg.Resize("x", 2, method={"y": "nearest"}), IMAGE, "not among the keys"),
        (lambda: tg.Resize("x", 2), BYTES, "Decode it first"),
        (lambda: tg.Resize("x", 2), tg.Feature("bool", (2, 2)), "cannot be blended"),
        (lambda: tg.Resize("x", 2), tg.Feature("uint8", (None,) * 3), "fixed number of channels"),
        (lambda: tg.RandomResizedCrop("x", 2, area=(0.5, 2)), IMAGE, "area is"),
        (lambda: tg.RandomResizedCrop("x", 2, ratio=1), IMAGE, "ratio is"),
        (lambda: tg.RandomCrop("x", ()), IMAGE, "one or more"),
        (lambda: tg.RandomCrop("x", 2), BYTES, "too few axes"),
        (lambda: tg.RandomFlip("x"), tg.Feature("uint8", (2, 2, 2, 3)), "an image has the shape"),
    ],
)
def test_mistakes(make, feature, words):
    with pytest.raises(tg.SchemaError, match=words):
        compiled(make(), x=feature)


@pytest.mark.parametrize(
    ("before", "size", "max_size", "after"),
    [
        ((48, 64), 80, 133, (80, 106)),
        ((30, 100), 80, 133, (40, 133)),
        ((100, 37), 80, 133, (133, 49)),
        ((20, 20), 8, 8, (8, 8)),
        ((1, 90), 4, 9, (1, 9)),
    ],
)
def test_max_size_bounds_the_longer_side(before, size, max_size, after):
    pixels, step = noise(*before, 3), tg.Resize("x", size, max_size=max_size)
    wanted = compiled(tg.Resize("x", after), x=IMAGE)({"x": pixels[None]})["x"].numpy().tolist()
    fixed = compiled(step, x=tg.Feature("uint8", pixels.shape))
    assert fixed.output_spec["x"].shape[1:3] == after
    assert plain(fixed({"x": pixels[None]})["x"]) == wanted
    assert plain(compiled(tg.Decode("x", "image"), step, x=BYTES)({"x": [encoded(pixels)]})["x"]) == wanted


def test_max_size_needs_a_shorter_side_and_promises_none():
    for size in (8, 8), 10:
        assert "size <= max_size" in refusal(lambda size=size: tg.Resize("x", size, max_size=9))
    cropped = compiled(tg.Resize("x", 8, max_size=9), tg.RandomCrop("x", (8, 8)), x=IMAGE)
    assert np.shape(plain(cropped({"x": noise(1, 10, 30, 3)})["x"])) == (1, 3, 8, 3)
