"""The log-mel frames of one clip."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfgraph.decoding.framing import Frames

# The least power, so that silence has a logarithm.
_FLOOR = 1e-10
# Slaney's scale is linear up to this frequency, which is so many mels. Above, each mel is that much more in the log.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27

WHISPER_SAMPLES, WHISPER_FRAMES = 480_000, 3000
# Whisper raises whatever lies so many powers of ten below a clip's loudest value.
_WHISPER_RANGE = 8


@dataclass(frozen=True)
class Spectra:
    sample_rate: int
    bands: int
    window: int
    hop: int

    @cached_property
    def filters(self) -> np.ndarray:
        """Slaney's triangles of equal area, from 0 Hz to half the rate. There is a row for each frequency."""
        top = self.sample_rate / 2 / _KNEE_HZ
        mels = np.linspace(0, _KNEE_MELS * min(top, 1) + np.log(max(top, 1)) / _LOG_STEP, self.bands + 2)
        edges = _KNEE_HZ * np.where(
            mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp((mels - _KNEE_MELS) * _LOG_STEP)
        )
        hertz = np.fft.rfftfreq(self.window, 1 / self.sample_rate)
        corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
        return np.stack([np.interp(hertz, each, [0, 2 / (each[2] - each[0]), 0]) for each in corners], axis=1)

    def counts(self, lengths: tf.Tensor) -> tf.Tensor:
        """A frame is centred on the first sample and on each hop from there, if its middle is no later than the end."""
        return ((lengths - self.window % 2) // self.hop + 1) * tf.sign(lengths)

    def logs(self, samples: tf.Tensor, count: tf.Tensor, lead: int) -> tf.Tensor:
        """Natural logarithms of the power, with a row for each frame."""
        hops = -(-self.window // self.hop)
        # The frames are whole hops long, and the transform leaves out what lies past the window.
        hann = np.pad(np.hanning(self.window + 1)[:-1], (0, hops * self.hop - self.window)).astype(np.float32)
        # With each row twice, the product also adds the squares of the real and the imaginary parts.
        filters = self.filters.repeat(2, axis=0).astype(np.float32)

        def logs(frames: tf.Tensor) -> tf.Tensor:
            spectra = tf.raw_ops.RFFT(input=frames * hann, fft_length=[self.window])
            parts = tf.reshape(tf.bitcast(spectra, tf.float32), [-1, len(filters)])
            return tf.math.log(tf.maximum(tf.square(parts) @ filters, _FLOOR))

        return tf.reshape(Frames(self.hop, 1, hops, lead).each(logs, samples, count), [-1, self.bands])

    def as_whisper(self, samples: tf.Tensor) -> tf.Tensor:
        """Whisper pads a clip to 30 seconds and mirrors its ends. The frames of mere padding are not worked out."""
        half, samples = self.window // 2, samples[:WHISPER_SAMPLES]
        length = tf.size(samples)
        count = tf.minimum((length + half - 1) // self.hop + 1, WHISPER_FRAMES)
        samples = tf.pad(samples, [[0, tf.minimum(self.window, WHISPER_SAMPLES - length)]])
        mirrored = tf.concat([samples[half:0:-1], samples, samples[-2 : -half - 2 : -1]], 0)
        logs = self.logs(mirrored, count, 0) * float(1 / np.log(10))
        least = tf.maximum(tf.reduce_max(logs) - _WHISPER_RANGE, float(np.log10(_FLOOR)))
        scaled = tf.transpose(tf.maximum(logs, least) / 4 + 1)
        return tf.concat([scaled, tf.fill([self.bands, WHISPER_FRAMES - count], least / 4 + 1)], 1)
