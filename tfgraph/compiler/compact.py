"""What crosses to the device: flat values and lengths, with integers in as few bytes as the batch needs.

tf.distribute makes an empty batch by zeroing every first axis and every scalar, so this form holds lengths
and not splits, and no vector of a fixed size.
"""

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of, splits_of, with_zeros
from tfgraph.compiler.stages import Stage
from tfgraph.compiler.values import Value
from tfgraph.graph.kernels import disguised, undisguised
from tfgraph.schema import list_shape, ragged_depth
from tfgraph.seeds import Seeds

Compact: TypeAlias = Mapping[str, tf.Tensor]

_WIDTHS = (tf.uint8, tf.uint16, tf.uint32, tf.int64)
# Below this many values, one more shape to compile costs more than sending zeros.
_LEAST_SIZE = 1024
_SEED_NAMES = [f"seed{number}" for number in range(4)]


def _span(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The least of some int64 values, and the position in _WIDTHS of the type that holds the distances from it."""
    least = tf.reduce_min(values)
    # A span too wide for int64 wraps below 0. So do the distances, and adding `least` wraps them back.
    span = tf.reduce_max(values) - least
    return least, tf.reduce_sum(
        tf.cast((span < 0) | (span > [int(each.max) for each in _WIDTHS[:-1]]), tf.int32)
    )


def _narrow(distances: tf.Tensor, choice: tf.Tensor) -> tf.Tensor:
    """A row of 1, 2, 4 or 8 bytes for each."""
    branches = [
        lambda dtype=dtype: tf.reshape(tf.bitcast(tf.cast(distances, dtype), tf.uint8), [-1, dtype.size])
        for dtype in _WIDTHS
    ]
    return tf.switch_case(choice, branches)


def _widen(data: tf.Tensor, least: tf.Tensor) -> tf.Tensor:
    whole = tf.pad(data, [[0, 0], [0, 8 - tf.shape(data)[1]]])
    return tf.bitcast(tf.reshape(whole, [-1, 8]), tf.int64) + least


def _is_known(value: Value) -> bool:
    return value.per_batch and None not in value.feature.shape


def _is_narrowed(column: Column) -> bool:
    return bool(column.splits) and column.values.dtype in (tf.int32, tf.int64) and all(column.item_shape)


def _shared_size(tensors: Iterable[tf.Tensor]) -> tf.Tensor:
    """The least power of two that holds the rows of each."""
    most = tf.reduce_max([tf.constant(_LEAST_SIZE, tf.int64), *map(size_of, tensors)])
    powers = tf.constant([2**n for n in range(63)], tf.int64)
    return tf.reduce_min(tf.where(powers >= most, powers, tf.int64.max))


def _sizes_with_slack(
    device: Stage, sealed: Batch, columns: Mapping[Value, Column], sent: Compact
) -> dict[str, tf.Tensor]:
    """The rows for each tensor whose size would follow the records' lengths.

    XLA compiles once for each combination of shapes. So all the features share one size for their values and
    one for their inner lengths, but none sends more than its padded form would hold.
    """
    tasks = [task for task in device.tasks if not task.op.takes_slack]
    exact = {*device.results, *(value for task in tasks for value in task.inputs.values())}
    values, lengths = {}, []
    for task in device.tasks:
        if not task.op.takes_slack or any(each.late for each in task.inputs.values()):
            continue
        value, measure = task.inputs.values()
        if value not in exact and (column := columns[value]).splits:
            widths = sealed.columns[measure.id].solid().widths(measure.feature.shape)
            values[value] = column.rows * math.prod(tf.cast(width, tf.int64) for width in widths)
            is_packed = len(column.splits) > len(widths)
            first = 1 if is_packed else list_shape(value.feature.shape).index(None) + 1
            lengths += [f"lengths{value.id}_{axis}" for axis in range(first, len(column.splits))]
    items = _shared_size(columns[value].values for value in values)
    sizes = dict.fromkeys(lengths, _shared_size(sent[name] for name in lengths))
    for value, cells in values.items():
        column = columns[value]
        name, each = (
            (f"bytes{value.id}", math.prod(column.item_shape))
            if _is_narrowed(column)
            else (f"values{value.id}", 1)
        )
        sizes[name] = tf.minimum(items, cells) * each
    return sizes


def compact(device: Stage, sealed: Batch, seeds: Seeds | None, slack: bool = False) -> Compact:
    """All that the stage `device` needs. With `slack`, its tensors take only a few shapes."""
    sent = {"rows": sealed.rows}
    if device.is_random:
        sent.update(zip(_SEED_NAMES, tf.unstack(tf.concat(seeds, 0), 4), strict=True))
    columns = {value: sealed.columns[value.id].solid() for value in device.needs if not _is_known(value)}
    numbers = {
        value: tf.cast(tf.reshape(column.values, [-1]), tf.int64)
        for value, column in columns.items()
        if _is_narrowed(column)
    }
    spans = {value: _span(each) for value, each in numbers.items()}
    widest = tf.reduce_max([choice for _, choice in spans.values()]) if slack and spans else None
    for value, column in columns.items():
        if value in spans:
            least, choice = spans[value]
            sent[f"bytes{value.id}"] = _narrow(numbers[value] - least, choice if widest is None else widest)
            sent[f"least{value.id}"] = least
        else:
            sent[f"values{value.id}"] = disguised(column.values)
        for axis in range(len(column.splits)):
            sent[f"lengths{value.id}_{axis}"] = tf.cast(column.lengths(axis), tf.uint32)
        if column.present is not None:
            sent[f"present{value.id}"] = column.present
    for name, size in (_sizes_with_slack(device, sealed, columns, sent) if slack else {}).items():
        sent[name] = with_zeros(sent[name], size - size_of(sent[name]))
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
        values = tf.cast(values, value.feature.dtype)
    return Column(undisguised(values, value.feature.dtype), tuple(splits), sent.get(f"present{value.id}"))
