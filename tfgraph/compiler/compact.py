"""What crosses to the device: flat values and lengths, with integers in as few bytes as the batch needs.

tf.distribute makes an empty batch by zeroing every first axis and every scalar, so this form holds lengths
and not splits, and no vector of a fixed size.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.batch import Batch
from tfgraph.columns.column import Column, size_of, splits_of, with_zeros
from tfgraph.columns.deferred import AnyColumn, Deferred
from tfgraph.columns.densify import Kernels, innermost_lists
from tfgraph.compiler.stages import Stage
from tfgraph.compiler.values import Value
from tfgraph.graph.kernels import disguised, undisguised
from tfgraph.native import ops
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


def _narrowed(
    columns: Sequence[Column], sizes: Sequence[tf.Tensor | None], shares_width: bool
) -> list[tuple[tf.Tensor, tf.Tensor]]:
    """For each, its bytes and its least value. The bytes are filled up to its size, if it has one."""
    numbers = [tf.cast(tf.reshape(column.values, [-1]), tf.int64) for column in columns]
    spans = list(map(_span, numbers))
    widest = tf.reduce_max([choice for _, choice in spans]) if shares_width else None
    return [
        (_filled(_narrow(each - least, choice if widest is None else widest), size), least)
        for each, (least, choice), size in zip(numbers, spans, sizes, strict=True)
    ]


def _natively_narrowed(
    columns: Sequence[AnyColumn], sizes: Sequence[tf.Tensor | None], shares_width: bool
) -> list[tuple[tf.Tensor, tf.Tensor]]:
    lists = [each._replace(values=tf.cast(each.values, tf.int64)) for each in map(innermost_lists, columns)]
    return ops.narrow(lists, [0 if size is None else size for size in sizes], shares_width)


def _filled(tensor: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
    return tensor if rows is None else with_zeros(tensor, rows - size_of(tensor))


def _shared_size(sizes: Iterable[tf.Tensor]) -> tf.Tensor:
    """The least power of two that holds each."""
    powers = tf.constant([2**n for n in range(63) if 2**n >= _LEAST_SIZE], tf.int64)
    return tf.reduce_min(tf.where(powers >= tf.reduce_max(list(sizes)), powers, tf.int64.max))


def _sizes_with_slack(
    device: Stage, measured: Batch, columns: Mapping[Value, Column], lengths: Mapping[Value, list[tf.Tensor]]
) -> dict[str, tf.Tensor]:
    """The rows for each tensor whose size would follow the records' lengths.

    XLA compiles once for each combination of shapes. So all the features share one size for their values and
    one for their inner lengths, but none sends more than its padded form would hold.
    """
    tasks = [task for task in device.tasks if not task.op.takes_slack]
    exact = {*device.results, *(value for task in tasks for value in task.inputs.values())}
    cells: dict[Value, tf.Tensor] = {}
    inner: dict[str, tf.Tensor] = {}
    for task in device.tasks:
        if not task.op.takes_slack or any(each.late for each in task.inputs.values()):
            continue
        value, measure = task.inputs.values()
        if value not in exact and (own := lengths[value]):
            widths = measured.columns[measure.id].solid().widths(measure.feature.shape)
            cells[value] = measured.rows * math.prod(
                width if isinstance(width, int) else tf.cast(width, tf.int64) for width in widths
            )
            is_packed = len(own) > len(widths)
            first = 1 if is_packed else list_shape(value.feature.shape).index(None) + 1
            inner |= {f"lengths{value.id}_{axis}": size_of(own[axis]) for axis in range(first, len(own))}
    sizes = dict.fromkeys(inner, _shared_size(inner.values())) if inner else {}
    items = _shared_size(tf.reduce_sum(lengths[value][-1]) for value in cells) if cells else None
    for value, most in cells.items():
        column, size = columns[value], tf.minimum(items, most)
        if _is_narrowed(column):
            sizes[f"bytes{value.id}"] = size * math.prod(column.item_shape) if column.item_shape else size
        else:
            sizes[f"values{value.id}"] = size
    return sizes


def compact(
    device: Stage, measured: Batch, seeds: Seeds | None, slack: bool = False, kernels: Kernels = Kernels.CPU
) -> Compact:
    """All that the stage `device` needs. With `slack`, its tensors take only a few shapes."""
    sent = {"rows": measured.rows}
    if device.is_random:
        sent.update(zip(_SEED_NAMES, tf.unstack(tf.concat(seeds, 0), 4), strict=True))
    given = {value: measured.columns[value.id] for value in device.needs if not _is_known(value)}
    # Where the native op makes a deferred cut, only the types of these are used, and their ops never run.
    columns = {
        value: each.solid(kernels is Kernels.NATIVE) if isinstance(each, Deferred) else each.solid()
        for value, each in given.items()
    }
    lengths = {
        value: list(map(given[value].lengths, range(len(each.splits)))) for value, each in columns.items()
    }
    sizes = _sizes_with_slack(device, measured, columns, lengths) if slack else {}
    if narrowed := [value for value, column in columns.items() if _is_narrowed(column)]:
        rows = [sizes.get(f"bytes{value.id}") for value in narrowed]
        if kernels is Kernels.NATIVE:
            found = _natively_narrowed([given[value] for value in narrowed], rows, slack)
        else:
            found = _narrowed([columns[value] for value in narrowed], rows, slack)
        for value, (data, least) in zip(narrowed, found, strict=True):
            sent[f"bytes{value.id}"], sent[f"least{value.id}"] = data, least
    for value, column in columns.items():
        parts = {
            f"lengths{value.id}_{axis}": tf.cast(each, tf.uint32) for axis, each in enumerate(lengths[value])
        }
        if not _is_narrowed(column):
            parts[f"values{value.id}"] = disguised(column.values)
        if column.present is not None:
            parts[f"present{value.id}"] = column.present
        sent |= {name: _filled(part, sizes.get(name)) for name, part in parts.items()}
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
