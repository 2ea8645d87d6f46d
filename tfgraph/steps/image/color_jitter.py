"""ColorJitter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.op import Context
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError
from tfgraph.steps._constants import numbers
from tfgraph.steps.image._adjuster import Adjuster, AdjustOp, Changes
from tfgraph.steps.image._adjustments import Kind

_Strength: TypeAlias = float | tuple[float, float]

# Their order shapes the draws, so it must stay.
_JITTERS = Kind.BRIGHTNESS, Kind.CONTRAST, Kind.SATURATION, Kind.HUE
# This factor takes the faintest level to white.
_LARGEST_FACTOR = 255


@register
@dataclass(frozen=True, repr=False)
class ColorJitter(Adjuster):
    """Changes the colours of uint8 images by random amounts and in a random order. Evaluation changes none.

    Args:
        keys: A name, a list of names or a key selection. They share a record's draws.
        brightness: `b` draws a factor from `max(0, 1 - b)` to `1 + b`. A pair is the least and the most factor.
        contrast: Likewise. A factor of 0 gives the image's mean grey.
        saturation: Likewise. A factor of 0 gives each pixel's grey.
        hue: `h` draws a shift from `-h` to `h`, in turns of the colour wheel and up to 0.5. Or a pair.

    >>> step = tg.ColorJitter("x", brightness=(0.5, 0.5))
    >>> x = tg.Pipeline(step).compile({"x": tg.Feature("uint8", (1, 1, 3))})({"x": [[[[200, 100, 0]]]]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([1, 1, 1, 3]), [[[[100, 50, 0]]]])
    """

    brightness: _Strength = 0
    contrast: _Strength = 0
    saturation: _Strength = 0
    hue: _Strength = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in _JITTERS:
            name = kind.name.lower()
            given = numbers(f"ColorJitter: {name}", getattr(self, name))
            self._set(name, tuple(given.tolist()) if given.ndim else given.item())
            self._range(kind)

    def _range(self, kind: Kind) -> tuple[float, float] | None:
        """None if it changes nothing."""
        name = kind.name.lower()
        given = getattr(self, name)
        neutral, least, most = (0, -0.5, 0.5) if kind is Kind.HUE else (1, 0, _LARGEST_FACTOR)
        ends = given if isinstance(given, tuple) else (max(neutral - given, least), neutral + given)
        if len(ends) != 2 or not least <= ends[0] <= ends[1] <= most:
            raise SchemaError(
                f"ColorJitter: {name} is a number from 0 to {most - neutral}, such as 0.1, or (least, most) with "
                f"{least} <= least <= most <= {most}, not {given!r}."
            )
        return None if ends == (neutral, neutral) else (ends[0], ends[1])

    def plan(self, scope: Scope) -> None:
        ranges = {kind: ends for kind in _JITTERS if (ends := self._range(kind))}
        self._adjust(scope, JitterOp(ranges) if ranges else None)


@dataclass(frozen=True, eq=False)
class JitterOp(AdjustOp):
    ranges: Mapping[Kind, tuple[float, float]]

    @property
    def kinds(self) -> list[Kind]:
        return list(self.ranges)

    def drawn(self, record_ids: Column, sizes: tf.Tensor, context: Context) -> Changes:
        # Each jitter has its own two draws, whichever others are in use.
        draws = tf.reshape(context.uniforms(record_ids, 2 * len(_JITTERS)), [-1, 2, len(_JITTERS)])
        for_order, for_amount = tf.unstack(
            tf.gather(draws, list(map(_JITTERS.index, self.kinds)), axis=2), axis=1
        )
        low, high = np.array(list(self.ranges.values()), np.float64).T
        amounts = low + for_amount * (high - low)
        shifts = tf.cast(tf.cast(amounts * 255, tf.int32), tf.float64)
        amounts = tf.cast(tf.where([kind is Kind.HUE for kind in self.kinds], shifts, amounts), tf.float32)
        order = tf.ensure_shape(tf.argsort(for_order, axis=1), [None, len(self.ranges)])
        return Changes(
            tf.gather(tf.constant(list(map(int, self.kinds)), tf.int64), order),
            tf.gather(amounts, order, batch_dims=1),
            tf.zeros([context.rows, len(self.ranges), 2, 3], tf.int64),
        )
