"""The dense tensors of a request to columns."""

from collections.abc import Mapping
from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, positions_of, splits_of
from tfgraph.columns.shapes import fold
from tfgraph.compiler.values import LENGTH, MASK
from tfgraph.errors import quote
from tfgraph.schema import Feature, ragged_depth


def request_specs(features: Mapping[str, Feature]) -> dict[tuple[str, str], tf.TensorSpec]:
    """The dense inputs of a request, by key and suffix."""
    specs = {}
    for key, feature in features.items():
        specs[key, ""] = tf.TensorSpec([None, *feature.shape], feature.dtype)
        if feature.shape.count(None) == 1:
            specs[key, LENGTH] = tf.TensorSpec([None], tf.int32)
        elif feature.optional or None in feature.shape:
            specs[key, MASK] = tf.TensorSpec([None, *feature.shape[: ragged_depth(feature.shape)]], tf.bool)
    return specs


def from_request(
    features: Mapping[str, Feature], request: Mapping[tuple[str, str], tf.Tensor]
) -> dict[str, Column]:
    columns = {}
    for key, feature in features.items():
        data = request[key, ""]
        if (key, LENGTH) in request:
            column = _unpad(data, _mask_of(data, request[key, LENGTH], feature, key), feature, key)
        elif None in feature.shape:
            column = _unpad(data, request[key, MASK], feature, key)
        elif feature.optional:
            column = Column(data, (), request[key, MASK]).where_present(lambda each: each, feature.shape)
        else:
            column = Column(data)
        if feature.optional and column.present is None:
            column = replace(column, present=column.has_values())
        columns[key] = column
    return columns


def _mask_of(data: tf.Tensor, lengths: tf.Tensor, feature: Feature, key: str) -> tf.Tensor:
    depth = ragged_depth(feature.shape)
    sizes = tf.shape(data)[: depth + 1]
    ok = (lengths >= 0) & (lengths <= sizes[-1])
    lengths = checked(
        lengths,
        tf.reduce_all(ok) & tf.equal(tf.size(lengths), sizes[0]),
        f"{quote(key + LENGTH)} holds ",
        tf.size(lengths),
        " lengths, such as ",
        first_bad(lengths, ok),
        f", but {quote(key)} has the shape ",
        sizes,
        ". Give one length for each row, from 0 to the width.",
    )
    mask = tf.range(sizes[-1]) < tf.reshape(lengths, [-1] + [1] * depth)
    return mask if depth == 1 else tf.broadcast_to(mask, sizes)


def _unpad(data: tf.Tensor, mask: tf.Tensor, feature: Feature, key: str) -> Column:
    """A list on an outer axis ends at its last item that holds a value."""
    depth = ragged_depth(feature.shape)
    sizes = tf.shape(data)[: depth + 1]
    message = f"{quote(key + MASK)} has the shape ", tf.shape(mask), f", but {quote(key)} has ", sizes
    if feature.shape.count(None) > 1:
        mask = checked(mask, tf.equal(tf.shape(mask), sizes), *message, ". Give both the same.")
    mask = tf.ensure_shape(mask, [None] * (depth + 1))
    exists, splits = tf.ones(sizes[:1], tf.bool), []
    for axis in range(1, depth + 1):
        if axis == depth:
            items = mask
        elif feature.shape[axis - 1] is not None:
            items = tf.broadcast_to(exists[..., None], sizes[: axis + 1])
        else:
            filled = tf.cast(tf.reduce_any(mask, axis=list(range(axis + 1, depth + 1))), tf.int32)
            items = tf.cumsum(filled, axis=axis, reverse=True) > 0
        lengths = tf.reshape(tf.math.count_nonzero(items, axis=axis), [-1])
        if axis > 1:
            lengths = tf.gather(lengths, positions_of(tf.reshape(exists, [-1])))
        exists = items
        splits.append(splits_of(lengths))
    return fold(Column(tf.gather_nd(data, tf.where(mask)), tuple(splits)), feature.shape)
