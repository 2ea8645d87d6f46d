"""The entry for LogMel. No other entry could follow its rounding, so a Map makes whole numbers of its result."""

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.reference.steps import has_room, one_of, reference

# At 8 Hz, a window of 4 has the frequencies 0, 2 and 4. The one band peaks at the second, with an area of 1.
OPTIONS, FILTER = {"sample_rate": 8, "bands": 1, "window": 4, "hop": 2}, [0, 0.5, 0]


def rounded_frames(samples):
    padded = np.pad(np.array(samples, float), 2)
    frames = [padded[at : at + 4] * [0, 0.5, 1, 0.5] for at in range(0, len(samples) + 1, 2) if samples]
    return [[int(np.log(max(np.abs(np.fft.rfft(each)) ** 2 @ FILTER, 1e-10)) + 30.5)] for each in frames]


@reference("LogMel")
def log_mel(rng, case):
    def is_clip(column):
        is_decoded = any(each.startswith("Decode wav") for each in column.history)
        return (column.dtype, column.shape) == ("float32", (None,)) and not (is_decoded or column.optional)

    keys = case.unpadded(lambda column: is_clip(column) and has_room(column) and column.items)
    if case.padded or not (key := one_of(rng, keys)):
        return None
    case.steps.append(tg.LogMel(key, into := case.new_key(), **OPTIONS))
    case.columns[into] = case.columns.pop(key).after("LogMel", rounded_frames, shape=(None, 1))
    return tg.Map(lambda batch: {into: tf.floor(batch[into] + 30.5)})
