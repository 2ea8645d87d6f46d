"""Selections by value, as a bool for each record. Select and Filter share them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, size_of
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results, Traits
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.stored_code import StoredFunction
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import Port, Value, spec_of
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, list_shape
from tfgraph.steps._constants import constant
from tfgraph.steps._keys import Conditions
from tfgraph.steps.selection.selections import ByKeyValue, ByLength, ByPredicate, PythonSelection, Selection
from tfgraph.tensors import AnyTensor, ConcreteFunction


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
                leaves[id(leaf)] = code = _trace_predicate(leaf, scope[key], scope.step)
                scope.keep_code(leaf.fn, code)
            elif isinstance(leaf, ByLength):
                if not scope[key].feature.shape:
                    raise SchemaError(
                        f"{quote(key)} is {scope[key].feature}, a single value, but ByLength counts a list's items. "
                        "Tokenize it first, or declare the shape (None,). For bytes, give Filter a function "
                        "that calls tf.strings.length."
                    )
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


def _trace_predicate(leaf: ByPredicate, value: Value, step: int) -> UserCode:
    code = UserCode(
        lambda batch: {"holds": leaf.fn(batch["value"])}, {"value": spec_of(value.feature)}, step=step
    )
    _check_answer(code, f"The predicate for {quote(leaf.key)}")
    return code


_WHOLE_BATCH = (
    "It gets a whole batch of tensors, so join conditions with & and |, as in "
    'lambda batch: (batch["label"] == 1) & (batch["ids"].row_lengths() > 2).'
)


def _branches_on_vector(traced: ConcreteFunction) -> bool:
    """AutoGraph makes a branch of `and`, `or` and `if`, which squeezes its condition and fails only when it runs."""
    conditions = (op.inputs[0].op for op in traced.graph.get_operations() if op.type in ("If", "StatelessIf"))
    return any(op.type == "Squeeze" and op.inputs[0].shape[:1] == [None] for op in conditions)


def plan_batch_test(scope: Scope, fn: Callable[[Mapping[str, AnyTensor]], tf.Tensor]) -> Value:
    """The bool value that `fn` makes of the batch dict."""

    def named(batch: Mapping[str, AnyTensor]) -> dict[str, AnyTensor]:
        answer = fn(batch)
        if isinstance(answer, Mapping):
            raise SchemaError("The function returned a dict. Return one bool for each record.")
        return {"holds": tf.identity(answer)}

    ports = scope.ports()
    specs = {name: port.spec for name, port in ports.items()}
    try:
        code = UserCode(fn if isinstance(fn, StoredFunction) else named, specs, step=scope.step)
    except SchemaError as error:
        raise SchemaError(f"{str(error).rstrip('.')}. {_WHOLE_BATCH}") from error
    if _branches_on_vector(code.probe):
        raise SchemaError(f"The function uses `and`, `or` or `if` on a bool for each record. {_WHOLE_BATCH}")
    _check_answer(code, "The function")
    scope.keep_code(fn, code)
    read = {name: ports[name] for name in sorted(code.reads["holds"] | code.always_reads)}
    test = _flag(scope, "filter")
    scope.emit(BatchTestOp(code, read), [port.value for port in read.values()], [test])
    return test


def _check_answer(code: UserCode, what: str) -> None:
    result = code.results["holds"]
    if not isinstance(result, tf.TensorSpec) or result.dtype != tf.bool or result.shape.rank not in (1, None):
        raise SchemaError(
            f"{what} returns {result.dtype.name} of shape {result.shape}, but one "
            "bool for each record is needed. Compare, and reduce over the other axes."
        )


def _answer(code: UserCode, batch: Mapping[str, AnyTensor], rows: tf.Tensor, what: str) -> tf.Tensor:
    answer = tf.ensure_shape(code(batch, ["holds"], rows)["holds"], [None])
    return checked(answer, tf.equal(size_of(answer), rows), f"{what} must return one bool for each record.")


@dataclass(frozen=True)
class BatchTestOp(Op):
    code: UserCode
    ports: Mapping[str, Port]  # One for each input.

    @property
    def traits(self) -> Traits:
        return replace(ROW_WISE, pure=self.code.is_pure)

    @property
    def has_unseeded_draws(self) -> bool:
        return self.code.has_unseeded_draws

    def lower(self, inputs: Columns, context: Context) -> Results:
        batch = {name: port.tensor(inputs[n]) for n, (name, port) in enumerate(self.ports.items())}
        return [Column(_answer(self.code, batch, context.rows, "A Filter's function"))]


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

    @property
    def has_unseeded_draws(self) -> bool:
        return any(isinstance(leaf, UserCode) and leaf.has_unseeded_draws for leaf in self.leaves.values())

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, value = inputs[0].solid(), context.inputs[0]
        present = column.has_values()

        def holds(leaf: Selection) -> tf.Tensor:
            how = self.leaves[id(leaf)]
            if isinstance(how, int):
                return inputs[how].solid().values
            if isinstance(how, np.ndarray):
                return _equals(column, how)
            batch = {"value": column.tensor(value.feature.shape)}
            return _answer(how, batch, column.rows, f"The predicate for {quote(value.key)}")

        def holds_or_fits(leaf: Selection) -> tf.Tensor:
            if not isinstance(leaf, ByLength):
                return present & holds(leaf)
            shape = value.feature.shape
            return leaf._admits(column.as_list(shape).record_lengths(list_shape(shape)))

        # A bound on the length says itself whether an empty list is picked.
        if self.condition and any(isinstance(leaf, ByLength) for leaf in self.condition._leaves()):
            return [Column(self.condition._evaluate(holds_or_fits))]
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
