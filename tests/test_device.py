"""The device half: against the kernel registry on any machine, and on a GPU where there is one."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, compiled, example, plain, rows, write
from tests.test_graph_functions import doubler
from tfgraph import private_tf
from tfgraph.dataset import device

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]
RECORDS = [example(x=[1, 0, 1, 1], n=1, s=[b"a"]), example(x=[1, 1], s=[b"b", b"c"]), example(n=0)]
SCHEMA = {"x": INTS, "n": tg.Feature("int64", optional=True), "s": tg.Feature("string", (None,))}
PIPELINES = {
    **{
        dtype: [tg.Cast(["x", "n"], dtype), tg.Pad(lengths=True), tg.Cast("x", "float32")] for dtype in DTYPES
    },
    "left": [tg.Truncate("x", 3), tg.Pad(strategy=tg.FixedLength(3), padding_side="left")],
    "nested": [tg.Reshape("x", (2, None)), tg.Pad(strategy=tg.MultipleOf(4), lengths=True)],
    "rows": [tg.Reshape("x", (None, 2)), tg.Pad("x", pad_value=[7, 8]), tg.Pad()],
    "empty": [tg.Truncate("x", 0), tg.Pad(strategy=tg.FixedLength(2), pad_value={"x": 5})],
    "buckets": [tg.Pad(strategy=tg.Buckets([2, 4]))],
    "pack": [tg.Select("x"), tg.Pack("x", 6)],
    "code": [
        tg.Pad(),
        tg.Call(doubler().build(), inputs=["x"], outputs=["y"]),
        tg.Map(
            lambda batch, seed: {"z": tf.random.stateless_uniform(tf.shape(batch["y"]), seed) < 0.5},
            seeded=True,
        ),
    ],
}


def obstacle(prep):
    return device.gpu_obstacle(prep._whole, tf.data.Dataset.from_tensors(RECORDS).map(prep.host).element_spec)


@pytest.mark.parametrize("name", PIPELINES)
def test_every_op_has_a_gpu_kernel(name):
    assert obstacle(compiled(*PIPELINES[name], **SCHEMA)) is None


def test_what_cannot_run_there():
    assert "`x` stays ragged" in obstacle(compiled())
    assert "AsString" in obstacle(compiled(tg.Pad(), tg.Map(lambda batch: {"y": tf.as_string(batch["x"])})))
    narrow = tg.Map(lambda batch: {"y": tf.gather(batch["x"], [0], axis=1)})
    assert "GatherV2(uint8" in obstacle(compiled(tg.Cast("x", "uint8"), tg.Pad(), narrow))


def test_auto_warns_and_a_named_device_refuses(monkeypatch):
    gpus = [tf.config.LogicalDevice("/device:GPU:0", "GPU")]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: gpus)
    records = tf.data.Dataset.from_tensor_slices(rows([1]))
    with pytest.warns(UserWarning, match="Padding on the CPU, because `x` stays ragged"):
        assert list(map(plain, compiled().dataset(records, batch_size=1, device="auto"))) == [{"x": [[1]]}]
    with pytest.raises(tg.SchemaError, match="cannot finish on `GPU:0`"):
        compiled().dataset(records, batch_size=1, device="GPU:0")


@pytest.mark.parametrize("name", ["int64", "pack", "code"])
def test_the_copy_stage_with_the_cpu_in_the_gpu_s_place(name, tmp_path, monkeypatch):
    """Only the op that keeps a map on the GPU has no CPU kernel."""
    prep, source = compiled(*PIPELINES[name], **SCHEMA), tg.read(write(tmp_path / "a", RECORDS))
    expected = list(map(plain, prep.dataset(source, batch_size=2, seed=1)))
    monkeypatch.setattr(device, "choose_gpu", lambda *_: "/device:CPU:0")
    calls = []
    monkeypatch.setattr(private_tf, "map_on_gpu", lambda dataset, fn: calls.append(fn) or dataset.map(fn))
    assert list(map(plain, prep.dataset(source, batch_size=2, seed=1, device="auto"))) == expected
    assert len(calls) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", PIPELINES)
def test_equal_results_on_the_gpu(name, tmp_path):
    prep, source = compiled(*PIPELINES[name], **SCHEMA), tg.read(write(tmp_path / "a", RECORDS * 3))
    options = {"batch_size": 2, "shuffle": 4, "seed": 1, "start_batch": 1}
    batches = list(prep.dataset(source, **options, device="GPU:0"))
    assert all(
        "GPU:0" in batch["x"].backing_device and "GPU:0" in batch["x_mask"].backing_device
        for batch in batches
    )
    assert list(map(plain, batches)) == list(map(plain, prep.dataset(source, **options)))
    (batch,) = tf.data.Dataset.from_tensors(RECORDS).apply(prep.on("GPU:0"))
    # Outside `dataset`, each call draws a fresh `z`.
    assert "GPU:0" in batch["x"].backing_device
    assert plain(batch) | {"z": None} == plain(prep(RECORDS)) | {"z": None}


@pytest.mark.gpu
def test_histograms_of_the_device_half_on_the_gpu(tmp_path):
    prep = compiled(
        tg.Pad("x"), tg.Map(lambda batch: {"x": batch["x"] + 1}), tg.Histogram("x"), x=INTS, n=INT
    )
    with tg.Monitor(tmp_path) as monitor:
        records = tf.data.Dataset.from_tensor_slices([example(x=[1, 2], n=0), example(x=[3], n=1)])
        ((features, label),) = prep.dataset(records, batch_size=2, label="n", device="auto", monitor=monitor)
    assert "GPU" in features["x"].backing_device and np.array_equal(label, [0, 1])
    assert monitor.histograms()["x/values"].sum == 9
