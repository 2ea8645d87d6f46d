"""From a COCO file to detection batches, and a server that takes bytes: python examples/detect_objects.py [FOLDER]"""

import json
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp()), np.random.default_rng(0)
CATEGORIES = {1: (200, 0, 0), 18: (0, 200, 0), 44: (0, 0, 200)}


def photo(height, width, objects):
    """Made up: dark noise, with a box in the colour of each object's category."""
    pixels = rng.integers(0, 50, (height, width, 3), np.uint8)
    for category, (x, y, w, h) in objects:
        pixels[y : y + h, x : x + w] = CATEGORIES[category]
    return tf.io.encode_jpeg(pixels).numpy()


coco = {"images": [], "annotations": []}
(folder / "photos").mkdir(parents=True, exist_ok=True)
for number in range(128):
    height, width = rng.integers(90, 120), rng.integers(130, 180)
    boxes = [[x, *rng.integers([0, 30, 30], [40, 60, 50]).tolist()] for x in (5, 70)[: number % 3]]
    objects = [(int(rng.choice(list(CATEGORIES))), box) for box in boxes]
    (folder / f"photos/{number}.jpg").write_bytes(photo(height, width, objects))
    coco["images"].append({"id": number, "file_name": f"{number}.jpg"})
    coco["annotations"] += [{"image_id": number, "category_id": own, "bbox": box} for own, box in objects]
(folder / "instances.json").write_text(json.dumps(coco))

source = tg.read(folder / "instances.json", format="coco", root=folder / "photos")
prep = tg.Pipeline(
    tg.Vocabulary("labels", oov_buckets=0),
    tg.Decode("image", "image", orient=False),
    tg.Boxes("boxes", image="image", follow=["labels", "crowd"], min_visible=0.2),
    tg.Resize("image", 64, max_size=96),
    tg.RandomFlip("image"),
    tg.Pad(["boxes", "labels", "crowd"]),
    tg.Pad("image", [tg.FixedLength(96)] * 2),
    tg.Standardize("image", mean=0, stddev=255),
).fit(source)
batches = prep.dataset(source, batch_size=16, shuffle=True, inputs="image", label=["boxes", "labels"])


def cell_targets(images, targets):
    """For each cell of 8 by 8 pixels, the id of a box around its middle. Padding has no area, and the id 0."""
    middles = tf.stack(tf.meshgrid(*[tf.range(4.0, 96, 8)] * 2), axis=-1)[:, :, None]
    starts, sizes = tf.split(targets["boxes"][:, None, None], 2, axis=-1)
    is_inside = tf.reduce_all((middles >= starts) & (middles < starts + sizes), axis=-1)
    ids = tf.where(is_inside, targets["labels"][:, None, None], 0)
    return images, tf.maximum(tf.reduce_max(ids, axis=-1), 0)


layers = keras.layers.AveragePooling2D(8), keras.layers.Dense(prep.num_ids("labels"), "softmax")
model = keras.Sequential([keras.Input((96, 96, 3)), *layers])
model.compile(keras.optimizers.Adam(0.3), "sparse_categorical_crossentropy", metrics=["accuracy"])
history = model.fit(batches.map(cell_targets), epochs=5, shuffle=False, verbose=0).history
print(f"Cell accuracy {history['accuracy'][-1]:.3f}")
prep.export(folder / "served", model=model, inputs="image")

served = tf.saved_model.load(folder / "served").signatures["serve_tensors"]
(scores,) = served(image=tf.constant([photo(128, 192, [(18, [48, 32, 96, 64])])])).values()
ids = np.argmax(scores[0], axis=-1)
# The photo was halved, so a cell covers 16 of its pixels.
cells = np.argwhere(ids)[:, ::-1]
box = np.concatenate([cells.min(axis=0), np.ptp(cells, axis=0) + 1]) * 16
print(f"Served category {prep.vocabulary('labels')[ids.max() - 1]} at {box.tolist()}")
