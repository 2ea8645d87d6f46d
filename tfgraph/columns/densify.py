"""Lists to a padded tensor, in a form for each kind of kernel."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn, Deferred, from_bytes, item_bytes
from tfgraph.native import ops
from tfgraph.tensors import Size

# Up to this width, a mask is gathered from a constant triangle, which beats comparing.
_TRIANGLE_WIDTH = 512

# The GPU cannot gather some integers, and keeps int32 on the host. These wider types hold them exactly.
_CARRIERS = dict.fromkeys((tf.int8, tf.uint8, tf.int16, tf.uint16), tf.float32) | dict.fromkeys(
    (tf.int32, tf.uint32), tf.int64
)


def _native_lists(column: AnyColumn) -> tuple[ops.Lists, tf.TensorShape]:
    """With the shape of an item. The op cuts and decodes as it copies."""
    if isinstance(column, Deferred) and column.raw is not None and column.wide is None:
        return ops.Lists(column.base.values, tf.zeros([0], tf.int64), column.limit), tf.TensorShape(
            column.raw.shape
        )
    lists = innermost_lists(column)
    return lists, lists.values.shape[1:]


def innermost_lists(column: AnyColumn) -> ops.Lists:
    if isinstance(column, Deferred) and column.raw is None:
        return ops.Lists(column.base.values, column.base.splits[0], column.limit)
    solid = column.solid()
    return ops.Lists(solid.values, solid.splits[-1])


class Kernels(Enum):
    CPU = "stock ops"
    NATIVE = "stock ops, and tfgraph's own"
    GPU = "stock ops that have GPU kernels"


def padded(
    column: AnyColumn,
    widths: Sequence[Size],
    fill: np.ndarray,
    kernels: Kernels,
    left: bool = False,
    snug: bool = False,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The padded data and its mask. `snug` says that the first width is no more than the longest list."""
    if fill.dtype != object:
        if kernels is Kernels.GPU:
            return _on_gpu(column.solid(), widths, fill, left)
        if kernels is Kernels.NATIVE and len(widths) == 1:
            lists, item_shape = _native_lists(column)
            if all(item_shape):
                return ops.pad(lists, widths[0], np.broadcast_to(fill, item_shape), left)
    return _on_cpu(column, widths, fill, left, snug)


def _on_cpu(
    column: AnyColumn, widths: Sequence[Size], fill: np.ndarray, left: bool, snug: bool = False
) -> tuple[tf.Tensor, tf.Tensor]:
    if isinstance(column, Deferred):
        width = widths[0]
        fits = snug or column.limit is None or (isinstance(width, int) and width <= column.limit)
        if fits and not left:
            column = replace(column, limit=width) if isinstance(width, int) else column
            if column.raw is None:
                return _to_tensor(column.base, widths, fill), _mask(column.lengths(), width)
            if not any(fill.tobytes()):
                return _decode_padded(column, width), _mask(column.lengths(), width)
    column = column.solid()
    if left:
        # Right padding of the mirror image.
        axes = list(range(len(widths) + 1))
        mirror = Column(column.values[::-1], tuple(splits[-1] - splits[::-1] for splits in column.splits))
        data, mask = _on_cpu(mirror, widths, fill, False)
        return tf.reverse(data, axes), tf.reverse(mask, axes)
    lengths = column.lengths(len(widths) - 1)
    if len(widths) > 1:
        lengths = _to_tensor(Column(lengths, column.splits[:-1]), widths[:-1], np.zeros((), np.int64))
    # An overlong record must fail its assert, and not the mask's gather, which may run first.
    return _to_tensor(column, widths, fill), _mask(
        tf.minimum(lengths, tf.cast(widths[-1], tf.int64)), widths[-1]
    )


def _to_tensor(column: Column, widths: Sequence[Size], fill: np.ndarray) -> tf.Tensor:
    return tf.raw_ops.RaggedTensorToTensor(
        shape=tf.convert_to_tensor([-1, *widths, *column.item_shape], tf.int32),
        values=column.values,
        default_value=tf.constant(fill, column.values.dtype),
        row_partition_tensors=list(column.splits),
        row_partition_types=["ROW_SPLITS"] * len(column.splits),
    )


def _decode_padded(column: Deferred, width: Size) -> tf.Tensor:
    assert column.raw is not None
    strings = column.base.values
    # The op refuses a length of 0.
    room = (width or 1) if isinstance(width, int) else tf.maximum(width, 1)
    data = from_bytes(
        strings, column.raw.dtype, tf.cast(tf.cast(room, tf.int64) * item_bytes(column.raw), tf.int32)
    )
    data = tf.reshape(data, [tf.size(strings), room, *column.raw.shape])
    return tf.cast(data if room is width else data[:, :width], column.wide or column.raw.dtype)


def _mask(lengths: tf.Tensor, width: Size) -> tf.Tensor:
    if isinstance(width, int) and width <= _TRIANGLE_WIDTH:
        # TensorFlow makes a bool constant item by item, in Python. The cast is folded away.
        return tf.gather(tf.cast(tf.constant(np.tri(width + 1, width, -1, np.uint8)), tf.bool), lengths)
    return tf.range(tf.cast(width, tf.int32)) < tf.cast(lengths, tf.int32)[..., None]


def cell_indexes(
    splits: Sequence[tf.Tensor], widths: Sequence[Size], left: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """For each cell of the padded grid: the index of its value (one past the last for padding), and the mask."""
    index = mask = None
    for each, width in zip(splits, widths, strict=True):
        if index is None:
            starts, stops = each[:-1], each[1:]
        else:
            # The repeated end makes an empty list for the cells that are padding already.
            starts, stops = tf.gather(each, index), tf.gather(tf.concat([each[1:], each[-1:]], 0), index)
        starts, stops = starts[..., None], stops[..., None]
        places = (
            tf.range(width, dtype=tf.int64) if isinstance(width, int) else tf.cast(tf.range(width), tf.int64)
        )
        index = places + (stops - tf.cast(width, tf.int64) if left else starts)
        mask = index >= starts if left else index < stops
        index = tf.where(mask, index, each[-1])
    return index, mask


def _on_gpu(
    column: Column, widths: Sequence[Size], fill: np.ndarray, left: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    index, mask = cell_indexes(column.splits, widths, left)
    # The fill stands first in the table, since values that belong to no row may follow the last.
    index, dtype = tf.where(mask, index + 1, tf.zeros([], tf.int64)), column.values.dtype
    spare = np.broadcast_to(fill, [1, *column.item_shape])
    if dtype == tf.uint64:
        table = tf.concat(
            [tf.bitcast(tf.constant(spare, dtype), tf.int64), tf.bitcast(column.values, tf.int64)], 0
        )
        return tf.bitcast(tf.gather(table, index), dtype), mask
    carrier = _CARRIERS.get(dtype, dtype)
    table = tf.concat([tf.constant(spare.astype(carrier.as_numpy_dtype)), tf.cast(column.values, carrier)], 0)
    return tf.cast(tf.gather(table, index), dtype), mask
