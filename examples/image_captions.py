"""A tar shard of JPEG and PNG images of mixed sizes, with captions, to padded batches."""

import io
import tarfile
import tempfile

import numpy as np
import tensorflow as tf

import tfgraph as tg


def to_words(batch):
    return {"caption": tf.strings.to_hash_bucket_fast(tf.strings.split(batch["txt"]), 1000)}


with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    with tarfile.open(f"{folder}/shard-000.tar", "w") as archive:
        for number in range(12):
            pixels = rng.integers(0, 256, (*rng.integers(20, 80, 2), 3), np.uint8)
            image = {"jpg": tf.io.encode_jpeg(pixels)} if number % 2 else {"png": tf.io.encode_png(pixels)}
            caption = tf.constant("some " + "very " * (number % 4) + "noisy pixels")
            for suffix, data in (image | {"txt": caption}).items():
                member = tarfile.TarInfo(f"{number:04}.{suffix}")
                member.size = len(data.numpy())
                archive.addfile(member, io.BytesIO(data.numpy()))

    source = tg.read(f"{folder}/shard-*.tar")
    prep = tg.Pipeline(
        tg.Rename({"jpg": "image", "png": "image"}),
        tg.Decode("image", "image"),
        tg.Slice("image", "0:64,0:64", clamp=True),
        tg.Map(to_words),
        tg.Select("image", "caption"),
        tg.Pad("image", [tg.FixedLength(64), tg.FixedLength(64)]),
        tg.Pad("caption"),
        tg.Cast("image", "float32"),
    ).compile(source.schema)
    for batch in prep.dataset(source, batch_size=4, device="auto"):
        print(
            "image",
            batch["image"].shape,
            "mask",
            batch["image_mask"].shape,
            "caption",
            batch["caption"].shape,
        )
