"""A batch as the flat arrays that a cache stores, and back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, even_splits, splits_of
from tfgraph.columns.deferred import AnyColumn, Deferred, byte_lengths, joined
from tfgraph.native import ops
from tfgraph.schema import Feature
from tfgraph.sources.tfrecord.locations import OFFSET


def to_arrays(batch: Batch) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """Each with its rows' bounds. For a column: its lengths on each axis, its values, and where it is present.

    Strings take two arrays: their lengths, and their bytes as one string.
    """
    arrays = []
    for key in sorted(batch.columns):
        column = batch.columns[key].solid()
        arrays += [(column.lengths(axis), column.bounds(axis)) for axis in range(len(column.splits))]
        values, bounds = tf.reshape(column.values, [-1]), column.bounds() * math.prod(column.item_shape)
        if values.dtype == tf.string:
            sizes = byte_lengths(values)
            arrays += [(sizes, bounds), (tf.strings.reduce_join(values), tf.gather(splits_of(sizes), bounds))]
        else:
            arrays.append((values, bounds))
        if column.present is not None:
            arrays.append(
                (
                    tf.reshape(column.present, [-1]),
                    even_splits(batch.rows, math.prod(column.present.shape[1:])),
                )
            )
    return arrays


def fixed_widths(spec: Batch) -> list[int] | None:
    """How many values a row has in each array, unless a list or a string makes that vary."""
    columns = [spec.columns[key].solid() for key in sorted(spec.columns)]
    if any(each.splits or each.values.dtype == tf.string for each in columns):
        return None
    return [
        math.prod(each.shape[1:])
        for column in columns
        for each in tf.nest.flatten(column)
        if each is not None
    ]


def first_arrays(spec: Batch) -> dict[int, int]:
    """By the key of each column, the position of its first array."""
    found, position = {}, 0
    for key in sorted(spec.columns):
        column = spec.columns[key].solid()
        found[key] = position
        position += len(column.splits) + 1 + (column.values.dtype == tf.string) + (column.present is not None)
    return found


class Unpacked(NamedTuple):
    """An array of several rows, already joined."""

    values: tf.Tensor

    def numbers(self, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(self.values, dtype)

    def strings(self, sizes: tf.Tensor) -> tf.Tensor:
        zeros = tf.zeros_like(sizes)
        return ops.strings(
            ops.Records(self.values, tf.stack([zeros, tf.cumsum(sizes, exclusive=True), sizes, zeros], 1))
        )

    def as_lists(self, like: Column) -> Deferred | None:
        return None


class Strings(NamedTuple):
    """An array as a string for each row."""

    data: tf.Tensor
    dtype: tf.DType

    def numbers(self, dtype: tf.DType) -> tf.Tensor:
        return tf.cast(joined(self.data, self.dtype), dtype)

    def strings(self, sizes: tf.Tensor) -> tf.Tensor:
        return _cut(tf.strings.reduce_join(self.data), tf.cumsum(sizes, exclusive=True), sizes)

    def as_lists(self, like: Column) -> Deferred | None:
        """For stock ops, a plain list is cheapest to pad as it is."""
        if len(like.splits) != 1 or not all(like.item_shape):
            return None
        return Deferred(Column(self.data), raw=Feature(self.dtype, like.item_shape), wide=like.values.dtype)


def _cut(data: tf.Tensor, starts: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.strings.substr(data, starts, sizes), [None])


def unpacked(rows: ops.Records, stored: Sequence[tf.DType], wide: Sequence[tf.DType]) -> list[Unpacked]:
    dtypes = [tf.int64 if used == tf.int64 else own for own, used in zip(stored, wide, strict=True)]
    return list(map(Unpacked, ops.unpack(rows, stored, dtypes)))


def as_strings(data: tf.Tensor, locations: tf.Tensor, stored: Sequence[tf.DType]) -> list[Strings]:
    """Of the rows that lie at `locations` in the string `data`."""
    if not stored:
        return []
    offsets, header_bytes = locations[:, OFFSET], 4 * len(stored)
    sizes = joined(_cut(data, offsets, tf.zeros_like(offsets) + header_bytes), tf.int32)
    sizes = tf.cast(tf.transpose(tf.reshape(sizes, [-1, len(stored)])), tf.int64)
    starts = tf.cumsum(sizes, exclusive=True) + (offsets + header_bytes)
    parts = zip(tf.unstack(starts, len(stored)), tf.unstack(sizes, len(stored)), stored, strict=True)
    return [Strings(_cut(data, start, size), dtype) for start, size, dtype in parts]


def from_arrays(spec: Batch, rows: tf.Tensor, arrays: Sequence[Unpacked | Strings]) -> Batch:
    rest = iter(arrays)
    columns = {key: _column(spec.columns[key].solid(), rows, rest) for key in sorted(spec.columns)}
    return Batch(rows, columns, spec.bundles)


def _column(like: Column, rows: tf.Tensor, rest: Iterator[Unpacked | Strings]) -> AnyColumn:
    lengths = [next(rest) for _ in like.splits]
    stored, dtype = next(rest), like.values.dtype
    lists = None if dtype == tf.string else stored.as_lists(like)
    if lists is None:
        values = next(rest).strings(stored.numbers(tf.int64)) if dtype == tf.string else stored.numbers(dtype)
        splits = tuple(splits_of(each.numbers(tf.int64)) for each in lengths)
        if like.item_shape:
            values = tf.reshape(values, [splits[-1][-1] if splits else rows, *like.item_shape])
        made = Column(values, splits)
    else:
        made = lists.base
    if like.present is not None:
        made = replace(made, present=tf.reshape(next(rest).numbers(tf.bool), [rows, *like.present.shape[1:]]))
    return made if lists is None else replace(lists, base=made)
