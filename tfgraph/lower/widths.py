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
    _check_sizes(task, widths, rows, limits, most_rows)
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


def _check_sizes(
    task: Task, widths: dict[int, list[Any]], rows: Any, limits: Limits, most_rows: int | None
) -> None:
    """Makes one dynamic width of each feature wait for its check. Static shapes share a single check."""
    end = f" elements, {limits.exceeded('batch_elements')} Otherwise, add a Truncate or use smaller batches."
    static = []
    for position, found in widths.items():
        sizes = [*found, *list_shape(task, position)[len(found) :]]
        known = math.prod(size for size in sizes if isinstance(size, int))
        start = f"A padded batch of {quote(task.inputs[position].key)} would hold "
        dynamic = [axis for axis, size in enumerate(found) if not isinstance(size, int)]
        if not dynamic:
            static.append((known, start))
            continue
        # In floats, since the product of forged sizes can overflow.
        elements = known * tf.reduce_prod(
            tf.cast(tf.stack([rows, *(found[axis] for axis in dynamic)]), tf.float64)
        )
        ok = elements <= limits.batch_elements
        found[dynamic[0]] = checked(found[dynamic[0]], ok, start, tf.cast(elements, tf.int64), end)
    known, start = max(static, default=(0, ""))
    if known and most_rows is None:
        checked(rows, rows <= limits.batch_elements // known, f"{start}too many rows of {known}{end}")
    elif most_rows is not None and known * most_rows > limits.batch_elements:
        raise SchemaError(f"{start}{known * most_rows}{end}")
