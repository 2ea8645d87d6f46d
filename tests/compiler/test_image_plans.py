"""The compiler joins Decode with a crop, and moves flips and scaling to the device. Neither shows in a result."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from benchmarks import memory
from tests.pictures import BYTES, encoded, noise
from tests.support import (
    HAS_WEBP,
    INT,
    INTS,
    compiled,
    exact,
    example,
    graphs_of,
    plain,
    pretend_gpu,
    refusal,
    write,
)
from tfgraph.compiler import fusing, program
from tfgraph.dataset import device

DECODE, CROP = tg.Decode("x", "image"), tg.RandomResizedCrop("x", 6, area=(0.001, 1))
SCHEMA = {"x": BYTES, "n": INT}


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(noise(21, 34, 3), "JPEG", exif=exif)


JPEGS = [
    encoded(noise(*size, 3), "JPEG", subsampling=subsampling, progressive=progressive)
    for size in [(37, 70), (32, 48), (9, 3)]
    for subsampling in range(3)
    for progressive in (False, True)
]
OTHERS = [
    *(encoded(noise(19, 23, 3), "JPEG", mode) for mode in ("L", "CMYK")),
    *(encoded(noise(19, 23, 3), kind) for kind in ("PNG", "GIF", "BMP", *["WEBP"] * HAS_WEBP)),
    JPEGS[0] + b"more",
    *map(turned, (1, 3, 6)),
]


def batches(steps, source, **options):
    return list(
        tg.Pipeline(*steps).compile(source.schema).dataset(source, **{"batch_size": 32, "seed": 1} | options)
    )


@pytest.mark.parametrize(
    "steps",
    [
        (DECODE, CROP),
        (tg.Decode("x", "image", orient=False), tg.RandomCrop("x", (5, 1))),
        (tg.Decode("x", "image", shape=(None, None, 1)), tg.RandomCrop("x", (8, 16))),
    ],
)
def test_joining_changes_no_pixel(steps, monkeypatch):
    source = tg.read({"x": JPEGS * 15 + OTHERS * 2})
    joined = batches(steps, source)
    monkeypatch.setattr(fusing, "marked", lambda tasks, _: tuple(tasks))
    assert list(map(exact, joined)) == list(map(exact, batches(steps, source)))


MAP = tg.Map(lambda batch: {"n": batch["n"] + 1})


@pytest.mark.parametrize(
    ("between", "is_joined"),
    [
        ([], True),
        ([tg.Rename({"x": "y"}), tg.Select("y", "n"), tg.Cast("n", "float32"), tg.Rename({"y": "x"})], True),
        ([tg.Filter(tg.ByKeyValue("n", 1))], True),
        ([MAP], True),
        ([tg.Copy({"x": "whole"})], False),
        ([tg.RandomFlip("x")], False),
    ],
)
def test_explain_says_what_a_dataset_does(between, is_joined, tmp_path):
    prep = compiled(DECODE, *between, CROP, **SCHEMA)
    words = f"[host, joined with step {len(between) + 2}: of a JPEG, only the window is decoded]"
    dataset = prep.dataset(
        tg.read(write(tmp_path / "a", [example(x=JPEGS[0], n=n) for n in range(2)])), batch_size=2
    )
    graph = b"".join(each.SerializeToString() for each in graphs_of(dataset))
    assert (words in prep.explain()) == (b"DecodeAndCropJpeg" in graph) == is_joined
    assert next(iter(dataset))["x"].shape[1:] == (6, 6, 3)


@pytest.mark.parametrize(
    "steps", [(DECODE, CROP), (tg.Cache(), DECODE, CROP), (DECODE, MAP, tg.Cache(), CROP)]
)
def test_a_cache_changes_no_crop(steps, tmp_path):
    source = tg.read(write(tmp_path / "a", [example(x=each, n=0) for each in JPEGS]))
    assert list(map(exact, batches(steps, source, cache=tmp_path / "cache"))) == list(
        map(exact, batches(steps, source))
    )


def test_a_joined_decode_refuses_what_decode_refuses():
    # The central window ends well before the cut.
    cut = encoded(noise(400, 16, 3), "JPEG")[:-200]
    for decode, data, limits in [
        (DECODE, cut, None),
        (DECODE, b"II*\0 a TIFF", None),
        (DECODE, JPEGS[0], tg.Limits(image_pixels=100)),
        (tg.Decode("x", "image", shape=(37, 71, 3)), JPEGS[0], None),
    ]:
        alone, joined = (
            tg.Pipeline(decode, *more).compile({"x": BYTES}, limits=limits).for_evaluation()
            for more in ([], [CROP])
        )
        assert refusal(lambda p=joined, d=data: p({"x": [d]})) == refusal(
            lambda p=alone, d=data: p({"x": [d]})
        )


def test_large_images_after_small_ones_are_not_held_together(tmp_path):
    path = memory.write_photos(tmp_path / "photos", small=64, large=32)
    whole = 32 * memory.LARGE_SIDE**2 * 3 / 1e6
    found = memory.measured_photos(path)
    assert found["records"] == 96 and found["growth"] < whole / 2


SCALE = tg.Standardize("x", mean=[1, 2, 3], stddev=[2, 4, 8])
MOVING = {
    "no Pad": [tg.Select("x"), DECODE, CROP, tg.RandomFlip("x"), SCALE],
    "a Pad": [DECODE, CROP, tg.RandomFlip("x"), SCALE, tg.Pad("ids", tg.FixedLength(2))],
    "flipped last": [tg.Select("x"), DECODE, CROP, tg.Cast("x", "float32"), SCALE, tg.RandomFlip("x")],
    "uint16": [tg.Select("x"), DECODE, CROP, tg.Cast("x", "uint16"), tg.RandomFlip("x"), SCALE],
}
RECORDS = [example(x=each, ids=[1] * (n % 3)) for n, each in enumerate(JPEGS[:7])]


@pytest.mark.parametrize("name", MOVING)
def test_images_cross_in_their_own_dtype(name):
    prep = compiled(*MOVING[name], x=BYTES, ids=INTS)
    assert device.on_a_gpu(prep._whole, "GPU:0") == ("GPU:0", "")
    sent = [each.dtype.name for each in tf.nest.flatten(prep.host(RECORDS)) if each.shape.rank == 4]
    assert sent == ["uint16" if name == "uint16" else "uint8"]
    moved = [line for line in prep.explain().splitlines() if "moved there to send fewer bytes" in line]
    assert any("Standardize" in each for each in moved)
    assert any("RandomFlip" in each for each in moved) == (name != "uint16")


@pytest.mark.parametrize("last", [tg.Map(lambda batch: {"x": batch["x"] + 1}), tg.Cast("x", "int32")])
def test_nothing_moves_past_a_step_on_the_host(last):
    assert "moved" not in compiled(*MOVING["no Pad"], last, x=BYTES).explain()


def test_moving_changes_no_batch_and_no_histogram(tmp_path, monkeypatch):
    source, steps = tg.read(write(tmp_path / "a", RECORDS)), [*MOVING["a Pad"], tg.Histogram("x")]

    def run(**options):
        with tg.Monitor(tmp_path / "logs") as monitor:
            found = batches(steps, source, batch_size=4, remainder="pad", monitor=monitor, **options)
        return list(map(plain, found)), monitor.histograms()["x/values"].sum

    moved = run()
    assert not np.any(moved[0][1]["x"][3])
    pretend_gpu(monkeypatch, runs=True)
    assert run(device="auto") == moved
    monkeypatch.setattr(program, "with_moves", list)
    assert run() == moved


def test_a_rejected_request_stays_zeros(tmp_path):
    compiled(tg.Filter(tg.ByKeyValue("n", 1)), SCALE, x=tg.Feature("uint8", (1, 1, 3)), n=INT).export(
        tmp_path / "a"
    )
    served = tf.saved_model.load(tmp_path / "a")
    answer = served.signatures["serve_tensors"](
        x=tf.fill([2, 1, 1, 3], np.uint8(3)), n=tf.range(2, dtype=tf.int64)
    )
    assert plain(answer["x"]) == [[[[0, 0, 0]]], [[[1, 0.25, 0]]]]


@pytest.mark.gpu
@pytest.mark.parametrize("name", MOVING)
def test_equal_images_on_the_gpu(name, tmp_path):
    source = tg.read(write(tmp_path / "a", RECORDS))
    there, here = (
        batches(MOVING[name], source, batch_size=4, remainder="pad", device=each) for each in ("GPU:0", None)
    )
    assert all("GPU:0" in each["x"].backing_device for each in there)
    assert list(map(plain, there)) == list(map(plain, here))
