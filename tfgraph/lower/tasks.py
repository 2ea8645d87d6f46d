"""Lowers each task that works on records. One function for each kind of node."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.lower import choose
from tfgraph.lower.cast import cast
from tfgraph.lower.checks import checked
from tfgraph.lower.column import Column, even_splits, positions_of, splits_of
from tfgraph.lower.cut import cut, shorten
from tfgraph.lower.decode import decode
from tfgraph.lower.shapes import fold, regrid
from tfgraph.plan import nodes
from tfgraph.plan.nodes import Port, Value
from tfgraph.plan.program import Task


@dataclass(frozen=True)
class Work:
    """A task with what it reads."""

    task: Task
    columns: Mapping[int, Any]
    rows: Any
    seed: Any
    limits: Limits

    @property
    def given(self) -> Any:
        return self.columns[self.task.inputs[0].id]

    @property
    def made(self) -> Value:
        return self.task.node.outputs[0]

    def solid_inputs(self) -> dict[int, Column]:
        return {position: self.columns[value.id].solid() for position, value in self.task.inputs.items()}


def lower(work: Work) -> dict[int, Any]:
    """The columns that the task makes, by the id of their value."""
    with tf.name_scope(scope_name(work.task)):
        made = _LOWERINGS[type(work.task.op)](work.task.op, work)
    return {value.id: made[position] for position, value in work.task.outputs.items()}


def scope_name(task: Task) -> str:
    """TensorFlow's own errors give the node's name, so it holds the step and the feature."""
    key = next((value.key for value in task.outputs.values()), "")
    return f"step{task.node.step + 1}_{re.sub(r'[^A-Za-z0-9_.-]', '_', key)}"


def port_tensor(port: Port, column: Any) -> Any:
    column = column.solid()
    return column.present if port.presence else column.tensor(port.value.feature.shape)


def _convert(op: nodes.Convert, work: Work) -> Any:
    column = work.given.solid()
    return [replace(column, values=cast(column.values, work.made.feature.dtype, work.made.key))]


def _regrid(op: nodes.Regrid, work: Work) -> Any:
    shape, key = work.made.feature.shape, work.made.key
    return [
        work.given.solid().where_present(
            lambda each: regrid(each.flat(), shape, key, "Correct the Reshape."), shape
        )
    ]


def _merge(op: nodes.Merge, work: Work) -> Any:
    keys = [value.key for value in work.task.inputs.values()]
    return [choose.merge(list(work.solid_inputs().values()), keys, work.made.key)]


def _keep_where(op: nodes.KeepWhere, work: Work) -> Any:
    column, chosen = work.solid_inputs().values()
    return [choose.keep_where(column, chosen.values, work.made.feature.shape)]


def _unpack(op: nodes.Unpack, work: Work) -> Any:
    return [decode(work.given.solid(), op, work.made.feature.shape, work.made.key, work.limits)]


def _cut(op: nodes.Cut, work: Work) -> Any:
    return [cut(work.given.solid(), op, work.made.feature.shape, work.made.key)]


def _shorten(op: nodes.Shorten, work: Work) -> Any:
    column, was_cut = shorten(work.given, op)
    if 1 in work.task.inputs:
        was_cut |= work.columns[work.task.inputs[1].id].values
    return [column, Column(was_cut)]


def _ask_python(op: nodes.AskPython, work: Work) -> Any:
    picked = choose.ask_python(op, list(work.solid_inputs().values()), work.rows)
    return {position: Column(picked[position]) for position in work.task.outputs}


def _test(op: nodes.Test, work: Work) -> Any:
    return [Column(choose.test(op, work.task.inputs[0], work.solid_inputs()))]


def _observe(op: nodes.Observe, work: Work) -> Any:
    value = work.task.inputs[0]
    shape = value.feature.shape
    if len(work.task.inputs) > 1:
        data, mask = (column.values for column in work.solid_inputs().values())
        if op.lengths:
            lengths = tf.math.count_nonzero(tf.reduce_any(mask, list(range(2, mask.shape.rank))), axis=1)
            return [Column(lengths, (even_splits(work.rows, 1),))]
        counts = tf.math.count_nonzero(mask, list(range(1, mask.shape.rank)))
        return [Column(tf.boolean_mask(data, mask), (splits_of(counts),)).flat()]
    if op.lengths:
        column = work.given.deepened(shape.index(None) + 1) if value.padded and None in shape else work.given
        column, axis = column.as_list(shape), shape.index(None) if None in shape else 0
        return [Column(column.lengths(axis), (column.bounds(axis) if axis else even_splits(work.rows, 1),))]
    return [replace(work.given.solid().where_present(Column.flat, (None,)).flat(), present=None)]


def _apply(op: nodes.Apply, work: Work) -> Any:
    task, inputs = work.task, work.solid_inputs()
    batch = {
        name: port_tensor(Port(task.inputs[position], presence), inputs[position])
        for name, (position, presence) in op.arguments.items()
        if position in inputs
    }
    wanted = {name for position in task.outputs for name in op.results[position] if isinstance(name, str)}
    seed = (
        work.seed + tf.constant([0, task.node.step], tf.int64) if op.code.seeded else tf.zeros([2], tf.int64)
    )
    results = op.code(batch, wanted, work.rows, seed)
    made = {}
    for position, value in task.outputs.items():
        source, presence = op.results[position]
        column = inputs[source] if isinstance(source, int) else _result(results[source], value, work.rows)
        if presence is not None:
            present = inputs[presence].present if isinstance(presence, int) else results[presence]
            shape = [-1] + [1] * len(column.item_shape)
            column = Column(
                tf.where(tf.reshape(present, shape), column.values, tf.zeros_like(column.values)), (), present
            )
        made[position] = column
    return made


def _result(tensor: Any, value: Value, rows: Any) -> Column:
    column = Column.of(tensor)
    if value.late:
        # An assert would keep the device half off the GPU.
        return column if value.padded else fold(column, value.feature.shape)
    message = "A Map or Call returned ", column.rows, f" rows of {quote(value.key)} for ", rows
    values = checked(
        column.values,
        tf.equal(column.rows, rows),
        *message,
        " records. Keep every row; to drop some, use Filter.",
    )
    return fold(replace(column, values=values), value.feature.shape)


def kept_rows(work: Work) -> Any:
    """The rows that a DropRows task keeps."""
    assert isinstance(work.task.op, nodes.DropRows)
    picked = tf.reduce_any([column.values for column in work.solid_inputs().values()], axis=0)
    return positions_of(~picked if work.task.op.invert else picked)


_LOWERINGS: dict[type, Callable[[Any, Work], Any]] = {
    nodes.Convert: _convert,
    nodes.Regrid: _regrid,
    nodes.Merge: _merge,
    nodes.KeepWhere: _keep_where,
    nodes.Unpack: _unpack,
    nodes.Cut: _cut,
    nodes.Shorten: _shorten,
    nodes.AskPython: _ask_python,
    nodes.Test: _test,
    nodes.Observe: _observe,
    nodes.Apply: _apply,
}
