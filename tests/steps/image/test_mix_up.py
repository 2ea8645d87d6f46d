"""MixUp: what it mixes, what it draws, and where the batches that it sees come from."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

import tfgraph as tg
from tests.pictures import BYTES, IMAGE, encoded, noise
from tests.support import INT, compiled, plain, refusal
from tfgraph.dataset.device import on_a_gpu

FLOATS = tg.Feature("float32", (6, 8, 3))
BOTH = {"alpha": 1, "cutmix_alpha": 1}


def flat(count, classes=None, shape=(6, 8, 3), dtype="float32", **others):
    """Each image is filled with its label, so its mean tells what went into it."""
    ids = np.arange(count) % (classes or count)
    return tg.read({"x": np.multiply.outer(ids, np.ones(shape)).astype(dtype), "y": ids, **others})


def batches(source, *steps, **options):
    found = tg.Pipeline(*steps).compile(source.schema).dataset(source, **{"seed": 0} | options)
    return list(found.as_numpy_iterator())


def assert_mixed_in_a_ring(batch, ids):
    """Each row has one share of the row before it, in its pixels as in its label."""
    own = np.eye(batch["y"].shape[1])[ids]
    share = batch["y"][0, ids[-1]]
    np.testing.assert_allclose(batch["y"], (1 - share) * own + share * np.roll(own, 1, 0), atol=1e-6)
    np.testing.assert_allclose(batch["x"].mean((1, 2, 3)), batch["y"] @ np.arange(own.shape[1]), atol=1e-4)
    return share


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_the_shares_are_beta_draws(alpha):
    found = batches(flat(3000, 3, (1, 1, 1)), tg.MixUp("x", "y", alpha=alpha, num_ids=3), batch_size=3)
    shares = [assert_mixed_in_a_ring(batch, [0, 1, 2]) for batch in found]
    assert stats.kstest(shares, stats.beta(alpha, alpha).cdf).statistic < 0.05


def test_cutmix_pastes_torchvision_s_boxes():
    step = tg.MixUp("x", "y", alpha=0, cutmix_alpha=1, num_ids=2)
    shares, covered = [], np.zeros((12, 20))
    for batch in batches(flat(2000, 2, (12, 20, 3)), step, batch_size=2):
        shares.append(assert_mixed_in_a_ring(batch, [0, 1]))
        box = batch["x"][0, ..., 0]
        assert (batch["x"][0] == np.outer(box.any(1), box.any(0))[..., None]).all()
        covered += box / 1000
    rng, expected = np.random.default_rng(0), np.zeros((12, 20))
    for _ in range(5000):
        half = np.sqrt(1 - rng.beta(1, 1)) / 2
        sides = [(rng.integers(size), int(half * size)) for size in expected.shape]
        expected[tuple(slice(max(centre - each, 0), centre + each) for centre, each in sides)] += 1 / 5000
    np.testing.assert_allclose(covered, expected, atol=0.06)
    assert np.mean(shares) == pytest.approx(expected.mean(), abs=0.02)


def test_with_both_each_batch_gets_one():
    found = batches(flat(800, 2), tg.MixUp("x", "y", num_ids=2, **BOTH), batch_size=2)
    assert np.mean([np.isin(each["x"], [0, 1]).all() for each in found]) == pytest.approx(0.5, abs=0.08)
    for batch in found:
        assert_mixed_in_a_ring(batch, [0, 1])


@pytest.mark.parametrize(
    ("dtype", "shape"), [("uint8", (5, 4)), ("float16", (5, 4, 1)), ("int64", (5, 4, 3))]
)
def test_the_dtype_stays_and_integers_are_rounded(dtype, shape):
    images = noise(2, *shape).astype(dtype)
    (batch,) = batches(
        tg.read({"x": images, "y": [0, 1]}), tg.MixUp("x", "y", alpha=9, num_ids=2), batch_size=2
    )
    assert batch["x"].dtype == dtype
    np.testing.assert_allclose(batch["x"], np.tensordot(batch["y"], images, 1), atol=0.501)


def test_it_sees_the_final_batches():
    step, source = tg.MixUp("x", "y", num_ids=20, **BOTH), flat(20, n=np.arange(20))
    odd = tg.Filter(tg.ByPredicate("n", lambda n: n % 2 == 1))
    for steps, options in ([odd, step], {}), ([step], {"shuffle": True, "cache": True}):
        for batch in batches(source, *steps, batch_size=5, **options):
            assert_mixed_in_a_ring(batch, batch["n"])
    lists = flat(20, n=np.arange(20), words=[[1] * (1 + n % 3) for n in range(20)])
    for batch in batches(lists, step, tg.Pad("words", tg.Buckets([1, 3])), batch_size=4):
        assert_mixed_in_a_ring(batch, batch["n"])


def test_a_skipped_record_leaves_no_gap():
    files = [encoded(np.full((2, 2, 3), n, np.uint8)) if n != 2 else b"broken" for n in range(7)]
    source = tg.read({"x": files, "y": range(7), "n": range(7)}, on_error="skip")
    steps = tg.Decode("x", "image", shape=(2, 2, 3)), tg.Cast("x", "float32")
    found = batches(source, *steps, tg.MixUp("x", "y", alpha=9, num_ids=7), batch_size=3)
    assert_mixed_in_a_ring(found[0], [0, 1, 3])
    assert_mixed_in_a_ring(found[1], [4, 5, 6])


def test_each_shard_mixes_its_rows_of_a_global_batch_and_empty_rows_stay_empty():
    step, source = tg.MixUp("x", "y", alpha=9, num_ids=11), flat(11, n=np.arange(11))
    options = {"batch_size": 4, "num_shards": 2, "shard_by": "batch", "remainder": "pad", "shuffle": True}
    first, second = (batches(source, step, shard_index=index, **options) for index in range(2))
    assert [each["row_mask"].sum() for each in first + second] == [4, 3, 4, 0]
    shares = set()
    for batch in first + second:
        real = batch["row_mask"]
        assert not (batch["x"][~real].any() or batch["y"][~real].any())
        if real.any():
            shares.add(assert_mixed_in_a_ring({key: batch[key][real] for key in "xy"}, batch["n"][real]))
    assert len(shares) == 3


def test_a_record_without_its_image_or_label_takes_no_part():
    features = {"x": tg.Feature("float32", (1, 1), optional=True), "y": tg.Feature("int64", optional=True)}
    prep = compiled(tg.MixUp("x", "y", alpha=50, num_ids=3), **features)
    found = plain(prep({"x": [None, [[0.0]], [[8.0]], [[1.0]]], "y": [2, 0, None, 1]}))
    share = found["y"][1][1]
    assert 0.1 < share < 0.9 and found["y_mask"] == [True, True, False, True]
    np.testing.assert_allclose(np.ravel(found["x"]), [0, share, 8, 1 - share], atol=1e-6)
    expected = [[0, 0, 1], [1 - share, share, 0], [0, 0, 0], [share, 1 - share, 0]]
    np.testing.assert_allclose(found["y"], expected, atol=1e-6)


def test_soft_labels_are_mixed_as_they_are():
    prep = compiled(
        tg.MixUp("x", "y", alpha=50), x=tg.Feature("float32", (1, 1)), y=tg.Feature("float32", (2,))
    )
    found = plain(prep({"x": [[[0.0]], [[1.0]]], "y": [[1, 1], [0, 1]]}))
    np.testing.assert_allclose(found["y"], [[1 - each, 1] for each in np.ravel(found["x"])], atol=1e-6)


def test_after_standardize_the_images_cross_as_bytes_and_a_gpu_can_mix_them():
    source = flat(6, dtype="uint8")
    steps = tg.Standardize("x", mean=-1, stddev=0.5), tg.MixUp("x", "y", num_ids=6, **BOTH)
    prep = tg.Pipeline(*steps).compile(source.schema)
    assert "moved there to send fewer bytes" in prep.explain()
    assert on_a_gpu(prep._whole, "GPU:0") == ("GPU:0", "")
    options, finish = {"batch_size": 6, "seed": 1, "epochs": 4}, tf.function(prep.device, jit_compile=True)
    deferred = prep.dataset(source, device="defer", **options)
    for batch, compact in zip(prep.dataset(source, **options), deferred, strict=True):
        assert_mixed_in_a_ring({"x": batch["x"].numpy() / 2 - 1, "y": batch["y"].numpy()}, range(6))
        np.testing.assert_allclose(finish(compact)["x"], batch["x"], atol=1e-5)


def test_from_files_to_an_export_that_needs_no_label(tmp_path):
    files = [encoded(noise(9, 7, 3, seed=seed)) for seed in range(4)]
    source = tg.read({"x": files, "y": ["cat", "dog", "cat", "cat"]})
    prep = tg.Pipeline(
        tg.Decode("x", "image"),
        tg.Resize("x", (4, 4)),
        tg.Vocabulary("y", reserved=0, oov_buckets=0),
        tg.MixUp("x", "y"),
        tg.Standardize("x"),
    ).fit(source)
    prep.for_evaluation().save(tmp_path / "saved")
    (batch,) = tg.load(tmp_path / "saved").dataset(source, batch_size=4)
    assert plain(batch["y"]) == [[1, 0], [0, 1], [1, 0], [1, 0]] and prep.num_ids("y") == 2
    assert prep.output_spec == prep.for_evaluation().output_spec
    assert prep.invert("y", [[0.2, 0.8]]).tolist() == ["dog"]
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
    prep.export(tmp_path / "model", model=model, inputs="x")
    served = tf.saved_model.load(tmp_path / "model").signatures["serve_tensors"]
    np.testing.assert_allclose(served(x=tf.constant(files))["output"], model(batch["x"]), atol=1e-5)
    assert "MixUp" in str(prep.preview(source))


@pytest.mark.parametrize("label", [3, -1])
def test_an_id_outside_the_classes_names_its_record(label):
    source = tg.read({"x": np.zeros((2, 1, 1)), "y": [0, label]})
    message = refusal(lambda: batches(source, tg.MixUp("x", "y", num_ids=3), batch_size=2))
    assert f"holds the id {label}, but its classes run from 0 to 2" in message and "row 1" in message


def test_too_many_classes_are_refused_before_their_memory_is_taken():
    prep = compiled(tg.MixUp("x", "y", num_ids=2**31 - 1), x=tg.Feature("float32", (1, 1)), y=INT)
    assert "batch_elements" in refusal(lambda: prep({"x": [[[0.0]]] * 64, "y": [0] * 64}))


MIX = tg.MixUp("x", "y", num_ids=3)


@pytest.mark.parametrize(
    ("steps", "features", "says"),
    [
        ([tg.MixUp("x", "y")], {}, "Give num_ids=, or put Vocabulary"),
        ([MIX], {"y": BYTES}, "Number the classes with Vocabulary"),
        ([MIX], {"y": tg.Feature("int64", (None,))}, "a label is one class id"),
        ([MIX], {"y": tg.Feature("float32", (4,))}, "a label is one class id"),
        ([MIX], {"x": IMAGE}, "only images of one size"),
        ([MIX], {"x": tg.Feature("bool", (8, 8))}, "cannot be mixed"),
        ([MIX], {"boxes": tg.Feature("float32", (None, 4))}, "Leave them out with Select"),
        ([MIX, tg.Decode("parts", "mask")], {"parts": BYTES}, "Leave them out with Select"),
        ([tg.Decode("x", "mask"), MIX], {"x": BYTES}, "is a mask"),
        ([MIX, tg.Filter("y")], {}, "cannot follow a MixUp"),
        ([MIX, tg.RandAugment("x")], {"x": tg.Feature("uint8", (8, 8))}, "before the MixUp"),
    ],
)
def test_what_it_refuses(steps, features, says):
    with pytest.raises(tg.SchemaError, match=says):
        compiled(*steps, **{"x": FLOATS, "y": INT} | features)


@pytest.mark.parametrize(
    "given",
    [{"alpha": 0}, {"cutmix_alpha": -1}, {"alpha": "1"}, {"num_ids": 0}, {"label": "x"}, {"key": ["x"]}],
)
def test_wrong_arguments(given):
    with pytest.raises(tg.SchemaError, match="MixUp"):
        tg.MixUp(**{"key": "x", "label": "y"} | given)
