"""Peak memory where the first records mislead, in a new process."""

import gzip
import io
import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks.images import steps
from benchmarks.measure import in_new_process, peak_megabytes
from benchmarks.workloads import example_of

MIB = 2**20
LARGE_SIDE = 3000


def write_growing(path):
    """10,000 tiny records, then 1,500 of 1 MiB."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for size, count in ((1, 10_000), (MIB, 1500)):
            record = example_of({"x": bytes(size)})
            for _ in range(count):
                writer.write(record)


def write_swelling(path):
    """A tar of a few megabytes, whose 3,000 members each unpack to 1 MiB."""
    data = gzip.compress(bytes(MIB))
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for sample in range(3000):
            member = tarfile.TarInfo(f"{sample}.x.gz")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def write_photos(path, small, large):
    """JPEGs whose files are all small, although the later ones decode to 27 MB each."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for side, count in ((16, small), (LARGE_SIDE, large)):
            record = example_of({"image": tf.io.encode_jpeg(np.zeros((side, side, 3), np.uint8)).numpy()})
            for _ in range(count):
                writer.write(record)
    return path


def _photos_child(path):
    source = tg.read(path)
    dataset = tg.Pipeline(*steps(antialias=True)).compile(source.schema).dataset(source, batch_size=32)
    before = peak_megabytes()
    records = sum(len(each["image"]) for each in dataset)
    print(json.dumps({"records": records, "growth": peak_megabytes() - before}))


def measured_photos(path):
    return in_new_process("benchmarks.memory", path)


def _batches(who, path, batch):
    if who == "tfgraph":
        source = tg.read(path)
        return tg.Pipeline().compile(source.schema).dataset(source, batch_size=batch)
    first = tf.train.Example.FromString(next(iter(tf.data.TFRecordDataset(path))).numpy()).features.feature
    spec = {
        key: tf.io.FixedLenFeature([], tf.string if each.HasField("bytes_list") else tf.int64)
        for key, each in first.items()
    }
    records = tf.data.TFRecordDataset(path).batch(batch)
    return records.map(lambda block: tf.io.parse_example(block, spec), tf.data.AUTOTUNE).prefetch(
        tf.data.AUTOTUNE
    )


def _child(who, path, batch):
    records = sum(next(iter(each.values())).shape[0] for each in _batches(who, path, int(batch)))
    print(json.dumps({"records": records, "peak": peak_megabytes()}))


def measured(who, path, batch):
    return in_new_process("benchmarks.memory", who, path, batch)


def memory(bench):
    growing, swelling = Path(bench.folder, "growing.tfrecord"), Path(bench.folder, "swelling.tar")
    write_growing(growing)
    write_swelling(swelling)
    stock = measured("tf.data", growing, 8)
    print(f"\nmemory: plain tf.data peaks at {stock['peak']:.0f} MB")
    for what, path, records in (
        ("tiny records, then large", growing, 11_500),
        ("gzip members", swelling, 3000),
    ):
        ours = measured("tfgraph", path, 8)
        assert ours["records"] == records
        bench.report("memory", f"{what}: MB above tf.data", ours["peak"] - stock["peak"], at_most=400)
    growing.unlink()
    found = measured_photos(write_photos(Path(bench.folder, "growing-photos.tfrecord"), 2000, 256))
    assert found["records"] == 2256
    bench.report("memory", "small images, then large: MB while running", found["growth"], at_most=600)


if __name__ == "__main__":
    (_photos_child if len(sys.argv) == 2 else _child)(*sys.argv[1:])
