"""WAV clips of 1 to 10 seconds to padded log-mel frames, and FLAC clips to Whisper's features."""

from itertools import islice
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg
from benchmarks.kernels import NATIVE, STOCK, OnStockOps
from benchmarks.measure import assert_same, rows_of
from benchmarks.workloads import BANDS, SHARDS, example_of

RATE, CLIPS, BATCH = 16_000, 512, 32
FLAC_RATES, FLAC_CLIPS, WHISPER_BATCH = (16_000, 22_050, 44_100, 48_000), 256, 16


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
    """Both sides run this."""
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


def flac_folder(folder):
    """Clips of 2 to 20 seconds, of noise that swells and fades. The rates take turns."""
    import soundfile

    root, rng = Path(folder, "flac"), np.random.default_rng(0)
    if not root.exists():
        root.mkdir()
        for number in range(FLAC_CLIPS):
            rate = FLAC_RATES[number % len(FLAC_RATES)]
            seconds = np.arange(rng.integers(2 * rate, 20 * rate)) / rate
            samples = rng.normal(0, 0.05, len(seconds)) * np.sin(5 * seconds) ** 2
            soundfile.write(root / f"{number:04}.flac", samples, rate)
    return root


class WhisperClips:
    """A PyTorch dataset. The extractor is faster on each clip than on a batch."""

    def __init__(self, root):
        import transformers

        self._paths, self._extract = sorted(root.iterdir()), transformers.WhisperFeatureExtractor()

    def __len__(self):
        return len(self._paths)

    def __getitem__(self, index):
        import soundfile
        import soxr

        samples, rate = soundfile.read(self._paths[index], dtype="float32")
        samples = samples if rate == RATE else soxr.resample(samples, rate, RATE)
        return {"features": self._extract(samples, sampling_rate=RATE).input_features[0]}


def whisper(bench):
    from torch.utils.data import DataLoader

    root = flac_folder(bench.folder)
    source = tg.read(root)
    prep = tg.Pipeline(
        tg.Decode("audio", "audio", sample_rate=RATE),
        tg.LogMel("audio", "features", style="whisper"),
        tg.Select("features"),
    ).compile(source.schema)
    # One long epoch, so that the workers never wait at an end.
    loader = DataLoader(
        WhisperClips(root),
        WHISPER_BATCH,
        sampler=list(range(FLAC_CLIPS)) * 1000,
        num_workers=2,
        multiprocessing_context="spawn",
        persistent_workers=True,
    )
    racing = {"tfgraph": prep.dataset(source, batch_size=WHISPER_BATCH, epochs=None), "two processes": loader}
    for ours, theirs in islice(zip(*racing.values(), strict=False), 2):
        # The two resamplers differ a little at the highest frequencies.
        apart = np.abs(np.asarray(ours["features"]) - np.asarray(theirs["features"]))
        assert apart.max() < 0.02 and apart.mean() < 1e-4, (apart.max(), apart.mean())
    ratios = [("tfgraph", "two processes", 1.2)]
    bench.race("whisper", {name: (each, WHISPER_BATCH) for name, each in racing.items()}, ratios)
