"""Changes a clip's rate, in stock ops. It filters the spectrum of each frame, and makes that shorter or longer.

Where the rates are as `down` to `up`, a period is `down` old samples and `up` new ones. Frames are whole periods, and
overlap by the margins that the filter reaches into.
"""

import numpy as np
import tensorflow as tf

from tfgraph.decoding.framing import Frames

LEAST_RATE, MOST_RATE = 1000, 768_000

# Saved steps rest on these two. The filter falls as a normal distribution's tail does, with this middle and spread
# in shares of the lower rate's Nyquist frequency. That is the slope of soxr's "HQ", which librosa uses.
_CUTOFF, _SPREAD = 0.957, 0.0117
# In the lower rate's samples: from how far a sample has an effect, and about how long a frame is.
_REACH, _FRAME = 128, 2048


def new_length(length: tf.Tensor, rate: tf.Tensor, target: int) -> tf.Tensor:
    """Rounded to the nearest. The tensors are int64."""
    return (2 * length * target + rate) // (2 * rate)


def resampled(samples: tf.Tensor, rate: tf.Tensor, target: int) -> tf.Tensor:
    """`rate` is int64."""
    length = tf.cast(new_length(tf.size(samples, tf.int64), rate, target), tf.int32)
    down, up = _period(tf.cast(rate, tf.int32), target)
    fewer = tf.minimum(down, up)
    # In periods. Powers of two keep the transforms fast.
    margin = _power_of_two(-(-_REACH // fewer))
    width = tf.maximum(_power_of_two(-(-_FRAME // fewer)), 4 * margin)
    hop, kept = width - 2 * margin, width * fewer // 2
    gains = _gains(kept) * tf.cast(up / down, tf.float32)
    gains = tf.complex(gains, tf.zeros_like(gains))

    def changed(frames: tf.Tensor) -> tf.Tensor:
        spectra = tf.raw_ops.RFFT(input=frames, fft_length=[width * down])[:, :kept] * gains
        spectra = tf.pad(spectra, [[0, 0], [0, width * up // 2 + 1 - kept]])
        return tf.raw_ops.IRFFT(input=spectra, fft_length=[width * up])[:, margin * up : -margin * up]

    frames = Frames(margin * down, hop // margin, width // margin, margin * down)
    return frames.each(changed, samples, -(-length // (hop * up)))[:length]


def _period(rate: tf.Tensor, target: int) -> tuple[tf.Tensor, tf.Tensor]:
    divisors = tf.constant(np.flatnonzero(target % np.arange(1, target + 1) == 0) + 1, tf.int32)
    common = tf.reduce_max(tf.where(tf.equal(rate % divisors, 0), divisors, 1))
    return rate // common, target // common


def _power_of_two(least: tf.Tensor) -> tf.Tensor:
    powers = tf.constant(2 ** np.arange(_FRAME.bit_length()), tf.int32)
    return tf.reduce_min(tf.where(powers >= least, powers, _FRAME))


def _gains(count: tf.Tensor) -> tf.Tensor:
    """For the frequencies below the lower rate's Nyquist frequency. They end at zero, so nothing is aliased."""
    shares = tf.cast(tf.range(count), tf.float32) / tf.cast(count, tf.float32)
    tails = tf.math.erfc((shares - _CUTOFF) * (0.5**0.5 / _SPREAD))
    # An optimized graph, such as an export's, would round a division by a constant otherwise.
    return (tails - tails[-1]) / (tails[0] - tails[-1])
