"""Chunk."""

from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, splits_of
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Joining, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import Feature
from tfgraph.steps import _first_axis
from tfgraph.steps._keys import KeyedStep, known_names, names
from tfgraph.steps.selection._conditions import require_host
from tfgraph.steps.sequence._lists import common_lengths


@register
@dataclass(frozen=True, repr=False)
class Chunk(KeyedStep):
    """Splits each record into several, and repeats its other features. No item is lost. Exports refuse it.

    Args:
        keys: A name, a list of names or a key selection. They need equal lengths in each record.
        length: The most items of the first axis in a chunk.
        overlap: How many items a chunk shares with the one before it.
        across_records: First joins the records end to end, so that only an epoch's last chunk is short. That
            leaves room for no other feature.

    >>> prep = tg.Pipeline(tg.Chunk("x", 4, overlap=1)).compile({"x": tg.Feature("int64", (None,))})
    >>> x = prep({"x": [[0, 1, 2, 3, 4, 5, 6], [7]]})["x"]
    >>> x.shape, x.to_list()
    (TensorShape([3, None]), [[0, 1, 2, 3], [3, 4, 5, 6], [7]])
    """

    length: int
    _: KW_ONLY
    overlap: int = 0
    across_records: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("length", whole_number("Chunk: length", self.length, 1))
        self._set("overlap", whole_number("Chunk: overlap", self.overlap))
        if self.overlap >= self.length:
            raise SchemaError(
                f"Chunk: with an overlap of {self.overlap}, chunks of {self.length} would never move on. Make the "
                "overlap less than the length."
            )

    def forecast(self, forecast: Forecast) -> None:
        for name in known_names(forecast.scope, self.keys):
            forecast.as_list(name)
            forecast.reshaped(name)

    def plan(self, scope: Scope) -> None:
        require_host(scope, "Chunk")
        found = names(scope, self.keys)
        given, lists = [scope.take_as_list(name) for name in found], []
        for name, value in zip(found, given, strict=True):
            shape = value.feature.shape
            if None in shape and shape[0] is not None:
                raise SchemaError(
                    f"{quote(name)} is {value.feature}, but Chunk splits the first axis, and another one varies. "
                    "Reshape it first."
                )
            _first_axis.warn_if_single(scope, name)
            lists.append(scope.new(name, Feature(value.feature.dtype, (None, *shape[1:])), hidden=True))
            scope[name] = scope.new(name, lists[-1].feature, pad_with=value.pad_with)
        scope.emit(AlignOp(), given, lists)
        inputs, scope.record_id = [*lists, scope.record_id], scope.derive(scope.record_id)
        op = (JoinedChunkOp if self.across_records else ChunkOp)(self.length, self.overlap)
        scope.emit(op, inputs, [*(scope[name] for name in found), scope.record_id], has_effect=True)


class AlignOp(Op):
    """Gives plain lists of equal lengths. It runs before records are joined, while a bad one can still be named."""

    traits = ROW_WISE

    def carries(self, position: int) -> tuple[int, object] | None:
        return position, None

    def lower(self, inputs: Columns, context: Context) -> Results:
        lists = [column.as_list(context.inputs[n].feature.shape).solid() for n, column in inputs.items()]
        lengths = {
            value.key: each.lengths() for value, each in zip(context.inputs.values(), lists, strict=True)
        }
        splits = splits_of(common_lengths(lengths, "Chunk only the features that line up."))
        return [each.inner(1).nested(splits) for each in lists]


@dataclass(frozen=True)
class ChunkOp(Op):
    """From lists and record ids to their chunks and an id for each. An empty record stays, as one empty chunk."""

    length: int
    overlap: int

    traits = replace(ROW_WISE, rows="more")
    rearranges = True

    def carries(self, position: int) -> tuple[int, object] | None:
        # Two equal steps would pair each chunk of one list with every chunk of the other.
        return position, id(self)

    def lower(self, inputs: Columns, context: Context) -> Results:
        *lists, ids = (column.solid() for column in inputs.values())
        counts = tf.maximum(self._count(lists[0].lengths()), 1)
        chunks, rows, numbers = self._cut(lists, counts, context)
        return [*chunks, Column(seeds.sub_ids(tf.gather(ids.values, rows), numbers)), Column(rows)]

    @property
    def _stride(self) -> int:
        return self.length - self.overlap

    def _count(self, items: tf.Tensor) -> tf.Tensor:
        """The chunks that hold an item past the first `overlap`."""
        return tf.maximum(-((self.overlap - items) // self._stride), 0)

    def _cut(
        self, lists: list[Column], counts: tf.Tensor, context: Context
    ) -> tuple[list[Column], tf.Tensor, tf.Tensor]:
        """The chunks of each list, and for each chunk its row and its number there."""
        numbered, bounds = tf.ragged.range(counts), lists[0].splits[0]
        rows, numbers = numbered.value_rowids(), numbered.flat_values
        starts = tf.gather(bounds, rows) + numbers * self._stride
        sizes = tf.minimum(tf.gather(bounds[1:], rows) - starts, self.length)
        if not self.overlap:
            return [each.inner(1).nested(splits_of(sizes)) for each in lists], rows, numbers
        total, limits = tf.reduce_sum(sizes), context.limits
        message = "The overlapping chunks would hold ", total, f" items, {limits.exceeded('batch_elements')}"
        sizes = checked(sizes, total <= limits.batch_elements, *message, " Otherwise, lower the overlap.")
        taken = tf.ragged.range(starts, starts + sizes)
        return (
            [each.inner(1).take(taken.flat_values).nested(taken.row_splits) for each in lists],
            rows,
            numbers,
        )


class JoinedChunkOp(ChunkOp):
    @property
    def joining(self) -> Joining:
        return self

    def rows_in(self, items: int, ends: bool, has_begun: bool) -> int:
        whole, rest = divmod(max(items - self.overlap, 0), self._stride)
        return max(whole + (rest > 0), items > 0 and not has_begun) if ends else whole

    def span(self, first: int, rows: int) -> tuple[int, int]:
        return first * self._stride, (first + rows) * self._stride + self.overlap

    def lower(self, inputs: Columns, context: Context) -> Results:
        *lists, ids = (column.solid() for column in inputs.values())
        items = lists[0].splits[0][-1]
        whole = [each.inner(1).nested(tf.stack([0, items])) for each in lists]
        count = tf.maximum(self._count(items), tf.cast(items > 0, tf.int64))
        chunks, rows, numbers = self._cut(whole, count[None], context)
        return [*chunks, Column(tf.reduce_sum(ids.values[:1]) + numbers), Column(rows)]
