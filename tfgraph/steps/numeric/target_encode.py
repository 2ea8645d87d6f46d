"""TargetEncode."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.accumulators.base import Arrays
from tfgraph.accumulators.keyed_moments import KeyedMoments
from tfgraph.columns.column import Column
from tfgraph.columns.search import Search
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote, whole_number
from tfgraph.schema import Feature
from tfgraph.steps._constants import numbers
from tfgraph.steps._fitted import FittedKeys, brief_numbers, change_values, where_real
from tfgraph.steps.text._hashing import category_names

_MOST_FOLDS = 100
# Under this name it keeps what it has learnt of the label, whatever the keys.
_OVERALL = "the label"


@register
@dataclass(frozen=True, repr=False)
class TargetEncode(FittedKeys):
    """Replaces each string or integer by the mean label of the records that have it, as float32.

    On the source that it was fitted on, a training record gets the mean of the other folds, so never of its own
    label. Evaluation, exports and `prep(x)` use all the folds, and need no label.

    Args:
        keys: A name, a list of names or a key selection.
        label: A feature with one number or bool.
        smoothing: The overall mean counts as so many more records. An unknown value gets that mean.
        folds: Into how many parts the records are divided.

    >>> source = tg.read({"shop": ["a", "a", "b"], "sold": [1, 3, 8]})
    >>> prep = tg.Pipeline(tg.TargetEncode("shop", "sold", smoothing=2), tg.Select("shop")).fit(source)
    >>> x = prep({"shop": ["a", "new"]})["shop"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([2]), [3.0, 4.0])
    """

    label: str
    _: KW_ONLY
    smoothing: float = 20
    folds: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.label, str):
            raise SchemaError(f"TargetEncode: label takes the name of one feature, not {self.label!r}.")
        given = numbers("TargetEncode: smoothing", self.smoothing)
        if given.ndim or given < 0:
            raise SchemaError(
                f"TargetEncode: smoothing takes one number of 0 or more, not {self.smoothing!r}."
            )
        self._set("smoothing", given.item())
        self._set("folds", whole_number("TargetEncode: folds", self.folds, 2))
        if self.folds > _MOST_FOLDS:
            raise SchemaError(f"TargetEncode: folds must be {_MOST_FOLDS} or fewer, not {self.folds}.")

    def on_fitted_source(self) -> Step:
        return self.with_attribute("_is_out_of_fold", True)

    def for_fitting(self) -> Step:
        return self.on_fitted_source()

    def value_keys(self, scope: Scope) -> list[str]:
        return [*super().value_keys(scope), *[self.label] * (self.label in scope.features)]

    def _checked_label(self, scope: Scope, keys: list[str]) -> Value:
        label, facts = scope[self.label], scope.facts.get(self.label)
        if self.label in keys:
            raise SchemaError(
                f"{quote(self.label)} is the label, so it cannot be encoded. Leave it out of the keys."
            )
        is_classes = facts is not None and facts.vocabulary is not None and len(facts.vocabulary) > 2
        if label.feature.shape or label.feature.dtype == tf.string or is_classes:
            found = "ids of several classes" if is_classes else label.feature
            raise SchemaError(
                f"The label {quote(self.label)} holds {found}, which has no mean. Make one number of it in a Map, "
                "such as 1 for one class and 0 for the others, and name that."
            )
        if label.late or any(node.op.traits.rows == "more" for node in scope.nodes):
            raise SchemaError(
                "It needs each record whole. Swap the steps: put it before any Chunk or padding."
            )
        return label

    def plan(self, scope: Scope) -> None:
        found = category_names(scope, self.keys, "TargetEncode")
        # Even where it goes unused, so that the values have the same ids on every source.
        label, fold = self._checked_label(scope, found), scope.new("fold", Feature(tf.int64), hidden=True)
        scope.emit(_FoldOp(self.folds), [scope.record_id], [fold])
        folds = [fold] if vars(self).get("_is_out_of_fold") else []

        def moments(key: Value, slots: int) -> Callable[..., KeyedMoments]:
            return partial(KeyedMoments, key.feature.dtype, label.feature.dtype, slots)

        before = {name: scope[name] for name in found}
        overall = self.learnt(scope, _OVERALL)
        for name in found:
            op = _EncodeOp(self.learnt(scope, name), overall, self.smoothing, self.folds)
            change_values(scope, name, op, tf.float32, {}, *folds)
        made = tuple(scope[name] for name in found)
        if overall is None:
            self.analyze(scope, _OVERALL, [fold, label], made, moments(fold, 1))
        for name in (each for each in found if each not in self.state):
            self.analyze(scope, name, [before[name], label, fold], made, moments(before[name], self.folds))


@dataclass(frozen=True)
class _FoldOp(Op):
    """Saved steps hold sums by these folds, so this arithmetic must stay."""

    folds: int

    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(seeds.hashes(tf.constant([0, -1], tf.int64), inputs[0].solid().values) % self.folds)]


@dataclass(frozen=True, eq=False)
class _EncodeOp(Op):
    """A second input has each record's fold."""

    by_key: Arrays | None
    by_fold: Arrays | None
    smoothing: float
    folds: int

    traits = ROW_WISE
    can_fail = False

    @cached_property
    def _search(self) -> Search:
        return Search(self.by_key["values"] if self.by_key else np.zeros(0, object))

    @cached_property
    def _table(self) -> np.ndarray:
        """A row for each value and then the unknown ones; a column without each fold, and then with all."""
        if self.by_key is None or self.by_fold is None:
            return np.zeros((1, self.folds + 1))
        # Subtracting a fold from the total would leave a trace of it in the rounding.
        counted = 1 - np.eye(self.folds, self.folds + 1)

        def sums(known: Arrays) -> tuple[np.ndarray, np.ndarray]:
            return known["count"] * known["mean"], known["count"]

        total, records = (each.T @ counted[self.by_fold["values"]] for each in sums(self.by_fold))
        overall = total / np.maximum(records, 1)
        own, count = (each @ counted for each in sums(self.by_key))
        encoded = (own + self.smoothing * overall) / (np.maximum(count, 1) + self.smoothing)
        return np.concatenate([np.where(count > 0, encoded, overall), overall])

    @property
    def learnt(self) -> str:
        return f"{len(self._table) - 1} values, overall mean {brief_numbers(self._table[-1, -1])}"

    def lower(self, inputs: Columns, context: Context) -> Results:
        rows = self._search.in_column(inputs[0])
        if 1 not in inputs:
            table, places = self._table[:, -1], rows.values
        else:
            table, folds = self._table.ravel(), inputs[1].solid().values
            folds = tf.repeat(folds, rows.item_counts()) if rows.splits else folds
            places = rows.values * (self.folds + 1) + folds[(..., *[None] * len(rows.item_shape))]
        encoded = partial(tf.gather, table.astype(np.float32))
        return [where_real({0: replace(rows, values=places)}, encoded)]
