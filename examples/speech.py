"""WAV clips to log-mel spectrograms, in batches of similar length."""

import tempfile

import numpy as np
import tensorflow as tf

import tfgraph as tg

RATE, BANDS = 16_000, 80


def log_mel(record):
    """For one clip: a frame of 25 ms every 10 ms."""
    spectra = tf.signal.stft(record["audio"], frame_length=400, frame_step=160, fft_length=512)
    power = tf.math.real(spectra) ** 2 + tf.math.imag(spectra) ** 2
    mel = power @ tf.signal.linear_to_mel_weight_matrix(BANDS, 257, RATE, 20, 7600)
    return {"frames": tf.math.log(mel + 1e-6)}


pipeline = tg.Pipeline(
    tg.Decode("audio", "wav", shape=(None,), sample_rate=RATE),
    tg.Truncate("audio", 8 * RATE),
    tg.Map(log_mel, per_record=True),
    tg.Select("frames", "speaker"),
    tg.Pad("frames", tg.Buckets([200, 400, 800]), lengths=True),
)


def write_clips(path):
    """Made-up speakers, who each hum one note."""
    rng = np.random.default_rng(0)
    with tf.io.TFRecordWriter(path) as writer:
        for speaker in rng.integers(0, 4, 48):
            seconds = np.arange(rng.integers(RATE, 10 * RATE), dtype=np.float32) / RATE
            hum = 0.3 * np.sin(2 * np.pi * 220 * (int(speaker) + 1) * seconds)
            example = tf.train.Example()
            wav = tf.audio.encode_wav(hum[:, None], RATE).numpy()
            example.features.feature["audio"].bytes_list.value.append(wav)
            example.features.feature["speaker"].int64_list.value.append(speaker)
            writer.write(example.SerializeToString())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_clips(f"{folder}/clips.tfrecord")
        source = tg.read(f"{folder}/clips.tfrecord")
        prep = pipeline.compile(source.schema)
        for batch in prep.dataset(source, tokens_per_batch=6400, shuffle=True, seed=0, device="auto"):
            print("frames", batch["frames"].shape, "lengths", batch["frames_length"].numpy())
