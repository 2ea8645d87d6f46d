"""Where a crop, a flip or a resize puts each place of an image, and the ops that take boxes there.

Places are measured along the edges of pixels, so an image reaches from 0 to its width.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.column import Column, positions_of, splits_of
from tfgraph.columns.looping import end_to_end
from tfgraph.columns.shapes import box_sizes, conform
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.values import Value
from tfgraph.steps.image._pictures import NO_IMAGE, Made
from tfgraph.steps.sequence._lists import common_lengths

BOX_LIST = (None, 4)
ONE_EACH = "Each list in follow needs one item for each box, so drop or add items in all of them in one step."
# What float32 may leave of a box that only touches the window, in pixels; and of a whole box, as its share.
_SLIVER, _ROUNDING = 1e-3, 1e-4


class Geometry(NamedTuple):
    """A window of the image is stretched to a size, and may then be mirrored. Each part has a row for each box."""

    # The top, the left, the height and the width.
    window: tf.Tensor
    # The height and the width.
    size: tf.Tensor
    is_mirrored: tf.Tensor

    def applied(self, corners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """From left, top, right and bottom: the new corners, whether any of each box is seen, and what share."""
        start, extent, size = (
            tf.tile(tf.cast(each[:, ::-1], tf.float64), [1, 2])
            for each in (self.window[:, :2], self.window[:, 2:], self.size)
        )
        whole = corners - start
        clipped = tf.minimum(tf.maximum(whole, 0), extent)
        before, after = (each[:, 2:] - each[:, :2] for each in (whole, clipped))
        is_seen = tf.reduce_all((after > _SLIVER) & (size[:, :2] > 0), axis=1)
        share = tf.math.divide_no_nan(tf.reduce_prod(after, axis=1), tf.reduce_prod(before, axis=1))
        left, top, right, bottom = tf.unstack(clipped * size / tf.maximum(extent, 1), 4, axis=1)
        left, right = (
            tf.where(self.is_mirrored, size[:, 0] - other, own)
            for own, other in ((left, right), (right, left))
        )
        return tf.stack([left, top, right, bottom], axis=1), is_seen, share


def windows_of(
    made: Mapping[int, Made], context: Context, choose: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
) -> dict[int, Column]:
    """For an op that has cut the images `made` where `choose` said: its hidden outputs, which are those windows."""

    def chosen(sizes: tf.Tensor) -> Column:
        # An absent image has no size to choose from.
        sizes = tf.cast(tf.maximum(sizes, 1), tf.int32)
        (found,) = end_to_end(lambda row, _: [choose(row, sizes[row])], tf.shape(sizes)[0], [tf.int32])
        return Column(tf.reshape(found, [-1, 4]))

    sizes = {context.outputs[position].key: each.sizes for position, each in made.items()}
    return {position: chosen(sizes[value.key]) for position, value in context.outputs.items() if value.hidden}


def pictures_in(context: Context) -> list[int]:
    """The positions of the outputs that are no windows."""
    return [position for position, value in context.outputs.items() if not value.hidden]


def sizes_of(images: Column, key: str) -> tf.Tensor:
    """The int64 height and width of each. An absent one has zeros."""
    sizes = box_sizes(images.deepened(2), 2, key, NO_IMAGE)
    return sizes if images.present is None else sizes * tf.cast(images.present, tf.int64)[:, None]


def lists_of(inputs: Columns, values: Mapping[int, Value]) -> dict[int, Column]:
    """The inputs at the positions of `values`, as lists that are known to have equal lengths."""
    lists = {n: inputs[n].solid().as_list(value.feature.shape).solid() for n, value in values.items()}
    if len(lists) < 2:
        return lists
    lengths = common_lengths({values[n].key: each.lengths() for n, each in lists.items()}, ONE_EACH)
    return {n: replace(each, splits=(splits_of(lengths), *each.splits[1:])) for n, each in lists.items()}


@dataclass(frozen=True)
class SizeOp(Op):
    """Gives each image's height and width. With a `size` it takes no image, which may then stay on a device."""

    size: tuple[int | None, ...] | None

    traits = ROW_WISE

    @property
    def can_fail(self) -> bool:
        return not self.size

    def lower(self, inputs: Columns, context: Context) -> Results:
        if self.size:
            return [Column(tf.broadcast_to(tf.constant(self.size, tf.int64), [context.rows, 2]))]
        return [Column(sizes_of(inputs[0].solid(), context.inputs[0].key))]


@dataclass(frozen=True)
class MoveOp(Op):
    """Takes the shares that are still seen of the boxes, if there are any yet; the boxes; the lists that follow
    them; each image's new size; and its window, or whether it is mirrored. Gives the shares and the lists.
    """

    has_corners: bool
    min_visible: float
    has_shares: bool

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        first, (*listed, at_size, at_place) = int(self.has_shares), inputs
        lists = lists_of(inputs, {position: context.inputs[position] for position in listed[first:]})
        boxes = lists[first] = conform(lists[first], BOX_LIST, context.inputs[first].key)
        size, place = (
            tf.repeat(inputs[each].solid().values, boxes.lengths(), axis=0) for each in (at_size, at_place)
        )
        if place.dtype == tf.bool:
            geometry = Geometry(tf.pad(size, [[0, 0], [2, 0]]), size, place)
        else:
            geometry = Geometry(place, size, tf.constant(False))
        starts, ends = tf.split(tf.cast(boxes.values, tf.float64), 2, axis=1)
        moved, is_kept, share = geometry.applied(
            tf.concat([starts, ends if self.has_corners else starts + ends], 1)
        )
        share *= inputs[0].solid().values if self.has_shares else 1
        is_kept &= share >= self.min_visible * (1 - _ROUNDING)
        if not self.has_corners:
            moved = tf.concat([moved[:, :2], moved[:, 2:] - moved[:, :2]], 1)
        lists[first] = replace(boxes, values=tf.cast(moved, boxes.values.dtype))
        kept, splits = (
            positions_of(is_kept),
            tf.gather(splits_of(tf.cast(is_kept, tf.int64)), boxes.splits[0]),
        )
        made = {0: Column(share, boxes.splits)} | {n + 1 - first: each for n, each in lists.items()}
        return {
            position: replace(each.inner(1).take(kept).nested(splits), present=each.present)
            for position, each in made.items()
            if position in context.outputs
        }
