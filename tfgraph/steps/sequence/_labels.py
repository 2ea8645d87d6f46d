"""Watches for records whose labels are all padding, from which a model learns nothing."""

from dataclasses import dataclass, field

import tensorflow as tf

from tfgraph.columns.column import Column, sums_between
from tfgraph.columns.deferred import AnyColumn
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import quote
from tfgraph.monitor.metrics import FlagMetric
from tfgraph.notices import Once
from tfgraph.schema import Feature
from tfgraph.steps._warnings import warn_if


def count_unlabelled(scope: Scope, name: str) -> None:
    labels = scope[name]
    flag = scope.new(name, Feature(tf.bool), late=labels.late, hidden=True)
    scope.emit(_UnlabelledOp(), [labels], [flag])
    scope.observe(FlagMetric(f"{name}/unlabelled_fraction"), flag, subject=labels)


def watch_cut(scope: Scope, name: str, before: Value) -> None:
    """After a step has cut the labels. Only Python can warn, so it does where they have come through Python anyway."""
    made = ancestors(scope.nodes, [before])
    if any(node.op.python_fix and made.intersection(node.outputs) for node in scope.nodes):
        cut = scope[name]
        scope.update(name, _WarningOp(), before)
        if cut in scope.ends:
            scope.ends[scope[name]] = scope.ends[cut]
    count_unlabelled(scope, name)


def _is_unlabelled(column: AnyColumn, value: Value) -> tf.Tensor:
    lists = column.solid().flat()
    is_label = tf.not_equal(tf.cast(lists.values, tf.int64), value.pad_with)
    return tf.equal(sums_between(tf.cast(is_label, tf.int64), lists.bounds()), 0)


class _UnlabelledOp(Op):
    traits = ROW_WISE
    can_fail = False

    def lower(self, inputs: Columns, context: Context) -> Results:
        return [Column(_is_unlabelled(inputs[0], context.inputs[0]))]


@dataclass(frozen=True)
class _WarningOp(Op):
    """Takes the labels after the cut and before it, and gives the first."""

    warn: Once = field(default_factory=Once)

    traits = ROW_WISE
    only_cuts = True

    def carries(self, position: int) -> tuple[int, object] | None:
        return None if position else (0, None)

    def lower(self, inputs: Columns, context: Context) -> Results:
        cut, key = inputs[0].solid(), context.made.key
        message = (
            f"Step {context.step + 1} has cut every label of {quote(key)} off a record, so a model learns "
            'nothing from it. Raise max_length, or pass truncation_side="left". A Monitor counts such '
            f"records as {key}/unlabelled_fraction."
        )
        lost = _is_unlabelled(cut, context.made) & ~_is_unlabelled(inputs[1], context.made)
        done = warn_if(tf.reduce_any(lost), self.warn, message)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=done, data=[done])]):
            return [tf.nest.map_structure(tf.identity, cut)]
