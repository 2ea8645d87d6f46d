"""Scaling by the statistics of each record's own series."""

from dataclasses import dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.search import Search
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.steps._fitted import where_real


@dataclass(frozen=True, eq=False)
class SeriesOp(Op):
    """Numbers each record's series. An unseen or absent one gets the number after the last."""

    search: Search

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(self.search.in_column(inputs[0]).values)]


def for_each_value(table: np.ndarray, series: tf.Tensor, column: Column) -> tf.Tensor:
    """`table` has a row for each series, of one number or one for each channel. The result fits the values."""
    rows = tf.repeat(series, column.item_counts()) if column.splits else series
    rank = column.values.shape.rank
    shape = (
        [len(table), *[1] * (rank - 2), table.shape[1]]
        if table.shape[1] > 1
        else [len(table), *[1] * (rank - 1)]
    )
    return tf.gather(table.reshape(shape), rows)


@dataclass(frozen=True, eq=False)
class SeriesScaleOp(Op):
    """As ScaleOp, with a row of `origins` and `units` for each series. Its second input has those numbers."""

    origins: np.ndarray
    units: np.ndarray
    learnt: str = ""

    traits = ROW_WISE
    can_fail = False

    def _origin_and_unit(self, series: tf.Tensor, column: Column) -> tuple[tf.Tensor, tf.Tensor]:
        units = np.where(self.units, self.units, 1)
        return for_each_value(self.origins, series, column), for_each_value(units, series, column)

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, series = inputs[0].solid(), inputs[1].solid().values
        origin, unit = self._origin_and_unit(series, column)
        scaled = replace(
            column, values=tf.cast((tf.cast(column.values, tf.float64) - origin) / unit, tf.float32)
        )
        return [where_real({0: scaled}, lambda values: values)]

    def undo(self, column: Column, series: tf.Tensor | None) -> Column:
        origin, unit = self._origin_and_unit(series, column)
        return replace(column, values=tf.cast(column.values, tf.float64) * unit + origin)
