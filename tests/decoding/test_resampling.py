import numpy as np
import pytest
import soxr

from tests.clips import encoded, noise, tone
from tests.decoding.test_audio import decoded

PAIRS = [
    *((rate, 16000) for rate in (1000, 8000, 11025, 22050, 24000, 32000, 44100, 48000, 96000, 16001, 22254)),
    *((rate, 22050) for rate in (16000, 48000, 192000)),
]


def resampled(samples, rate, target):
    return decoded(encoded(samples, rate), rate=target)[0]


@pytest.mark.parametrize(("rate", "target"), PAIRS)
def test_noise_as_soxr_resamples_it(rate, target):
    # soxr drops what rings before a clip's first sample, so the noise begins after that.
    samples = np.pad(noise(rate + 7), (rate // 8, 0))
    np.testing.assert_allclose(
        resampled(samples, rate, target), soxr.resample(samples, rate, target), atol=2e-3
    )


@pytest.mark.parametrize(("rate", "target"), PAIRS)
def test_tones_keep_their_level_and_time_and_gain_no_image(rate, target):
    edge = target // 6
    for share in 0.01, 0.5, 0.9:
        hertz = share * min(rate, target) / 2
        found = resampled(tone(hertz, rate, rate), rate, target)
        np.testing.assert_allclose(found[edge:-edge], tone(hertz, target, target)[edge:-edge], atol=5e-6)


@pytest.mark.parametrize(("rate", "target"), [each for each in PAIRS if each[0] > 1.1 * each[1]])
def test_what_the_new_rate_cannot_hold_is_ninety_five_decibels_down(rate, target):
    for hertz in np.geomspace(target / 2 + 1, rate / 2 - 1, 6):
        assert np.abs(resampled(tone(hertz, rate, rate // 2), rate, target)[300:-300]).max() < 0.5 * 10**-4.75


def test_lengths_are_soxr_s():
    for rate in 8000, 32000, 44100:
        clips = [noise(length) for length in range(12)]
        found = decoded(*(encoded(each, rate) for each in clips))
        assert list(map(len, found)) == [len(soxr.resample(each, rate, 16000)) for each in clips]


def test_a_long_clip_has_no_seam():
    found = resampled(tone(3001, 44100, 44100 * 60), 44100, 16000)
    np.testing.assert_allclose(found[300:-300], tone(3001, 16000, 16000 * 60)[300:-300], atol=5e-6)
