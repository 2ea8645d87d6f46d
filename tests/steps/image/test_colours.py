"""ColorJitter and RandAugment: their pixels against Pillow's, and what they draw."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, encoded, noise
from tests.steps.image.pillow_ops import GEOMETRIC, OPS, augmented, jittered, through
from tests.support import compiled, on_both_routes, plain, refusal

STEPS = [tg.ColorJitter("x", 0.4, 0.4, 0.4, 0.1), tg.RandAugment("x")]
DRAWS = list(product(OPS, (1, -1)))


def dull(*shape):
    """Uneven levels that reach neither end, so that every op changes them."""
    return (noise(*shape).astype(int) * noise(*shape, seed=1) // 300 + 20).astype(np.uint8)


def results(step, images, feature=None):
    """The bytes of each image after a dataset, which are the same with and without native ops."""
    source = tg.read({"x": images}, schema={"x": feature or tg.Feature("uint8", np.shape(images[0]))})
    prep = tg.Pipeline(step).compile(source.schema)

    def run():
        batches = prep.dataset(source, batch_size=len(images), seed=0)
        return [np.uint8(each).tobytes() for batch in batches for each in plain(batch["x"])]

    return on_both_routes(run)


@pytest.mark.parametrize(
    ("shape", "magnitude"), [((23, 37, 3), 9), ((40, 27, 3), 30), ((31, 24, 1), 17), ((24, 24), 12)]
)
def test_each_op_is_pillow_s_and_as_likely_as_another(shape, magnitude):
    image = dull(*shape)
    expected = Counter(through(image, (augmented, op, magnitude, sign)).tobytes() for op, sign in DRAWS)
    found = Counter(results(tg.RandAugment("x", 1, magnitude), np.stack([image] * 560)))
    assert len(expected) == (23 if shape[2:] == (3,) else 21) and found.keys() == expected.keys()
    assert all(abs(found[each] - 20 * share) < 4 * (20 * share) ** 0.5 for each, share in expected.items())


def test_two_ops_on_images_of_any_size():
    images = [dull(*size, 3) for size in [(1, 1), (1, 5), (2, 2), (7, 1), (3, 3), (18, 20)]]
    images += [np.full((17, 17, 3), 90, np.uint8)]
    found = results(tg.RandAugment("x", magnitude=20), images * 100, IMAGE)
    for number, image in enumerate(images):
        expected = {
            through(image, *((augmented, op, 20, sign) for op, sign in pair)).tobytes()
            for pair in product(DRAWS, repeat=2)
        }
        assert set(found[number :: len(images)]) <= expected
    assert len(set(found[5 :: len(images)])) > 70


@pytest.mark.parametrize("shape", [(32, 33, 3), (9, 8, 1)])
@pytest.mark.parametrize(
    ("name", "amount"),
    [*product(["brightness", "contrast", "saturation"], [0.63, 1.7]), ("hue", -0.5), ("hue", 0.07)],
)
def test_each_jitter_is_pillow_s(name, amount, shape):
    images = np.stack([noise(*shape), dull(*shape), noise(*shape) // 64 * 85])
    found = results(tg.ColorJitter("x", **{name: (amount, amount)}), images)
    assert found == [through(each, (jittered, name, amount)).tobytes() for each in images]


def test_the_jitters_come_in_every_order():
    image, amounts = noise(8, 8, 3), {"brightness": 1.3, "contrast": 0.7, "saturation": 1.5, "hue": 0.2}
    step = tg.ColorJitter("x", **{name: (each, each) for name, each in amounts.items()})
    expected = {
        through(image, *((jittered, *each) for each in order)).tobytes()
        for order in permutations(amounts.items())
    }
    assert len(expected) == 24 and set(results(step, np.stack([image] * 300))) == expected


@pytest.mark.parametrize(("brightness", "low", "high"), [(0.5, 50, 150), (1.2, 0, 220), ([1, 2], 100, 200)])
def test_a_factor_is_even_in_its_range(brightness, low, high):
    found = results(tg.ColorJitter("x", brightness), np.full((2000, 1, 1), 100, np.uint8))
    quantiles = np.quantile(list(b"".join(found)), np.linspace(0, 1, 5))
    np.testing.assert_allclose(quantiles, np.linspace(low, high, 5), atol=(high - low) / 25)


def test_the_hue_turns_both_ways():
    red = np.array([[[255, 0, 0]]], np.uint8)
    expected = {through(red, (jittered, "hue", shift / 254)).tobytes() for shift in range(-5, 6)}
    assert set(results(tg.ColorJitter("x", hue=0.023), np.stack([red] * 200))) == expected


@pytest.mark.parametrize("step", [tg.ColorJitter("x"), tg.ColorJitter("x", (1, 1)), tg.RandAugment("x", 0)])
def test_no_strength_changes_nothing(step):
    assert results(step, [image := noise(4, 4, 3)]) == [image.tobytes()]


def test_keys_share_their_draws_and_absent_images_stay_absent():
    optional, image = tg.Feature("uint8", (4, 4, 3), optional=True), dull(4, 4, 3).tolist()
    steps = tg.ColorJitter(["x", "y", "z"], 0.4, hue=0.3), tg.RandAugment(["x", "y", "z"], 12, 30)
    prep = compiled(*steps, x=IMAGE, y=optional, z=IMAGE)
    found = plain(prep({"x": [image] * 8, "y": [image, None] * 4, "z": [[], image] * 4}))
    assert found["y"][::2] == found["x"][::2] and found["z"][1::2] == found["x"][1::2] != [image] * 4
    assert not np.any(found["y"][1::2]) and found["y_mask"] == [True, False] * 4 and not any(found["z"][::2])


def test_a_crop_after_them_keeps_its_fixed_shape():
    prep = compiled(tg.Resize("x", 8), *STEPS, tg.RandomCrop("x", (6, 6)), x=IMAGE)
    assert prep.output_spec == prep.for_evaluation().output_spec
    assert prep.output_spec["x"].shape[1:] == (6, 6, 3)


def test_evaluation_and_exports_leave_them_out(tmp_path):
    images = np.stack([dull(5, 5, 3)] * 8)
    prep = compiled(*STEPS, x=tg.Feature("uint8", (5, 5, 3)))
    prep.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serve_tensors"]
    assert plain(served(x=images)) == plain(prep.for_evaluation()({"x": images})) == {"x": images.tolist()}
    assert plain(prep({"x": images}))["x"] != images.tolist()


@pytest.mark.parametrize(
    ("beside", "later", "moves"),
    [
        ({"mask": BYTES}, [], False),
        ({"parts": BYTES}, [tg.Decode("parts", "mask")], False),
        ({"boxes": tg.Feature("float32", (None, 4))}, [], False),
        ({"mask": BYTES}, [tg.Select("x")], True),
    ],
)
def test_beside_a_mask_or_boxes_the_pixels_stay_in_place(beside, later, moves):
    image = dull(20, 20, 3)
    prep = compiled(tg.RandAugment("x", 1), *later, x=tg.Feature("uint8", image.shape), **beside)
    others = {key: [[[1, 2, 3, 4]] if key == "boxes" else encoded(image[..., 0])] * 300 for key in beside}
    source = tg.read({"x": np.stack([image] * 300), **others}, schema=prep.schema)
    (batch,) = prep.dataset(source, batch_size=300, seed=0)
    assert {each.tobytes() for each in batch["x"].numpy()} == {
        through(image, (augmented, op, 9, sign)).tobytes()
        for op, sign in DRAWS
        if moves or op not in GEOMETRIC
    }
    assert ("without the geometric ops" in prep.explain()) != moves


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("before", "feature", "says"),
    [
        ([tg.Decode("x", "mask")], BYTES, "is a mask.*Name only the image"),
        ([tg.Standardize("x", mean=0, stddev=255)], IMAGE, "float32.*before any Standardize"),
        ([], tg.Feature("int64", (8, 8)), r"Cast\('x', \"uint8\"\)"),
        ([], tg.Feature("uint8", (8, 8, 4)), "one channel, or three"),
        ([], tg.Feature("uint8", (None,) * 3), "one channel, or three"),
        ([], BYTES, "Decode it first"),
        ([], tg.Feature("float32", (None, 4)), "looks like boxes"),
        ([tg.Pad("x")], IMAGE, "already padded"),
        (
            [tg.Map(lambda b: {"x": b["x"] // 2}, on_device=True)],
            tg.Feature("uint8", (8, 8)),
            "Swap the steps",
        ),
    ],
)
def test_what_they_refuse(step, before, feature, says):
    with pytest.raises(tg.SchemaError, match=says):
        compiled(*before, step, x=feature)


def test_rows_of_different_lengths_are_no_image():
    prep = compiled(STEPS[0], x=tg.Feature("uint8", (None, None)))
    assert "so it is no image" in refusal(lambda: prep({"x": [[[1, 2], [3]]]}))


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (tg.ColorJitter, "brightness", [-0.1, (2, 1), (-1, 1), (1,), (1, 2, 3), "0.4", np.nan, None, 1e39]),
        (tg.ColorJitter, "hue", [0.6, -0.1, (-0.6, 0), (0, 18)]),
        (tg.RandAugment, "magnitude", [31, -1, 0.5]),
        (tg.RandAugment, "ops", [-1, 10**6, ["rotate"]]),
    ],
)
def test_wrong_arguments(kind, name, values):
    for each in values:
        with pytest.raises(tg.SchemaError, match=f"{kind.__name__}: {name} "):
            kind("x", **{name: each})
