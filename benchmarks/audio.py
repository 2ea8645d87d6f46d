"""WAV clips of 1 to 10 seconds, to padded log-mel frames."""

from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks.kernels import NATIVE, STOCK, OnStockOps
from benchmarks.measure import assert_same, rows_of
from benchmarks.workloads import BANDS, SHARDS, example_of

RATE, CLIPS, BATCH = 16_000, 512, 32


def clips(folder):
    paths, rng = [Path(folder, f"clips-{n}.tfrecord") for n in range(SHARDS)], np.random.default_rng(0)
    for path in paths:
        if not path.exists():
            with tf.io.TFRecordWriter(str(path)) as writer:
                for _ in range(CLIPS // SHARDS):
                    samples = rng.normal(0, 0.1, (rng.integers(RATE, 10 * RATE), 1)).astype(np.float32)
                    wav = tf.audio.encode_wav(samples, RATE).numpy()
                    writer.write(example_of({"audio": wav, "label": rng.integers(0, 10, 1)}))
    return list(map(str, paths))


def log_mel(samples):
    """Both sides run this, as examples/speech.py has it."""
    spectra = tf.signal.stft(samples, frame_length=400, frame_step=160, fft_length=512)
    power = tf.math.real(spectra) ** 2 + tf.math.imag(spectra) ** 2
    return tf.math.log(power @ tf.signal.linear_to_mel_weight_matrix(BANDS, 257, RATE, 20, 7600) + 1e-6)


def with_tfgraph(files):
    source = tg.read(files)
    prep = tg.Pipeline(
        tg.Decode("audio", "wav", shape=(None,), sample_rate=RATE),
        tg.Map(lambda record: {"audio": log_mel(record["audio"])}, per_record=True),
        tg.Pad("audio"),
    ).compile(source.schema)
    return prep.dataset(source, batch_size=BATCH, epochs=None)


def by_hand(files):
    spec = {"audio": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def one(serialized):
        record = tf.io.parse_single_example(serialized, spec)
        frames = log_mel(tf.audio.decode_wav(record["audio"], desired_channels=1).audio[:, 0])
        return record | {"audio": frames, "audio_mask": tf.ones(tf.shape(frames)[:1], tf.bool)}

    records = tf.data.TFRecordDataset(files).repeat().map(one, num_parallel_calls=tf.data.AUTOTUNE)
    return records.padded_batch(BATCH).prefetch(tf.data.AUTOTUNE)


def audio(bench):
    files = clips(bench.folder)
    racing = {NATIVE: with_tfgraph(files), "by hand": by_hand(files)}
    racing[STOCK] = OnStockOps(lambda: with_tfgraph(files))
    for name in (NATIVE, STOCK):
        # The two graphs round the same arithmetic differently.
        assert_same(racing[name], racing["by hand"], tolerance=1e-3)
    ratios = [(NATIVE, "by hand", 1.0), (STOCK, "by hand", None)]
    bench.race("audio", {name: (each, rows_of) for name, each in racing.items()}, ratios)
