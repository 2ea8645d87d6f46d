"""What crosses to the device: flat values and lengths, with integers in as few bytes as the batch needs.

tf.distribute makes an empty batch by zeroing every first axis and every scalar, so this form holds lengths
and not splits, and no vector of a fixed size.
"""

from collections.abc import Mapping
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, splits_of
from tfgraph.compiler.stages import Stage
from tfgraph.compiler.values import Value
from tfgraph.schema import ragged_depth
from tfgraph.seeds import Seeds

Compact: TypeAlias = Mapping[str, tf.Tensor]

_UNSIGNED = (tf.uint8, tf.uint16, tf.uint32)
_SEED_NAMES = [f"seed{number}" for number in range(4)]


def _narrow(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """int64 values as their least one, and 1, 2, 4 or 8 bytes for each one's distance from it."""
    flat = tf.reshape(values, [-1])
    least = tf.reduce_min(flat)
    # A span too wide for int64 wraps below 0. So do the distances, and adding `least` wraps them back.
    span = tf.reduce_max(flat) - least
    choice = tf.reduce_sum(tf.cast((span < 0) | (span > [int(each.max) for each in _UNSIGNED]), tf.int32))
    branches = [
        lambda dtype=dtype: tf.reshape(tf.bitcast(tf.cast(flat - least, dtype), tf.uint8), [-1, dtype.size])
        for dtype in (*_UNSIGNED, tf.int64)
    ]
    return tf.switch_case(choice, branches), least


def _widen(data: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
    whole = tf.pad(data, [[0, 0], [0, 8 - tf.shape(data)[1]]])
    return tf.bitcast(tf.reshape(whole, [-1, 8]), tf.int64) + least


def _is_known(value: Value) -> bool:
    return value.per_batch and None not in value.feature.shape


def compact(device: Stage, sealed: Batch, seeds: Seeds | None) -> Compact:
    """All that the stage `device` needs."""
    sent = {"rows": sealed.rows}
    if device.is_random:
        sent.update(zip(_SEED_NAMES, tf.unstack(tf.concat(seeds, 0), 4), strict=True))
    for value in device.needs:
        if _is_known(value):
            continue
        column = sealed.columns[value.id].solid()
        if column.splits and column.values.dtype == tf.int64 and all(column.item_shape):
            sent[f"bytes{value.id}"], sent[f"least{value.id}"] = _narrow(column.values)
        else:
            sent[f"values{value.id}"] = column.values
        for axis in range(len(column.splits)):
            sent[f"lengths{value.id}_{axis}"] = tf.cast(column.lengths(axis), tf.uint32)
        if column.present is not None:
            sent[f"present{value.id}"] = column.present
    return sent


def expand(device: Stage, sent: Compact) -> tuple[Batch, Seeds | None]:
    """The opposite of `compact`."""
    columns = {value.id: _expanded(value, sent) for value in device.needs}
    parts = [sent.get(name) for name in _SEED_NAMES]
    seeds = Seeds(tf.stack(parts[:2]), tf.stack(parts[2:])) if device.is_random else None
    return Batch(sent["rows"], columns), seeds


def _expanded(value: Value, sent: Compact) -> Column:
    shape = value.feature.shape
    if _is_known(value):
        return Column.of_widths(shape)
    splits: list[tf.Tensor] = []
    while (name := f"lengths{value.id}_{len(splits)}") in sent:
        splits.append(splits_of(tf.cast(sent[name], tf.int64)))
    values = sent.get(f"values{value.id}")
    if values is None:
        values = _widen(sent[f"bytes{value.id}"], sent[f"least{value.id}"])
        values = tf.reshape(values, [-1, *shape[max(ragged_depth(shape), 1) :]])
    return Column(values, tuple(splits), sent.get(f"present{value.id}"))
