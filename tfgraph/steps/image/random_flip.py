"""RandomFlip."""

import math
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.columns.densify import Kernels
from tfgraph.columns.shapes import fold
from tfgraph.compiler.op import RANDOM, ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.schema import Feature
from tfgraph.steps._keys import KeyedStep
from tfgraph.steps.image._alignment import check_alignment
from tfgraph.steps.image._moving_boxes import move_boxes
from tfgraph.steps.image._pictures import image_names

# What a GPU can reverse in its own memory.
_ON_A_GPU = (tf.uint8, tf.int8, tf.bool, tf.float16, tf.bfloat16, tf.float32, tf.float64)


@register
@dataclass(frozen=True, repr=False)
class RandomFlip(KeyedStep):
    """Mirrors half of the records from left to right, all keys together. Evaluation mirrors none.

    Args:
        keys: A name, a list of names or a key selection.

    >>> prep = tg.Pipeline(tg.RandomFlip("x")).compile({"x": tg.Feature("int64", (1, 2))})
    >>> x = prep({"x": [[[1, 2]]] * 100})["x"]
    >>> x.shape, sorted({tuple(image[0]) for image in x.numpy().tolist()})
    (TensorShape([100, 1, 2]), [(1, 2), (2, 1)])
    """

    def for_evaluation(self) -> None:
        return None

    def plan(self, scope: Scope) -> None:
        names = image_names(scope, self.keys, "RandomFlip")
        scope.review_later(check_alignment)
        # The host draws, so that the flip itself can go to a device.
        chosen = scope.new(names[0], Feature(tf.bool), hidden=True)
        scope.emit(CoinOp(), [scope.record_id], [chosen])
        for name in names:
            image = scope[name]
            scope.update(name, FlipOp(image.feature.dtype), chosen)
            move_boxes(scope, names, name, image, chosen)


class CoinOp(Op):
    traits = RANDOM
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(context.uniform(inputs[0].solid()) < 0.5)]


@dataclass(frozen=True)
class FlipOp(Op):
    """Reverses the second axis of the records for which the second input holds."""

    dtype: tf.DType

    traits = ROW_WISE
    moves_pixels = True
    moves_at_random = True
    can_fail = False

    @property
    def is_movable(self) -> bool:
        return self.dtype in _ON_A_GPU

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, chosen = inputs[0].solid(), inputs[1].solid().values
        if column.splits:
            return [fold(_of_lists(column.deepened(2), chosen), context.made.feature.shape)]
        images = column.values
        if context.kernels is Kernels.GPU:
            chosen = chosen[(..., *[None] * (images.shape.rank - 1))]
            return [replace(column, values=tf.where(chosen, tf.reverse(images, [2]), images))]
        rows, (height, width, *channels) = positions_of(chosen), column.item_shape
        # A CPU has a quick way to reverse the middle one of three axes.
        lines = tf.reshape(tf.gather(images, rows), [tf.size(rows) * height, width, math.prod(channels)])
        flipped = tf.reshape(tf.reverse(lines, [1]), [tf.size(rows), *column.item_shape])
        # Of two entries for a row, the later counts. A scatter would copy byte by byte.
        both = tf.dynamic_stitch([tf.range(tf.size(chosen)), tf.cast(rows, tf.int32)], [images, flipped])
        return [replace(column, values=tf.ensure_shape(both, images.shape))]


def _of_lists(column: Column, chosen: tf.Tensor) -> Column:
    starts, stops = column.splits[1][:-1], column.splits[1][1:]
    chosen = tf.repeat(chosen, column.lengths())
    order = tf.ragged.range(
        tf.where(chosen, stops - 1, starts),
        tf.where(chosen, starts - 1, stops),
        1 - 2 * tf.cast(chosen, tf.int64),
    )
    return replace(column.inner(2).take(order.flat_values).nested(*column.splits[:2]), present=column.present)
