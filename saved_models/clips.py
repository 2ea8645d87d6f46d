"""The fixture that pins what resampling and LogMel give."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfgraph as tg

PATH = Path(__file__).with_name("clips-v1.tfgraph")


def _sweep(rate, channels):
    """A hundredth of a second, through all the frequencies that the rate holds."""
    times = np.arange(rate // 100)[:, None]
    samples = np.sin(np.pi * times**2 / (2 * len(times))) / np.arange(2, 2 + channels)
    return tf.audio.encode_wav(samples.astype(np.float32), rate).numpy()


def clip_results(prep):
    made = prep({"x": [_sweep(8000, 1), _sweep(44100, 2)]})
    return {
        "x": made["x"].to_list(),
        "frames": made["frames"].to_list(),
        "whisper": made["whisper"][..., :4].numpy().tolist(),
    }


def add_clips():
    if not PATH.exists():
        prep = tg.Pipeline(
            tg.Decode("x", "audio", sample_rate=16000),
            tg.Copy({"x": "frames"}),
            tg.Copy({"x": "whisper"}),
            tg.LogMel("frames", "frames", bands=8),
            tg.LogMel("whisper", "whisper", bands=8, style="whisper"),
        ).compile({"x": tg.Feature("string")})
        prep.save(PATH)
        results = {key: np.round(each, 6).tolist() for key, each in clip_results(prep).items()}
        PATH.with_suffix(".json").write_text(json.dumps(results) + "\n")
