"""Compares the rate that a step states for some clips with that of the Decode which made them."""

from collections.abc import Iterator
from dataclasses import replace

from tfgraph.compiler.plan import Node
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.values import Value
from tfgraph.errors import SchemaError, quote


def _makers(scope: Scope, clips: Value) -> Iterator[tuple[Node, bool]]:
    """The nodes that the clips come from, each with whether a user's code lies between."""
    live = {clips: False}
    for node in scope.nodes[::-1]:
        for position, made in enumerate(node.outputs):
            if made in live:
                yield node, live[made]
                carried = node.op.carries(position)
                reads = node.reads[position] if node.reads else range(len(node.inputs))
                for at in carried[:1] if carried else reads:
                    if node.inputs[at].feature.dtype.is_floating:
                        live[node.inputs[at]] = live[made] or not node.op.traits.pure


def require_rate(scope: Scope, name: str, sample_rate: int) -> None:
    """A `Decode` of WAV that states no rate is given this one, so that it checks each clip."""
    for node, may_resample in _makers(scope, scope[name]):
        rate = node.op.clip_rate
        if rate == 0 and not may_resample:
            stated = replace(node, op=node.op.with_clip_rate(sample_rate))
            scope.nodes[:] = [stated if each is node else each for each in scope.nodes]
        elif rate and rate != sample_rate:
            message = (
                f"Step {node.step + 1} decodes {quote(name)} at {rate} Hz, but sample_rate is {sample_rate} "
                f'here. Make the two equal; Decode(..., "audio", sample_rate={sample_rate}) resamples the clips.'
            )
            if not may_resample:
                raise SchemaError(message)
            scope.warn(f"{message} All is well if your own code between the two resamples them.")
