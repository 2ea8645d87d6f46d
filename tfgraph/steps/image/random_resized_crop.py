"""RandomResizedCrop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.compiler.op import RANDOM, ROW_WISE, Columns, Context, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError
from tfgraph.steps._constants import numbers
from tfgraph.steps._keys import known_names
from tfgraph.steps.image._crops import WINDOW_ONLY, Crop, offsets
from tfgraph.steps.image._geometry import pictures_in, windows_of
from tfgraph.steps.image._pictures import image_names, of_one_size
from tfgraph.steps.image._resizer import (
    Method,
    ResizingOp,
    as_image_size,
    as_method,
    methods_for,
    resized_value,
)

# How many windows are drawn, of which the first that fits is taken. It shapes the draws, so it must stay.
_TRIES = 10


@register
@dataclass(frozen=True, repr=False)
class RandomResizedCrop(Crop):
    """Resizes a random window of each image, the same for all keys, as ImageNet training does.

    Evaluation resizes the central square whose side is 87.5% of the shorter one.

    Args:
        keys: A name, a list of names or a key selection. They need equal sizes in each record.
        size: `(height, width)`, or one number for a square.
        area: The least and the most of the image's area that the window covers.
        ratio: The least and the most for the window's width divided by its height.
        method: As for `Resize`.
        antialias: As for `Resize`.

    >>> steps = tg.Decode("image", "image"), tg.RandomResizedCrop("image", 224)
    >>> tg.Pipeline(*steps).compile({"image": tg.Feature("string")}).output_spec
    {'image': TensorSpec(shape=(None, 224, 224, 3), dtype=tf.uint8, name=None)}
    """

    size: int | Sequence[int]
    _: KW_ONLY
    area: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    method: Method = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size", as_image_size("RandomResizedCrop", self.size))
        self._set("method", as_method("RandomResizedCrop", self.method, self.antialias))
        for name, most, rule in (
            ("area", 1, "0 < least <= most <= 1"),
            ("ratio", math.inf, "0 < least <= most"),
        ):
            given = numbers(f"RandomResizedCrop: {name}", getattr(self, name))
            if given.shape != (2,) or not 0 < given[0] <= given[1] <= most:
                raise SchemaError(
                    f"RandomResizedCrop: {name} is (least, most) with {rule}, not {getattr(self, name)!r}."
                )
            self._set(name, tuple(map(float, given)))

    def for_evaluation(self) -> Step:
        return self._as_kind(_CentralResizedCrop)

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        names = image_names(scope, self.keys, "RandomResizedCrop")
        size = (self.size,) * 2 if isinstance(self.size, int) else tuple(self.size)
        methods, given = methods_for(scope, names, self.method), [scope[name] for name in names]
        op = ResizedCropOp(size, methods, self.antialias, self.area, self.ratio, self.is_central)
        self._emit(scope, op, given, [resized_value(scope, name, size) for name in names], 2)


class _CentralResizedCrop(RandomResizedCrop):
    is_central = True


@dataclass(frozen=True)
class ResizedCropOp(ResizingOp):
    area: tuple[float, float]
    ratio: tuple[float, float]
    is_central: bool

    decodes = WINDOW_ONLY

    @property
    def traits(self) -> Traits:
        return ROW_WISE if self.is_central else RANDOM

    @property
    def moves_at_random(self) -> bool:
        return not self.is_central

    def lower(self, inputs: Columns, context: Context) -> Results:
        choose = _central
        if not self.is_central:
            choose = self._random(context.uniforms(inputs[max(inputs)].solid(), 2 * _TRIES + 2))
        made = {
            position: self.resized(inputs, position, context, choose) for position in pictures_in(context)
        }
        return of_one_size(made, context) | windows_of(made, context, choose)

    def _random(self, draws: tf.Tensor) -> Callable[..., tf.Tensor]:
        for_area, for_ratio, for_place = tf.split(draws, [_TRIES, _TRIES, 2], axis=1)
        low, high = map(math.log, self.ratio)
        area = self.area[0] + for_area * (self.area[1] - self.area[0])
        ratio = tf.exp(low + for_ratio * (high - low))
        # The height and the width of each try, for an image of one pixel.
        shares = tf.sqrt(tf.stack([area / ratio, area * ratio], axis=2))
        to_other_side = tf.constant([1 / self.ratio[0], self.ratio[1]], tf.float64)

        def window(row: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
            sides = tf.cast(size, tf.float64)
            # If no try fits, the window is the largest whose ratio is allowed, in the middle.
            largest = tf.minimum(sides, sides[::-1] * to_other_side)
            tries = tf.concat([shares[row] * tf.sqrt(tf.reduce_prod(sides)), largest[None]], 0)
            tries = tf.maximum(tf.round(tries), 1)
            first = tf.where(tf.reduce_all(tries <= sides, axis=1))[0, 0]
            kept = tf.cast(tries[first], tf.int32)
            start = tf.where(first < _TRIES, offsets(size - kept, for_place[row]), offsets(size - kept, None))
            return tf.concat([start, kept], 0)

        return window


def _central(row: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    kept = tf.fill([2], tf.maximum(tf.reduce_min(size) * 7 // 8, 1))
    return tf.concat([offsets(size - kept, None), kept], 0)
