"""The device half: against the kernel registry on any machine, and on a GPU where there is one."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from benchmarks.crossing import crossing_bytes, moved_bytes
from tests.graph.test_graph_functions import doubler
from tests.support import INT, INTS, compiled, example, plain, pretend_gpu, rows, write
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
    "int32 out": [tg.Cast(["x", "n"], "int32"), tg.Pad(lengths=True)],
    "int32 through a map": [
        tg.Select("x"),
        tg.Pack("x", 6),
        tg.Map(lambda batch: {"y": tf.cast(tf.cast(batch["x_positions"], tf.int64) + 1, tf.int32)}),
    ],
    "code": [
        tg.Pad(),
        tg.Call(doubler().build(), inputs=["x"], outputs=["y"]),
        tg.Map(
            lambda batch, seed: {"z": tf.random.stateless_uniform(tf.shape(batch["y"]), seed) < 0.5},
            seeded=True,
        ),
    ],
    "checked": [
        tg.Pad(),
        tg.Map(lambda batch: {"x": tf.cast(batch["x"] % 1000, tf.float32)}),
        tg.Cast("x", "float16"),
    ],
}


def remark(prep):
    return device.on_a_gpu(prep._whole, "GPU:0").remark


@pytest.mark.parametrize("name", PIPELINES)
def test_every_op_has_a_gpu_kernel_that_leaves_the_batch_there(name):
    assert device.on_a_gpu(compiled(*PIPELINES[name], **SCHEMA)._whole, "GPU:0") == ("GPU:0", "")


def test_what_cannot_run_there():
    assert "`x` stays ragged" in remark(compiled())
    assert "AsString" in remark(compiled(tg.Pad(), tg.Map(lambda batch: {"y": tf.as_string(batch["x"])})))
    narrow = tg.Map(lambda batch: {"y": tf.gather(batch["x"], [0], axis=1)})
    assert "GatherV2(uint8" in remark(compiled(tg.Cast("x", "uint8"), tg.Pad(), narrow))


def test_a_kernel_that_works_in_host_memory_is_noticed():
    prep = compiled(tg.Pack("x", 4), tg.Map(lambda batch: {"y": batch["x_positions"] + 1}))
    gpu, words = device.on_a_gpu(prep._whole, "GPU:0")
    assert gpu == "GPU:0" and "AddV2(int32) works in host memory" in words


@pytest.mark.parametrize(
    ("last", "most"),
    [("Pad", 0.05), ("Pad with int32", 0.09), ("Pack", 0.13)],
)
def test_the_bytes_that_cross(last, most):
    """Beside the compact batch, only a few bounds may move."""
    sent, moved, padded = crossing_bytes(last)
    assert moved <= 64 and 0 < sent <= most * padded


def test_the_count_of_bytes_sees_a_round_trip():
    function = tf.function(lambda x: tf.cast(x, tf.int32)).get_concrete_function(
        tf.TensorSpec([None], tf.int64)
    )
    assert moved_bytes(function, [tf.range(100, dtype=tf.int64)]) == 800


def test_explain_claims_no_gpu_that_is_not_in_use(monkeypatch):
    prep = compiled(tg.Pad())
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: [])
    assert "[device half, on the CPU]" in prep.explain(device="auto")
    gpus = [tf.config.LogicalDevice("/device:GPU:0", "GPU")]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: gpus)
    assert "[device half, on GPU:0]" in prep.explain(device="auto")
    assert "GPU" not in prep.explain() + prep.explain(device="defer")
    stuck = compiled(tg.Pad("x"), x=INTS, y=INTS).explain(device="auto")
    assert "GPU" not in stuck and "on the CPU, because `y` stays ragged" in stuck


def test_the_compact_batch_of_another_pipeline_is_refused():
    wide, narrow = (compiled(tg.Truncate("x", n), tg.Pad("x", tg.FixedLength(n))) for n in (5, 2))
    with pytest.raises(tg.SchemaError, match="of the same prep"):
        narrow.device(wide.host(rows([1, 2, 3, 4, 5])))
    assert plain(compiled(*wide._steps).device(wide.host(rows([1, 2]))))["x"] == [[1, 2, 0, 0, 0]]


@pytest.mark.parametrize("where", ["CPU:0", pytest.param("GPU:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", ["pad", "nested", "pack"])
def test_deferred_batches_take_a_few_shapes_and_compile(kind, where, tmp_path):
    rng, keys = np.random.default_rng(0), ["a", "b", "c", "d"]
    lengths = rng.integers(0, 33, (1600, 4)) * 2
    source = tg.read(
        write(
            tmp_path / "a",
            [
                example({key: [255 + n % 2] * size for key, size in zip(keys, row, strict=True)})
                for n, row in enumerate(lengths.tolist())
            ],
        )
    )
    steps = {
        "pad": [tg.Cast("d", "float32"), tg.Pad(strategy=tg.FixedLength(64), pad_value=7, lengths=True)],
        "nested": [
            tg.Reshape("a", (2, None)),
            tg.Pad(strategy=tg.FixedLength(64), padding_side="left", lengths=True),
        ],
        "pack": [tg.Pack(keys, 128, pad_value=7)],
    }[kind]
    prep, options = tg.Pipeline(*steps).compile(source.schema), {"batch_size": 32, "remainder": "pad"}
    compacts = list(prep.dataset(source, **options, device="defer"))
    assert (
        len({str([each.shape for each in tf.nest.flatten(batch)]) for batch in compacts})
        <= 3
        < len(compacts) / 4
    )
    step = tf.function(prep.device, jit_compile=True)
    with tf.device(where):
        assert [plain(step(each)) for each in compacts] == list(map(plain, prep.dataset(source, **options)))


def test_auto_warns_and_a_named_device_refuses(monkeypatch):
    gpus = [tf.config.LogicalDevice("/device:GPU:0", "GPU")]
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: gpus)
    records = tf.data.Dataset.from_tensor_slices(rows([1]))
    with pytest.warns(UserWarning, match="Padding on the CPU, because `x` stays ragged"):
        assert list(map(plain, compiled().dataset(records, batch_size=1, device="auto"))) == [{"x": [[1]]}]
    with pytest.raises(tg.SchemaError, match="cannot finish on `GPU:0`"):
        compiled().dataset(records, batch_size=1, device="GPU:0")


@pytest.mark.parametrize("name", ["int32 out", "int32 through a map", "code"])
def test_the_copy_stage_with_the_cpu_in_the_gpu_s_place(name, tmp_path, monkeypatch):
    prep, source = compiled(*PIPELINES[name], **SCHEMA), tg.read(write(tmp_path / "a", RECORDS))
    options = {"batch_size": 2, "seed": 1, "remainder": "pad"}
    expected, maps = list(map(plain, prep.dataset(source, **options))), pretend_gpu(monkeypatch, runs=True)
    assert list(map(plain, prep.dataset(source, **options, device="auto"))) == expected
    assert len(maps) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", PIPELINES)
def test_equal_results_on_the_gpu(name, tmp_path):
    prep, source = compiled(*PIPELINES[name], **SCHEMA), tg.read(write(tmp_path / "a", RECORDS * 3))
    options = {"batch_size": 2, "shuffle": 4, "seed": 1, "start_batch": 1}
    batches = list(prep.dataset(source, **options, device="GPU:0"))
    assert all(
        "GPU:0" in each.backing_device
        for batch in batches
        for each in batch.values()
        if each.dtype != tf.string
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
