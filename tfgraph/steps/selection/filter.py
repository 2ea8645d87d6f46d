"""Filter."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step, register
from tfgraph.compiler.values import Value
from tfgraph.errors import quote
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.schema import Feature
from tfgraph.steps._keys import conditions, frozen
from tfgraph.steps.selection._conditions import plan_batch_test, plan_tests, require_host
from tfgraph.steps.selection.selections import (
    AllOf,
    AnyOf,
    Keys,
    Not,
    Selection,
    ValueSelection,
    as_selection,
)
from tfgraph.tensors import AnyTensor


@register
@dataclass(frozen=True, repr=False)
class Filter(Step):
    """Keeps the records in which the selection picks at least one feature that has values.

    Args:
        selection: A selection, a name or a list of names. Or TensorFlow code from the batch dict to a bool for
            each record, which treats each on its own.
        invert: Keeps the other records instead.
        training_only: Leaves it out of evaluation and exports. `fit` applies it, so later steps never learn from the
            records that it drops.

    >>> prep = tg.Pipeline(tg.Filter(tg.ByKeyValue("label", 1))).compile({"label": tg.Feature("int64")})
    >>> prep({"label": [1, 0, 1]})["label"].shape
    TensorShape([2])
    """

    selection: Keys | Callable[[Mapping[str, AnyTensor]], tf.Tensor]
    _: KW_ONLY
    invert: bool = False
    training_only: bool = False

    def __post_init__(self) -> None:
        if not callable(self.selection):
            self._set("selection", frozen(self.selection))

    def for_evaluation(self) -> Step | None:
        return None if self.training_only else self

    def for_fitting(self) -> Step:
        return self

    def plan(self, scope: Scope) -> None:
        require_host(scope, "Filter")
        if callable(self.selection):
            self._drop(scope, [plan_batch_test(scope, self.selection)])
            return
        picked = conditions(scope, self.selection)
        selection = as_selection(self.selection)
        if strays := [key for key in picked if _picks_by_negated_test(selection, key)]:
            self._refuse_negation(scope, strays[0])
        for key, condition in picked.items():
            feature = scope[key].feature
            if condition is None and not feature.optional and all(feature.shape):
                # Every record has it.
                if isinstance(selection, Not) and not strays:
                    self._refuse_negation(scope, key)
                if not self.invert:
                    return
                picked = {key: None}
                break
        self._drop(scope, plan_tests(scope, picked).values())

    def _refuse_negation(self, scope: Scope, key: str) -> None:
        scope.refuse(
            f"~ gives the other keys, and not the other records, so any record that has {quote(key)} would be "
            f"{'dropped' if self.invert else 'kept'}. Leave the ~ out, and pass invert={not self.invert}."
        )

    def _drop(self, scope: Scope, tests: Iterable[Value]) -> None:
        dropped = scope.new("filtered", Feature(tf.bool), hidden=True)
        scope.emit(DroppedOp(self.invert), tests, [dropped])
        # The records that reach the first filter are the whole, of which each filter drops a part.
        changes = [node.op.traits.rows for node in scope.nodes if node.op.traits.rows != "same"]
        tag = f"{'chunks' if 'more' in changes else 'records'}/filtered_fraction"
        scope.observe(
            FlagMetric(f"{tag} {scope.step}", shown=tag, counts_whole=changes[-1:] != ["fewer"]), dropped
        )
        scope.emit(FilterOp(), [dropped], [], has_effect=True)


def _picks_by_negated_test(selection: Selection, key: str) -> bool:
    """Whether the negation of a test on another key picks `key`, whatever that test says."""
    if isinstance(selection, Not):
        has_test = any(isinstance(leaf, ValueSelection) for leaf in selection._leaves())
        return has_test and selection._condition(key) is True
    parts = selection.parts if isinstance(selection, AnyOf | AllOf) else ()
    return selection._condition(key) is not False and any(_picks_by_negated_test(each, key) for each in parts)


@dataclass(frozen=True)
class DroppedOp(Op):
    """Flags the rows where no input is true, or the others."""

    invert: bool

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        picked = tf.reduce_any([column.solid().values for column in inputs.values()], axis=0)
        return [Column(picked if self.invert else ~picked)]


class FilterOp(Op):
    traits = replace(ROW_WISE, rows="fewer")

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(positions_of(~inputs[0].solid().values))]
