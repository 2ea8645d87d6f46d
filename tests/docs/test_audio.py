"""The recipe for speech: examples/speech.py and docs/audio.md."""

import runpy

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import ROOT, example, plain, write

RATE = 16_000


@pytest.fixture(scope="module")
def speech():
    return runpy.run_path(str(ROOT / "examples/speech.py"))


def clip(samples, loudness):
    noise = np.random.default_rng(samples).uniform(-loudness, loudness, (samples, 1)).astype(np.float32)
    return example(audio=tf.audio.encode_wav(noise, RATE).numpy(), speaker=samples)


def test_a_quiet_clip_is_the_same_alone_and_beside_a_loud_longer_one(speech, tmp_path):
    def scaled(record):
        frames = speech["log_mel"](record)["frames"]
        # As Whisper does it. Over a padded batch, this would take the loud clip's peak.
        return {"frames": tf.maximum(frames, tf.reduce_max(frames) - 8)}

    steps = tg.Decode("audio", "wav", shape=(None,)), tg.Map(scaled, per_record=True)
    quiet, loud, short = clip(4_000, 0.001), clip(9_000, 1), clip(100, 1)
    source = tg.read(write(tmp_path / "a", [loud, quiet, short]))
    prep = tg.Pipeline(*steps, tg.Select("frames"), tg.Pad(lengths=True)).compile(source.schema)
    alone = prep(quiet)["frames"]
    assert alone.shape == (23, 80)
    prep.export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    (batch,) = prep.dataset(source, batch_size=3)
    for each in (batch, prep([loud, quiet, short]), served(examples=tf.constant([loud, quiet, short]))):
        assert plain(each["frames_length"]) == [54, 23, 0]
        np.testing.assert_allclose(each["frames"][1, :23], alone, atol=1e-4)
        assert np.max(alone) < np.max(each["frames"][0]) - 8


def test_the_example_s_spectrograms_show_each_speaker_s_note(speech, tmp_path):
    speech["write_clips"](path := str(tmp_path / "clips.tfrecord"))
    source = tg.read(path)
    batches = (
        speech["pipeline"].compile(source.schema).dataset(source, tokens_per_batch=6400, shuffle=True, seed=0)
    )
    peaks = sorted(
        (int(speaker), int(np.argmax(frames[0])))
        for batch in batches
        for speaker, frames in zip(batch["speaker"], batch["frames"], strict=True)
    )
    # Each speaker hums a higher note than the last.
    bands = [band for _, band in dict.fromkeys(peaks)]
    assert len(peaks) == 48 and len(bands) == 4 and bands == sorted(set(bands))
