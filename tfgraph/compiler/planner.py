"""Lets each step plan itself. Errors and warnings get the step's name here, in one place."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, Schema, list_shape


def make_plan(
    steps: Sequence[Step], schema: Schema, limits: Limits, training: bool, is_fitting: bool = False
) -> Plan:
    """Only the plan for training warns: every compile makes that one, and the others would repeat it."""
    forecast = Forecast(Scope(schema))
    for step in steps:
        step.forecast(forecast)

    def planned(lists: Set[str]) -> tuple[Plan, Scope]:
        scope = Scope(_as_parsed(schema, lists, forecast.optional), schema)
        scope.is_fitting = is_fitting
        return _plan(steps, scope, schema, limits, training), scope

    plan, scope = _with_lists(planned, forecast, schema)
    for number, message in scope.warnings if training else ():
        warn(f"{describe_step(plan.steps, number)}: {message}")
    return plan


def _with_lists(
    planned: Callable[[Set[str]], tuple[Plan, Scope]], forecast: Forecast, schema: Schema
) -> tuple[Plan, Scope]:
    """Plans the steps, with each fixed feature that a step takes as a list parsed as one."""
    surely = forecast.surely_lists
    try:
        plan, scope = planned(surely)
    except SchemaError as error:
        if forecast.maybe_lists != surely:
            with suppress(SchemaError):
                return planned(forecast.maybe_lists)
        raise error
    missed = {key for key in scope.lists - surely if None not in schema[key].shape}
    return planned(surely | missed) if missed else (plan, scope)


def _as_parsed(schema: Schema, lists: Set[str], optional: Set[str]) -> dict[str, Feature]:
    features = dict(schema)
    for key, each in schema.items():
        if key in lists and None not in each.shape:
            features[key] = Feature(each.dtype, list_shape(each.shape), unit=each.unit)
        elif key in optional and None not in each.shape:
            features[key] = Feature(each.dtype, each.shape, optional=True, unit=each.unit)
    return features


def _plan(steps: Sequence[Step], scope: Scope, schema: Schema, limits: Limits, training: bool) -> Plan:
    parsed, record_id, written = dict(scope.features), scope.record_id, tuple(map(repr, steps))
    for scope.step, step in enumerate(steps):
        scope.revision = step.revision
        try:
            if used := step if training else step.for_evaluation():
                used.plan(scope)
        except SchemaError as error:
            is_whole = training or all(each.for_evaluation() for each in steps[: scope.step])
            without = "" if is_whole else " (with the training_only maps left out)"
            raise SchemaError(f"{describe_step(written, scope.step)}{without}: {error}") from error.__cause__
    for number, review in scope.reviews:
        scope.step, scope.revision = number, steps[number].revision
        try:
            review(scope)
        except SchemaError as error:
            raise SchemaError(f"{describe_step(written, scope.step)}: {error}") from error.__cause__
    return Plan(
        steps=written,
        left_out=frozenset(n for n, step in enumerate(steps) if not (training or step.for_evaluation())),
        schema=schema,
        limits=limits,
        parsed=parsed,
        record_id=record_id,
        nodes=tuple(scope.nodes),
        cache_step=scope.cache_step,
        observations=tuple(scope.observations),
        outputs=scope.ports(),
        tracked=tuple(scope.tracked),
        lessons=tuple(scope.lessons),
        facts=scope.facts,
        code=scope.code,
        stand_ins=scope.stand_ins,
    )


def describe_step(steps: Sequence[str], index: int) -> str:
    text = steps[index]
    return f"Step {index + 1}, {text if len(text) <= 100 else text[:96] + '...)'}"
