"""Selections by value, as a bool for each record."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import quote
from tfgraph.lower.checks import checked
from tfgraph.lower.column import Column
from tfgraph.plan import nodes
from tfgraph.plan.nodes import Value
from tfgraph.schema import Shape


def test(op: nodes.Test, value: Value, columns: Mapping[int, Column]) -> Any:
    column = columns[0]

    def holds(leaf: Any) -> Any:
        how = op.leaves[id(leaf)]
        if isinstance(how, int):
            return columns[how].values
        if isinstance(how, np.ndarray):
            return _equals(column, how)
        batch = {"value": column.tensor(value.feature.shape)}
        answer = tf.ensure_shape(how(batch, ["holds"], column.rows, tf.zeros([2], tf.int64))["holds"], [None])
        message = f"The predicate for {quote(value.key)} must return one bool for each record."
        return checked(answer, tf.equal(tf.size(answer, tf.int64), column.rows), message)

    return (
        column.has_values() if op.condition is None else column.has_values() & op.condition._evaluate(holds)
    )


def _equals(column: Column, wanted: np.ndarray) -> Any:
    if not column.splits and not column.item_shape and wanted.size == 1:
        return tf.equal(column.values, tf.constant(wanted, column.values.dtype))
    flat = column.flat()
    grid = flat.tensor((None,)).to_tensor(shape=[None, wanted.size])
    same = tf.reduce_all(tf.equal(grid, tf.constant(wanted, grid.dtype)), axis=1)
    return same & tf.equal(flat.lengths(), wanted.size)


def keep_where(column: Column, chosen: Any, shape: Shape) -> Column:
    present = chosen if column.present is None else chosen & column.present
    return replace(column, present=present).where_present(lambda kept: kept, shape)


def merge(columns: Sequence[Column], keys: Sequence[str], key: str) -> Column:
    present = tf.cast(tf.stack([column.present for column in columns]), tf.int64)
    message = f"A record holds more than one of {', '.join(map(quote, keys))}, which are all renamed to "
    source = checked(
        tf.argmax(present),
        tf.reduce_sum(present, axis=0) <= 1,
        f"{message}{quote(key)}. Give them separate names.",
    )
    rows = columns[0].rows
    return reduce(Column.followed_by, columns).take(source * rows + tf.range(rows))


def ask_python(op: nodes.AskPython, columns: Sequence[Column], rows: Any) -> Any:
    """A bool for each key and record."""
    layout = tf.nest.map_structure(lambda _: 0, list(columns))

    def ask(count: np.int64, *arrays: np.ndarray) -> np.ndarray:
        given = tf.nest.pack_sequence_as(layout, arrays)
        picked = np.zeros((len(op.keys), count), bool)
        for row in range(count):
            sample = {
                key: _record(column, row)
                for key, column in zip(op.keys, given, strict=True)
                if column.present is None or column.present[row]
            }
            keys = op.selection._ask(sample)
            picked[:, row] = [key in keys for key in op.keys]
        return picked

    picked = tf.numpy_function(ask, [rows, *tf.nest.flatten(list(columns))], tf.bool, stateful=False)
    return tf.ensure_shape(picked, [len(op.keys), None])


def _record(column: Column, row: int) -> Any:
    if not column.splits:
        return column.values[row]
    start, stop = column.splits[0][row : row + 2]
    if len(column.splits) == 1:
        return column.values[start:stop]
    return [_record(column.inner(1), item) for item in range(start, stop)]
