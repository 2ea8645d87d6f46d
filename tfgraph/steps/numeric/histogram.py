"""Histogram."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import count

import tensorflow as tf

from tfgraph.buckets import bucket_limits
from tfgraph.columns.column import Column, even_splits, splits_of
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, one_of, quote, quote_all
from tfgraph.monitor.metrics import HistogramMetric
from tfgraph.schema import Feature
from tfgraph.steps._keys import KeyedStep, names


@register
@dataclass(frozen=True, repr=False)
class Histogram(KeyedStep):
    """Observes the data at this point, never the padding. It is counted only for a `Monitor`.

    Args:
        keys: A name, a list of names or a key selection.
        of: `"values"` or `"lengths"`.
        limits: The buckets' right edges. By default, TensorFlow's.

    >>> prep = tg.Pipeline(tg.Histogram("x", of="lengths")).compile({"x": tg.Feature("int64", (None,))})
    >>> with tg.Monitor("logs") as monitor:
    ...     prep.monitored(monitor)({"x": [[1, 2, 3], [4]]})["x"].shape
    TensorShape([2, None])
    >>> monitor.histograms()["x/lengths"].max
    3.0
    """

    _: KW_ONLY
    of: str = "values"
    limits: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("Histogram: of", self.of, ("values", "lengths"))
        if isinstance(self.limits, Iterable):
            self._set("limits", tuple(self.limits))

    def value_keys(self, scope: Scope) -> list[str]:
        """It goes by the mask."""
        return []

    def plan(self, scope: Scope) -> None:
        of_lengths, found = self.of == "lengths", names(scope, self.keys)
        limits = None if self.limits is None else tuple(bucket_limits(self.limits).tolist())
        text = [name for name in found if scope[name].feature.dtype == tf.string]
        if text and not of_lengths:
            raise SchemaError(
                f'{quote_all(text)} holds strings, and a histogram counts numbers. Decode first, or use of="lengths".'
            )
        taken = {each.metric.tag for each in scope.observations}
        for name in found:
            value = scope[name]
            # Where it can, a histogram of a padded feature reads the values from before the padding.
            seen = value.unpadded if value.unpadded and (of_lengths or not value.changed) else value
            if of_lengths and not seen.feature.shape:
                raise SchemaError(
                    f'{quote(name)} is a scalar, so it has no lengths. Use of="values", or declare the shape (None,).'
                )
            endings = (f"_{n}" if n > 1 else "" for n in count(1))
            ending = next(each for each in endings if f"{name}/{self.of}{each}" not in taken)
            dtype = tf.int64 if of_lengths else value.feature.dtype
            numbers = scope.new(name, Feature(dtype, (None,)), late=seen.late, hidden=True)
            scope.emit(HistogramOp(of_lengths), [seen, seen.mask] if seen.mask else [seen], [numbers])
            non_finite = None if of_lengths else f"{name}/non_finite{ending}"
            scope.observe(HistogramMetric(f"{name}/{self.of}{ending}", limits, non_finite), numbers)


@dataclass(frozen=True)
class HistogramOp(Op):
    """Makes each record's list of the numbers to count. A second input masks the first."""

    of_lengths: bool

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        if 1 in inputs:
            return [self._masked(inputs[0].solid().values, inputs[1].solid().values, context.rows)]
        if not self.of_lengths:
            return [replace(inputs[0].solid().where_present(Column.flat, (None,)).flat(), present=None)]
        column, value = inputs[0], context.inputs[0]
        shape = value.feature.shape
        axis = shape.index(None) if None in shape else 0
        if value.padded and None in shape:
            column = column.solid().deepened(axis + 1)
        lists = column.as_list(shape)
        bounds = lists.solid().bounds(axis) if axis else even_splits(context.rows, 1)
        return [Column(lists.lengths(axis), (bounds,))]

    def _masked(self, data: tf.Tensor, mask: tf.Tensor, rows: tf.Tensor) -> Column:
        if self.of_lengths:
            lengths = tf.math.count_nonzero(tf.reduce_any(mask, list(range(2, mask.shape.rank))), axis=1)
            return Column(lengths, (even_splits(rows, 1),))
        counts = tf.math.count_nonzero(mask, list(range(1, mask.shape.rank)))
        return Column(tf.boolean_mask(data, mask), (splits_of(counts),)).flat()
