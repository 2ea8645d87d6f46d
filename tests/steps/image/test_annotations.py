"""Masks and boxes beside the image steps: what is refused, and what must not be."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, coordinates, encoded
from tests.support import compiled, plain, refusal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MASK, FLIP = tg.Decode("m", "mask"), tg.RandomFlip
SCHEMA = {"x": IMAGE, "other": IMAGE, "m": BYTES, "m2": BYTES}
RANDOM = {
    "flip": FLIP,
    "crop": lambda keys: tg.RandomCrop(keys, (2, 2)),
    "crop of rows": lambda keys: tg.RandomCrop(keys, (2,)),
    "resized crop": lambda keys: tg.RandomResizedCrop(keys, 2, method="nearest"),
}
LESS_ONE = tg.Map(lambda batch: {"m": batch["m"] - 1})


def floats(*shape):
    return tg.Feature("float32", shape)


@pytest.mark.parametrize(
    "step", [FLIP, lambda keys: tg.Resize(keys, 4), RANDOM["crop"], RANDOM["resized crop"]]
)
@pytest.mark.parametrize(
    ("key", "feature"),
    [
        ("b", floats(None, 4)),
        ("b", tg.Feature("int64", (None, 5))),
        ("b", floats(None, 2)),
        ("objects.bbox", floats(None, None)),
        ("gt_boxes", floats(3, 4)),
        ("keypoints", floats(None, 17, 3)),
    ],
)
def test_boxes_and_points_are_no_images(step, key, feature):
    message = refusal(lambda: compiled(step(["x", key]), **{"x": IMAGE, key: feature}))
    assert f"`{key}` is {feature}, which looks like boxes" in message


def test_the_fixes_for_boxes():
    narrow = compiled(
        tg.Reshape("x", (None, 4, 1)), tg.Resize("x", (1, 2), method="nearest"), x=floats(None, 4)
    )
    assert plain(narrow({"x": [[[0, 1, 2, 3]]]})["x"]) == [[[[1], [3]]]]

    def flip(record, seed):
        heads, boxes = tf.random.stateless_uniform([], seed) < 0.5, record["boxes"]
        mirrored = tf.gather(boxes, [2, 1, 0, 3], axis=1) * [-1, 1, -1, 1] + [1, 0, 1, 0]
        return {
            "x": tf.where(heads, record["x"][:, ::-1], record["x"]),
            "boxes": tf.where(heads, mirrored, boxes),
        }

    prep = compiled(
        tg.Map(flip, per_record=True, seeded=True), tg.Resize("x", 1), x=IMAGE, boxes=floats(None, 4)
    )
    found = plain(prep({"x": [coordinates(1, 2).tolist()] * 64, "boxes": [[[0, 0, 0.5, 1]]] * 64}))
    assert {(x[0][0][1], box[0]) for x, (box,) in zip(found["x"], found["boxes"], strict=True)} == {
        (0, 0),
        (1, 0.5),
    }


def test_boxes_that_a_flip_leaves_behind_are_no_label():
    with pytest.warns(UserWarning, match="does not move `boxes`"):
        prep = compiled(FLIP("x"), x=IMAGE, boxes=floats(None, 4))
    source = tg.read({"x": [coordinates(1, 2).tolist()], "boxes": [[[0, 0, 0.5, 1]]]}, schema=prep.schema)
    assert "does not move `boxes`" in refusal(lambda: prep.dataset(source, batch_size=1, label="boxes"))
    assert len(list(prep.dataset(source, batch_size=1, inputs="x"))) == 1
    assert len(list(prep.dataset(source, batch_size=1, label="boxes", training=False))) == 1
    compiled(FLIP("x"), tg.Select("x"), x=IMAGE, boxes=floats(None, 4))


@pytest.mark.parametrize("name", RANDOM)
def test_a_mask_that_is_left_out(name):
    step = RANDOM[name]
    for steps, number in ((MASK, step("x")), 2), ((step("x"), MASK), 1), ((MASK, step("m")), 2):
        message = refusal(lambda steps=steps: compiled(*steps, x=IMAGE, m=BYTES))
        assert message.startswith(f"Step {number}, ") and "the image `x` and the mask `m`" in message
    image = coordinates(5, 6)
    batch = {"x": [image.tolist()] * 16, "m": [encoded(image[..., 0] * 6 + image[..., 1])] * 16}
    found = plain(compiled(MASK, step(["x", "m"]), x=IMAGE, m=BYTES)(batch))
    np.testing.assert_array_equal(np.dot(found["x"], [6, 1, 0]), np.array(found["m"])[..., 0])
    assert list(compiled(MASK, step("x"), tg.Select("x"), x=IMAGE, m=BYTES).output_spec) == ["x"]


def both(key):
    return tg.Resize([key, "m"], (4, 4), method="nearest")


MISALIGNED = {
    "in steps of their own": [MASK, FLIP("x"), FLIP("m")],
    "in one of two steps": [MASK, FLIP(["x", "m"]), RANDOM["crop"]("x")],
    "one of two masks": [MASK, tg.Decode("m2", "mask"), FLIP(["x", "m"])],
    "renamed and decoded later": [FLIP("x"), tg.Rename({"m": "y"}), tg.Decode("y", "mask")],
    "after a Map": [MASK, LESS_ONE, FLIP("x")],
    "made by a Map": [MASK, tg.Map(lambda batch: {"weights": batch["m"] * 2}), FLIP(["x", "m"])],
    "cast and padded": [MASK, tg.Cast("m", "int32"), FLIP("x"), tg.Pad(["x", "m"])],
    "beside a copy of the image": [MASK, tg.Copy({"x": "original"}), FLIP("x")],
    "resized with it": [MASK, both("x"), FLIP("x")],
    "used and dropped": [
        *(MASK, both("x"), FLIP("x")),
        tg.Map(lambda batch: {"x": batch["x"] * batch["m"]}),
        tg.Select("x"),
    ],
}
ALIGNED = {
    "another image is flipped": [MASK, FLIP(["x", "m"]), FLIP("other")],
    "only another image is flipped": [MASK, both("x"), FLIP("other")],
    "two pairs": [MASK, tg.Decode("m2", "mask"), FLIP(["x", "m"]), FLIP(["other", "m2"])],
    "a second view": [MASK, tg.Copy({"x": "view"}), FLIP("view")],
    "copies of both": [MASK, tg.Copy({"x": "x0", "m": "m0"}), FLIP(["x", "m"])],
    "a Map between": [MASK, FLIP(["x", "m"]), LESS_ONE, RANDOM["crop"](["x", "m"]), tg.Pad(["x", "m"])],
    "only the image is resized": [MASK, tg.Resize("x", 4)],
    "used before": [
        *(MASK, both("x")),
        tg.Map(lambda batch: {"x": batch["x"] * batch["m"], "area": tf.reduce_sum(batch["m"], [1, 2, 3])}),
        *(tg.Select("x", "area"), tg.Resize("x", 2), FLIP("x")),
    ],
}


@pytest.mark.parametrize("name", MISALIGNED)
def test_masks_that_would_not_line_up(name):
    assert "will not line up" in refusal(lambda: compiled(*MISALIGNED[name], **SCHEMA))


@pytest.mark.parametrize("name", ALIGNED)
def test_masks_that_line_up(name):
    assert "x" in compiled(*ALIGNED[name], **SCHEMA).output_spec


def test_other_features_are_no_masks_and_no_images():
    tokens, audio = tg.Feature("int64", (5, 77)), floats(None, 1)
    steps = MASK, FLIP(["x", "m"]), tg.RandomCrop("audio", 8)
    features = {
        "mask": tokens,
        "attention_mask": tg.Feature("int64", (None, None)),
        "sensors": floats(None, 4),
    }
    assert len(compiled(*steps, x=IMAGE, m=BYTES, audio=audio, **features).output_spec) == 6


BLENDED = {
    "decoded": ("m", BYTES, [MASK]),
    "cast": ("m", BYTES, [MASK, tg.Cast("m", "float32")]),
    "after a Map": ("m", BYTES, [MASK, LESS_ONE]),
    "an array": ("mask", tg.Feature("uint8", (None, None)), []),
    "decoded as an image": ("segmentation_mask", BYTES, [tg.Decode("segmentation_mask", "image")]),
}


@pytest.mark.parametrize("step", [tg.Resize, tg.RandomResizedCrop])
@pytest.mark.parametrize("name", BLENDED)
def test_a_mask_is_blended_only_on_request(name, step):
    key, feature, steps = BLENDED[name]
    indices = np.uint8([[1, 9], [1, 9]])

    def values(**options):
        prep = compiled(*steps, step(key, (4, 4), **options), **{key: feature})
        return set(
            np.ravel(prep({key: [encoded(indices) if feature == BYTES else indices.tolist()] * 32})[key])
        )

    assert f"`{key}` is a mask, and bilinear" in refusal(values)
    assert "is a mask, and bicubic" in refusal(lambda: values(method="bicubic"))
    assert len(values(method={key: "nearest"})) == 2 < len(values(method={key: "bilinear"}))


def test_soft_masks_may_be_blended():
    one_hot = tg.Map(lambda record: {"m": tf.one_hot(record["m"][..., 0], 3)}, per_record=True)
    assert compiled(MASK, one_hot, tg.Resize("m", (2, 2)), m=BYTES).output_spec["m"].shape[1:] == (2, 2, 3)
    matte = compiled(tg.Resize("mask", (1, 1)), mask=floats(None, None))
    assert plain(matte({"mask": [[[0, 1]]]})["mask"]) == [[[0.5]]]
