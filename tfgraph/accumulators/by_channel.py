"""One statistic for each channel of a fixed last axis."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays


class ByChannel(Accumulator):
    """Each array of its result has the channels as its first axis."""

    def __init__(self, channels: Sequence[Accumulator]) -> None:
        self._channels = channels

    def summary(self, values: tf.Tensor) -> list[tf.Tensor]:
        """They are summed up in NumPy, since ops for each of hundreds of channels would take long to trace."""
        return [tf.reshape(values, [-1, len(self._channels)])]

    def add(self, *summary: np.ndarray) -> None:
        for each, values in zip(self._channels, summary[0].T, strict=True) if len(summary[0]) else ():
            each.add(*each.summary_in_numpy(values))

    def merge(self, later: Self) -> None:
        for each, other in zip(self._channels, later._channels, strict=True):
            each.merge(other)

    def result(self) -> Arrays | None:
        found = [arrays for each in self._channels if (arrays := each.result())]
        if len(found) < len(self._channels):
            return None
        return {name: np.stack([each[name] for each in found]) for name in found[0]}
