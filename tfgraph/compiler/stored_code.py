"""A user's function as the graphs that it was traced to, so that it can be saved and loaded without its Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError
from tfgraph.graph.kernels import disguised, undisguised
from tfgraph.tensors import AnySpec, AnyTensor, ConcreteFunction, Seed


def _describe(spec: AnySpec) -> str:
    return f"{spec.dtype.name} {spec.shape} {getattr(spec, 'ragged_rank', 0)}"


@dataclass(frozen=True)
class Trace:
    """One graph. A call hides which of its results read what, so that is kept beside it."""

    # By name, in the order of its arguments.
    inputs: Mapping[str, str]
    result_dtypes: Mapping[str, str]
    reads: Mapping[str, Sequence[str]]
    always_reads: Sequence[str]
    has_effect: bool
    resized: Sequence[str]

    @staticmethod
    def inputs_of(specs: Mapping[str, AnySpec], names: Sequence[str]) -> dict[str, str]:
        return {name: _describe(specs[name]) for name in names if name in specs}


class StoredFunction:
    """Stands in for the function of a Map, or for a predicate. Training and evaluation may each have a graph."""

    def __init__(self, name: str, graphs: Sequence[tuple[Trace, ConcreteFunction]], owner: object) -> None:
        """`owner` holds the tables, variables and files that the graphs use."""
        self.__name__, self._graphs, self._owner = name, graphs, owner

    def graph_for(self, specs: Mapping[str, AnySpec]) -> tuple[Trace, ConcreteFunction]:
        fitting = [
            each for each in self._graphs if each[0].inputs == Trace.inputs_of(specs, list(each[0].inputs))
        ]
        if not fitting:
            raise SchemaError("Its saved graph takes other features than it would get here. Save it again.")
        return max(fitting, key=lambda each: len(each[0].inputs))

    def __call__(self, batch: Mapping[str, AnyTensor] | AnyTensor, seed: Seed | None = None) -> object:
        if not isinstance(batch, Mapping):
            return self._run({"value": batch}, seed)["holds"]
        return self._run(batch, seed)

    def _run(self, batch: Mapping[str, AnyTensor], seed: Seed | None) -> dict[str, AnyTensor]:
        trace, graph = self.graph_for({name: tf.type_spec_from_value(each) for name, each in batch.items()})
        tensors = [batch[name] for name in trace.inputs]
        # One record's scalar has no rows.
        rows = Column.of(tensors[0]).rows if tensors and tensors[0].shape.rank else tf.zeros([], tf.int64)
        made = graph(list(map(disguised, tensors)), rows, tf.zeros([2], tf.int64) if seed is None else seed)
        return {
            name: undisguised(each, tf.as_dtype(dtype))
            for (name, dtype), each in zip(sorted(trace.result_dtypes.items()), made, strict=True)
        }
