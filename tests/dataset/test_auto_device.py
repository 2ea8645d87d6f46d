"""A script with device="auto" that works without a GPU works with one.

Each use runs on a GPU where there is one. Elsewhere it runs down the GPU's path with the CPU in its place.
"""

import keras
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, compiled, example, plain, pretend_gpu, refusal, run_python, write
from tfgraph.dataset import device

RECORDS = [example(x=[n + 1] * (1 + n % 3), y=n % 2) for n in range(8)]
PREP = compiled(tg.Pad("x", tg.FixedLength(3)), x=INTS, y=INT)
TOTAL = sum((n + 1) * (1 + n % 3) for n in range(8))


@pytest.fixture(params=["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def batches(request, tmp_path, monkeypatch):
    """`on_gpu` says whether the use must reach the GPU. If not, a pretended one fails when it is reached."""

    def make(on_gpu, **options):
        make.maps = pretend_gpu(monkeypatch, runs=on_gpu) if request.param == "pretended" else None
        source = tg.read(write(tmp_path / "a", RECORDS))
        return PREP.dataset(source, batch_size=2, inputs="x", label="y", device="auto", **options)

    return make


def model():
    made = keras.Sequential(
        [keras.layers.Embedding(9, 2), keras.layers.Flatten(), keras.layers.Dense(1, "sigmoid")]
    )
    made.compile("sgd", "binary_crossentropy")
    return made


def test_iterating_from_python_reaches_the_gpu(batches):
    dataset = batches(on_gpu=True)
    found = [x for x, _ in dataset.repeat(2).skip(3).take(2).prefetch(1)]
    assert list(map(plain, found)) == [[[7, 0, 0], [8, 8, 0]], [[1, 0, 0], [2, 2, 0]]]
    assert (
        len(batches.maps) == 1 if batches.maps is not None else all("GPU" in x.backing_device for x in found)
    )


def test_fit_reaches_the_gpu(batches):
    trained = model()
    trained.fit(batches(on_gpu=True), epochs=2, shuffle=False, verbose=0)
    assert trained.optimizer.iterations == 8 and batches.maps != []


def test_a_loop_inside_a_function(batches):
    @tf.function
    def total(dataset):
        found = tf.zeros([], tf.int64)
        for x, _ in dataset:
            found += tf.reduce_sum(x)
        return found + tf.reduce_sum(next(iter(dataset))[0])

    dataset = batches(on_gpu=False)
    assert total(dataset) == tf.function(lambda: total.python_function(dataset))() == TOTAL + 5


def test_further_transformations_and_numpy(batches):
    dataset = batches(on_gpu=False)
    assert sum(map(int, dataset.take(4).map(lambda x, _: tf.reduce_sum(x)))) == TOTAL
    assert sum(x.sum() for x, _ in dataset.as_numpy_iterator()) == TOTAL


def test_fit_with_class_weights(batches):
    trained = model()
    trained.fit(batches(on_gpu=False), class_weight={0: 1.0, 1: 2.0}, shuffle=False, verbose=0)
    assert trained.optimizer.iterations == 4


def test_fit_under_a_mirrored_strategy(batches):
    with tf.distribute.MirroredStrategy().scope():
        trained = model()
    trained.fit(batches(on_gpu=False, shuffle=8, seed=1), epochs=2, shuffle=False, verbose=0)
    assert trained.optimizer.iterations.numpy() == 8


def test_a_distributed_dataset_goes_on_with_the_next_epochs(batches):
    dataset = tf.distribute.MirroredStrategy().experimental_distribute_dataset(
        batches(on_gpu=False, shuffle=8, seed=1)
    )
    first, second = (str(list(dataset)) for _ in range(2))
    assert first != second


def test_prep_on_a_device(batches):
    batches(on_gpu=False)
    dataset = tf.data.Dataset.from_tensors(RECORDS).apply(PREP.on("auto"))
    assert [int(each) for each in dataset.map(lambda batch: tf.reduce_sum(batch["x"]))] == [TOTAL]


def test_each_iteration_is_the_next_epoch_as_on_the_host(batches, tmp_path):
    dataset, options = batches(on_gpu=True, shuffle=8, seed=1), {"inputs": "x", "label": "y", "batch_size": 2}
    on_host = PREP.dataset(tg.read(tmp_path / "a"), shuffle=8, seed=1, **options)
    found, expected = ([[plain(x) for x, _ in each] for _ in range(2)] for each in (dataset, on_host))
    assert found == expected and found[0] != found[1]


def test_a_checkpoint_is_refused_with_the_fix(batches, tmp_path):
    checkpoint = tf.train.Checkpoint(place=iter(batches(on_gpu=True).repeat()))
    with pytest.raises(tf.errors.FailedPreconditionError, match="ends on a GPU only if.*start_batch="):
        checkpoint.save(str(tmp_path / "saved"))


def test_a_table_with_text_and_a_bad_record(batches):
    batches(on_gpu=True)
    source = tg.read({"x": [[1], [2, 3], [4, 5, 6, 7]], "text": ["a", "b", "c"]})

    def dataset(width):
        prep = tg.Pipeline(tg.Pad("x", tg.FixedLength(width))).compile(source.schema)
        return prep.dataset(source, batch_size=2, device="auto")

    assert [plain(each["text"]) for each in dataset(4)] == [[b"a", b"b"], [b"c"]]
    assert "Truncate" in refusal(lambda: list(dataset(3)))


@pytest.fixture(params=["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def listed_gpu(request, monkeypatch):
    """A pretended one is only listed, so whatever is sent there fails."""
    if request.param == "pretended":
        devices = [tf.config.LogicalDevice(f"/device:{kind}:0", kind) for kind in ("CPU", "GPU")]
        monkeypatch.setattr(
            tf.config,
            "list_logical_devices",
            lambda kind=None: [each for each in devices if kind in (None, each.device_type)],
        )


def scaled_by_a_variable(place):
    with tf.device(place):
        scale = tf.Variable(2, dtype=tf.int64)
    step = tg.Map(lambda batch: {"x": batch["x"] * scale}, track=[scale])
    return compiled(tg.Pad("x"), step), scale, tg.read({"x": [[1], [2, 3]]})


def test_a_late_map_that_reads_a_variable_on_the_cpu_stays_there(listed_gpu):
    prep, scale, source = scaled_by_a_variable("CPU:0")
    with pytest.warns(
        UserWarning, match="Padding on the CPU, because a step reads a variable that is on CPU:0"
    ):
        dataset = prep.dataset(source, batch_size=2, inputs="x", device="auto")
    assert list(map(plain, dataset)) == [[[2, 0], [4, 6]]]
    scale.assign(3)
    assert list(map(plain, dataset)) == [[[3, 0], [6, 9]]]
    assert "Make the variable on GPU:0" in refusal(lambda: prep.dataset(source, batch_size=2, device="GPU"))


@pytest.mark.parametrize("place", ["CPU:0", pytest.param("GPU:0", marks=pytest.mark.gpu)])
def test_a_late_map_runs_on_the_device_of_its_variable(place, monkeypatch):
    prep, _, source = scaled_by_a_variable(place)
    assert device.on_a_gpu(prep._whole, place) == (place, "")
    if place == "CPU:0":
        pretend_gpu(monkeypatch, runs=True)
    (found,) = prep.dataset(source, batch_size=2, inputs="x", device="auto")
    assert plain(found) == [[2, 0], [4, 6]] and found.backing_device.endswith(place)


@pytest.mark.gpu
def test_a_process_ends_with_an_open_iterator_on_the_gpu():
    script = """
import tfgraph as tg
source = tg.read({"x": [[1, 2], [3]] * 500})
batches = iter(tg.Pipeline(tg.Pad()).compile(source.schema).dataset(source, batch_size=2, epochs=None, device="GPU"))
print(next(batches)["x"].backing_device)
"""
    assert "GPU:0" in run_python("-c", script, timeout=60).stdout
