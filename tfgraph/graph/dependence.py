"""Finds from whose values a tensor is computed. Reading a shape does not count, and calls are looked into."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.graph.defs import CALL_OPS, NodeDef

_SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})

# The name of a node or an argument, and a position among its outputs.
_Tensor: TypeAlias = tuple[str, int]


def _tensor(reference: str) -> _Tensor:
    name, *rest = reference.split(":")
    return name, int(rest[-1]) if rest else 0


class Dependence:
    def __init__(self, graph: tf.Graph) -> None:
        self._nodes = {op.name: op.node_def for op in graph.get_operations()}
        self._library = private_tf.functions_of(graph)
        self._arguments: dict[tuple[str, int], list[int]] = {}

    def sources(self, tensors: Iterable[tf.Tensor]) -> set[str]:
        """The names of all the graph's ops whose values go into the `tensors`."""
        return self._upstream(self._nodes, (each.name for each in tensors))

    def _upstream(self, nodes: Mapping[str, NodeDef], references: Iterable[str]) -> set[str]:
        seen = set(map(_tensor, references))
        pending = list(seen)
        while pending:
            name, position = pending.pop()
            fresh = set(map(_tensor, self._inputs(nodes[name], position) if name in nodes else ())) - seen
            seen |= fresh
            pending.extend(fresh)
        return {name for name, _ in seen}

    def _inputs(self, node: NodeDef, output: int) -> list[str]:
        inputs = [each for each in node.input if not each.startswith("^")]
        if node.op in _SHAPE_OPS:
            return []
        if node.op == "IdentityN":
            return [inputs[output]]
        if node.op in CALL_OPS:
            return [inputs[each] for each in self._used(node.attr["f"].func.name, output)]
        if node.op in ("If", "StatelessIf"):
            branches = (node.attr[each].func.name for each in ("then_branch", "else_branch"))
            return [inputs[0], *(inputs[1 + each] for name in branches for each in self._used(name, output))]
        return inputs

    def _used(self, name: str, output: int) -> list[int]:
        """The positions of the arguments that go into one result of a function."""
        if (name, output) not in self._arguments:
            function = self._library[name]
            result = function.ret[function.signature.output_arg[output].name]
            found = self._upstream({node.name: node for node in function.node_def}, [result])
            arguments = enumerate(function.signature.input_arg)
            self._arguments[name, output] = [position for position, each in arguments if each.name in found]
        return self._arguments[name, output]
