"""RandAugment."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.op import Context
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, whole_number
from tfgraph.steps._keys import names
from tfgraph.steps.image._adjuster import Adjuster, AdjustOp, Changes
from tfgraph.steps.image._adjustments import FIXED_POINT, Kind
from tfgraph.steps.image._annotations import has_annotations

_STRONGEST = 30
_MOST_OPS = 100
# A translation goes as far as 150 of 331 pixels.
_FARTHEST = 150, 331


class _Choice(NamedTuple):
    kind: Kind
    amount: float = 0
    # For an affine map, from a new pixel's column and row to its old ones.
    linear: tuple[tuple[float, float], tuple[float, float]] = (1, 0), (0, 1)
    centre: float = 0  # The point that stays, as a share of both sides.
    shift: tuple[int, int] = 0, 0  # To the right and down, as signed magnitudes.


def _choices(magnitude: int, sign: int) -> list[_Choice]:
    """The 14 ops. Their order shapes the draws, so it must stay."""
    share = sign * magnitude / _STRONGEST
    cos, sin = math.cos(math.radians(30 * share)), math.sin(math.radians(30 * share))
    enhancements = Kind.BRIGHTNESS, Kind.SATURATION, Kind.CONTRAST, Kind.SHARPNESS
    return [
        _Choice(Kind.KEEP),
        _Choice(Kind.AFFINE, linear=((1, 0.3 * share), (0, 1))),
        _Choice(Kind.AFFINE, linear=((1, 0), (0.3 * share, 1))),
        _Choice(Kind.AFFINE, shift=(sign * magnitude, 0)),
        _Choice(Kind.AFFINE, shift=(0, sign * magnitude)),
        _Choice(Kind.AFFINE, linear=((cos, -sin), (sin, cos)), centre=0.5),
        *(_Choice(kind, 1 + 0.9 * share) for kind in enhancements),
        _Choice(Kind.POSTERIZE, 256 - 2 ** round(4 * abs(share))),
        _Choice(Kind.SOLARIZE, 255 - 255 * magnitude // _STRONGEST),
        _Choice(Kind.AUTOCONTRAST),
        _Choice(Kind.EQUALIZE),
    ]


@register
@dataclass(frozen=True, repr=False)
class RandAugment(Adjuster):
    """Applies some of 14 ops, drawn for each record, to uint8 images. Evaluation applies none.

    Beside a mask or boxes, it draws only from the nine that leave the pixels in their places.

    Args:
        keys: A name, a list of names or a key selection. They share a record's draws.
        ops: How many it applies in turn. One may come twice.
        magnitude: Their strength, from 0 to 30.

    >>> steps = tg.Decode("image", "image"), tg.RandomResizedCrop("image", 224), tg.RandAugment("image")
    >>> tg.Pipeline(*steps).compile({"image": tg.Feature("string")}).output_spec
    {'image': TensorSpec(shape=(None, 224, 224, 3), dtype=tf.uint8, name=None)}
    """

    ops: int = 2
    magnitude: int = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in ("ops", _MOST_OPS), ("magnitude", _STRONGEST):
            self._set(name, whole_number(f"RandAugment: {name}", getattr(self, name)))
            if getattr(self, name) > most:
                raise SchemaError(f"RandAugment: {name} runs from 0 to {most}, not to {getattr(self, name)}.")

    def plan(self, scope: Scope) -> None:
        op, found = AugmentOp(self.ops, self.magnitude), names(scope, self.keys)
        self._adjust(scope, op if self.ops else None)

        def review(whole: Scope) -> None:
            op.keeps_places = any(has_annotations(whole, name) for name in found)

        scope.review_later(review)


@dataclass(eq=False)
class AugmentOp(AdjustOp):
    ops: int
    magnitude: int
    # A later step may decode a mask or leave one out, so this is settled once all are planned.
    keeps_places: bool = False

    @property
    def remark(self) -> str:
        return "without the geometric ops, since a mask or boxes are beside it" if self.keeps_places else ""

    @property
    def _choices(self) -> list[_Choice]:
        """Each op with one sign, and then with the other."""
        both = zip(_choices(self.magnitude, 1), _choices(self.magnitude, -1), strict=True)
        return [
            each for pair in both for each in pair if not (self.keeps_places and each.kind is Kind.AFFINE)
        ]

    @property
    def kinds(self) -> set[Kind]:
        return {each.kind for each in self._choices}

    def drawn(self, record_ids: Column, sizes: tf.Tensor, context: Context) -> Changes:
        choices = self._choices
        picks = tf.cast(context.uniforms(record_ids, self.ops) * len(choices), tf.int32)
        kinds, amounts, linear, centres, shifts = (
            tf.gather(tf.constant(each, tf.float64), tf.ensure_shape(picks, [None, self.ops]))
            for each in zip(*choices, strict=True)
        )
        sides = sizes[:, None, ::-1]
        centres = centres[..., None] * tf.cast(sides, tf.float64)
        pixels = tf.truncatediv(tf.cast(shifts, tf.int64) * sides * _FARTHEST[0], _STRONGEST * _FARTHEST[1])
        # The middle of a pixel is what is mapped.
        offsets = (
            tf.reduce_sum(linear * (0.5 - centres[:, :, None]), 3) + centres - tf.cast(pixels, tf.float64)
        )
        matrices = tf.floor(tf.concat([linear, offsets[..., None]], 3) * FIXED_POINT + 0.5)
        return Changes(tf.cast(kinds, tf.int64), tf.cast(amounts, tf.float32), tf.cast(matrices, tf.int64))
