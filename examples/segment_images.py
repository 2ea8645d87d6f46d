"""A mask that follows its image through a random crop and a flip."""

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg

rng, records = np.random.default_rng(0), {"image": [], "mask": []}
for _ in range(128):
    # Made up: a bright box, of class 1, somewhere on dark noise.
    mask = np.zeros((*rng.integers(60, 100, 2), 1), np.uint8)
    top, left = rng.integers(0, 30, 2)
    mask[top : top + 40, left : left + 40] = 1
    pixels = rng.integers(0, 80, (*mask.shape[:2], 3), np.uint8) + 150 * mask
    records["image"].append(tf.io.encode_jpeg(pixels).numpy())
    records["mask"].append(tf.io.encode_png(mask).numpy())
source = tg.read(records)

prep = tg.Pipeline(
    tg.Decode("image", "image"),
    tg.Decode("mask", "mask"),
    tg.RandomResizedCrop(["image", "mask"], 32, area=(0.3, 1.0), method={"mask": "nearest"}),
    tg.RandomFlip(["image", "mask"]),
    tg.Standardize("image", mean=128, stddev=64),
).compile(source.schema)
batches = prep.dataset(source, batch_size=16, shuffle=True, inputs="image", label="mask", device="auto")

model = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Conv2D(2, 1, activation="softmax")])
model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(batches, epochs=4, shuffle=False, verbose=0).history
print(f"Pixel accuracy {history['accuracy'][-1]:.3f}")
