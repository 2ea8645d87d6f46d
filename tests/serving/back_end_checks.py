"""A user's script that test_back_ends.py runs on each back end. Its layers live in `__main__`."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import tfgraph as tg
from tests.support import plain, read_all, refusal

FOLDER, BACK_END = Path(sys.argv[1]), keras.backend.backend()
if BACK_END == "jax":
    from jax.numpy import sin
elif BACK_END == "torch":
    from torch import sin
else:
    sin = tf.sin

# Each says so when it runs. The module is one that a script imports from its own folder.
SIGN = f"open({str(FOLDER / 'runs')!r}, 'a').write(__name__ + ' ')\n"
exec(SIGN)
(FOLDER / "helpers.py").write_text(
    f"{SIGN}from keras import ops\ndef doubled(x):\n    return ops.add(x, x)\n"
)
sys.path.insert(0, str(FOLDER))
helpers = __import__("helpers")

rng = np.random.default_rng(0)
RAW = {
    "words": [" ".join(rng.choice(list("abcdefg"), 1 + n % 5)) for n in range(12)],
    "numbers": rng.normal(3, 2, (12, 4)).astype("float32"),
    "note": ["unused"] * 12,
    "label": np.arange(12) % 2,
}
source = tg.read(RAW)
prep = tg.Pipeline(tg.Tokenize("words"), tg.Vocabulary("words"), tg.Pad("words")).fit(source)
SHIFT = 0.25


@ops.custom_gradient
def unchanged(x):
    return x, lambda *given, upstream=None: given[0] if upstream is None else upstream


@keras.saving.register_keras_serializable()
class Gate(layers.Layer):
    def build(self, shape):
        self.gate = self.add_weight(shape=shape[-1:], initializer="random_normal")
        self.steps = ops.arange(shape[-1], dtype="float32")

    def call(self, x):
        return helpers.doubled(unchanged(x)) * ops.sigmoid(self.gate) + self.steps


class Reader(layers.Layer):
    """It has no `get_config`, takes a layer, and holds what cannot be pickled."""

    def __init__(self, recurrent):
        super().__init__()
        self.embedding = layers.Embedding(prep.num_ids("words"), 4, mask_zero=True)
        self.parts = {
            "attention": layers.MultiHeadAttention(2, 2),
            "ends": [recurrent, layers.GlobalAveragePooling1D()],
        }
        self.lock, self.scale = threading.Lock(), 1.0

    def call(self, ids):
        x = self.embedding(ids)
        self.last = x = self.parts["attention"](x, x)
        return ops.concatenate([end(x) for end in self.parts["ends"]], -1) * self.scale


class Wrapper(keras.Model):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def call(self, batch, training=False):
        outputs = self.inner({name: batch[name] for name in ("words", "numbers")}, training=training)
        return [outputs["class"], outputs["size"]]


def own_loss(labels, scores):
    return ops.mean(ops.square(sin(scores) - ops.cast(labels, "float32")[:, None]), -1)


def own_metric(labels, scores):
    return ops.mean(scores, -1)


def trained():
    inputs = {
        "words": keras.Input((None,), dtype="int64", name="words"),
        "numbers": keras.Input((4,), name="numbers"),
    }
    normalization, reader = layers.Normalization(), Reader(layers.GRU(3))
    normalization.adapt(RAW["numbers"])
    tower = keras.Sequential(
        [
            normalization,
            Gate(),
            layers.BatchNormalization(momentum=0.5),
            layers.Dropout(0.5),
            layers.Dense(3, "silu"),
        ]
    )
    numbers = layers.Lambda(lambda x: ops.tanh(x) + SHIFT)(tower(inputs["numbers"]))
    joined, shared = ops.concatenate([reader(inputs["words"]), numbers], -1), layers.Dense(1)
    model = keras.Model(inputs, {"class": ops.sigmoid(shared(joined)), "size": shared(joined * 2)})
    model.compile("adam", {"class": own_loss, "size": None}, metrics={"class": own_metric})
    (batch,) = prep.dataset(source, batch_size=12)
    model.fit(
        {name: batch[name].numpy() for name in inputs},
        {"class": RAW["label"], "size": RAW["label"]},
        verbose=0,
    )
    reader.scale = 30.0
    return model, {name: batch[name].numpy() for name in inputs}


def check_values():
    model, batch = trained()
    expected = model.predict(batch, verbose=0)
    prep.export(FOLDER / "served", model=model)
    served = tf.saved_model.load(FOLDER / "served").signatures["serve_tensors"]
    for rows in (1, 2, 12):
        found = served(**{name: tf.constant(RAW[name][:rows]) for name in batch})
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values[:rows], rtol=1e-4, atol=1e-5)
    with ThreadPoolExecutor(1) as pool:
        prep.write(
            source, FOLDER / "written", model=Wrapper(model), keep="label", batch_size=5, executor=pool
        )
    written = read_all(tg.read(FOLDER / "written"))
    for index, name in enumerate(["class", "size"]):
        np.testing.assert_allclose(
            np.ravel(written[f"output_{index}"]), expected[name][:, 0], rtol=1e-4, atol=1e-5
        )


LIBRARY = """
import keras

class Sampler(keras.Model):
    def __init__(self):
        ids = keras.Input((), dtype="int64", name="label")
        found = keras.layers.IntegerLookup(vocabulary=[5, 1])(ids)
        super().__init__(ids, [found, keras.layers.GaussianNoise(0.5)(keras.ops.cast(ids, "float32"), training=True)])
"""


def check_a_library_s_model_with_a_table_and_draws():
    (FOLDER / "site-packages").mkdir()
    (FOLDER / "site-packages/library.py").write_text(LIBRARY)
    sys.path.append(str(FOLDER / "site-packages"))
    prep.export(FOLDER / "sampler", model=__import__("library").Sampler())
    served = tf.saved_model.load(FOLDER / "sampler").signatures["serve_tensors"]
    first, second = (plain(served(label=tf.constant([1, 5, 7], tf.int64))) for _ in range(2))
    assert first["output_0"] == [2, 1, 0] and first["output_1"] != second["output_1"]


class Native(layers.Layer):
    def call(self, x):
        return sin(x)


def check_refusals():
    def refused(layer):
        model = keras.Sequential([keras.Input((4,)), layers.Dense(4), layer, layers.Dense(2)])
        message = refusal(lambda: prep.export(FOLDER / "served", model=model, inputs="numbers"))
        assert len(message) < 600 and "keras.ops" in message, message
        return message

    before = (FOLDER / "served/saved_model.pb").read_bytes()
    assert "`sine` (Native) cannot be carried over" in refused(Native(name="sine"))
    if BACK_END == "jax":
        uneven = layers.Lambda(lambda x: x + float(keras.backend.backend() == "jax"), name="uneven")
        assert "`uneven` (Lambda) cannot be carried over to TensorFlow. It computes other values" in refused(
            uneven
        )
        assert "`own` (JaxLayer)" in refused(layers.JaxLayer(lambda inputs: sin(inputs), name="own"))
    else:
        linear = sys.modules["torch"].nn.Linear(4, 4)
        assert "`own` (TorchModuleWrapper)" in refused(layers.TorchModuleWrapper(linear, name="own"))
        with pytest.raises(tg.SchemaError, match="`Linear` is a torch.nn.Module"):
            prep.write(source, FOLDER / "plain", model=linear, inputs="numbers")
    dense = keras.Sequential([layers.Dense(1)])
    assert "only dense numbers" in refusal(lambda: prep.export(FOLDER / "served", model=dense, inputs="note"))
    lacking = Wrapper(dense)
    assert "Cannot call the model on `label`" in refusal(
        lambda: prep.export(FOLDER / "served", model=lacking, inputs="label")
    )
    assert (FOLDER / "served/saved_model.pb").read_bytes() == before


def check_the_readme():
    os.chdir(FOLDER)
    program = (
        (Path(__file__).parents[2] / "README.md").read_text().split("```python\n")[1].partition("```")[0]
    )
    exec(program, names := {})
    texts = [each["text"] for each in names["valid"].head(50)]
    ids = next(iter(names["prep"].dataset(names["valid"], batch_size=50, inputs="text")))
    found = names["served"].signatures["serve_tensors"](text=tf.constant(texts))["output"]
    np.testing.assert_allclose(found, names["model"].predict(ids.numpy(), verbose=0), rtol=1e-4, atol=1e-6)


check_values()
if BACK_END != "tensorflow":
    check_a_library_s_model_with_a_table_and_draws()
    check_refusals()
check_the_readme()
