"""JPEGs to random resized crops, flipped and standardised."""

import io
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from benchmarks import rivals
from benchmarks.workloads import example_of

SIDE, BATCH, RECORDS = 224, 32, 1024
# Pillow's default.
QUALITY = 75
MEAN, STDDEV = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def photo(rng, height, width, quality=QUALITY):
    """Blotches with grain, which at 500 x 375 take about 38 KB, as a photo does."""
    coarse = Image.fromarray(rng.integers(0, 256, (height // 24 + 1, width // 24 + 1, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), Image.BICUBIC)) + rng.normal(
        0, 7.5, (height, width, 1)
    )
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def made_up(quality=QUALITY):
    rng = np.random.default_rng(0)
    for number in range(RECORDS):
        size = rng.integers(335, 416), rng.integers(460, 541)
        yield photo(rng, *size[:: -1 if number % 4 == 0 else 1], quality)


def photos(folder):
    if not (path := Path(folder, "photos.tfrecord")).exists():
        with tf.io.TFRecordWriter(str(path)) as writer:
            for number, image in enumerate(made_up()):
                writer.write(example_of({"image": image, "label": np.array([number % 1000])}))
    return str(path)


def steps(antialias):
    return (
        tg.Decode("image", "image"),
        tg.RandomResizedCrop("image", SIDE, antialias=antialias),
        tg.RandomFlip("image"),
        tg.Standardize("image", mean=MEAN, stddev=STDDEV),
    )


def ours(path, antialias, device=None):
    source = tg.read(path)
    prep = tg.Pipeline(*steps(antialias)).compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, epochs=None, device=device)


def crop_window(size):
    """The windows that tfgraph and DALI draw. Those of `sample_distorted_bounding_box` have other areas."""
    sides = tf.cast(size, tf.float32)
    area = tf.random.uniform([10], 0.08, 1) * sides[0] * sides[1]
    ratio = tf.exp(tf.random.uniform([10], np.log(3 / 4), np.log(4 / 3)))
    tries = tf.cast(tf.round(tf.sqrt(tf.stack([area / ratio, area * ratio], 1))), tf.int32)
    kept = tf.minimum(tries[tf.argmax(tf.reduce_all(tries <= size, 1))], size)
    return tf.concat([tf.random.uniform([2], 0, 2**30, tf.int32) % (size - kept + 1), kept], 0)


def expert(path, antialias):
    """As in the ImageNet recipes of TensorFlow's models."""
    spec = {"image": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def one(record):
        parsed = tf.io.parse_single_example(record, spec)
        window = crop_window(tf.image.extract_jpeg_shape(parsed["image"])[:2])
        image = tf.io.decode_and_crop_jpeg(parsed["image"], window, channels=3)
        image = tf.image.random_flip_left_right(tf.image.resize(image, [SIDE, SIDE], antialias=antialias))
        return parsed | {"image": (image - MEAN) / STDDEV}

    records = tf.data.TFRecordDataset(path).repeat()
    return records.map(one, tf.data.AUTOTUNE).batch(BATCH, drop_remainder=True).prefetch(tf.data.AUTOTUNE)


def assert_alike(racing):
    """Each draws its own windows, so only the shapes and the statistics can agree."""
    found = {}
    for name, batches in racing.items():
        image = next(iter(batches))["image"]
        image = image.as_array() if name == "DALI" else image.numpy()
        assert (image.shape, image.dtype) == ((BATCH, SIDE, SIDE, 3), np.float32), name
        found[name] = image.mean(), image.std()
        np.testing.assert_allclose(found[name], found["tfgraph"], atol=0.05, err_msg=name)


def images(bench):
    path = photos(bench.folder)
    for antialias in (False, True):
        racing = {"tfgraph": ours(path, antialias), "tf.data": expert(path, antialias)}
        if find_spec("nvidia") and find_spec("nvidia.dali"):
            racing["DALI"] = rivals.dali_crops(path, BATCH, SIDE, MEAN, STDDEV, antialias)
        assert_alike(racing)
        # DALI's target was set without antialiasing.
        targets = {"tf.data": 1.0, "DALI": None if antialias else 1.4}
        bench.race(
            "images, antialiased" if antialias else "images",
            {name: (each, BATCH) for name, each in racing.items()},
            [("tfgraph", name, targets[name]) for name in list(racing)[1:]],
        )
