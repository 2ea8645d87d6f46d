import json

import numpy as np

import tfgraph as tg
from saved_models.clips import PATH, clip_results


def test_saved_audio_steps_give_what_they_gave():
    found, stored = clip_results(tg.load(PATH)), json.loads(PATH.with_suffix(".json").read_text())
    for key, tolerance in ("x", 2e-6), ("frames", 1e-3), ("whisper", 1e-3):
        np.testing.assert_allclose(found[key], stored[key], atol=tolerance)
