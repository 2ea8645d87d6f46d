"""Selections by value, as a bool for each record. Select and Filter share them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import Value, spec_of
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature
from tfgraph.steps.constants import constant
from tfgraph.steps.keys import Conditions
from tfgraph.steps.selections import ByKeyValue, ByPredicate, PythonSelection, Selection


def require_host(scope: Scope, what: str) -> None:
    if scope.first_padding:
        raise SchemaError(
            f"{what} cannot follow a {scope.first_padding}. Swap the steps: put it before the first one."
        )


def plan_tests(scope: Scope, conditions: Conditions) -> dict[str, Value]:
    """For each key, a bool value: whether the record has that feature and meets the condition."""
    answers: dict[int, dict[str, Value]] = {}
    tests = {}
    for key, condition in conditions.items():
        require_host(scope, "A selection by value")
        inputs = [scope[key]]
        leaves: dict[int, np.ndarray | UserCode | int] = {}
        for leaf in condition._leaves() if condition else ():
            if isinstance(leaf, ByKeyValue):
                leaves[id(leaf)] = constant(leaf.value, scope[key].feature.dtype, "value", key).ravel()
            elif isinstance(leaf, ByPredicate):
                leaves[id(leaf)] = code = _trace_predicate(leaf, scope[key])
                scope.keep_code(leaf.fn, code)
            elif isinstance(leaf, PythonSelection):
                if id(leaf) not in answers:
                    answers[id(leaf)] = {name: _flag(scope, name) for name in scope.features}
                    op = AskPythonOp(leaf, tuple(scope.features))
                    scope.emit(op, scope.features.values(), answers[id(leaf)].values())
                leaves[id(leaf)] = len(inputs)
                inputs.append(answers[id(leaf)][key])
        tests[key] = _flag(scope, key)
        scope.emit(ConditionOp(condition, leaves), inputs, [tests[key]])
    return tests


def _flag(scope: Scope, key: str) -> Value:
    return scope.new(key, Feature(tf.bool), hidden=True)


def _trace_predicate(leaf: ByPredicate, value: Value) -> UserCode:
    code = UserCode(lambda batch: {"holds": leaf.fn(batch["value"])}, {"value": spec_of(value.feature)})
    result = code.results["holds"]
    if not isinstance(result, tf.TensorSpec) or result.dtype != tf.bool or result.shape.rank not in (1, None):
        raise SchemaError(
            f"The predicate for {quote(leaf.key)} returns {result.dtype.name} of shape {result.shape}, but one "
            "bool for each record is needed. Compare, and reduce over the other axes."
        )
    return code


@dataclass(frozen=True)
class ConditionOp(Op):
    """Whether the first input is present and picked. Further inputs are Python's answers."""

    condition: Selection | None
    # By the id of a leaf: the array to equal, the traced predicate, or the position of its answer.
    leaves: Mapping[int, np.ndarray | UserCode | int]

    @property
    def traits(self) -> Traits:
        predicates = [leaf for leaf in self.leaves.values() if isinstance(leaf, UserCode)]
        return replace(ROW_WISE, pure=all(each.is_pure for each in predicates)) if predicates else ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, value = inputs[0].solid(), context.inputs[0]

        def holds(leaf: Selection) -> tf.Tensor:
            how = self.leaves[id(leaf)]
            if isinstance(how, int):
                return inputs[how].solid().values
            if isinstance(how, np.ndarray):
                return _equals(column, how)
            batch = {"value": column.tensor(value.feature.shape)}
            answer = tf.ensure_shape(how(batch, ["holds"], column.rows)["holds"], [None])
            message = f"The predicate for {quote(value.key)} must return one bool for each record."
            return checked(answer, tf.equal(tf.size(answer, tf.int64), column.rows), message)

        present = column.has_values()
        return [Column(present if self.condition is None else present & self.condition._evaluate(holds))]


def _equals(column: Column, wanted: np.ndarray) -> tf.Tensor:
    if not column.splits and not column.item_shape and wanted.size == 1:
        return tf.equal(column.values, tf.constant(wanted, column.values.dtype))
    flat = column.flat()
    grid = flat.tensor((None,)).to_tensor(shape=[None, wanted.size])
    same = tf.reduce_all(tf.equal(grid, tf.constant(wanted, grid.dtype)), axis=1)
    return same & tf.equal(flat.lengths(), wanted.size)


@dataclass(frozen=True)
class AskPythonOp(Op):
    """A bool for each input: whether the selection picks it."""

    selection: PythonSelection
    keys: tuple[str, ...]

    traits = replace(ROW_WISE, pure=False)
    remark = "in Python: parses everything and runs per record; cannot be exported"

    def lower(self, inputs: Columns, context: Context) -> Results:
        columns = [column.solid() for column in inputs.values()]
        layout = tf.nest.map_structure(lambda _: 0, columns)

        def ask(count: np.int64, *arrays: np.ndarray) -> np.ndarray:
            given = tf.nest.pack_sequence_as(layout, arrays)
            picked = np.zeros((len(self.keys), count), bool)
            for row in range(count):
                sample = {
                    key: _record(column, row)
                    for key, column in zip(self.keys, given, strict=True)
                    if column.present is None or column.present[row]
                }
                keys = self.selection._ask(sample)
                picked[:, row] = [key in keys for key in self.keys]
            return picked

        picked = tf.numpy_function(ask, [context.rows, *tf.nest.flatten(columns)], tf.bool, stateful=False)
        picked = tf.ensure_shape(picked, [len(self.keys), None])
        return {position: Column(picked[position]) for position in context.outputs}


def _record(column: Column, row: int) -> Any:
    """From a column of NumPy arrays."""
    if not column.splits:
        return column.values[row]
    start, stop = column.splits[0][row : row + 2]
    if len(column.splits) == 1:
        return column.values[start:stop]
    return [_record(column.inner(1), item) for item in range(start, stop)]
