"""A folder of JPEGs to shuffled random crops."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks import images
from benchmarks.images import BATCH, MEAN, RECORDS, SIDE, STDDEV

CLASSES = 8
# Keras resizes before a crop can be taken. This is its default, and faster than a size that keeps all the detail.
LOADED = 256, 256


def photo_folder(parent, quality):
    if not (root := Path(parent, f"photos-{quality}")).exists():
        for number, data in enumerate(images.made_up(quality)):
            (own := root / f"class{number % CLASSES}").mkdir(parents=True, exist_ok=True)
            (own / f"{number:04}.jpg").write_bytes(data)
        tg.convert(root, f"{root}-records")
    return root


def ours(files):
    source = tg.read(files)
    steps = (*images.steps(antialias=False), tg.Vocabulary("label", reserved=0, oov_buckets=0))
    prep = tg.Pipeline(*steps).fit(source)
    return prep.dataset(source, batch_size=BATCH, shuffle=True, epochs=None, features=["image", "label"])


def with_keras(root):
    """It gives only images of one size. They stay unbatched, so that a parallel map crops each."""

    def cropped(image, label):
        window = images.crop_window(tf.constant(LOADED))
        image = tf.image.resize(tf.image.crop_to_bounding_box(image, *tf.unstack(window)), [SIDE, SIDE])
        return {"image": (tf.image.random_flip_left_right(image) - MEAN) / STDDEV, "label": label}

    loaded = keras.utils.image_dataset_from_directory(root, batch_size=None, image_size=LOADED, verbose=False)
    return (
        loaded.repeat()
        .map(cropped, tf.data.AUTOTUNE)
        .batch(BATCH, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )


def assert_alike(racing):
    """Each draws its own order and windows. An epoch's labels and statistics must agree."""
    found = {}
    for name, batches in racing.items():
        labels, moments = [], []
        for batch in batches.take(RECORDS // BATCH):
            image = batch["image"].numpy()
            assert (image.shape, image.dtype) == ((BATCH, SIDE, SIDE, 3), np.float32), name
            labels += batch["label"].numpy().tolist()
            moments.append((image.mean(), image.std()))
        assert np.bincount(labels).tolist() == [RECORDS // CLASSES] * CLASSES, name
        found[name] = np.mean(moments, axis=0)
        np.testing.assert_allclose(found[name], found["folder"], atol=0.03, err_msg=name)


def folder(bench):
    for quality in (images.QUALITY, 90):
        root = photo_folder(bench.folder, quality)
        racing = {"folder": ours(root), "TFRecords": ours(f"{root}-records"), "Keras": with_keras(root)}
        assert_alike(racing)
        bench.race(
            f"folder, JPEGs of quality {quality}",
            {name: (each, BATCH) for name, each in racing.items()},
            [("folder", "Keras", 2.0), ("folder", "TFRecords", 0.85)],
        )
