"""What crosses to the device: flat values and lengths, with integers in as few bytes as the batch needs.

tf.distribute makes an empty batch by zeroing every first axis and every scalar, so this form holds lengths
and not splits, and no vector of a fixed size.
"""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfgraph.lower.batch import Batch
from tfgraph.lower.column import Column, size_of, splits_of
from tfgraph.lower.stages import Sealed, lay_out
from tfgraph.lower.widths import static_widths
from tfgraph.plan.nodes import Value
from tfgraph.plan.program import Program, is_sealed, padded_inputs, uses_seed
from tfgraph.schema import ragged_depth

_UNSIGNED = (tf.uint8, tf.uint16, tf.uint32)


def narrow(values: Any) -> tuple[Any, Any]:
    """int64 values as their least one, and 1, 2, 4 or 8 bytes for each one's distance from it."""
    flat = tf.reshape(values, [-1])
    least = tf.reduce_min(flat)
    # A span too wide for int64 wraps below 0. So do the distances, and adding `least` wraps them back.
    span = tf.reduce_max(flat) - least
    choice = tf.reduce_sum(tf.cast((span < 0) | (span > [int(each.max) for each in _UNSIGNED]), tf.int32))

    def as_bytes(dtype: tf.DType) -> Any:
        return lambda: tf.reshape(tf.bitcast(tf.cast(flat - least, dtype), tf.uint8), [-1, dtype.size])

    return tf.switch_case(choice, [as_bytes(each) for each in (*_UNSIGNED, tf.int64)]), least


def widen(data: Any, least: Any) -> Any:
    whole = tf.pad(data, [[0, 0], [0, 8 - tf.shape(data)[1]]])
    return tf.bitcast(tf.reshape(whole, [-1, 8]), tf.int64) + least


def _sent(program: Program) -> list[Value]:
    """The values that the device half starts from. Strings are padded before it."""
    values = [port.value for port in program.outputs.values() if not port.value.late]
    for task in program.device:
        count = len(task.node.outputs) // max(len(task.node.inputs), 1)
        for position, value in task.inputs.items():
            if not is_sealed(task):
                values += [] if value.late else [value]
                continue
            made = [each for place, each in task.outputs.items() if place // count == position]
            values += made if value.feature.dtype == tf.string or not made else [value]
    return list(dict.fromkeys(values))


def compact(program: Program, sealed: Sealed) -> dict[str, Any]:
    columns = dict(sealed.batch.columns)
    sent = {"rows": sealed.batch.rows}
    if uses_seed(program.device):
        sent["seed0"], sent["seed1"] = tf.unstack(sealed.seed, 2)
    for task in filter(is_sealed, program.device):
        for position, value in task.inputs.items():
            widths = sealed.widths.get((task.node.step, position), [])
            if value.feature.dtype == tf.string:
                columns.update(lay_out(task, position, columns, widths, for_gpu=False))
            for axis, width in enumerate(widths):
                if not isinstance(width, int):
                    # As a shape, which the device half reads without waiting for the GPU.
                    sent[f"width{task.node.step}_{position}_{axis}"] = tf.zeros([width], tf.bool)
    for value in _sent(program):
        column = columns[value.id].solid()
        if column.splits and column.values.dtype == tf.int64 and all(column.item_shape):
            sent[f"bytes{value.id}"], sent[f"least{value.id}"] = narrow(column.values)
        else:
            sent[f"values{value.id}"] = column.values
        for axis in range(len(column.splits)):
            sent[f"lengths{value.id}_{axis}"] = tf.cast(column.lengths(axis), tf.uint32)
        if column.present is not None:
            sent[f"present{value.id}"] = column.present
    return sent


def expand(program: Program, sent: Mapping[str, Any]) -> Sealed:
    columns = {}
    for value in _sent(program):
        splits: list[Any] = []
        while (name := f"lengths{value.id}_{len(splits)}") in sent:
            splits.append(splits_of(tf.cast(sent[name], tf.int64)))
        values = sent.get(f"values{value.id}")
        if values is None:
            shape = value.feature.shape
            values = widen(sent[f"bytes{value.id}"], sent[f"least{value.id}"])
            values = tf.reshape(values, [-1, *shape[max(ragged_depth(shape), 1) :]])
        columns[value.id] = Column(values, tuple(splits), sent.get(f"present{value.id}"))
    widths = {
        (task.node.step, position): [
            size_of(sent[f"width{task.node.step}_{position}_{axis}"]) if width is None else width
            for axis, width in enumerate(static_widths(task, position))
        ]
        for task, position in padded_inputs(program.device)
    }
    seed = tf.stack([sent["seed0"], sent["seed1"]]) if "seed0" in sent else None
    return Sealed(Batch(sent["rows"], columns), widths, seed)
