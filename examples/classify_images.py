"""From a folder of photos to a server that takes a file's bytes: python examples/classify_images.py PHOTOS OUT

PHOTOS has a folder for each class. `python examples/made_up.py data` writes one, as data/photos.
"""

import sys
from pathlib import Path

import keras
import tensorflow as tf

import tfgraph as tg

photos, out = sys.argv[1:]

train, valid = tg.read(photos).split([0.8, 0.2], stratify="label")
prep = tg.Pipeline(
    tg.Decode("image", "image"),
    tg.RandomResizedCrop("image", 32),
    tg.RandomFlip("image"),
    tg.Standardize("image"),
    tg.Vocabulary("label", reserved=0, oov_buckets=0),
).fit(train)
batches = prep.dataset(train, batch_size=32, shuffle=True, inputs="image", label="label", device="auto")

layers = keras.layers.Conv2D(8, 3), keras.layers.GlobalAveragePooling2D()
model = keras.Sequential(
    [keras.Input((32, 32, 3)), *layers, keras.layers.Dense(prep.num_ids("label"), "softmax")]
)
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(batches, epochs=4, shuffle=False, verbose=0)
prep.export(out, model=model, inputs="image", invert={"output": "label"})

held_out = prep.dataset(valid, batch_size=32, training=False, inputs="image", label="label")
print(f"Accuracy {model.evaluate(held_out, verbose=0)[1]:.2f} on {valid.count()} photos")

photo = Path(photos, valid.head(1)[0]["path"])
served = tf.saved_model.load(out).signatures["serve_tensors"]
print(f"{photo} is served as", served(image=tf.constant([photo.read_bytes()]))["output"][0].numpy().decode())
