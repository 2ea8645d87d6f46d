"""Rows from several columns of one layout, in any order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar, cast

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn, Deferred
from tfgraph.native import ops

_Column = TypeVar("_Column", bound=AnyColumn)


def gathered(
    parts: Sequence[_Column], starts: tf.Tensor, stops: tf.Tensor, picks: tf.Tensor, natively: bool
) -> _Column:
    """`picks` are positions among the rows from `starts[n]` to `stops[n]` of each part, laid end to end."""

    first, given = parts[0], cast(Sequence[Any], parts)

    def on_stock_ops(columns: Sequence[Any]) -> Any:
        cut = [each.between(starts[n], stops[n]) for n, each in enumerate(columns)]
        return (
            Column.joined(cut) if isinstance(cut[0], Column) else reduce(type(cut[0]).followed_by, cut)
        ).take(picks)

    if isinstance(first, Deferred):
        return cast(
            _Column,
            replace(first, base=gathered([each.base for each in given], starts, stops, picks, natively)),
        )
    if not (natively and isinstance(first, Column) and first.is_list_of_numbers):
        return cast(_Column, on_stock_ops(parts))
    values, splits = ops.gather(
        [ops.Lists(each.values, each.splits[0]) for each in given], starts, stops, picks
    )
    present = None if first.present is None else on_stock_ops([Column(each.present) for each in given]).values
    return cast(_Column, Column(values, (splits,), present))


def taken(column: _Column, rows: tf.Tensor, natively: bool) -> _Column:
    """As `column.take`. The stock op copies a list number by number."""
    base = column.base if isinstance(column, Deferred) else column
    if not (natively and isinstance(base, Column) and base.is_list_of_numbers):
        return cast(_Column, column.take(rows))
    return gathered([column], tf.zeros([1], tf.int64), base.rows[None], rows, natively)
