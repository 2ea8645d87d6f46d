"""Rules of the steps that choose, name and observe features."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import tensorflow as tf

from tfgraph.buckets import bucket_limits
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.plan import nodes, steps
from tfgraph.plan.constants import constant
from tfgraph.plan.nodes import Value
from tfgraph.plan.scope import MASK, Scope, shows_presence
from tfgraph.plan.selections import ByKeyValue, ByPredicate, PythonSelection, Selection
from tfgraph.plan.user_code import UserCode, spec_of
from tfgraph.schema import Feature


def select(step: steps.Select, scope: Scope) -> None:
    # The mask of an optional feature follows it anyway, so naming it too is harmless.
    masks = {key + MASK for key, value in scope.features.items() if shows_presence(value)} - {*scope.features}
    given: list[Any] = [name for keys in step.keys for name in (keys if isinstance(keys, tuple) else [keys])]
    conditions = scope.conditions(
        [each.removesuffix(MASK) if isinstance(each, str) and each in masks else each for each in given]
    )
    tests = _tests({key: each for key, each in conditions.items() if each is not None}, scope)
    for key, test in tests.items():
        before = scope[key]
        scope[key] = scope.derive(before, key=key, feature=replace(before.feature, optional=True))
        scope.emit(nodes.KeepWhere(), [before, test], [scope[key]])
    scope.features = {
        name: scope[name]
        for name in conditions
        if not ((owner := scope.owner(name)) and owner[0] in conditions)
    }
    scope.companions = {key: each for key, each in scope.companions.items() if key in conditions}


def filter_records(step: steps.Filter, scope: Scope) -> None:
    _before_padding(scope, "Filter")
    conditions = scope.conditions(step.selection)
    for key, condition in conditions.items():
        feature = scope[key].feature
        if condition is None and not feature.optional and all(feature.shape):
            if not step.invert:
                return
            conditions = {key: None}
            break
    scope.emit(nodes.DropRows(step.invert), _tests(conditions, scope).values(), [], has_effect=True)


def _before_padding(scope: Scope, what: str) -> None:
    if scope.first_padding:
        raise SchemaError(
            f"{what} cannot follow a {scope.first_padding}. Swap the steps: put it before the first one."
        )


def _tests(conditions: Mapping[str, Selection | None], scope: Scope) -> dict[str, Value]:
    """For each key, a bool value: whether the record has that feature and meets the condition."""
    answers: dict[int, dict[str, Value]] = {}
    tests = {}
    for key, condition in conditions.items():
        _before_padding(scope, "A selection by value")
        inputs = [scope[key]]
        leaves: dict[int, Any] = {}
        for leaf in condition._leaves() if condition else ():
            if isinstance(leaf, ByKeyValue):
                leaves[id(leaf)] = constant(leaf.value, scope[key].feature.dtype, "value", key).ravel()
            elif isinstance(leaf, ByPredicate):
                leaves[id(leaf)] = _trace_predicate(leaf, scope[key])
            elif isinstance(leaf, PythonSelection):
                if id(leaf) not in answers:
                    answers[id(leaf)] = {name: scope.new(name, Feature(tf.bool)) for name in scope.features}
                    op = nodes.AskPython(leaf, tuple(scope.features))
                    scope.emit(op, scope.features.values(), answers[id(leaf)].values())
                leaves[id(leaf)] = len(inputs)
                inputs.append(answers[id(leaf)][key])
        tests[key] = scope.new(key, Feature(tf.bool))
        scope.emit(nodes.Test(condition, leaves), inputs, [tests[key]])
    return tests


def _trace_predicate(leaf: ByPredicate, value: Value) -> UserCode:
    code = UserCode(lambda batch: {"holds": leaf.fn(batch["value"])}, {"value": spec_of(value.feature)})
    result = code.results["holds"]
    if not isinstance(result, tf.TensorSpec) or result.dtype != tf.bool or result.shape.rank not in (1, None):
        raise SchemaError(
            f"The predicate for {quote(leaf.key)} returns {result.dtype.name} of shape {result.shape}, but one "
            "bool for each record is needed. Compare, and reduce over the other axes."
        )
    return code


def rename(step: steps.Rename, scope: Scope) -> None:
    sources: dict[str, dict[str, Value]] = {}
    for old, new in step.mapping.items():
        sources.setdefault(new, {})[old] = scope[old]
    for key, suffix in filter(None, [scope.owner(old) for old in step.mapping]):
        del scope.companions[key][suffix]
    companions = {
        new: scope.companions.pop(old) for old, new in step.mapping.items() if old in scope.companions
    }
    for old in step.mapping:
        scope.features.pop(old, None)
    for new, values in sources.items():
        if new in scope.features:
            values[new] = scope.features[new]
        scope.features[new] = _merge(new, values, scope) if len(values) > 1 else next(iter(values.values()))
    scope.companions.update(companions)


def _merge(key: str, values: Mapping[str, Value], scope: Scope) -> Value:
    features = {value.feature for value in values.values()}
    if len(features) > 1 or not all(each.feature.optional and not each.padded for each in values.values()):
        found = ", ".join(f"{quote(name)} ({value.feature})" for name, value in values.items())
        raise SchemaError(
            f"{found} would all be named {quote(key)}. Only optional features of one type can merge: "
            "choose another name, or declare them optional."
        )
    merged = scope.new(key, features.pop(), late=any(value.late for value in values.values()))
    scope.emit(nodes.Merge(), values.values(), [merged])
    return merged


def histogram(step: steps.Histogram, scope: Scope) -> None:
    from_lengths = step.of == "lengths"
    limits = None if step.limits is None else tuple(bucket_limits(step.limits).tolist())
    names = scope.names(step.keys)
    text = [name for name in names if scope[name].feature.dtype == tf.string]
    if text and not from_lengths:
        raise SchemaError(
            f'{quote_all(text)} holds strings, and a histogram counts numbers. Decode first, or use of="lengths".'
        )
    for name in names:
        value = scope[name]
        # Where it can, a histogram of a padded feature reads the values from before the padding.
        inputs = [value.unpadded if value.unpadded and (from_lengths or not value.changed) else value]
        if inputs[0].mask:
            inputs.append(inputs[0].mask)
        if from_lengths and not inputs[0].feature.shape:
            raise SchemaError(
                f'{quote(name)} is a scalar, so it has no lengths. Use of="values", or declare the shape (None,).'
            )
        tags = (f"{name}/{step.of}" + (f"_{n}" if n > 1 else "") for n in count(1))
        tag = next(tag for tag in tags if tag not in scope.tags)
        scope.tags.add(tag)
        dtype = tf.int64 if from_lengths else value.feature.dtype
        observed = scope.new(name, Feature(dtype, (None,)), late=inputs[0].late)
        scope.emit(nodes.Observe(tag, from_lengths, limits), inputs, [observed])
