"""From JPEGs of any size to a server that takes their bytes: python examples/classify_images.py [FOLDER]"""

import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), np.random.default_rng(0)


def photo(label):
    """Made up: noise that is mostly red, green or blue."""
    pixels = rng.integers(0, 128, (*rng.integers(40, 120, 2), 3)) + 100 * np.eye(3)[label]
    return tf.io.encode_jpeg(pixels.astype(np.uint8)).numpy()


labels = rng.integers(0, 3, 256).tolist()
source = tg.read({"image": list(map(photo, labels)), "label": labels})

prep = tg.Pipeline(
    tg.Decode("image", "image"),
    tg.RandomResizedCrop("image", 32),
    tg.RandomFlip("image"),
    tg.Standardize("image"),
).fit(source)
batches = prep.dataset(source, batch_size=32, shuffle=True, inputs="image", label="label", device="auto")

layers = keras.layers.Conv2D(8, 3), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, "softmax")
model = keras.Sequential([keras.Input((32, 32, 3)), *layers])
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
model.fit(batches, epochs=3, shuffle=False, verbose=0)
prep.export(f"{folder}/served", model=model, inputs="image")

served = tf.saved_model.load(f"{folder}/served")
(scores,) = served.signatures["serve_tensors"](image=tf.constant([photo(2), photo(0), photo(1)])).values()
print("Served classes:", np.argmax(scores, axis=1).tolist())
