"""Resize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, whole_number
from tfgraph.schema import Shape
from tfgraph.steps._keys import KeyedStep, known_names
from tfgraph.steps.image._geometry import windows_of
from tfgraph.steps.image._moving_boxes import move_boxes, new_windows
from tfgraph.steps.image._pictures import image_names
from tfgraph.steps.image._resizer import (
    Method,
    ResizingOp,
    as_image_size,
    as_method,
    methods_for,
    resized_value,
)


@register
@dataclass(frozen=True, repr=False)
class Resize(KeyedStep):
    """Gives each image another size. The dtype stays, so integers are rounded.

    Args:
        keys: A name, a list of names or a key selection.
        size: `(height, width)`, or one number for the shorter side, which keeps the proportions.
        method: `"bilinear"`, `"bicubic"`, `"lanczos3"` or, for masks, `"nearest"`. Or a dict of those by key.
        antialias: Whether every pixel counts where an image shrinks. `False` is quicker.
        max_size: With one number as `size`: the most for the longer side. The shorter one then shrinks to match.

    >>> prep = tg.Pipeline(tg.Resize("x", (1, 4))).compile({"x": tg.Feature("uint8", (None, None))})
    >>> x = prep({"x": [[[0, 8]]]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([1, 1, 4]), [[[0, 2, 6, 8]]])
    """

    size: int | Sequence[int]
    _: KW_ONLY
    method: Method = "bilinear"
    antialias: bool = True
    max_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size", as_image_size("Resize", self.size))
        self._set("method", as_method("Resize", self.method, self.antialias))
        if self.max_size is not None:
            self._set("max_size", whole_number("Resize: max_size", self.max_size, 1))
            if not isinstance(self.size, int) or not self.size <= self.max_size < 2**31:
                raise SchemaError(
                    f"Resize: max_size bounds the longer side where size is the shorter one, so it needs one number "
                    f"with size <= max_size < 2**31, not {self.size} and {self.max_size}."
                )

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        names = image_names(scope, self.keys, "Resize")
        size = self.size if isinstance(self.size, int) else tuple(self.size)
        for name, method in zip(names, methods_for(scope, names, self.method), strict=True):
            image = scope[name]
            made = resized_value(scope, name, self._size_after(image.feature.shape))
            windows = new_windows(scope, [name]).values()
            scope.emit(ResizeOp(size, (method,), self.antialias, self.max_size), [image], [made, *windows])
            if isinstance(size, int) and not self.max_size:
                scope.least_side[made] = size
            for window in windows:
                move_boxes(scope, names, name, made, window)

    def _size_after(self, shape: Shape) -> Shape:
        if not isinstance(self.size, int):
            return tuple(self.size)
        height, width = shape[:2]
        if not (height and width):
            return None, None
        sides = [side * self.size // min(height, width) for side in (height, width)]
        longer = min(max(sides), self.max_size or max(sides))
        return tuple(max(side * longer // max(sides), 1) for side in sides)


@dataclass(frozen=True)
class ResizeOp(ResizingOp):
    max_size: int | None

    traits = ROW_WISE
    decodes = "each image is resized as soon as it is decoded"

    def lower(self, inputs: Columns, context: Context) -> Results:
        made = self.resized(inputs, 0, context, _whole)
        return {0: made.column} | windows_of({0: made}, context, _whole)

    def _size_for(self, before: tf.Tensor) -> tf.Tensor:
        sides = super()._size_for(before)
        if not self.max_size:
            return sides
        longer = tf.reduce_max(sides)
        shorter = tf.maximum(tf.reduce_min(sides) * self.max_size // longer, 1)
        bounded = tf.where(tf.equal(sides, longer), tf.constant(self.max_size, tf.int64), shorter)
        return tf.where(longer > self.max_size, bounded, sides)


def _whole(row: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.pad(size, [[2, 0]])
