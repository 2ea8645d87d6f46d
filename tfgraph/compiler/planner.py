"""Lets each step plan itself. Errors get the step's name here, in one place."""

from collections.abc import Sequence, Set
from contextlib import suppress

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Schema, list_shape


def make_plan(steps: Sequence[Step], schema: Schema, limits: Limits, training: bool) -> Plan:
    """Plans the steps, with each fixed feature that a step takes as a list parsed as one."""
    forecast = Forecast(Scope(schema))
    for step in steps:
        step.forecast(forecast)
    surely = forecast.surely_lists
    try:
        plan, lists = _plan(steps, schema, limits, training, surely)
    except SchemaError as error:
        if forecast.maybe_lists != surely:
            with suppress(SchemaError):
                return _plan(steps, schema, limits, training, forecast.maybe_lists)[0]
        raise error
    missed = {key for key in lists - surely if None not in schema[key].shape}
    return _plan(steps, schema, limits, training, surely | missed)[0] if missed else plan


def _plan(
    steps: Sequence[Step], schema: Schema, limits: Limits, training: bool, lists: Set[str]
) -> tuple[Plan, set[str]]:
    scope = Scope(
        {
            key: Feature(each.dtype, list_shape(each.shape))
            if key in lists and None not in each.shape
            else each
            for key, each in schema.items()
        }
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
    return plan, scope.lists


def _describe(steps: Sequence[str], index: int) -> str:
    text = steps[index]
    return f"Step {index + 1}, {text if len(text) <= 100 else text[:96] + '...)'}"
