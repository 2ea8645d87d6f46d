"""Makes it an error to hand a model the 0 that stands in for an absent value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.plan import Node, Phase, Plan
from tfgraph.compiler.program import ancestors
from tfgraph.compiler.scope import AS_SAVED
from tfgraph.compiler.values import MASK, Value
from tfgraph.errors import SchemaError, quote
from tfgraph.notices import warn


@dataclass(frozen=True)
class _PresentOp(Op):
    message: str

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        if (present := inputs[0].solid().present) is not None:
            checked(present, present, self.message)
        return []


def _told(plan: Plan, names: Iterable[str]) -> frozenset[Value]:
    return frozenset[Value]().union(*(plan.outputs[name].told_gaps for name in names))


def _untold(plan: Plan, names: Iterable[str], beside: Iterable[str]) -> dict[Value, str]:
    """Each gap in the outputs `names` of which those `beside` them say nothing, with the first that has it."""
    told, found = _told(plan, beside), dict[Value, str]()
    for name in names:
        value, presence = plan.outputs[name]
        if value.shows_presence and not presence and value not in plan.filled:
            found |= {gap: name for gap in value.gaps if gap not in told and gap not in found}
    return found


def _erasing(plan: Plan, names: Sequence[str], weights: Iterable[str]) -> dict[Value, str]:
    """The message for each gap that wipes out other features' values on their way into the outputs `names`.

    An empty string or list, or the gap's own mask, does not tell a model that those were there.
    """
    if not plan.combined:
        return {}
    ports, told = [plan.outputs[name] for name in names], _told(plan, weights)
    used = ancestors(plan.nodes, [port.value for port in ports])
    masked = ancestors(plan.nodes, [port.value for port in ports if port.told_gaps])
    return {
        gap: f"{quote(gap.key)} is absent, and so then is all of {quote(value.key)}, which a Map computes from it and "
        f'from other features. To keep those, put Fill("{gap.key}", ...) before that Map. To drop such records, '
        f'use Filter("{gap.key}").'
        for value in plan.combined
        if value in used and value not in masked
        for gap in value.gaps
        if gap not in told
    }


def _message(gap: Value, name: str, role: str, with_mask: str) -> str:
    subject = "it" if gap.key == name else quote(name)
    return (
        f"{quote(gap.key)} is absent, and as {role} {subject} would be a 0 like any other. Either {with_mask}; or give "
        f'it a value with Fill("{gap.key}", ...); or drop such records, in an export too, with Filter("{gap.key}").'
    )


def _with_checks(plan: Plan, messages: Mapping[Value, str]) -> Plan:
    """Each check stands as early as it can, since a source names a record only before the first batch Map."""
    nodes = list(plan.nodes)
    for gap, message in messages.items():
        if gap.late:
            raise SchemaError(
                f"A Map in the device half decides where {quote(gap.key)} is absent, which cannot be checked there. "
                f"Fill it after that Map, or hand over {quote(gap.key + MASK)} too."
            )
        before = [n for n, node in enumerate(nodes) if node.op.traits.rows == "fewer" or gap in node.outputs]
        step = nodes[before[-1]].step if before else -1
        check = Node(_PresentOp(message), (gap,), (), step, Phase.RECORDS, has_effect=True)
        nodes.insert(before[-1] + 1 if before else 0, check)
    return replace(plan, nodes=tuple(nodes)) if messages else plan


def requiring_inputs(plan: Plan, names: Sequence[str], weights: Sequence[str] = ()) -> Plan:
    """For the outputs that a model takes. An empty string, or a reserved id, says itself that it is absent."""
    numbers = [
        name
        for name in names
        if not (plan.outputs[name].spec.dtype == tf.string or plan.outputs[name].value.reserves_zero)
    ]
    gaps = _untold(plan, numbers, [*names, *weights])
    if plan.revision == 1:
        for name in gaps.values():
            warn(f"Where {quote(name)} is absent, the model gets a 0 and no mask. {AS_SAVED}")
        return plan
    messages = {
        gap: _message(gap, name, "a model's input", f"give the model {quote(name + MASK)} too")
        for gap, name in gaps.items()
    }
    return _with_checks(plan, messages | _erasing(plan, names, weights))


def requiring_labels(plan: Plan, names: Sequence[str], beside: Sequence[str]) -> Plan:
    def weight(name: str) -> str:
        return f'"{name}{MASK}"' if len(names) == 1 else f'{{"{name}": "{name}{MASK}", ...}}'

    messages = {
        gap: _message(gap, name, "a label", f"keep it out of the loss with weight={weight(name)}")
        for gap, name in _untold(plan, names, [*names, *beside]).items()
    }
    return _with_checks(plan, _erasing(plan, names, beside) | messages)
