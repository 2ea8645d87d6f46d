"""Computes and checks the widths of a Pad, before any memory is set aside for them."""

import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.limits import Limits
from tfgraph.lower.checks import checked, largest
from tfgraph.lower.deferred import AnyColumn, Deferred
from tfgraph.plan import nodes
from tfgraph.plan.padding import ALWAYS_WIDE_ENOUGH, Buckets, FixedLength
from tfgraph.plan.program import Task
from tfgraph.plan.rules.padding import variable_shape
from tfgraph.schema import Shape, ragged_depth


def list_shape(task: Task, position: int) -> Shape:
    return variable_shape(task.node.inputs[position].feature.shape)


def static_widths(task: Task, position: int) -> list[Any]:
    """An input's width on each axis through its last variable one; None where the batch decides."""
    data = task.node.outputs[position * len(task.node.outputs) // len(task.node.inputs)]
    return list(data.feature.shape[: ragged_depth(list_shape(task, position))])


def plan_widths(
    task: Task, lists: Mapping[int, AnyColumn], rows: Any, limits: Limits, most_rows: int | None = None
) -> dict[int, list[Any]]:
    """For each input, its widths: ints where they are static, else int64 scalars."""
    assert isinstance(task.op, nodes.Densify)
    widths = {position: static_widths(task, position) for position in lists}
    variable = {
        position: [axis for axis, size in enumerate(list_shape(task, position)) if size is None]
        for position in lists
    }
    for nth, plan in enumerate(task.op.widths):
        axes = {position: found[nth] for position, found in variable.items() if nth < len(found)}
        longest = {position: largest(lists[position].lengths(axis)) for position, axis in axes.items()}
        if any(plan.static[position] is None for position in axes):
            given = [tf.cast(longest.get(position, 0), tf.int32) for position in range(len(task.node.inputs))]
            computed = plan.compute(given)
        for position, axis in axes.items():
            width, column = plan.static[position], lists[position]
            if width is None:
                width = tf.cast(computed[position], tf.int64)
            if not _surely_fits(plan, column, width):
                width = _fits(width, longest[position], task.inputs[position].key, axis)
            widths[position][axis] = width
    for position, found in widths.items():
        _check_size(task, position, found, rows, limits, most_rows)
    return widths


def _surely_fits(plan: nodes.Widths, column: AnyColumn, width: Any) -> bool:
    kind = type(plan.strategy)
    if kind in ALWAYS_WIDE_ENOUGH or (kind is FixedLength and not isinstance(width, int)):
        return True
    most = plan.strategy.boundaries[-1] if isinstance(plan.strategy, Buckets) and kind is Buckets else width
    return (
        isinstance(column, Deferred)
        and column.limit is not None
        and isinstance(most, int)
        and column.limit <= most
    )


def _fits(width: Any, longest: Any, key: str, axis: int) -> Any:
    bound = tf.convert_to_tensor(width, tf.int64)
    where = f" on axis {axis}" if axis else ""
    result = checked(
        bound,
        longest <= bound,
        f"{quote(key)} has a record of length ",
        longest,
        f"{where}, longer than the padded width ",
        bound,
        ". Add a Truncate before the Pad, or pad to a larger width.",
    )
    return width if isinstance(width, int) else result


def _check_size(
    task: Task, position: int, widths: list[Any], rows: Any, limits: Limits, most_rows: int | None
) -> None:
    sizes: list[Any] = [*widths, *list_shape(task, position)[len(widths) :]]
    start, end = (
        f"A padded batch of {quote(task.inputs[position].key)} would hold ",
        limits.exceeded("batch_elements"),
    )
    end = f" elements, {end} Otherwise, add a Truncate or use smaller batches."
    dynamic = [axis for axis, size in enumerate(widths) if not isinstance(size, int)]
    if most_rows is not None and not dynamic:
        if (elements := most_rows * math.prod(sizes)) > limits.batch_elements:
            raise SchemaError(f"{start}{elements}{end}")
        return
    # In floats, since the product of forged sizes can overflow.
    elements = tf.cast(rows, tf.float64) * math.prod(size for size in sizes if isinstance(size, int))
    for axis in dynamic:
        elements *= tf.cast(widths[axis], tf.float64)
    guarded = widths[dynamic[0]] if dynamic else rows
    guarded = checked(guarded, elements <= limits.batch_elements, start, tf.cast(elements, tf.int64), end)
    if dynamic:
        widths[dynamic[0]] = guarded
