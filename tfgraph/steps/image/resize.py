"""Resize."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import tensorflow as tf

from tfgraph.compiler.op import ROW_WISE, Columns, Context, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.schema import Shape
from tfgraph.steps._keys import KeyedStep, known_names
from tfgraph.steps.image._pictures import image_names
from tfgraph.steps.image._resizer import (
    Method,
    ResizingOp,
    as_image_size,
    as_method,
    methods_for,
    resized_value,
)

_FOR_POINTS = "Leave it out of the keys, and if they are in pixels, scale them in a Map."


@register
@dataclass(frozen=True, repr=False)
class Resize(KeyedStep):
    """Gives each image another size. The dtype stays, so integers are rounded.

    Args:
        keys: A name, a list of names or a key selection.
        size: `(height, width)`, or one number for the shorter side, which keeps the proportions.
        method: `"bilinear"`, `"bicubic"`, `"lanczos3"` or, for masks, `"nearest"`. Or a dict of those by key.
        antialias: Whether every pixel counts where an image shrinks. `False` is quicker.

    >>> prep = tg.Pipeline(tg.Resize("x", (1, 4))).compile({"x": tg.Feature("uint8", (None, None))})
    >>> x = prep({"x": [[[0, 8]]]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([1, 1, 4]), [[[0, 2, 6, 8]]])
    """

    size: int | Sequence[int]
    _: KW_ONLY
    method: Method = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size", as_image_size("Resize", self.size))
        self._set("method", as_method("Resize", self.method, self.antialias))

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        names = image_names(scope, self.keys, "Resize", _FOR_POINTS)
        size = self.size if isinstance(self.size, int) else tuple(self.size)
        for name, method in zip(names, methods_for(scope, names, self.method), strict=True):
            image = scope[name]
            made = resized_value(scope, name, self._size_after(image.feature.shape))
            scope.emit(ResizeOp(size, (method,), self.antialias), [image], [made])
            if isinstance(size, int):
                scope.least_side[made] = size

    def _size_after(self, shape: Shape) -> Shape:
        if not isinstance(self.size, int):
            return tuple(self.size)
        height, width = shape[:2]
        if height and width:
            return tuple(side * self.size // min(height, width) for side in (height, width))
        return None, None


class ResizeOp(ResizingOp):
    traits = ROW_WISE
    decodes = "each image is resized as soon as it is decoded"

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [self.resized(inputs, 0, context, lambda _, size: tf.pad(size, [[2, 0]])).column]
