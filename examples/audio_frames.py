"""Clips of filterbank frames, stored as raw float32 bytes, to padded batches."""

import tempfile

import numpy as np
import tensorflow as tf

import tfgraph as tg

with tempfile.TemporaryDirectory() as folder:
    rng = np.random.default_rng(0)
    with tf.io.TFRecordWriter(f"{folder}/clips.tfrecord") as writer:
        for speaker in range(32):
            example = tf.train.Example()
            frames = rng.normal(size=(rng.integers(50, 400), 80)).astype("<f4")
            example.features.feature["frames"].bytes_list.value.append(frames.tobytes())
            example.features.feature["speaker"].int64_list.value.append(speaker)
            writer.write(example.SerializeToString())

    source = tg.read(f"{folder}/clips.tfrecord")
    prep = tg.Pipeline(
        tg.Decode("frames", "raw", dtype="float32", shape=(None, 80)),
        tg.Slice("frames", ":,0:64"),  # The lower 64 bands.
        tg.Truncate("frames", 300),
        tg.Pad("frames", tg.MultipleOf(32), lengths=True),
    ).compile(source.schema)
    for batch in prep.dataset(source, batch_size=8, device="auto"):
        print("frames", batch["frames"].shape, "lengths", batch["frames_length"].numpy())
