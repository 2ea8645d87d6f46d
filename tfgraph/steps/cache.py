"""Cache."""

from dataclasses import dataclass

from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Step, register
from tfgraph.errors import SchemaError
from tfgraph.steps.selection._conditions import require_host


@register
@dataclass(frozen=True, repr=False)
class Cache(Step):
    """Marks where `dataset(cache=)` stores the records, so that the maps before it run once.

    >>> steps = tg.Map(lambda batch: {"x": batch["x"] * 2}), tg.Cache()
    >>> source = tg.read({"x": [1, 2]})
    >>> (batch,) = tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=2, cache=True)
    >>> batch["x"].shape, batch["x"].numpy().tolist()
    (TensorShape([2]), [2, 4])
    """

    def plan(self, scope: Scope) -> None:
        require_host(scope, "Cache")
        if scope.cache_step is not None:
            raise SchemaError(f"A pipeline has one cache, which step {scope.cache_step + 1} marks. Keep one.")
        for node in scope.nodes:
            if node.op.traits.random or node.op.has_unseeded_draws:
                raise SchemaError(
                    f"Step {node.step + 1} is random, and a cache would give its first draws in every epoch. "
                    "Swap the steps: put Cache before it."
                )
        scope.cache_step = scope.step
