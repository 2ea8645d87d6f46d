"""A task is a node as one program runs it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tfgraph.columns.batch import Batch
from tfgraph.compiler.op import Columns, Decoder, Op, Traits
from tfgraph.compiler.plan import Node, Phase
from tfgraph.compiler.values import Value
from tfgraph.graph_errors import step_scope


@dataclass(frozen=True)
class Task:
    """A node, with the inputs that it must read and the outputs that are used, by position."""

    node: Node
    inputs: Mapping[int, Value]
    outputs: Mapping[int, Value]
    # It runs in the device half, although its node is on the host.
    is_moved: bool = False
    # For one that decodes images: the only node that reads them, which can decode just what it needs.
    fused_with: Node | None = None
    # For that node, once they are one task: how to read the inputs that are still encoded.
    decoders: Mapping[int, Decoder] = field(default_factory=dict)

    @property
    def op(self) -> Op:
        return self.node.op

    @property
    def traits(self) -> Traits:
        return self.node.op.traits

    @property
    def phase(self) -> Phase:
        return Phase.DEVICE if self.is_moved else self.node.phase

    @property
    def remark(self) -> str:
        if self.fused_with:
            return f"joined with step {self.fused_with.step + 1}: {self.fused_with.op.decodes}"
        return "moved there to send fewer bytes" if self.is_moved else self.op.remark

    def columns(self, batch: Batch) -> Columns:
        return {position: batch.columns[value.id] for position, value in self.inputs.items()}

    @property
    def name(self) -> str:
        return step_scope(self.node.step, next((value.key for value in self.outputs.values()), ""))
