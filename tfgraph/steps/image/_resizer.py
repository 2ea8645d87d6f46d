"""What Resize and RandomResizedCrop share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.compiler.op import Columns, Context, Op
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, one_of, quote, suggest, whole_number
from tfgraph.schema import Shape
from tfgraph.steps.decode import MEDIA_AT_ONCE
from tfgraph.steps.image._annotations import holds_classes
from tfgraph.steps.image._pictures import Made, each_image
from tfgraph.steps.image._resampling import METHODS, resampled

Method = str | Mapping[str, str]


def as_size(step: str, size: object) -> int | tuple[int, ...]:
    """One size, or one for each of some axes."""
    sizes = size.tolist() if hasattr(size, "tolist") else size
    if not isinstance(sizes, list | tuple):
        return as_size(step, [sizes])[0]  # type: ignore[index]
    found = tuple(whole_number(f"{step}: size", each, 1) for each in sizes)
    if not found or max(found) >= 2**31:
        raise SchemaError(f"{step}: size needs one or more numbers below 2**31, not {size!r}.")
    return found


def as_image_size(step: str, size: object) -> int | tuple[int, ...]:
    found = as_size(step, size)
    if isinstance(found, tuple) and len(found) != 2:
        raise SchemaError(f"{step}: size is one number or (height, width), not {size!r}.")
    return found


def as_method(step: str, method: Method, antialias: object) -> Method:
    for each in method.values() if isinstance(method, Mapping) else [method]:
        one_of(f"{step}: method", each, METHODS)
    if not isinstance(antialias, bool):
        raise SchemaError(f"{step}: antialias must be True or False, not {antialias!r}.")
    return dict(method) if isinstance(method, Mapping) else method


def methods_for(scope: Scope, names: Sequence[str], method: Method) -> tuple[str, ...]:
    """Checks that each image can be resized so."""
    by_key = method if isinstance(method, Mapping) else {}
    for name in by_key.keys() - set(names):
        raise SchemaError(
            f"method= names {quote(name)}, which is not among the keys. {suggest(str(name), names)}"
        )
    found = tuple(by_key.get(name, method if isinstance(method, str) else "bilinear") for name in names)
    for name, own in zip(names, found, strict=True):
        feature, fix = scope[name].feature, f'Pass method={{{name!r}: "nearest"}}.'
        if feature.shape[2:] == (None,) or 0 in feature.shape:
            raise SchemaError(
                f"{quote(name)} is {feature}, but resizing needs pixels with a fixed number of channels. State "
                "it in the shape, as in (None, None, 3). After a Slice, Reshape its bounds to (2,) first."
            )
        if own != "nearest" and not (feature.dtype.is_integer or feature.dtype.is_floating):
            raise SchemaError(f"{quote(name)} is {feature.dtype.name}, whose values cannot be blended. {fix}")
        if own != "nearest" and name not in by_key and holds_classes(scope, scope[name]):
            scope.refuse(
                f"{quote(name)} is a mask, and {own} resizing blends its indices into others. {fix} If it "
                f"should be blended, name {own!r} there."
            )
    return found


def resized_value(scope: Scope, name: str, size: Shape) -> Value:
    """Puts the result in the place of the image."""
    feature = scope[name].feature
    scope[name] = scope.derive(
        scope[name], key=name, feature=replace(feature, shape=(*size, *feature.shape[2:])), stored_key=None
    )
    scope.filled.discard(scope[name])
    return scope[name]


@dataclass(frozen=True)
class ResizingOp(Op):
    """Resizes a window of each image. `size` is a height and a width, or the shorter side of a whole image."""

    size: int | tuple[int, ...]
    methods: tuple[str, ...]
    antialias: bool

    most_rows = MEDIA_AT_ONCE
    moves_pixels = resizes = True

    def resized(
        self,
        inputs: Columns,
        position: int,
        context: Context,
        choose: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    ) -> Made:
        made, limits = context.outputs[position], context.limits

        def change(image: tf.Tensor, whole: tf.Tensor, earlier: tf.Tensor) -> tf.Tensor:
            size = self._size_for(whole)
            # In floats, since the product can overflow.
            total = tf.reduce_prod(tf.cast(size, tf.float64)) * image.shape[2] + tf.cast(earlier, tf.float64)
            message = (
                f"The values of the resized {quote(made.key)} would be {limits.exceeded('batch_elements')}"
            )
            size = checked(
                size, total <= limits.batch_elements, message, " Otherwise, use a smaller size or batch."
            )
            return resampled(image, size, self.methods[position], self.antialias, made.key, context)

        return each_image(inputs, position, context, choose, change, self._size_for)

    def _size_for(self, before: tf.Tensor) -> tf.Tensor:
        if isinstance(self.size, int):
            before = tf.cast(before, tf.int64)
            return before * self.size // tf.reduce_min(before)
        return tf.constant(self.size, tf.int64)
