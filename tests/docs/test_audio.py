"""The recipe for speech, and the other programs in docs/audio.md."""

import re

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.clips import encoded, noise
from tests.docs import test_docs
from tests.support import run_example


def test_a_model_that_learnt_from_mixed_clips_is_served_on_their_bytes(tmp_path, capsys):
    run_example("speech", tmp_path)
    shown = capsys.readouterr().out
    assert {each.suffix for each in tmp_path.glob("clips/*/*")} == {".wav", ".flac"}
    assert re.search(r"frames \(8, 800, 80\)", shown) and "Served voices: soprano bass alto" in shown
    served = tf.saved_model.load(tmp_path / "served")
    assert list(served.signatures["serve_tensors"].structured_input_signature[1]) == ["audio"]


def test_a_quiet_clip_is_scaled_by_its_own_peak_beside_a_loud_one(tmp_path):
    page = test_docs.ran(test_docs.own_programs("docs/audio.md")[-1:], tmp_path / "page.py")
    source = tg.read({"audio": [encoded(noise(900), 8000), encoded(noise(400) / 1000, 44100, "FLAC")]})
    (batch,) = page["pipeline"].compile(source.schema).dataset(source, batch_size=2)
    assert np.abs(batch["audio"]).max(axis=1).tolist() == [1, 1]
