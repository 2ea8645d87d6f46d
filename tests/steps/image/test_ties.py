"""Other steps after Boxes: each keeps the boxes with their image and their lists, or is refused."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import BYTES
from tests.steps.image.test_boxes import SCHEMA, batch, tied
from tests.support import INTS, compiled, plain, refusal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Of an image of 50 by 100, it keeps 15 to 35 down and 30 to 70 across.
CROP, LISTS = tg.RandomCrop("x", (20, 40)), ["boxes", "labels"]
GIVEN = batch([[0, 0, 10, 10], [40, 20, 5, 5], [20, 10, 20, 10]])
BOTH = [[10, 5, 5, 5], [0, 0, 10, 5]], [1, 2]
FIRST = BOTH[0][:1], [1]


def each_record(fn):
    return tg.Map(fn, per_record=True)


HALVED = each_record(lambda record: {"x": record["x"][::2, ::2]})
FIRST_TWO = tg.Map(lambda batch: {key: batch[key][:, :2] for key in LISTS})
WORKING = {
    "renamed": (
        [
            tg.Rename({"x": "boxes", "boxes": "labels", "labels": "x"}),
            tg.RandomCrop("boxes", (20, 40)),
            tg.Rename({"boxes": "x", "labels": "boxes", "x": "labels"}),
        ],
        BOTH,
    ),
    "a copy of the image is resized": ([tg.Copy({"x": "small"}), tg.Resize("small", 4), CROP], BOTH),
    "the originals are kept": ([tg.Copy({"boxes": "all_boxes", "labels": "all_labels"}), CROP], BOTH),
    "a copy takes the image's place": (
        [tg.Copy({"x": "y"}), tg.Select("y", *LISTS), tg.RandomCrop("y", (20, 40))],
        BOTH,
    ),
    "a Map's result takes its place": (
        [tg.Map(lambda batch: {"y": batch["x"] / 255}), tg.Select("y", *LISTS), tg.RandomCrop("y", (20, 40))],
        BOTH,
    ),
    "cut together": ([tg.Truncate(LISTS, 2), CROP], FIRST),
    "cut alike": ([CROP, tg.Truncate("boxes", 1), tg.Truncate("labels", 1)], FIRST),
    "sliced together": ([tg.Slice(LISTS, "0:2"), CROP], FIRST),
    "chunks": ([tg.Chunk(LISTS, 2), CROP], FIRST),
    "channels are sliced": ([tg.Slice("x", ":,:,0:1"), CROP], BOTH),
    "cast and scaled": (
        [tg.Cast(LISTS, "float64"), tg.Standardize("x", mean=1, stddev=2), CROP, tg.Cast(LISTS, "int32")],
        BOTH,
    ),
    "reshaped to its own size": ([CROP, tg.Reshape("x", (20, 40, 3))], BOTH),
    "padded": ([CROP, tg.Pad(), tg.Map(lambda batch: {"x": batch["x"] / 255})], BOTH),
    "a Map of colours and labels": (
        [tg.Map(lambda batch: {**batch, "x": 255 - batch["x"], "labels": batch["labels"] + 1}), CROP],
        (BOTH[0], [2, 3]),
    ),
    "channels first": ([CROP, each_record(lambda record: {"x": tf.transpose(record["x"], [2, 0, 1])})], BOTH),
    "a Map and then Boxes again": ([FIRST_TWO, tied(), CROP], FIRST),
    "a Map of both": (
        [CROP, each_record(lambda record: {"x": record["x"][::5, ::5], "boxes": record["boxes"] / 5})],
        ([[2, 1, 1, 1], [0, 0, 2, 1]], [1, 2]),
    ),
    "made after the crop": ([CROP, tg.Map(lambda batch: {"areas": batch["boxes"][..., 2]})], BOTH),
}


@pytest.mark.parametrize("name", WORKING)
def test_steps_that_keep_the_tie(name):
    steps, expected = WORKING[name]
    found = compiled(tied(), *steps, **SCHEMA).for_evaluation()(GIVEN)
    assert (plain(found["boxes"])[0], plain(found["labels"])[0]) == expected


PIXELS, SIZE, CUTS = "cuts or shifts the pixels of `x`", "changes the size of `x`", "in different ways"
REFUSED = {
    "the image is truncated": ([tg.Truncate("x", 9)], PIXELS),
    "the image is sliced": ([tg.Slice("x", ":,5:")], PIXELS),
    "the image is padded on the left": ([tg.Pad("x", padding_side="left")], PIXELS),
    "the image is reshaped": ([tg.Reshape("x", (None,))], SIZE),
    "a Map resizes it": ([tg.Resize("x", (8, 8)), HALVED], SIZE),
    "after a Map of the boxes": ([tg.Resize("x", (8, 8)), FIRST_TWO, HALVED], SIZE),
    "only the boxes are cut": ([tg.Truncate("boxes", 2)], CUTS),
    "cut on other sides": ([tg.Truncate("boxes", 2), tg.Truncate("labels", 2, truncation_side="left")], CUTS),
    "other slices": ([tg.Slice("boxes", "0:2"), tg.Slice("labels", "1:3"), CROP], CUTS),
    "separate draws": ([tg.RandomCrop("boxes", 2), tg.RandomCrop("labels", 2)], CUTS),
    "labels are shifted": ([tg.Shift("labels", "labels")], CUTS),
    "labels are extended": ([tg.Concat("labels", [0, "labels"])], CUTS),
    "padded on other sides": ([tg.Pad("boxes"), tg.Pad("labels", padding_side="left")], CUTS),
    "a Pad before a flip": ([tg.Pad(LISTS), tg.RandomFlip("x")], "`boxes` is already padded"),
    "a Pad of labels before a flip": ([tg.Pad("labels"), tg.RandomFlip("x")], "`labels` is already padded"),
    "a Map of the boxes": ([FIRST_TWO, CROP], "repeat Boxes after it"),
    "boxes are scaled": ([tg.Standardize("boxes", mean=0, stddev=9), CROP], "repeat Boxes after it"),
    "boxes are reshaped": ([tg.Reshape("boxes", (None, 2)), CROP], "repeat Boxes after it"),
    "boxes are whole numbers": ([tg.Cast("boxes", "int32"), CROP], "Put their Cast after"),
    "boxes are among the keys": ([tg.RandomFlip(["x", "boxes"])], "Leave it out of the keys"),
    "a copy of the labels": ([tg.Copy({"labels": "names"}), CROP], "`names` is made from the boxes or"),
    "a moved copy of the image": (
        [tg.Copy({"x": "y"}), tg.Resize("y", 4), tg.Select("y", *LISTS)],
        "Pass image='y' to Boxes",
    ),
    "a copy of the boxes": ([tg.Copy({"boxes": "b"}), tg.Select("x", "b"), CROP], "copy `b` is not tied"),
    "labels of two ties": (
        [tg.Copy({"boxes": "b"}), tg.Boxes("b", image="x", follow="labels")],
        "loses items with the boxes `boxes` already",
    ),
    "a crop on the device": (
        [tg.Resize("x", (50, 50)), tg.Map(lambda batch: {"x": batch["x"] / 255}, on_device=True), CROP],
        "where its boxes cannot be moved",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_steps_that_would_part_them(name):
    steps, cause = REFUSED[name]
    assert cause in refusal(lambda: compiled(tied(), *steps, **SCHEMA))


MOVING = {
    "mirrored": lambda x, seed: tf.image.flip_left_right(x),
    "mirrored by a draw": tf.image.stateless_random_flip_up_down,
    "by a slice": lambda x, seed: x[:, ::-1],
    "by a slice from the end": lambda x, seed: x[..., ::-1, :],
    "turned": lambda x, seed: tf.image.rot90(x, 2),
    "rolled": lambda x, seed: tf.roll(x, 3, 1),
}
RECOLOURING = {
    "BGR": lambda x, seed: x[..., ::-1],
    "BGR by its axis": lambda x, seed: tf.reverse(x[:, :, ::-1], [2]),
    "hue": lambda x, seed: tf.image.stateless_random_hue(x, 0.1, seed),
}


@pytest.mark.parametrize("name", MOVING | RECOLOURING)
def test_a_map_that_keeps_the_size(name):
    change = (MOVING | RECOLOURING)[name]
    step = tg.Map(lambda record, seed: {"x": change(record["x"], seed)}, per_record=True, seeded=True)
    if name in MOVING:
        assert "mirrors, turns or warps `x`" in refusal(lambda: compiled(tied(), step, **SCHEMA))
    else:
        assert plain(compiled(tied(), step, **SCHEMA)(GIVEN)["boxes"]) == GIVEN["boxes"]


FAILING = {
    "a Map resizes the image": ([HALVED], "from [50 100] to [25 50]"),
    "under another name": (
        [each_record(lambda record: {"y": record["x"][::2]}), tg.Select("y", *LISTS)],
        "changes the size of `y`",
    ),
    "after a Pad": ([tg.Pad(mask=False), tg.Map(lambda batch: {"x": batch["x"][:, ::2]})], SIZE),
    "a Reshape": ([tg.Reshape("x", (100, 50, 3))], SIZE),
    "its width is cut": ([tg.Truncate("x", 9, axis=1)], SIZE),
    "a Map cuts the boxes": ([tg.Map(lambda batch: {"boxes": batch["boxes"][:, :2]})], "lengths [2 3]"),
    "a Map cuts the labels": ([tg.Map(lambda batch: {"labels": batch["labels"][:, :2]})], "lengths [2 3]"),
}


@pytest.mark.parametrize("name", FAILING)
def test_what_only_the_records_show(name):
    steps, cause = FAILING[name]
    prep = compiled(tied(), *steps, **SCHEMA)
    assert cause in refusal(lambda: prep(GIVEN))


@pytest.mark.parametrize("step", [CROP, tg.Resize("x", 4), tg.RandomFlip("x"), tg.Slice("x", "5:")])
def test_boxes_that_are_tied_too_late(step):
    assert "put Boxes before it" in refusal(lambda: compiled(step, tied(), **SCHEMA))


def test_a_map_that_decodes_and_a_merged_image():
    decoding = each_record(lambda record: {"x": tf.io.decode_png(record["x"], 3)})
    assert "Put Boxes after it" in refusal(lambda: compiled(tied(), decoding, **SCHEMA | {"x": BYTES}))
    files = dict.fromkeys("xy", tg.Feature("string", optional=True))
    assert "Put it before Boxes" in refusal(lambda: compiled(tied(), tg.Rename({"x": "y"}), **SCHEMA | files))


def test_two_views_have_boxes_of_their_own():
    steps = tg.Copy({"x": "y", "boxes": "b", "labels": "n"}), tied(), tg.Boxes("b", image="y", follow="n")
    found = plain(compiled(*steps, CROP, tg.Resize("y", 10), **SCHEMA).for_evaluation()(GIVEN))
    assert (found["boxes"][0], found["labels"][0], found["n"][0]) == (*BOTH, [0, 1, 2])
    assert found["b"][0] == (np.array(GIVEN["boxes"][0]) / 5).tolist()


def test_a_list_that_seems_left_out_of_follow_is_no_label():
    with pytest.warns(UserWarning, match="`labels` seems to have an item for each box"):
        prep = compiled(tied(follow=()), CROP, **SCHEMA)
    source = tg.read(GIVEN, schema=prep.schema)
    assert "Add it to follow" in refusal(lambda: prep.dataset(source, batch_size=1, label=LISTS))
    assert "tokens" in compiled(tied(), CROP, **SCHEMA, tokens=INTS).output_spec


def test_points_that_follow_are_not_moved():
    with pytest.warns(UserWarning, match="does not move `keypoints`"):
        points = tg.Feature("float32", (None, 17, 3))
        compiled(tied(follow=["labels", "keypoints"]), CROP, **SCHEMA, keypoints=points)
