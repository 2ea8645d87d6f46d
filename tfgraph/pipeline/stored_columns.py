"""A step that learns straight from a table's scalar column does so in NumPy, with no graph to trace or to feed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator
from tfgraph.accumulators.counts import BYTES_OF_A_VALUE
from tfgraph.compiler.analyzers import Analyzer
from tfgraph.compiler.plan import Plan
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.threads import prefetched


class Stored(NamedTuple):
    key: str
    feature: Feature
    fill: object  # What a Fill has put in the place of its absent values, if anything.


def stored_inputs(plan: Plan) -> dict[Analyzer, list[Stored]]:
    """The analyzers that take only stored scalars of every record, and so wait for no other."""
    stored = {
        value: Stored(key, value.feature, None)
        for key, value in plan.parsed.items()
        if not value.feature.shape
    }
    for node in plan.nodes:
        if node.op.fills_with is not None and (known := stored.get(node.inputs[0])) and known.fill is None:
            stored[node.outputs[0]] = known._replace(fill=node.op.fills_with)
    effects = (node.step for node in plan.nodes if node.has_effect or node.op.traits.rows != "same")
    first_effect = min(effects, default=len(plan.steps))
    return {
        each: [stored[value] for value in each.inputs.values()]
        for each in plan.analyzers
        if each.step < first_effect
        and not each.beside
        and all(value in stored for value in each.inputs.values())
    }


def summaries(
    blocks: Iterator[Block],
    inputs: Sequence[Sequence[Stored]],
    accumulators: Sequence[Accumulator],
    limits: Limits,
) -> Iterator[tuple[int, Mapping[int, Sequence[Sequence[np.ndarray]]]]]:
    """For the blocks of a table: some more records, and by position the summaries to add to the accumulators."""
    # pyarrow takes long to import, and only tables need it.
    from tfgraph.sources.tables.scalars import StringCounts, numbers_in, strings_in

    strings = {n: StringCounts() for n, own in enumerate(inputs) if own[0].feature.dtype == tf.string}
    block: Any
    for block in filter(len, prefetched(blocks, 2)):
        found: dict[int, list[Sequence[np.ndarray]]] = {}
        for position, own in enumerate(inputs):
            if (counts := strings.get(position)) is None:
                found[position] = [
                    accumulators[position].summary_in_numpy(numbers_in(block, key, fill))
                    for key, _, fill in own
                ]
                continue
            counts.add([part for key, _, fill in own for part in strings_in(block, key, fill)])
            # The accumulator then refuses them.
            if counts.distinct + counts.size // BYTES_OF_A_VALUE > limits.distinct_values:
                found[position] = [counts.taken()]
        yield len(block), found
    yield 0, {position: [each.taken()] for position, each in strings.items()}
