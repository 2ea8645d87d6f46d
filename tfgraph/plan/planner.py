"""Runs the rules over the steps. Errors get the step's name here, in one place."""

from collections.abc import Sequence, Set
from contextlib import suppress

from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.plan import steps as declared
from tfgraph.plan.nodes import Plan
from tfgraph.plan.rules import RULES
from tfgraph.plan.rules.padding import variable_shape
from tfgraph.plan.scope import Scope
from tfgraph.plan.steps import Step
from tfgraph.schema import Feature, Schema


def make_plan(steps: Sequence[Step], schema: Schema, limits: Limits, training: bool) -> Plan:
    """Plans the steps, with each fixed feature that a Truncate, Pad or Pack covers parsed as a list."""
    certain, possible = _guess_covered(steps, schema)
    try:
        plan, covered = _plan(steps, schema, limits, training, certain)
    except SchemaError as error:
        if possible != certain:
            with suppress(SchemaError):
                return _plan(steps, schema, limits, training, possible)[0]
        raise error
    missed = {key for key in covered - certain if None not in schema[key].shape}
    return _plan(steps, schema, limits, training, certain | missed)[0] if missed else plan


def describe_step(steps: Sequence[Step], index: int) -> str:
    text = repr(steps[index])
    return f"Step {index + 1}, {text if len(text) <= 100 else text[:96] + '...)'}"


def _plan(
    steps: Sequence[Step], schema: Schema, limits: Limits, training: bool, as_lists: Set[str]
) -> tuple[Plan, set[str]]:
    scope = Scope()
    for key, feature in schema.items():
        if key in as_lists and None not in feature.shape:
            feature = Feature(feature.dtype, variable_shape(feature.shape))
        scope[key] = scope.new(key, feature, stored_key=key)
    parsed = dict(scope.features)
    for scope.step, step in enumerate(steps):
        if isinstance(step, declared.Map) and step.training_only and not training:
            continue
        try:
            next(RULES[kind] for kind in type(step).__mro__ if kind in RULES)(step, scope)
        except SchemaError as error:
            without = "" if training else " (with the training_only maps left out)"
            raise SchemaError(f"{describe_step(steps, scope.step)}{without}: {error}") from error.__cause__
    return Plan(tuple(steps), schema, limits, parsed, tuple(scope.nodes), scope.ports()), scope.covered


def _guess_covered(steps: Sequence[Step], schema: Schema) -> tuple[set[str], set[str]]:
    """By names alone: the stored keys covered before any Map, and those covered unless a Map replaces them."""
    scope = Scope()
    for key, feature in schema.items():
        scope[key] = scope.new(key, feature, stored_key=key)
    certain: set[str] = set()
    possible: set[str] = set()
    mapped = False
    for step in steps:
        mapped |= isinstance(step, declared.Map | declared.Call)
        if isinstance(step, declared.Rename):
            moved = {
                new: scope.features.pop(old) for old, new in step.mapping.items() if old in scope.features
            }
            scope.features.update(moved)
        elif isinstance(step, declared.Select) and not mapped:
            with suppress(SchemaError):
                scope.features = {name: scope[name] for name in scope.conditions(step.keys)}  # type: ignore[arg-type]
        elif isinstance(step, declared.Decode | declared.Reshape):
            for name in _known_names(step.keys, scope):
                scope[name] = scope.derive(scope[name], stored_key=None)
        elif isinstance(step, declared.Truncate | declared.Pad | declared.Pack) and step.keys is not None:
            stored = (scope[name].stored_key for name in _known_names(step.keys, scope))
            found = {each for each in stored if each is not None}
            possible |= found
            certain |= set() if mapped else found
    return certain, possible


def _known_names(keys: declared.Keys, scope: Scope) -> list[str]:
    names = []
    for part in keys if isinstance(keys, tuple) else [keys]:
        with suppress(SchemaError):
            names += scope.names(part)
    return names
