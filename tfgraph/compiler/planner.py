"""Lets each step plan itself. Errors and warnings get the step's name here, in one place."""

from collections.abc import Sequence, Set
from contextlib import suppress

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, Schema, list_shape


def make_plan(steps: Sequence[Step], schema: Schema, limits: Limits, training: bool) -> Plan:
    """Only the plan for training warns: every compile makes that one, and the other would repeat it."""
    plan, scope = _with_lists(steps, schema, limits, training)
    for step, message in scope.warnings if training else ():
        warn(f"{_describe(plan.steps, step)}: {message}")
    return plan


def _with_lists(steps: Sequence[Step], schema: Schema, limits: Limits, training: bool) -> tuple[Plan, Scope]:
    """Plans the steps, with each fixed feature that a step takes as a list parsed as one."""
    forecast = Forecast(Scope(schema))
    for step in steps:
        step.forecast(forecast)
    surely = forecast.surely_lists
    try:
        plan, scope = _plan(steps, schema, limits, training, surely)
    except SchemaError as error:
        if forecast.maybe_lists != surely:
            with suppress(SchemaError):
                return _plan(steps, schema, limits, training, forecast.maybe_lists)
        raise error
    missed = {key for key in scope.lists - surely if None not in schema[key].shape}
    return _plan(steps, schema, limits, training, surely | missed) if missed else (plan, scope)


def _plan(
    steps: Sequence[Step], schema: Schema, limits: Limits, training: bool, lists: Set[str]
) -> tuple[Plan, Scope]:
    scope = Scope(
        {
            key: Feature(each.dtype, list_shape(each.shape))
            if key in lists and None not in each.shape
            else each
            for key, each in schema.items()
        },
        schema,
    )
    parsed, written = dict(scope.features), tuple(map(repr, steps))
    for scope.step, step in enumerate(steps):
        try:
            if used := step if training else step.for_evaluation():
                used.plan(scope)
        except SchemaError as error:
            without = "" if training else " (with the training_only maps left out)"
            raise SchemaError(f"{_describe(written, scope.step)}{without}: {error}") from error.__cause__
    plan = Plan(
        steps=written,
        left_out=frozenset(n for n, step in enumerate(steps) if not (training or step.for_evaluation())),
        schema=schema,
        limits=limits,
        parsed=parsed,
        record_id=scope.record_id,
        nodes=tuple(scope.nodes),
        observations=tuple(scope.observations),
        outputs=scope.ports(),
        tracked=tuple(scope.tracked),
    )
    return plan, scope


def _describe(steps: Sequence[str], index: int) -> str:
    text = steps[index]
    return f"Step {index + 1}, {text if len(text) <= 100 else text[:96] + '...)'}"
