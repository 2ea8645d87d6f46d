"""Three made-up data sets, each with its tfgraph pipeline and the same work written by hand."""

import gzip
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg

SHARDS = 4
BANDS = 80


def example_of(features):
    example = tf.train.Example()
    for key, values in features.items():
        feature = example.features.feature[key]
        if isinstance(values, bytes):
            feature.bytes_list.value.append(values)
        else:
            (feature.float_list if values.dtype.kind == "f" else feature.int64_list).value.extend(
                values.tolist()
            )
    return example.SerializeToString()


def _text(rng):
    length = max(int(rng.lognormal(4.5, 0.63)), 1)
    return {
        "input_ids": rng.integers(1, 32_000, length),
        "type_ids": (np.arange(length) >= length // 2).astype(int),
        "label": rng.integers(0, 2, 1),
        "unused": rng.bytes(4 * length),
    }


def _wide(rng):
    lists = {f"ids{i:02}": rng.integers(0, 100_000, rng.poisson(20)) for i in range(24)}
    return lists | {f"x{i:02}": rng.random(1) for i in range(76)}


def _frames(rng):
    frames = min(max(int(rng.lognormal(5.55, 0.5)), 1), 1000)
    return {"frames": rng.random((frames, BANDS), np.float32).tobytes(), "label": rng.integers(0, 10, 1)}


@dataclass(frozen=True)
class Workload:
    name: str
    records: int
    lists: tuple
    scalars: dict
    cpu: tuple  # Batch size and width.
    gpu: tuple

    def files(self, folder):
        return _write(self.name, self.records, folder)

    def gzipped(self, folder):
        for path in map(Path, self.files(folder)):
            if not (packed := Path(f"{path}.gz")).exists():
                packed.write_bytes(gzip.compress(path.read_bytes(), 6))
        return [f"{path}.gz" for path in self.files(folder)]

    def pipeline(self, width, *extra):
        if self.name == "frames":
            steps = [tg.Decode("frames", "raw", dtype="float32", shape=(None, BANDS))]
        else:
            steps = [tg.Select(*self.lists, *self.scalars)]
        keys = list(self.lists)
        return tg.Pipeline(*steps, *extra, tg.Truncate(keys, width), tg.Pad(keys, tg.FixedLength(width)))

    def spec(self, list_feature):
        lists = {
            key: tf.io.FixedLenFeature([], tf.string) if self.name == "frames" else list_feature
            for key in self.lists
        }
        return lists | {key: tf.io.FixedLenFeature([], dtype) for key, dtype in self.scalars.items()}

    def parse(self, records):
        return tf.io.parse_example(records, self.spec(tf.io.RaggedFeature(tf.int64)))

    def pad(self, batch, width, make_mask=tf.sequence_mask):
        """The expert's batch map, after parsing."""
        batch = dict(batch)
        for key in self.lists:
            if self.name == "frames":
                lengths = tf.strings.length(batch[key]) // (4 * BANDS)
                padded = tf.io.decode_raw(batch[key], tf.float32, fixed_length=4 * BANDS * width)
                batch[key] = tf.reshape(padded, [-1, width, BANDS])
            else:
                lengths, batch[key] = batch[key].row_lengths(), batch[key].to_tensor(shape=[None, width])
            batch[f"{key}_mask"] = make_mask(lengths, width)
        return batch

    def cut_one(self, record, width):
        """The tutorial's record map."""
        parsed = tf.io.parse_single_example(record, self.spec(tf.io.VarLenFeature(tf.int64)))
        for key in self.lists:
            if self.name == "frames":
                values = tf.reshape(tf.io.decode_raw(parsed[key], tf.float32), [-1, BANDS])
            else:
                values = tf.sparse.to_dense(parsed[key])
            parsed[key] = values[:width]
            parsed[f"{key}_mask"] = tf.ones(tf.shape(parsed[key])[:1], tf.bool)
        return parsed


@cache
def _write(name, records, folder):
    rng, make = np.random.default_rng(0), {"text": _text, "wide": _wide, "frames": _frames}[name]
    paths = [Path(folder, f"{name}-{records}-{shard}.tfrecord") for shard in range(SHARDS)]
    if not all(path.exists() for path in paths):
        for path in paths:
            with tf.io.TFRecordWriter(f"{path}.tmp") as writer:
                for _ in range(records // SHARDS):
                    writer.write(example_of(make(rng)))
            Path(f"{path}.tmp").rename(path)
    return [str(path) for path in paths]


TEXT = Workload("text", 200_000, ("input_ids", "type_ids"), {"label": tf.int64}, (256, 256), (1024, 512))
WIDE = Workload(
    "wide",
    40_000,
    tuple(f"ids{i:02}" for i in range(12)),
    {f"x{i:02}": tf.float32 for i in range(40)},
    (256, 100),
    (4096, 100),
)
FRAMES = Workload("frames", 4_000, ("frames",), {"label": tf.int64}, (64, 1000), (64, 1000))
