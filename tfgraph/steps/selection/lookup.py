"""Lookup."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import cast

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary
from tfgraph.columns.search import Search, as_keys
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.schema import Feature
from tfgraph.sources.blocks import BLOCK_BYTES
from tfgraph.steps._keys import unpadded_names
from tfgraph.steps.selection._side_table import SideColumn, SideTable, bytes_in, side_table
from tfgraph.times import recounted

# Up to so many distinct strings, later steps gain by working on those and not on the rows.
_MOST_ENTRIES = 2**12
# For sizing blocks, a list of keys is taken to be so long.
_USUAL_LENGTH = 64


@register
@dataclass(frozen=True, repr=False)
class Lookup(Step):
    """Adds the columns of a side table, from the row that has a record's key. Where none has, they are absent.

    A list of keys gives lists, in which a miss needs a `Fill`.

    Args:
        key: A feature of strings or integers.
        table: A Source, or anything that `read` takes. It is read at once, and stored with the steps.
        on: The table's column of keys, if that has another name.
        columns: Those to add. By default, all the others.
        prefix: Goes before their names.

    >>> shops = {"shop": ["a", "b"], "size": [10, 20]}
    >>> prep = tg.Pipeline(tg.Lookup("shop", shops), tg.Fill("size", 0)).compile({"shop": tg.Feature("string")})
    >>> size = prep({"shop": ["b", "new"]})["size"]
    >>> size.shape, size.numpy().tolist()
    (TensorShape([2]), [20, 0])
    """

    key: str
    table: object
    _: KW_ONLY
    on: str | None = None
    columns: str | Sequence[str] | None = None
    prefix: str = ""

    def __post_init__(self) -> None:
        names = (
            None
            if self.columns is None
            else (self.columns,)
            if isinstance(self.columns, str)
            else tuple(self.columns)
        )
        if names == () or not all(
            isinstance(each, str) for each in (self.key, self.on or "", self.prefix, *(names or ()))
        ):
            raise SchemaError(
                "Lookup takes one name each as key, on= and prefix=, and one or more as columns=."
            )
        self._set("columns", names)
        if not isinstance(self.table, SideTable):
            self._set("table", side_table(self.table, self.on or self.key, names))

    @property
    def _table(self) -> SideTable:
        return cast(SideTable, self.table)

    def value_keys(self, scope: Scope) -> list[str]:
        return [self.key] * (self.key in scope.features)

    def forecast(self, forecast: Forecast) -> None:
        for name in self._table.columns:
            if self.prefix + name not in forecast.scope.features:
                forecast.adds(self.prefix + name)

    def _check_key(self, scope: Scope) -> Value:
        key = scope[unpadded_names(scope, self.key, "Lookup")[0]]
        dtype, theirs = key.feature.dtype, "strings" if self._table.keys.dtype == object else "integers"
        if (facts := scope.facts.get(self.key)) and facts.vocabulary is not None:
            raise SchemaError(
                f"{quote(self.key)} already holds ids. Swap the steps: put this one before its Vocabulary."
            )
        if dtype.is_floating or (dtype == tf.string) != (theirs == "strings"):
            raise SchemaError(
                f"{quote(self.key)} is {dtype.name} here, but the side table's {quote(self.on or self.key)} holds "
                f"{theirs}, so none would match. Declare one type for both in the schema= of tg.read, or put this "
                "step before a Decode of the key."
            )
        return key

    def plan(self, scope: Scope) -> None:
        key, table = self._check_key(scope), self._table
        keys, places = table.keys, None
        if table.unit and key.feature.unit and table.unit != key.feature.unit:
            keys, exact = recounted(keys, table.unit, key.feature, tf.int64.max)
            keys, places = keys[exact], np.flatnonzero(np.append(exact, True))
        rows = scope.new(
            self.key, replace(key.feature, dtype=tf.int64, unit=None), late=key.late, hidden=True
        )
        missed = scope.new(self.key, Feature(tf.bool, (None,)), late=key.late, hidden=True)
        scope.emit(_RowsOp(Search(keys), places, len(table.keys)), [key], [rows, missed])
        scope.observe(FlagMetric(f"{self.key}/missed_fraction"), missed, subject=rows)
        for own, column in table.columns.items():
            if (name := self.prefix + own) in scope.ports():
                raise SchemaError(
                    f"The side table's column {quote(name)} is a feature already. Pass a prefix=, or other columns=."
                )
            shape = key.feature.shape + column.shape
            feature = replace(
                column.feature, shape=shape, optional=key.feature.optional or not key.feature.shape
            )
            scope[name] = scope.new(name, feature, late=key.late)
            scope.facts.pop(name, None)
            op = _TakeOp(column, key.feature.shape)
            scope.emit(op, [rows, key], [scope[name]])
            if key.feature.shape:
                scope.review_later(partial(_find_fill, op, scope[name]))


def _find_fill(op: "_TakeOp", made: Value, scope: Scope) -> None:
    """Among floats, NaN can wait for a Fill. Any other list must go nowhere but into one."""
    if made.feature.dtype.is_floating:
        filled = (value for node in scope.nodes if node.op.replaces_nan for value in node.inputs)
        op.fills[:] = [math.nan] * (made in ancestors(scope.nodes, filled))
        return
    fills = {node.op.fills_with for node in scope.nodes if made in node.inputs}
    others = [*scope.features.values(), *(value for each in scope.analyzers for value in each.values)]
    op.fills[:] = fills if len(fills) == 1 and None not in fills and made not in others else []


@dataclass(frozen=True, eq=False)
class _RowsOp(Op):
    """Makes each key's row in the table, and a flag for each miss. `places` has the row of each known key."""

    search: Search
    places: np.ndarray | None
    count: int

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        rows = self.search.in_column(inputs[0])
        made = {0: rows if self.places is None else replace(rows, values=tf.gather(self.places, rows.values))}
        if 1 in context.outputs:
            missed = replace(rows, values=tf.equal(made[0].values, self.count))
            made[1] = replace(missed.where_present(Column.flat, (None,)).flat(), present=None)
        return made


@dataclass(frozen=True, eq=False)
class _TakeOp(Op):
    """Takes the rows, and the keys. `fills` holds what stands for a miss inside a list, once later steps say so."""

    column: SideColumn
    key_shape: tuple[int | None, ...]
    fills: list[object] = field(default_factory=list)

    traits = ROW_WISE

    @property
    def can_fail(self) -> bool:
        return bool(self.key_shape) and not self.fills

    @cached_property
    def most_rows(self) -> int | None:
        keys = math.prod(each or _USUAL_LENGTH for each in self.key_shape)
        row_bytes = keys * bytes_in(self.column.values) // len(self.column.present)
        return max(BLOCK_BYTES // row_bytes, 1) if row_bytes > _USUAL_LENGTH else None

    @cached_property
    def _entries(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For a column of few distinct strings: those, and the position of each row's."""
        if self.column.dtype != tf.string or self.column.shape:
            return None
        with tf.init_scope(), tf.device("CPU:0"):
            entries, indices = map(np.asarray, tf.unique(self.column.values))
        return (entries, indices) if len(entries) <= _MOST_ENTRIES else None

    def lower(self, inputs: Columns, context: Context) -> Results:
        rows, keys = inputs[0].solid(), inputs[1]
        if self.key_shape:
            return [self._in_lists(rows, keys, context)]
        if not (isinstance(keys, Dictionary) and self._entries):
            return [self.column.column().take(rows.values)]
        indices = Column(tf.constant(self._entries[1]), (), tf.constant(self.column.present))
        return [Dictionary(tf.constant(self._entries[0], tf.string), indices.take(rows.values))]

    def _in_lists(self, rows: Column, keys: AnyColumn, context: Context) -> Column:
        found = self.column.column().take(tf.reshape(rows.values, [-1]))
        if found.splits:
            # A list that is missed is an empty one.
            return replace(found.nested(*rows.deepened(len(self.key_shape)).splits), present=rows.present)
        values, known = found.values, cast(tf.Tensor, found.present)
        if rows.present is not None and not rows.splits:
            known |= ~tf.repeat(rows.present, math.prod(rows.item_shape))
        if self.fills:
            fill = tf.constant(self.fills[0], values.dtype)
            values = tf.where(known[(..., *[None] * len(found.item_shape))], values, fill)
        else:
            name = context.made.key
            values = checked(
                values,
                known,
                f"{quote(context.inputs[1].key)} holds ",
                first_bad(as_keys(keys.solid().values), known),
                f", for which the side table has no {quote(name)}. A list has no place for an absent value, so put "
                f'Fill("{name}", value) right after the Lookup.',
            )
        return replace(rows, values=tf.reshape(values, [-1, *rows.item_shape, *found.item_shape]))
