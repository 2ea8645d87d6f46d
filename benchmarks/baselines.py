"""The hand-written tf.data pipelines. Each repeats for ever."""

import os

import numpy as np
import tensorflow as tf

from tfgraph.dataset.batch_dataset import Transformed

AUTOTUNE = tf.data.AUTOTUNE
CORES = os.cpu_count()


def records(files, shuffle=0, buffer_size=None):
    # Parallel reads cost more than they give on a few cores.
    reads = len(files) if CORES > 4 and len(files) > 1 else None
    compression = "GZIP" if str(files[0]).endswith(".gz") else ""
    dataset = tf.data.TFRecordDataset(files, compression, buffer_size=buffer_size, num_parallel_reads=reads)
    return (dataset.shuffle(shuffle) if shuffle else dataset).repeat()


def tutorial(work, files, batch, width):
    cut = records(files).map(lambda record: work.cut_one(record, width), AUTOTUNE)
    shapes = {
        key: [width, *spec.shape[1:]] if spec.shape.rank else [] for key, spec in cut.element_spec.items()
    }
    return cut.padded_batch(batch, shapes).prefetch(AUTOTUNE)


def expert(work, files, batch, width, shuffle=0):
    blocks = records(files, shuffle).batch(batch)
    return blocks.map(lambda block: work.pad(work.parse(block), width), AUTOTUNE).prefetch(AUTOTUNE)


def _by_hand(dataset):
    options = tf.data.Options()
    options.autotune.enabled = False
    options.threading.max_intra_op_parallelism = 1
    options.threading.private_threadpool_size = CORES
    return dataset.prefetch(4).with_options(options)


def ceiling(dataset):
    """One constant batch, which costs only the loop in Python, and that in tfgraph's quicker form."""
    return Transformed(tf.data.Dataset.from_tensors(next(iter(dataset))).repeat())


def best_by_hand(work, files, batch, width):
    """The expert, with those of tfgraph's tricks that fit in a few lines. It checks nothing."""
    triangle = np.tri(width + 1, width, -1, dtype=bool)
    together = max(256 // batch, 1) if work.name != "frames" else 1

    def pad(block):
        padded = work.pad(
            work.parse(block), width, lambda lengths, _: tf.gather(triangle, tf.minimum(lengths, width))
        )
        return (
            padded
            if together == 1
            else {key: tf.reshape(each, [together, batch, *each.shape[1:]]) for key, each in padded.items()}
        )

    padded = records(files, buffer_size=2**18).batch(batch * together).map(pad, 2 * CORES)
    return _by_hand(padded if together == 1 else padded.unbatch())


def snapshot(work, files, batch, width, shuffle, folder):
    """Padded records in `Dataset.snapshot`, so that they can still be shuffled one by one."""
    once = (
        tf.data.TFRecordDataset(files)
        .batch(batch)
        .map(lambda block: work.pad(work.parse(block), width), AUTOTUNE)
    )
    stored = once.snapshot(folder, compression=None)
    for _ in stored:
        pass
    return stored.unbatch().shuffle(shuffle).repeat().batch(batch).prefetch(AUTOTUNE)


def bucket_by_length(files, key, edges, batch):
    def parse(record):
        ids = tf.sparse.to_dense(
            tf.io.parse_single_example(record, {key: tf.io.VarLenFeature(tf.int64)})[key]
        )[: edges[-1]]
        return {key: ids, f"{key}_mask": tf.ones_like(ids, tf.bool)}

    bounds = [edge + 1 for edge in edges]
    return (
        records(files)
        .map(parse, AUTOTUNE)
        .bucket_by_sequence_length(
            lambda each: tf.size(each[key]), bounds, [batch] * (len(edges) + 1), pad_to_bucket_boundary=True
        )
        .prefetch(AUTOTUNE)
    )
