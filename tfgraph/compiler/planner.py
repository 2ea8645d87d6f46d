"""Lets each step plan itself. Errors and warnings get the step's name here, in one place."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import replace

from tfgraph.compiler.fills import fills_as_values
from tfgraph.compiler.fusing import with_drafts
from tfgraph.compiler.plan import Plan
from tfgraph.compiler.program import needed_tasks
from tfgraph.compiler.scope import REVISION, Refusal, Scope
from tfgraph.compiler.step import Forecast, Step
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError
from tfgraph.limits import Limits
from tfgraph.notices import warn
from tfgraph.schema import Feature, Schema, Whole, list_shape


def make_plan(
    steps: Sequence[Step], schema: Schema, limits: Limits, training: bool, is_fitting: bool = False
) -> Plan:
    """Only the plan for training warns: every compile makes that one, and the others would repeat it."""
    forecast = Forecast(Scope(schema))
    for step in steps:
        step.forecast(forecast)

    def planned(lists: Set[str]) -> tuple[Plan, Scope]:
        wholes = dict.fromkeys(sorted(forecast.wholes), Whole("string", optional=True))
        scope = Scope(_as_parsed(schema, lists, forecast) | wholes, schema)
        scope.is_fitting = is_fitting
        return _plan(steps, scope, schema, limits, training), scope

    try:
        plan, scope = _with_lists(planned, forecast, schema)
    except Refusal as error:
        raise SchemaError(str(error)) from None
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
        if forecast.maybe_lists != surely and not isinstance(error, Refusal):
            with suppress(SchemaError):
                return planned(forecast.maybe_lists)
        raise error
    missed = {key for key in scope.lists - surely if None not in schema[key].shape}
    return planned(surely | missed) if missed else (plan, scope)


def _as_parsed(schema: Schema, lists: Set[str], forecast: Forecast) -> dict[str, Feature]:
    features = dict(schema)
    for key, each in schema.items():
        if key in lists and None not in each.shape:
            features[key] = Feature(each.dtype, list_shape(each.shape), unit=each.unit)
        elif key in forecast.optional and None not in each.shape:
            features[key] = Feature(each.dtype, each.shape, optional=True, unit=each.unit)
        if key in forecast.labels:
            features[key] = replace(features[key], optional=True)
    return features


def plan_step(step: Step, scope: Scope, training: bool) -> None:
    scope.revision = step.revision
    before = dict(scope.features) if scope.inverses or scope.watchers else {}
    if used := step if training else step.for_fitting() if scope.is_fitting else step.for_evaluation():
        with fills_as_values(scope, used.value_keys(scope) if scope.filled else ()):
            used.plan(scope)
    for watch in scope.watchers:
        watch(scope, before)
    if scope.inverses:
        scope.follow_inverses(before)


def review_steps(steps: Sequence[Step], scope: Scope) -> None:
    """What the steps have left to do once all are planned."""
    for number, review in scope.reviews:
        scope.step, scope.revision = number, steps[number].revision
        try:
            review(scope)
        except SchemaError as error:
            raise SchemaError(
                f"{describe_step(list(map(repr, steps)), number)}: {error}"
            ) from error.__cause__


def _plan(steps: Sequence[Step], scope: Scope, schema: Schema, limits: Limits, training: bool) -> Plan:
    parsed, record_id, written = dict(scope.features), scope.record_id, tuple(map(repr, steps))
    for scope.step, step in enumerate(steps):
        try:
            plan_step(step, scope, training)
        except SchemaError as error:
            is_whole = training or all(each.for_evaluation() for each in steps[: scope.step])
            without = "" if is_whole else " (with the training_only steps left out)"
            raise type(error)(f"{describe_step(written, scope.step)}{without}: {error}") from error.__cause__
    review_steps(steps, scope)
    return Plan(
        steps=written,
        left_out=frozenset(n for n, step in enumerate(steps) if not (training or step.for_evaluation())),
        revision=min((step.revision for step in steps), default=REVISION),
        schema=schema,
        limits=limits,
        parsed=parsed,
        record_id=record_id,
        nodes=with_drafts(scope.nodes),
        cache_step=scope.cache_step,
        observations=tuple(scope.observations),
        outputs=scope.ports(),
        filled=frozenset(scope.filled),
        combined=tuple(scope.combined),
        spoilt={name: f"{describe_step(written, step)}: {why}" for name, (step, why) in scope.spoilt.items()},
        tracked=tuple(scope.tracked),
        analyzers=tuple(scope.analyzers),
        facts=scope.facts,
        inverses=scope.named_inverses,
        code=scope.code,
        stand_ins=scope.stand_ins,
    )


def describe_step(steps: Sequence[str], index: int) -> str:
    text = steps[index]
    return f"Step {index + 1}, {text if len(text) <= 100 else text[:96] + '...)'}"


def beside_training(plan: Plan, training: Plan) -> Plan:
    """The plan for evaluation, with the reason why it lacks each output that training has."""
    reasons = {}
    for name in training.outputs.keys() - plan.outputs.keys():
        tasks = needed_tasks(training.nodes, {training.outputs[name].value}, serving=False)
        left_out = [task.node for task in tasks if task.node.step in plan.left_out]
        adding = [node for node in left_out if _keys(node.outputs) - _keys(node.inputs)]
        for node in (adding or left_out)[-1:]:
            reasons[name] = (
                f"It comes from {describe_step(plan.steps, node.step).replace('Step', 'step', 1)}, which evaluation "
                "and exports leave out. Make it in a Map that is not training_only."
            )
    return replace(plan, why_missing=reasons)


def _keys(values: Sequence[Value]) -> set[str]:
    return {value.key for value in values}
