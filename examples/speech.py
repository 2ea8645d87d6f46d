"""From WAV and FLAC clips of several rates to a server that takes their bytes: python examples/speech.py [FOLDER]"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import soundfile
import tensorflow as tf

import tfgraph as tg

folder, rng = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp()), np.random.default_rng(0)
NOTES = {"alto": 330, "bass": 110, "soprano": 660}


def record(path, voice, rate):
    """Made up: each voice hums its own note, into one or two microphones."""
    seconds = np.arange(rng.integers(rate, 10 * rate))[:, None] / rate
    hum = 0.3 * np.sin(2 * np.pi * NOTES[voice] * seconds)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, hum + rng.normal(0, 0.01, (len(hum), rng.integers(1, 3))), rate)
    return path


for voice in NOTES:
    for number, rate in enumerate([8000, 16000, 22050, 44100, 48000] * 2):
        record(folder / f"clips/{voice}/{number}.{['wav', 'flac'][number % 2]}", voice, rate)

source = tg.read(folder / "clips")
prep = tg.Pipeline(
    tg.Decode("audio", "audio", sample_rate=16000),
    tg.LogMel("audio", "frames"),
    tg.Truncate("frames", 800),
    tg.Standardize("frames"),
    tg.Vocabulary("label"),
    tg.Select("frames", "label"),
    tg.Pad("frames", tg.Buckets([200, 400, 800])),
).fit(source)
inputs = ["frames", "frames_mask"]
batches = prep.dataset(source, tokens_per_batch=6400, shuffle=True, cache=True, inputs=inputs, label="label")
for (frames, _), _ in batches:
    print("frames", frames.shape)

frames, mask = keras.Input((None, 80), name="frames"), keras.Input((None,), dtype="bool", name="frames_mask")
pooled = keras.layers.GlobalAveragePooling1D()(frames, mask=mask)
scores = keras.layers.Dense(prep.num_ids("label"), "softmax")(pooled)
model = keras.Model([frames, mask], scores)
model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
model.fit(batches, epochs=8, shuffle=False, verbose=0)
prep.export(folder / "served", model=model)

served = tf.saved_model.load(folder / "served")
requests = [
    record(folder / f"{voice}.wav", voice, 32000).read_bytes() for voice in ("soprano", "bass", "alto")
]
(scores,) = served.signatures["serve_tensors"](audio=tf.constant(requests)).values()
print("Served voices:", *prep.invert("label", np.argmax(scores, axis=1)))
