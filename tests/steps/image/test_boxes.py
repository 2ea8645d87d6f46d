"""Boxes against the pixels, and against numbers worked out by hand."""

import base64
import io
import json
import random
import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from saved_models import boxes as fixture
from tests.pictures import BYTES, IMAGE, encoded, noise
from tests.support import INTS, ROOT, compiled, example, plain, read_all, refusal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOXES = tg.Feature("float32", (None, 4))
SCHEMA = {"x": IMAGE, "boxes": BOXES, "labels": INTS}
DECODE = tg.Decode("x", "image")


def tied(**options):
    return tg.Boxes("boxes", **{"image": "x", "follow": "labels"} | options)


def batch(boxes, size=(50, 100), rows=1):
    images = np.zeros((rows, *size, 3), np.uint8)
    return {"x": images, "boxes": [boxes] * rows, "labels": [list(range(len(boxes)))] * rows}


def evaluated(steps, boxes, size=(50, 100)):
    found = compiled(*steps, **SCHEMA).for_evaluation()(batch(boxes, size))
    return plain(found["boxes"])[0], plain(found["labels"])[0]


@pytest.mark.parametrize(
    ("form", "box", "flipped"),
    [("xywh", [10, 12, 20, 30], [70, 12, 20, 30]), ("xyxy", [10, 12, 30, 42], [70, 12, 90, 42])],
)
def test_a_flipped_box(form, box, flipped):
    given = batch([box], rows=64)
    given["x"][:, :, 0] = 1
    found = compiled(tied(format=form), tg.RandomFlip("x"), **SCHEMA)(given)
    is_flipped = found["x"].to_tensor().numpy()[:, 0, -1, 0]
    assert 0 < is_flipped.sum() < 64
    assert plain(found["boxes"]) == [[flipped if each else box] for each in is_flipped]


def test_a_box_outside_the_crop_is_dropped_with_its_label():
    # The window is from 15 to 35 down, and from 30 to 70 across. The last two only touch it, or have no area.
    boxes = [[0, 0, 10, 10], [20, 10, 20, 10], [40, 20, 5, 5], [70, 15, 9, 9], [50, 20, 0, 5]]
    assert evaluated([tied(), tg.RandomCrop("x", (20, 40))], boxes) == (
        [[0, 0, 10, 5], [10, 5, 5, 5]],
        [1, 2],
    )


def test_no_boxes_and_no_records():
    steps = (
        tied(min_visible=0.5),
        tg.RandomResizedCrop("x", 8),
        tg.RandomFlip("x"),
        tg.RandomCrop("x", (4, 4)),
    )
    prep = compiled(*steps, tg.Resize("x", 2), tg.Pad(["boxes", "labels"]), **SCHEMA)
    assert prep(batch([], rows=2))["boxes"].shape == (2, 0, 4)
    assert prep(batch([], rows=0))["boxes"].shape == (0, 0, 4)


def test_min_visible_counts_through_all_steps():
    # Each crop leaves half of what is left of the first box.
    steps = tg.RandomCrop("x", (50, 50)), tg.Resize("x", (7, 70)), tg.RandomCrop("x", (7, 35))
    boxes = [[0, 0, 100, 50], [45.1, 0.3, 7.7, 49.7]]
    for least, labels in (0.25, [0, 1]), (0.26, [1]), (1, [1]):
        assert evaluated([tied(min_visible=least), *steps], boxes)[1] == labels


def drawn(rng, has_corners):
    """Each channel of the image is bright in one box."""
    height, width = rng.randint(30, 90), rng.randint(30, 90)
    pixels, boxes = np.zeros((height, width, 3), np.uint8), []
    for channel in range(rng.randint(0, 3)):
        left, top = rng.randrange(width - 12), rng.randrange(height - 12)
        right, bottom = rng.randint(left + 12, width), rng.randint(top + 12, height)
        pixels[top:bottom, left:right, channel] = 255
        boxes.append([left, top, right, bottom] if has_corners else [left, top, right - left, bottom - top])
    return pixels, boxes


def chain(rng, keys):
    def size():
        return rng.randint(24, 64), rng.randint(24, 64)

    kinds = [
        lambda: tg.RandomFlip(keys),
        lambda: tg.RandomCrop(keys, rng.choice([size(), size(), size()[:1], (*size(), 3)])),
        lambda: tg.Resize(keys, size(), method="nearest"),
        lambda: tg.Resize(keys, rng.randint(32, 48), max_size=rng.choice([None, 56]), method="nearest"),
        lambda: tg.RandomResizedCrop(keys, size(), area=(0.3, 1), method="nearest"),
    ]
    return [rng.choice(kinds)() for _ in range(rng.randint(1, 4))]


def check_drawing(pixels, boxes, labels, has_corners, slack):
    """Pixels well inside a box are bright, and those well outside are dark. Gives how many were inside."""
    rows, columns = np.indices(pixels.shape[:2]) + 0.5
    found, inside = dict(zip(labels, boxes, strict=True)), 0
    for channel in range(3):
        bright = pixels[..., channel] > 127
        if channel not in found:
            assert min(bright.any(axis=0).sum(), bright.any(axis=1).sum()) <= slack
            continue
        left, top, right, bottom = np.add(
            found[channel], [0, 0, *([0, 0] if has_corners else found[channel][:2])]
        )
        assert 0 <= left < right <= pixels.shape[1] + 1e-4 and 0 <= top < bottom <= pixels.shape[0] + 1e-4
        depth = np.minimum.reduce([columns - left, right - columns, rows - top, bottom - rows])
        assert bright[depth > slack].all() and not bright[depth < -slack].any()
        inside += (depth > slack).sum()
    return inside


@pytest.mark.parametrize("seed", range(8))
def test_a_box_lies_on_its_drawing_after_any_chain(seed):
    rng, has_corners = random.Random(seed), seed % 2
    images, boxes = zip(*(drawn(rng, has_corners) for _ in range(24)), strict=True)
    records = {"x": list(map(encoded, images)), "boxes": boxes, "labels": [[*range(len(n))] for n in boxes]}
    source = tg.read(records, schema=SCHEMA | {"x": BYTES})
    first = [DECODE, tied(format="xyxy" if has_corners else "xywh")]
    steps = chain(rng, "x")
    found = read_all(source, *first[:: rng.choice([1, -1])], *steps, seed=seed, training=seed % 4 != 3)
    # Only a resize rounds an edge to a pixel, and a later one may enlarge that.
    resizes = sum(hasattr(each, "method") for each in steps)
    slack = [0, 0.51, 2.1, 3, 4][resizes]
    results = zip(found["x"], found["boxes"], found["labels"], strict=True)
    assert sum(check_drawing(np.array(x), *rest, has_corners, slack) for x, *rest in results) > 1000


def test_a_jpeg_and_its_mask_and_boxes_share_one_window():
    rng = random.Random(0)
    images, boxes = zip(*(drawn(rng, False) for _ in range(16)), strict=True)
    records = {
        "x": [encoded(each, "JPEG", quality=95, subsampling=0) for each in images],
        "mask": [encoded(each[..., 0]) for each in images],
        "boxes": boxes,
        "labels": [[*range(len(each))] for each in boxes],
    }
    source, keys = tg.read(records, schema=SCHEMA | {"x": BYTES, "mask": BYTES}), ["mask", "x"]
    steps = DECODE, tg.Decode("mask", "mask"), tg.RandomResizedCrop(keys, 48, method={"mask": "nearest"})
    steps = *steps[:1], tied(), *steps[1:], tg.RandomFlip(keys)
    assert tg.Pipeline(*steps).compile(source.schema).explain().count("only the window is decoded") == 2
    found = read_all(source, *steps, seed=1)
    for x, mask, *rest in zip(found["x"], found["mask"], found["boxes"], found["labels"], strict=True):
        check_drawing(np.array(x), *rest, False, 1.5)
        check_drawing(np.concatenate([mask, np.array(x)[..., 1:]], 2), *rest, False, 1.5)


def test_boxes_change_no_draw_and_come_alike_without_the_image_or_from_a_cache(tmp_path):
    records = {"x": [encoded(noise(40, 60, 3))] * 8, "boxes": [[[5, 5, 40, 30]]] * 8, "labels": [[1]] * 8}
    source = tg.read(records)
    moves = tg.Resize("x", 30), tg.RandomResizedCrop("x", 16)
    found = read_all(source, DECODE, tied(min_visible=0.1), *moves, seed=3)
    assert found["x"] == read_all(source, DECODE, tg.Select("x"), *moves, seed=3)["x"]
    prep = tg.Pipeline(DECODE, tied(min_visible=0.1), *moves).compile(source.schema)
    for options in {"features": ["boxes"]}, {"cache": str(tmp_path), "batch_size": 3}:
        batches = prep.dataset(source, **{"batch_size": 8, "seed": 3} | options)
        assert [row for each in batches for row in plain(each["boxes"])] == found["boxes"]


def test_a_flip_still_moves_to_the_device():
    steps = tied(), tg.Cast("x", "float32"), tg.RandomFlip("x"), tg.Standardize("x", mean=0, stddev=255)
    prep = compiled(*steps, **SCHEMA | {"x": tg.Feature("uint8", (50, 100, 3))})
    given = batch([[10, 12, 20, 30]], rows=32)
    given["x"][:, 12:42, 10:30, 0] = 255
    assert prep.explain().count("moved there") == 3
    found = prep.device(prep.host(given))
    assert {box[0] for (box,) in plain(found["boxes"])} == {10, 70}
    for x, boxes in zip(found["x"].numpy() * 255, plain(found["boxes"]), strict=True):
        assert check_drawing(x, boxes, [0], False, 0) == 600


@pytest.mark.parametrize(
    "step", [tg.Resize("x", (4, 4)), tg.RandomResizedCrop("x", 4), tg.RandomCrop("x", (4, 4))]
)
def test_absent_images_and_absent_boxes(step):
    schema = {"x": tg.Feature("string", optional=True), "boxes": tg.Feature("int64", (1, 4), optional=True)}
    file, box = encoded(noise(4, 4, 3)), [[0, 0, 4, 4]]
    prep = compiled(DECODE, tied(follow=()), step, tg.RandomFlip("x"), **schema)
    assert plain(prep({"x": [None, file, file], "boxes": [box, None, box]})["boxes"]) == [[], [], box]


def test_fractions_become_pixels_in_a_map():
    def in_pixels(record):
        return {"boxes": record["boxes"] * tf.cast(tf.tile(tf.shape(record["x"])[1::-1], [2]), tf.float32)}

    steps = tg.Resize("x", 10), tg.Map(in_pixels, per_record=True), tied(), tg.Resize("x", 20)
    assert evaluated(steps, [[0.25, 0.5, 0.5, 0.5]]) == ([[10, 10, 20, 10]], [0])


def test_lists_of_any_kind_follow():
    features = {"words": tg.Feature("string", (None, None)), "pairs": tg.Feature("int64", (2, 2))}
    steps = tied(follow=list(features)), tg.RandomCrop("x", (2, 2))
    prep = compiled(*steps, x=IMAGE, boxes=tg.Feature("float64", (None, None)), **features).for_evaluation()
    given = batch([[0, 0, 2, 2], [0, 0, 99, 49]]) | {
        "words": [[["a"], ["b", "c"]]],
        "pairs": [[[1, 2], [3, 4]]],
    }
    del given["labels"]
    found = prep(given)
    assert (plain(found["words"]), plain(found["pairs"])) == ([[[b"b", b"c"]]], [[[3, 4]]])
    assert found["boxes"].dtype == tf.float64


@pytest.mark.parametrize("orient", [None, True, False])
def test_a_photo_that_needs_turning(orient):
    upright = np.zeros((60, 40, 3), np.uint8)
    upright[10:30, 4:20, 0] = 255
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(
        file := io.BytesIO(), "JPEG", exif=exif, quality=95, subsampling=0
    )
    box = [4, 10, 16, 20] if orient else [10, 20, 20, 16]
    steps = tied(), tg.Decode("x", "image", orient=orient), tg.RandomResizedCrop("x", 32, area=(0.8, 1))
    prep = compiled(*steps, **SCHEMA | {"x": BYTES})
    given = {"x": [file.getvalue()] * 8, "boxes": [[box]] * 8, "labels": [[0]] * 8}
    if orient is None:
        assert "`boxes` may describe it upright or as stored" in refusal(lambda: prep(given))
        return
    found = prep(given)
    for x, boxes in zip(found["x"].numpy(), plain(found["boxes"]), strict=True):
        assert check_drawing(x, boxes, [0], False, 1) > 50


def test_an_export_needs_no_boxes(tmp_path):
    steps = DECODE, tied(), tg.Resize("x", 4, max_size=6), tg.RandomFlip("x"), tg.Pad()
    prep = compiled(*steps, **SCHEMA | {"x": BYTES})
    model = tf.function(lambda given: tf.shape(given["x"])[None])
    prep.export(tmp_path / "model", model=model, inputs="x")
    served = tf.saved_model.load(tmp_path / "model").signatures["serve_tensors"]
    assert plain(served(x=tf.constant([encoded(noise(10, 20, 3))]))["output"]) == [[1, 3, 6, 3]]
    prep.export(tmp_path / "steps")
    served = tf.saved_model.load(tmp_path / "steps").signatures["serving_default"]
    found = served(examples=tf.constant([example(x=encoded(noise(10, 20, 3)))]))
    assert (found["x"].shape, found["boxes"].shape) == ((1, 3, 6, 3), (1, 0, 4))


def test_a_saved_preprocessor_gives_the_boxes_that_it_gave():
    prep = tg.load(ROOT / "saved_models/boxes-v1.tfgraph")
    found, wanted = fixture.drawn(prep), json.loads((ROOT / "saved_models/boxes-v1.json").read_text())
    assert found["labels"] == wanted["labels"]
    np.testing.assert_allclose(found["boxes"], wanted["boxes"], atol=1e-4)


def test_a_preview_outlines_the_boxes():
    pixels = np.full((72, 144, 3), 99, np.uint8)
    source = tg.read({"x": [encoded(pixels)], "boxes": [[[40, 10, 50, 20]]], "labels": [[1]]})
    steps = (
        DECODE,
        tied(),
        tg.RandomCrop("x", (72, 72)),
        tg.Pad("boxes", tg.FixedLength(2)),
        tg.Cast("x", "float32"),
    )
    page = tg.Pipeline(*steps).compile(source.schema).for_evaluation().preview(source)._repr_html_()

    def outline(png):
        rgba = np.array(Image.open(io.BytesIO(base64.b64decode(png))))
        rows, columns = np.nonzero((rgba == [255, 255, 0, 255]).all(axis=2))
        return len(rows) and [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]

    # The crop starts at 36, and is shown at twice its size.
    cropped = [8, 20, 108, 60]
    assert list(map(outline, re.findall('base64,([^"]+)', page))) == [0, [40, 10, 90, 30], cropped, cropped]


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"labels": [[1, 2]]}, {}, "`boxes`, `labels` have the lengths [1 2]"),
        ({"boxes": [[[5, 5, -1, 2]]]}, {}, "holds the box [5 5 -1 2], which has a negative side"),
        ({"boxes": [[[5, 5, 2, 9]]]}, {"format": "xyxy"}, 'pass format="xywh"'),
        ({"boxes": [[[5, np.nan, 2, 9]]]}, {}, "not finite"),
        ({"boxes": [[[0.1, 0.2, 0.5, 1.0]]]}, {}, "look like fractions"),
    ],
)
def test_bad_records(changes, options, cause):
    prep = compiled(tied(**options), **SCHEMA)
    assert cause in refusal(lambda: prep(batch([[0, 0, 1, 1]]) | changes))


@pytest.mark.parametrize(
    ("options", "features", "cause"),
    [
        ({"format": "yxyx"}, {}, "xywh"),
        ({"min_visible": 30}, {}, "from 0 to 1"),
        ({"follow": ["boxes"]}, {}, "one name for the boxes"),
        ({"follow": "lables"}, {}, "`labels`"),
        ({}, {"boxes": tg.Feature("float32", (None,))}, "Put Reshape('boxes', (None, 4)) first"),
        ({}, {"boxes": tg.Feature("float32", (None, 5))}, "of shape (None, 4)"),
        ({}, {"x": tg.Feature("string", (None,))}, "one file's bytes"),
    ],
)
def test_bad_arguments(options, features, cause):
    assert cause in refusal(lambda: compiled(tied(**options), **SCHEMA | features))


@pytest.mark.parametrize(
    "step", [tg.Resize("x", 40, max_size=48), tg.RandomResizedCrop("x", 48, area=(0.5, 1))]
)
def test_a_box_lies_on_its_drawing_in_a_draft(step):
    pixels = np.zeros((803, 1205, 3), np.uint8)
    pixels[200:600, 300:800] = 255
    data = {"x": [encoded(pixels, "JPEG")] * 6, "boxes": [[[300, 200, 500, 400]]] * 6, "labels": [[1]] * 6}
    found = read_all(tg.read(data), tg.Decode("x", "image", draft=True), tied(), step, seed=0)
    for image, ((left, top, width, height),) in zip(found["x"], found["boxes"], strict=True):
        rows, columns = np.nonzero(np.array(image)[..., 0] > 127)
        drawn = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(drawn, [left, top, left + width, top + height], atol=1)


def test_a_map_in_python_may_resize_the_image_only_together_with_its_boxes():
    def doubled(record):
        return {"x": record["x"].repeat(2, 0).repeat(2, 1), "boxes": record["boxes"] * 2}

    both = tg.Map(doubled, per_record=True, python={"x": IMAGE, "boxes": BOXES})
    assert evaluated([tied(), both, tied(), tg.Resize("x", 25)], [[10, 12, 20, 30]]) == (
        [[5, 6, 10, 15]],
        [0],
    )
    alone = tg.Map(lambda record: {"x": doubled(record)["x"]}, per_record=True, python={"x": IMAGE})
    assert "changes the size of `x`" in refusal(lambda: evaluated([tied(), alone], [[10, 12, 20, 30]]))


def test_a_graph_function_moves_boxes():
    steps = (
        DECODE,
        tg.Reshape("boxes", (None, 4)),
        tied(),
        tg.Resize("x", (25, 50)),
        tg.Pad(["boxes", "labels"]),
    )
    prep = compiled(*steps, x=BYTES, boxes=tg.Feature("float32", (None,)), labels=INTS)
    boxes, *_ = prep.graph_function(
        [example(x=[encoded(noise(50, 100, 3))], boxes=[10.0, 12.0, 20.0, 30.0], labels=[7])]
    )
    assert plain(boxes) == [[[5, 6, 10, 15]]]
