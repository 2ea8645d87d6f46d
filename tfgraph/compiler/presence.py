"""Makes it an error to hand a model the 0 that stands in for an absent value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.plan import Node, Place, Plan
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


def _untold(plan: Plan, names: Iterable[str], beside: Iterable[str]) -> dict[Value, str]:
    """Each gap in the outputs `names` of which those `beside` them say nothing, with the first that has it."""
    told = frozenset[Value]().union(*(plan.outputs[name].told_gaps for name in beside))
    found: dict[Value, str] = {}
    for name in names:
        value, presence = plan.outputs[name]
        if value.shows_presence and not presence and value not in plan.filled:
            found |= {gap: name for gap in value.gaps if gap not in told and gap not in found}
    return found


def _message(gap: Value, name: str, role: str, with_mask: str) -> str:
    subject = "it" if gap.key == name else quote(name)
    return (
        f"{quote(gap.key)} is absent, and as {role} {subject} would be a 0 like any other. Before any Pad, drop "
        f'such records with Filter("{name}"), or give them a value with Fill("{name}", ...). Or {with_mask}.'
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
        check = Node(_PresentOp(message), (gap,), (), step, Place.RECORDS, has_effect=True)
        nodes.insert(before[-1] + 1 if before else 0, check)
    return replace(plan, nodes=tuple(nodes)) if messages else plan


def requiring_inputs(plan: Plan, names: Sequence[str], beside: Iterable[str] = ()) -> Plan:
    """For the outputs that a model takes. An empty string, or a reserved id, says itself that it is absent."""
    numbers = [
        name
        for name in names
        if not (plan.outputs[name].spec.dtype == tf.string or plan.outputs[name].value.reserves_zero)
    ]
    messages = {
        gap: _message(gap, name, "a model's input", f"give the model {quote(name + MASK)} too")
        for gap, name in _untold(plan, numbers, [*names, *beside]).items()
    }
    if plan.revision > 1:
        return _with_checks(plan, messages)
    for message in messages.values():
        warn(f"Wherever {message} {AS_SAVED}")
    return plan


def requiring_labels(plan: Plan, names: Sequence[str], beside: Iterable[str]) -> Plan:
    messages = {
        gap: _message(gap, name, "a label", f'keep them out of the loss with weight="{name}{MASK}"')
        for gap, name in _untold(plan, names, [*names, *beside]).items()
    }
    return _with_checks(plan, messages)
