"""Rows from several columns of one layout, in any order."""

from collections.abc import Sequence

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.native import ops


def gathered(
    parts: Sequence[Column], starts: tf.Tensor, stops: tf.Tensor, picks: tf.Tensor, natively: bool
) -> Column:
    """`picks` are positions among the rows from `starts[n]` to `stops[n]` of each part, laid end to end."""

    def on_stock_ops(columns: Sequence[Column]) -> Column:
        return Column.joined([each.between(starts[n], stops[n]) for n, each in enumerate(columns)]).take(
            picks
        )

    first = parts[0]
    if not (
        natively and len(first.splits) == 1 and first.values.dtype != tf.string and all(first.item_shape)
    ):
        return on_stock_ops(parts)
    values, splits = ops.gather(
        [ops.Lists(each.values, each.splits[0]) for each in parts], starts, stops, picks
    )
    present = None if first.present is None else on_stock_ops([Column(each.present) for each in parts]).values
    return Column(values, (splits,), present)
