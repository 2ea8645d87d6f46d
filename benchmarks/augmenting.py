"""JPEGs to random resized crops with RandAugment, against Pillow in two worker processes."""

import io
import math
import random
from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

import tfgraph as tg
from benchmarks.images import BATCH, RECORDS, SIDE, made_up, photos
from benchmarks.workloads import example_of

OPS, MAGNITUDE = 2, 9


def finer_photos(folder):
    if not (path := Path(folder, "photos-90.tfrecord")).exists():
        with tf.io.TFRecordWriter(str(path)) as writer:
            for number, image in enumerate(made_up(90)):
                writer.write(example_of({"image": image, "label": np.array([number % 1000])}))
    return str(path)


def ours(path):
    source = tg.read(path)
    steps = tg.RandomResizedCrop("image", SIDE), tg.RandAugment("image", OPS, MAGNITUDE)
    prep = tg.Pipeline(tg.Decode("image", "image"), *steps).compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, epochs=None, device=None)


def _window(width, height):
    for _ in range(10):
        area, ratio = random.uniform(0.08, 1) * width * height, (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down
    return 0, 0, width, height


def _affine(image, *matrix):
    return image.transform(image.size, Image.AFFINE, matrix)


# Each takes an image, and the magnitude as a signed share of the strongest.
_OPS = [
    lambda image, share: image,
    lambda image, share: _affine(image, 1, 0.3 * share, 0, 0, 1, 0),
    lambda image, share: _affine(image, 1, 0, 0, 0.3 * share, 1, 0),
    lambda image, share: _affine(image, 1, 0, int(150 / 331 * SIDE * share), 0, 1, 0),
    lambda image, share: _affine(image, 1, 0, 0, 0, 1, int(150 / 331 * SIDE * share)),
    lambda image, share: image.rotate(30 * share),
    lambda image, share: ImageEnhance.Brightness(image).enhance(1 + 0.9 * share),
    lambda image, share: ImageEnhance.Color(image).enhance(1 + 0.9 * share),
    lambda image, share: ImageEnhance.Contrast(image).enhance(1 + 0.9 * share),
    lambda image, share: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * share),
    lambda image, share: ImageOps.posterize(image, 8 - round(4 * abs(share))),
    lambda image, share: ImageOps.solarize(image, 255 * (1 - abs(share))),
    lambda image, share: ImageOps.autocontrast(image),
    lambda image, share: ImageOps.equalize(image),
]


class PillowPhotos:
    """What torchvision's transforms do. The files are in memory already, and repeat so that no epoch ends."""

    def __init__(self, path):
        self._records = tg.read(path).head(RECORDS)

    def __len__(self):
        return 10**9

    def __getitem__(self, index):
        record = self._records[index % RECORDS]
        image = Image.open(io.BytesIO(record["image"]))
        image = image.crop(_window(*image.size)).resize((SIDE, SIDE), Image.BILINEAR)
        for op in random.choices(_OPS, k=OPS):
            image = op(image, random.choice([-1, 1]) * MAGNITUDE / 30)
        return {"image": np.array(image), "label": record["label"]}


def pillow(path):
    from torch.utils.data import DataLoader

    return DataLoader(PillowPhotos(path), BATCH, num_workers=2)


def assert_alike(racing):
    """Each draws for itself, so only the shapes and the statistics can agree."""
    found = {}
    for name, batches in racing.items():
        images = np.concatenate([each["image"].numpy()[:, ::4, ::4] for each in islice(batches, 16)])
        assert (images.shape, images.dtype) == ((16 * BATCH, SIDE // 4, SIDE // 4, 3), np.uint8), name
        found[name] = images.mean(), images.std(), 100 * (images.max(3) == 0).mean()
        np.testing.assert_allclose(found[name], found["tfgraph"], rtol=0.05, atol=2, err_msg=name)


def augment(bench):
    for work, path in (
        ("RandAugment", photos(bench.folder)),
        ("RandAugment, quality 90", finer_photos(bench.folder)),
    ):
        racing = {"tfgraph": ours(path), "Pillow": pillow(path)}
        assert_alike(racing)
        bench.race(work, {name: (each, BATCH) for name, each in racing.items()}, [("tfgraph", "Pillow", 1.2)])
