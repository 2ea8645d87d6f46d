"""Hash."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.compiler.analyzers import Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, register
from tfgraph.errors import SchemaError, quote, quote_all, whole_number
from tfgraph.schema import Feature
from tfgraph.steps._keys import KeyedStep
from tfgraph.steps.text._hashing import bucket_of, category_names, ids_of


@register
@dataclass(frozen=True, repr=False)
class Hash(KeyedStep):
    """Turns strings or integers into int64 ids from 1 to `buckets`, which later releases keep.

    Args:
        keys: A name, a list of names or a key selection.
        buckets: How many ids there are, beside the 0 of padding and absent values.
        into: A new feature with one id for the keys together, in their order. They stay as they are.

    >>> prep = tg.Pipeline(tg.Hash("x", 100)).compile({"x": tg.Feature("string")})
    >>> x = prep({"x": ["a", "b", "a"]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([3]), [40, 23, 40])
    """

    buckets: int
    _: KW_ONLY
    into: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("buckets", whole_number("Hash: buckets", self.buckets, 1))
        if self.buckets >= 2**63 - 1:
            raise SchemaError(f"Hash: the ids of {self.buckets} buckets do not fit an int64. Use fewer.")
        if not isinstance(self.into, str | None):
            raise SchemaError(f"Hash: into takes the name of a new feature, not {self.into!r}.")

    def forecast(self, forecast: Forecast) -> None:
        if self.into is not None:
            forecast.adds(self.into)

    def plan(self, scope: Scope) -> None:
        found = category_names(scope, self.keys, "Hash")
        for name in found if self.into is None else ():
            ids = replace(scope[name].feature, dtype=tf.int64, unit=None)
            scope.update(name, HashOp(self.buckets), feature=ids, changed=True, reserves_zero=True)
            scope.filled.discard(scope[name])
        if self.into is not None:
            self._plan_cross(scope, found, self.into)
        scope.facts |= dict.fromkeys(found if self.into is None else [self.into], Facts(self.buckets + 1))

    def _plan_cross(self, scope: Scope, names: list[str], into: str) -> None:
        inputs = [scope[name] for name in names]
        shapes = {each.feature.shape for each in inputs} - {()}
        if len(shapes) > 1 or any(len(each) > 1 for each in shapes):
            kinds = ", ".join(f"{quote(name)} is {scope[name].feature}" for name in names)
            raise SchemaError(
                f"A cross takes scalars, and lists of one length, but {kinds}. Reshape or Slice them."
            )
        if into in scope.features and into not in names:
            raise SchemaError(f"There is a feature {quote(into)} already. Give into= another name.")
        feature = Feature(tf.int64, next(iter(shapes), ()), any(each.feature.optional for each in inputs))
        scope[into] = scope.new(into, feature, late=any(each.late for each in inputs), reserves_zero=True)
        scope.emit(CrossOp(self.buckets), inputs, [scope[into]])


@dataclass(frozen=True)
class HashOp(Op):
    buckets: int

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [ids_of(inputs[0], lambda values: bucket_of(values, self.buckets) + 1, context)]


@dataclass(frozen=True)
class CrossOp(Op):
    """Lists are crossed item by item, and a scalar with each item. It is absent where any input is."""

    buckets: int

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        columns = [each.solid() for each in inputs.values()]
        flags = [each.present for each in columns if each.present is not None]
        present = reduce(tf.logical_and, flags) if flags else None

        def crossed(numbers: Column) -> Column:
            own = columns if present is None else [each.take(numbers.values) for each in columns]
            return self._crossed(own, context)

        return [
            Column(tf.range(context.rows), (), present).where_present(crossed, context.made.feature.shape)
        ]

    def _crossed(self, columns: list[Column], context: Context) -> Column:
        shape, lists = context.made.feature.shape, [each for each in columns if each.splits]
        if lists:
            keys = quote_all(each.key for each in context.inputs.values() if each.feature.shape)
            same = tf.equal(tf.stack([each.lengths() for each in lists]), lists[0].lengths())
            lengths = checked(
                lists[0].lengths(),
                same,
                f"{keys} differ in length, so they cannot be crossed. Truncate them.",
            )
        parts = []
        for column in columns:
            # Each is hashed alone first, so that ("ab", "c") is not ("a", "bc").
            own = tf.strings.as_string(bucket_of(column.values, 2**63 - 1))
            if lists and not column.splits:
                own = tf.repeat(own, lengths)
            elif shape and not lists and not column.item_shape:
                own = tf.tile(own[:, None], [1, shape[0]])
            parts.append(own)
        with tf.control_dependencies([lengths] if lists else []):
            ids = bucket_of(tf.strings.join(parts, " "), self.buckets) + 1
        return Column(ids, lists[0].splits if lists else ())
