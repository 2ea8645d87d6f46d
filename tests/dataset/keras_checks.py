"""Run by test_keras_fit.py. It prints what each epoch of `fit` saw, and what a plain loop sees."""

import json
import sys
import warnings
from functools import partial

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.support import compiled, refusal, rows, write

folder, backend = sys.argv[1:]
warnings.simplefilter("ignore")
strategy = tf.distribute.get_strategy()
if backend == "mirrored":
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


class Total(keras.metrics.Sum):
    def __init__(self, of, name):
        super().__init__(name=name)
        self.of = of

    def update_state(self, labels, _, sample_weight=None):
        super().update_state(self.of(keras.ops.cast(labels, "float32")))


numbers = tg.read(write(f"{folder}/numbers", rows(*([n] for n in range(1000)))))
lists = tg.read(write(f"{folder}/lists", rows(*([n % 9] * (3 + n % 2 * 2) for n in range(1200)))))
padded = compiled(tg.Pad("x", tg.FixedLength(8)))
CASES = {
    "resumed": (padded, numbers, {"batch_size": 100, "start_batch": 8}),
    "three left": (padded, numbers, {"batch_size": 100, "start_batch": 7, "shuffle": True, "seed": 1}),
    "one left": (padded, numbers, {"batch_size": 100, "start_batch": 9, "shuffle": 50, "seed": 1}),
    "carried": (padded, numbers, {"batch_size": 640, "remainder": "carry", "shuffle": True, "seed": 1}),
    "packed": (compiled(tg.Pack("x", 8)), lists, {"batch_size": 4, "shuffle": True, "seed": 6}),
    "two steps at once": (padded, numbers, {"batch_size": 100, "start_batch": 4, "drop_remainder": True}),
}
if backend == "mirrored":
    # Keras fails on that with any dataset.
    del CASES["two steps at once"]
found = {}
for name, (prep, source, options) in CASES.items():
    first, second = (prep.dataset(source, **options, inputs="x", label="x") for _ in range(2))
    with strategy.scope():
        model = keras.Sequential([keras.layers.Dense(8)])
        metrics = [Total(lambda x: keras.ops.ones_like(x[:, 0]), "rows"), Total(lambda x: x, "sum")]
        model.compile("sgd", "mae", metrics=metrics, steps_per_execution=1 + (name == "two steps at once"))
    history = model.fit(first, epochs=4, shuffle=False, verbose=0).history
    epochs = [np.concatenate([label for _, label in second]) for _ in range(4)]
    found[name] = {
        "fit": [
            [int(count), int(total)] for count, total in zip(history["rows"], history["sum"], strict=True)
        ],
        "loop": [[len(each), int(each.sum())] for each in epochs],
    }
options = {"num_shards": 3, "shard_index": 1, "shard_by": "batch", "inputs": "x", "label": "x"}
# It gets no row of the second batch.
shard = partial(padded.dataset, numbers, batch_size=330, **options)
with strategy.scope():
    model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(8)])
    model.compile("sgd", "mae")
fit = partial(model.fit, shuffle=False, verbose=0)
assert 'remainder="carry"' in refusal(lambda: fit(shard().prefetch(1)))
assert "leave shard_by out" in refusal(lambda: model.evaluate(shard(), verbose=0))
fit(shard(remainder="carry"), epochs=2)
answers = model.predict(shard(), verbose=0)
assert answers.shape == (330, 8) and np.isfinite(answers).all()
print(json.dumps(found))
