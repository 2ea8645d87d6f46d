"""Random crops and flips: what they draw, and what the draws depend on."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, coordinates, encoded, noise
from tests.support import (
    INT,
    INTS,
    column,
    compiled,
    example,
    on_both_routes,
    plain,
    read_all,
    refusal,
    write,
)
from tfgraph.sources import blocks

LONG = list(range(1000))


def test_keys_share_an_offset_that_differs_by_row_and_epoch(tmp_path):
    source = tg.read(write(tmp_path / "a", [example(x=LONG[:10], y=LONG[100:110])] * 32))
    first, again = (read_all(source, tg.RandomCrop(["x", "y"], 4), epochs=2, seed=1) for _ in range(2))
    x, y = np.array(first["x"]), np.array(first["y"])
    assert first == again and (y - x == 100).all() and (x == x[:, :1] + range(4)).all()
    assert set(x[:, 0]) == set(range(7)) and (x[:32] != x[32:]).any()


def test_lists_audio_and_inner_axes():
    prep = compiled(tg.RandomCrop("x", 2), x=tg.Feature("float32", (None, 2)))
    found = plain(prep({"x": [[[0, 1], [2, 3], [4, 5]], [[6, 7]], []] * 40}))["x"]
    assert {str(each) for each in found[::3]} == {
        str([[0.0, 1.0], [2.0, 3.0]]),
        str([[2.0, 3.0], [4.0, 5.0]]),
    }
    assert found[1::3] == [[[6, 7]]] * 40 and found[2::3] == [[]] * 40
    image = coordinates(4, 5)
    for feature in IMAGE, tg.Feature("uint8", (4, 5, 3)), tg.Feature("uint8", (None,) * 3):
        crops = np.array(plain(compiled(tg.RandomCrop("x", (3, 3)), x=feature)({"x": [image] * 200}))["x"])
        assert {tuple(each[0, 0, :2]) for each in crops} == set(np.ndindex(2, 3))
        assert (crops - crops[:, :1, :1] == image[:3, :3]).all()


def test_one_number_for_an_image_is_refused():
    for image in IMAGE, tg.Feature("float32", (8, 9, 1)):
        with pytest.raises(tg.SchemaError, match=r"crops only its height. Write \(5, 5\).*\(5,\)"):
            compiled(tg.RandomCrop("x", 5), x=image)
    assert compiled(tg.RandomCrop("x", (5,)), x=image).output_spec["x"].shape[1:] == (5, 9, 1)
    poses = compiled(tg.RandomCrop("x", 5), x=tg.Feature("float32", (None, 17, 3)))
    assert np.shape(poses({"x": np.zeros((1, 9, 17, 3), "f4")})["x"].to_list()) == (1, 5, 17, 3)


def windows(height, width, count, **options):
    """The top, left, height and width of each. Enlarging by nearest pixels keeps the corners."""
    prep = compiled(
        tg.RandomResizedCrop("x", (height, width), method="nearest", **options),
        x=tg.Feature("int64", (height, width)),
    )
    source = tg.read({"x": np.tile(np.arange(height * width).reshape(height, width), (count, 1, 1))})
    (batch,) = prep.dataset(source, batch_size=count, seed=0)
    first, last = (np.array(np.divmod(batch["x"][:, n, n].numpy(), width)) for n in (0, -1))
    return *first, *(last - first + 1)


def test_resized_windows_have_the_stated_areas_and_ratios():
    top, left, height, width = windows(60, 60, 600, area=(0.1, 0.5))
    areas, ratios = height * width / 3600, np.log(width / height)
    assert np.percentile(areas, [0, 25, 50, 75, 100]) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5], abs=0.025)
    assert np.percentile(ratios, [0, 50, 100]) == pytest.approx([np.log(3 / 4), 0, np.log(4 / 3)], abs=0.05)
    places = top / (60 - height), left / (60 - width)
    assert [(each.min(), each.max(), round(each.mean(), 1)) for each in places] == [(0, 1, 0.5)] * 2
    assert np.abs(np.corrcoef([areas, ratios, *places]) - np.eye(4)).max() < 0.15


def test_where_no_window_fits_the_middle_is_taken():
    assert set(zip(*windows(3, 100, 8, area=(0.9, 1)), strict=True)) == {(0, 48, 3, 4)}


@pytest.mark.parametrize(
    "feature",
    [
        IMAGE,
        tg.Feature("uint8", (2, 3, 3)),
        tg.Feature("uint16", (2, None, None)),
        tg.Feature("int64", (None, 3, 3)),
    ],
)
def test_half_are_flipped_with_their_masks(feature):
    image = noise(2, 3, 3)
    prep = compiled(tg.RandomFlip(["x", "y"]), x=feature, y=tg.Feature("string", (1, 2)))
    found = plain(prep({"x": [image.tolist()] * 400, "y": [[["l", "r"]]] * 400}))
    counts = Counter(str(pair) for pair in zip(found["x"], found["y"], strict=True))
    assert counts.keys() == {
        str((image.tolist(), [[b"l", b"r"]])),
        str((image[:, ::-1].tolist(), [[b"r", b"l"]])),
    }
    assert min(counts.values()) > 130


SEGMENTING = (
    tg.Decode("image", "image"),
    tg.Decode("mask", "mask"),
    tg.RandomResizedCrop(["image", "mask"], 7, method="nearest"),
    tg.RandomFlip(["image", "mask"]),
)


def test_a_mask_follows_its_image_and_may_be_absent():
    image, schema = noise(20, 30, 3), {"image": BYTES, "mask": tg.Feature("string", optional=True)}
    found = compiled(*SEGMENTING, **schema)(
        {"image": [encoded(image)] * 8, "mask": [encoded(image[..., 0]), None] * 4}
    )
    assert plain(found["image"][::2, ..., :1]) == plain(found["mask"][::2])
    assert plain(found["mask_mask"]) == [True, False] * 4 and not found["mask"][1::2].numpy().any()


@pytest.mark.parametrize("crop", [SEGMENTING[2], tg.RandomCrop(["image", "mask"], (2, 2))])
def test_keys_of_other_sizes_are_an_error_that_names_the_record(crop, tmp_path):
    records = [
        example(image=encoded(noise(4, 6, 3), "JPEG"), mask=encoded(noise(*size)))
        for size in [(4, 6), (6, 4)]
    ]
    path, steps = write(tmp_path / "a", records), (*SEGMENTING[:2], crop)
    message = refusal(lambda: read_all(tg.read(path), *steps))
    assert "record 1" in message and "`image` has the size [4 6] and `mask` [6 4]" in message
    assert len(read_all(tg.read(path, on_error="skip"), *steps)["mask"]) == 1


def test_lists_of_other_lengths_are_an_error():
    prep = compiled(tg.RandomCrop(["x", "y"], 1), x=INTS, y=INTS)
    assert "cannot share a crop" in refusal(lambda: prep({"x": [[1, 2]], "y": [[1]]}))
    with pytest.raises(tg.SchemaError, match="cannot share a crop"):
        compiled(tg.RandomCrop(["x", "y"], 1), x=tg.Feature("int64", (2,)), y=tg.Feature("int64", (3,)))


def test_evaluation_is_central_wherever_it_runs(tmp_path):
    image = coordinates(8, 13)
    records = [example(image=encoded(image), mask=encoded(image[..., 1]))] * 3
    source, wanted = tg.read(write(tmp_path / "a", records)), [image[:7, 3:10].tolist()] * 3
    compiled(*SEGMENTING, image=BYTES, mask=BYTES).save(tmp_path / "saved")
    prep = tg.load(tmp_path / "saved")
    assert column(prep.dataset(source, batch_size=2, training=False), "image") == wanted
    assert plain(prep.for_evaluation().graph_function(tf.constant(records))[0]) == wanted
    # A request has no mask.
    prep.export(tmp_path / "model", inputs="image")
    served = tf.saved_model.load(tmp_path / "model")
    assert plain(served.signatures["serve_tensors"](image=tf.constant([encoded(image)] * 3))) == {
        "image": wanted
    }
    fitted = tg.Pipeline(*SEGMENTING, tg.Standardize("image")).fit(source)
    assert fitted.statistics("image")["mean"] == pytest.approx([3, 6, 0])


def numbered(path, numbers):
    return tg.read(write(path, [example(n=n, x=LONG) for n in numbers]), schema={"n": INT, "x": INTS})


def draws(source, *steps, **options):
    found = read_all(source, *steps, tg.RandomCrop("x", 1), **{"seed": 3, "batch_size": 4} | options)
    return [(n, x) for n, (x,) in zip(found["n"], found["x"], strict=True)]


def test_draws_depend_on_nothing_else(tmp_path, monkeypatch):
    source = numbered(tmp_path / "a", range(40))
    both = on_both_routes(lambda: draws(source, epochs=2))
    assert len(set(both)) > 75
    assert draws(source, epochs=2, start_batch=13) == both[52:]
    assert sorted(draws(source, shuffle=True, batch_size=7)) == both[:40]
    assert sorted(draws(source, shuffle=8, cache=tmp_path / "cache", epochs=2)) == sorted(both)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 3)
    assert draws(source, batch_size=1) == both[:40]
    assert draws(source, seed=4) != both[:40]


@pytest.mark.parametrize("across_records", [False, True])
def test_each_chunk_draws_for_itself(across_records, tmp_path):
    source, chunk = numbered(tmp_path / "a", range(3)), tg.Chunk("x", 200, across_records=across_records)
    steps = tg.Select("x"), chunk, tg.RandomCrop("x", 1)
    found = read_all(source, *steps, seed=1)["x"]
    assert len({x % 200 for (x,) in found}) > 12
    assert read_all(source, *steps, seed=1, batch_size=2, cache=tmp_path / "cache")["x"] == found


def test_each_repeat_in_a_mixture_draws_for_itself(tmp_path):
    one, two, many = (numbered(tmp_path / str(len(each)), each) for each in ([0], [1, 2], range(3, 19)))
    source = tg.mix([tg.mix([one, two], [1, 1]), many], [1, 1])
    # After a Map, the crop runs on whole batches, and the records before it could travel as places.
    same = tg.Map(lambda batch: {"n": batch["n"] + 0})
    found = draws(source, same)
    repeats = [x for n, x in found if n == 0]
    assert len(set(repeats)) == len(repeats) >= 7
    assert draws(source, same, batch_size=2, start_batch=3, cache=tmp_path / "cache") == found[6:]
