"""RandomCrop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, lengths_of
from tfgraph.columns.shapes import box_sizes, fold
from tfgraph.compiler.op import RANDOM, ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.steps import _first_axis
from tfgraph.steps._keys import unpadded_names
from tfgraph.steps.image._annotations import descents, has_channels
from tfgraph.steps.image._crops import WINDOW_ONLY, Crop, offsets
from tfgraph.steps.image._geometry import pictures_in, sizes_of
from tfgraph.steps.image._pictures import NO_IMAGE, Made, each_image, of_one_size, refuse_points
from tfgraph.steps.image._resizer import as_size


@register
@dataclass(frozen=True, repr=False)
class RandomCrop(Crop):
    """Keeps a window of each record, the same for all keys. A shorter record stays whole. Evaluation keeps the middle.

    Args:
        keys: A name, a list of names or a key selection. They need equal sizes in each record.
        size: A length for the first axis, or one for each of the first axes, as in `(height, width)`.

    >>> prep = tg.Pipeline(tg.RandomCrop("x", 3)).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep.for_evaluation()({"x": [[0, 1, 2, 3, 4], [5]]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([2, None]), [[1, 2, 3], [5]])
    """

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("size", as_size("RandomCrop", self.size))

    def for_evaluation(self) -> Step:
        return self._as_kind(_CentralCrop)

    def plan(self, scope: Scope) -> None:
        size = (self.size,) if isinstance(self.size, int) else tuple(self.size)
        names = unpadded_names(scope, self.keys, "RandomCrop")
        given = [scope[name] for name in names]
        of_images = len(size) > 1 or any(_is_picture(scope, each) for each in given)
        for name, value in zip(names, given, strict=True):
            self._check(scope, name, len(size))
            if len(size) > 1 and len(names) > 1 and any(map(has_channels, given)):
                refuse_points(scope, name)
            shape = value.feature.shape
            least = scope.least_side.get(value, 0)
            kept = [
                most if own is None and axis < 2 and most <= least else own and min(own, most)
                for axis, (own, most) in enumerate(zip(shape, size, strict=False))
            ]
            scope[name] = scope.derive(
                value, key=name, feature=replace(value.feature, shape=(*kept, *shape[len(size) :]))
            )
        self._emit(
            scope, CropOp(size, self.is_central, of_images), given, [scope[name] for name in names], len(size)
        )

    def _check(self, scope: Scope, name: str, axes: int) -> None:
        feature = scope[name].feature
        if len(feature.shape) < axes:
            fix = (
                "Decode or Tokenize it first."
                if feature.dtype == tf.string
                else "Reshape it, or give fewer sizes."
            )
            raise SchemaError(
                f"{quote(name)} is {feature}, which has too few axes for the size {self.size}. {fix}"
            )
        if axes == 1:
            _first_axis.warn_if_single(scope, name)
        if isinstance(self.size, int) and _is_picture(scope, scope[name]):
            scope.refuse(
                f"{quote(name)} looks like an image, and one number crops only its height. Write "
                f"({self.size}, {self.size}) for a square, or ({self.size},) for the first axis alone."
            )


def _is_picture(scope: Scope, value: Value) -> bool:
    """A list of any number of like items, such as poses of shape (None, 17, 3), is none, unless it holds pixels."""
    feature = value.feature
    if not has_channels(value):
        return len(feature.shape) == 2 and descents(scope)[value].is_mask
    return feature.dtype in (tf.uint8, tf.uint16) or feature.shape[0] is not None or feature.shape[1] is None


class _CentralCrop(RandomCrop):
    is_central = True


@dataclass(frozen=True)
class CropOp(Op):
    size: tuple[int, ...]
    is_central: bool
    # Otherwise it crops lists or audio, which have no masks.
    of_images: bool

    rearranges = True

    @property
    def moves_pixels(self) -> bool:
        return self.of_images

    @property
    def moves_at_random(self) -> bool:
        return self.of_images and not self.is_central

    @property
    def traits(self) -> Traits:
        return ROW_WISE if self.is_central else RANDOM

    @property
    def decodes(self) -> str:
        return WINDOW_ONLY if len(self.size) == 2 else ""

    def lower(self, inputs: Columns, context: Context) -> Results:
        draws = None if self.is_central else context.uniforms(inputs[max(inputs)].solid(), len(self.size))

        def window(row: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
            return tf.concat(self._ranges(size, None if draws is None else draws[row]), 0)

        made = {
            position: each_image(inputs, position, context, window)
            if position in context.decoders
            else self._cropped(inputs[position].solid(), context.outputs[position], draws)
            for position in pictures_in(context)
        }
        by_key = {context.outputs[position].key: each for position, each in made.items()}
        return of_one_size(made, context) | {
            position: self._windows(by_key[value.key], value.key, draws)
            for position, value in context.outputs.items()
            if value.hidden
        }

    def _ranges(self, sizes: tf.Tensor, draws: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        """The starts and the lengths that are kept of these sizes."""
        kept = tf.minimum(sizes, tf.constant(self.size, sizes.dtype))
        return offsets(sizes - kept, draws), kept

    def _windows(self, images: Made, key: str, draws: tf.Tensor | None) -> Column:
        """On the first two axes, however many were cropped."""
        starts = tf.pad(self._ranges(images.sizes, draws)[0], [[0, 0], [0, 1]])[:, :2]
        return Column(tf.cast(tf.concat([starts, sizes_of(images.column, key)], 1), tf.int32))

    def _cropped(self, given: Column, made: Value, draws: tf.Tensor | None) -> Made:
        column = given.deepened(len(self.size))
        sizes = box_sizes(column, len(self.size), made.key, NO_IMAGE)
        starts, kept = self._ranges(sizes, draws)
        for axis in range(len(self.size)):
            lists = lengths_of(column.bounds(axis))
            start, length = (tf.repeat(each[:, axis], lists)[:, None] for each in (starts, kept))
            column = column.keep_ranges(axis, start, start + length)
        return Made(fold(column, made.feature.shape), sizes)
