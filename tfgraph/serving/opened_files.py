"""An export opens no file. It takes the bytes in the place of what would open one."""

from collections.abc import Iterable
from dataclasses import replace

from tfgraph.compiler.plan import Plan
from tfgraph.compiler.planner import describe_step
from tfgraph.compiler.program import needed_tasks
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Schema


def taking_bytes(plan: Plan, names: Iterable[str] | None) -> Plan:
    """For those outputs, or for all. The steps that only make a path are then not needed either."""
    nodes = tuple(node for node in plan.nodes if node.op.served_as is None)
    live = {plan.outputs[name].value for name in (plan.outputs if names is None else names)}
    needed_tasks(nodes, live, serving=True)
    parsed, features = dict(plan.parsed), dict(plan.schema)
    for node in plan.nodes:
        if (key := node.op.served_as) is None or node.outputs[0] not in live:
            continue
        if parsed.get(key) in live:
            raise SchemaError(
                f"{describe_step(plan.steps, node.step)}: an export takes the file's bytes as {quote(key)}, but an "
                "earlier step needs the path under that name. Open a Copy of it."
            )
        parsed[key], features[key] = node.outputs[0], node.outputs[0].feature
    return replace(plan, nodes=nodes, parsed=parsed, schema=Schema(features, plan.schema.sequence_keys))
