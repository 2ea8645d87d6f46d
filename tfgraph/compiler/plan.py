"""A plan: each value is made once, by one node, so names and selections are gone before lowering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from tfgraph.compiler.analyzers import Analyzer, Facts
from tfgraph.compiler.inverses import Inverse
from tfgraph.compiler.op import Decoder, Op
from tfgraph.compiler.user_code import UserCode
from tfgraph.compiler.values import REAL_ROWS, ROW_MASK, Port, Value
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.limits import Limits
from tfgraph.monitor.metrics import Metric
from tfgraph.schema import Schema


class Phase(Enum):
    RECORDS = "on the host, on any number of records"
    BATCH = "on the host, once the batch is formed"
    DEVICE = "in the device half"


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    step: int
    phase: Phase
    # For each output, the positions of the inputs that it reads. None means all of them.
    reads: tuple[frozenset[int], ...] | None = None
    # The inputs that it reads whichever output is used.
    always_reads: frozenset[int] = frozenset()
    # Its inputs decide something together, such as a width, so in training it reads all of them.
    joint: bool = False
    # It runs although no output is used.
    has_effect: bool = False
    # A check without outputs runs whenever this value is used, which a later node makes.
    guards: Value | None = None
    # How to read the inputs that are images which are still encoded.
    decoders: Mapping[int, Decoder] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Observation:
    """Something that a Monitor counts, from the columns of `values`."""

    metric: Metric
    values: tuple[Value, ...]
    step: int
    # With a subject, it reports on the delivered rows of that value, and only if something else needs that.
    # Without one, it counts every record that reaches its step.
    subject: Value | None = None


@dataclass(frozen=True)
class Plan:
    steps: tuple[str, ...]  # As the user wrote them.
    left_out: frozenset[int]  # The positions of those that evaluation leaves out.
    revision: int  # The oldest of any step.
    schema: Schema
    limits: Limits
    parsed: Mapping[str, Value]
    record_id: Value
    nodes: tuple[Node, ...]
    cache_step: int | None
    observations: tuple[Observation, ...]
    outputs: Mapping[str, Port]
    filled: frozenset[Value]  # As in a Scope.
    combined: tuple[Value, ...]  # Likewise.
    spoilt: Mapping[str, str]  # By name: why nobody may ask for that output.
    tracked: tuple[object, ...]  # The tables, variables and layers that an export must hold.
    analyzers: tuple[Analyzer, ...]
    facts: Mapping[str, Facts]
    inverses: Mapping[str, Sequence[Inverse]]
    # As in a Scope.
    code: Mapping[tuple[int, int], Sequence[UserCode]]
    stand_ins: Mapping[tuple[int, int], object]
    # In evaluation, by name: why an output of training is missing.
    why_missing: Mapping[str, str] = field(default_factory=dict)

    def advice_for(self, name: str) -> str:
        """The sentence that follows a name which is no output."""
        return self.why_missing.get(name) or suggest(name, self.outputs)

    def with_row_mask(self) -> "Plan":
        if ROW_MASK in self.outputs:
            raise SchemaError(
                f'remainder="pad" adds the output {quote(ROW_MASK)}, which is taken. Rename the other.'
            )
        return replace(self, outputs=dict(sorted({**self.outputs, ROW_MASK: Port(REAL_ROWS)}.items())))
