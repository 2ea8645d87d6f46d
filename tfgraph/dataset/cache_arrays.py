"""A batch as the flat arrays that a cache stores, and back."""

from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.deferred import AnyColumn, Deferred, byte_lengths, item_bytes
from tfgraph.dataset.cache_file import Array
from tfgraph.schema import Feature


def to_arrays(batch: Batch) -> list[tf.Tensor]:
    arrays = []
    for key in sorted(batch.columns):
        column = batch.columns[key].solid()
        arrays += [column.lengths(axis) for axis in range(len(column.splits))]
        values = tf.reshape(column.values, [-1])
        arrays += (
            [byte_lengths(values), tf.strings.reduce_join(values)] if values.dtype == tf.string else [values]
        )
        arrays += [] if column.present is None else [tf.reshape(column.present, [-1])]
    return arrays


def from_arrays(spec: Batch, rows: tf.Tensor, arrays: list[Array]) -> Batch:
    columns: dict[int, AnyColumn] = {}
    rest = iter(arrays)
    for key in sorted(spec.columns):
        column = spec.columns[key].solid()
        lengths = [next(rest).numbers(tf.int64) for _ in column.splits]
        stored, dtype = next(rest), column.values.dtype
        # A plain list stays one narrow string for each record, which is the cheapest form to shuffle and pad.
        deferred = len(lengths) == 1 and dtype != tf.string and all(column.item_shape)
        if deferred:
            item = Feature(stored.dtype, column.item_shape)
            made = Column(_cut_up(stored.data, lengths[0] * item_bytes(item)))
        else:
            values = (
                _cut_up(next(rest).data, stored.numbers(tf.int64))
                if dtype == tf.string
                else stored.numbers(dtype)
            )
            splits = tuple(map(splits_of, lengths))
            made = Column(
                tf.reshape(values, [splits[-1][-1] if splits else rows, *column.item_shape]), splits
            )
        if column.present is not None:
            present = tf.reshape(next(rest).numbers(tf.bool), [rows, *column.present.shape[1:]])
            made = replace(made, present=present)
        columns[key] = Deferred(made, raw=item, wide=dtype) if deferred else made
    return Batch(rows, columns, spec.bundles)


def _cut_up(data: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.strings.substr(data, tf.cumsum(sizes, exclusive=True), sizes), [None])
