"""Slice and Truncate."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.lower.checks import bad_size, checked
from tfgraph.lower.column import Column, lengths_of, splits_of
from tfgraph.lower.deferred import AnyColumn, Deferred
from tfgraph.lower.shapes import fold
from tfgraph.plan import nodes
from tfgraph.schema import Shape


def cut(column: Column, op: nodes.Cut, shape: Shape, key: str) -> Column:
    """`shape` is that of the result."""

    def each_axis(column: Column) -> Column:
        for axis, (start, stop) in enumerate(op.bounds):
            if axis >= len(column.splits):
                leading = [slice(None)] * (axis - len(column.splits) + 1)
                column = replace(column, values=column.values[(*leading, slice(start, stop))])
            elif start or stop is not None:
                lengths = column.lengths(axis)
                if not op.clamp:
                    lengths = _long_enough(lengths, stop or start, axis, key)
                stops = lengths if stop is None else tf.minimum(lengths, stop)
                column = column.keep_ranges(axis, tf.minimum(lengths, start)[:, None], stops[:, None])
        return fold(column, shape)

    return column.where_present(each_axis, shape)


def _long_enough(lengths: Any, needed: int, axis: int, key: str) -> Any:
    ok = lengths >= needed
    return checked(
        lengths,
        ok,
        f"The slice reaches {needed}, out of range on axis {axis} of {quote(key)}, whose size in a record is ",
        bad_size(lengths, ok),
        ". Lower the bound, or pass clamp=True.",
    )


def shorten(column: AnyColumn, op: nodes.Shorten) -> tuple[AnyColumn, Any]:
    """The cut column, and for each record whether it was cut."""
    if not (op.axis or op.left or op.keep):
        if isinstance(column, Deferred):
            limit = op.length if column.limit is None else min(column.limit, op.length)
            return replace(column, limit=limit), column.lengths() > op.length
        if len(column.splits) == 1:
            return Deferred(column, op.length), column.lengths() > op.length
    column = column.solid()
    head = op.keep if op.left else op.length - op.keep
    if op.axis >= len(column.splits):
        return _shorten_dense(column, op, head)
    lengths = column.lengths(op.axis)
    heads = tf.minimum(lengths, head)
    tails = tf.maximum(heads, lengths - (op.length - head))
    result = column.keep_ranges(op.axis, tf.stack([heads * 0, tails], 1), tf.stack([heads, lengths], 1))
    cuts = splits_of(tf.cast(lengths > op.length, tf.int64))
    return result, lengths_of(tf.gather(cuts, column.bounds(op.axis))) > 0


def _shorten_dense(column: Column, op: nodes.Shorten, head: int) -> tuple[Column, Any]:
    axis = op.axis - len(column.splits) + 1
    size = column.values.shape[axis]
    if size <= op.length:
        return column, tf.zeros([column.rows], tf.bool)
    kept = tf.constant([*range(head), *range(size - op.length + head, size)], tf.int64)
    return replace(column, values=tf.gather(column.values, kept, axis=axis)), column.has_values()
