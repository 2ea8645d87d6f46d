"""The whole way on a CPU: read, profile, train, monitor, export with the model, and query without tfgraph.

python examples/end_to_end.py [FOLDER]
"""

import subprocess
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg

folder = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp()
tf.io.gfile.makedirs(folder)

# Made-up reviews: each is filler, with some words of praise or of blame.
rng = np.random.default_rng(0)
FILLER, MOODS = (
    ["the", "film", "was", "a", "plot", "and", "quite"],
    [["dull", "bad", "slow"], ["fine", "good", "warm"]],
)
with tf.io.TFRecordWriter(f"{folder}/reviews.tfrecord") as writer:
    for label in rng.integers(0, 2, 4000):
        example = tf.train.Example()
        words = rng.choice(FILLER + MOODS[label], 3 + int(rng.lognormal(2.5, 0.6)))
        example.features.feature["words"].bytes_list.value.extend(word.encode() for word in words)
        example.features.feature["label"].int64_list.value.append(label)
        writer.write(example.SerializeToString())

source = tg.read(f"{folder}/reviews.tfrecord")
for advice in tg.profile(source).advice()["words"]:
    print(f"{advice.goal:>10}: {advice.padding:4.0%} padding with {advice.steps}")

vocabulary = keras.layers.StringLookup(vocabulary=FILLER + MOODS[0] + MOODS[1], mask_token="")
prep = tg.Pipeline(
    tg.Histogram("words", of="lengths"),
    tg.Truncate("words", 48),
    tg.Map(lambda batch: {"ids": tf.ragged.map_flat_values(vocabulary, batch["words"])}, track=[vocabulary]),
    tg.Histogram("ids"),
    tg.Select("ids", "label"),
    tg.Pad("ids", tg.FixedLength(48)),
).compile(source.schema)

inputs = {
    "ids": keras.Input((48,), dtype="int64", name="ids"),
    "ids_mask": keras.Input((48,), dtype="bool", name="ids_mask"),
}
embedded = keras.layers.Embedding(vocabulary.vocabulary_size(), 16)(inputs["ids"])
pooled = keras.layers.GlobalAveragePooling1D()(embedded, mask=inputs["ids_mask"])
model = keras.Model(inputs, {"praise": keras.layers.Dense(1, "sigmoid")(pooled)})
model.compile(keras.optimizers.Adam(0.02), {"praise": "binary_crossentropy"})

with tg.Monitor(f"{folder}/logs", every=10) as monitor:
    batches = prep.dataset(
        source,
        batch_size=64,
        shuffle=4000,
        seed=1,
        epochs=None,
        label="label",
        device="auto",
        monitor=monitor,
    )
    losses = model.fit(batches, epochs=3, steps_per_epoch=60, shuffle=False, verbose=0).history["loss"]
print("Loss by epoch:", ", ".join(f"{loss:.3f}" for loss in losses))
print(f"Histograms: tensorboard --logdir {folder}/logs")

prep.export(f"{folder}/export", model=model)

CLIENT = """
import sys
sys.modules["tfgraph"] = None  # Importing it now fails.
import tensorflow as tf

served = tf.saved_model.load(sys.argv[1])
answer = served.signatures["serve_tensors"](
    words=tf.constant([["a", "good", "warm", "film"], ["dull", "plot", "", ""]]), words_length=tf.constant([4, 2])
)
print("Praise: %.2f for a good warm film, %.2f for a dull plot" % tuple(answer["praise"][:, 0]))
"""
subprocess.run([sys.executable, "-c", CLIENT, f"{folder}/export"], check=True)
