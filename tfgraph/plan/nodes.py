"""A plan: each value is made once, by one node, so names and selections are gone before lowering."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfgraph.limits import Limits
from tfgraph.plan.padding import PaddingStrategy
from tfgraph.plan.selections import PythonSelection, Selection
from tfgraph.plan.user_code import UserCode
from tfgraph.schema import Feature, Schema


@dataclass(frozen=True, eq=False)
class Value:
    """One feature at one point of the pipeline."""

    id: int
    key: str
    feature: Feature
    late: bool = False  # Made in the device half.
    stored_key: str | None = None  # Set while it is still the list that the record stores.
    truncated: "Value | None" = None  # A bool for each record: whether Truncate has cut it.
    padded: bool = False
    mask: "Value | None" = None
    unpadded: "Value | None" = None
    changed: bool = False  # Its items are no longer those of `unpadded`.


class Port(NamedTuple):
    """What a name in a batch dict shows: a value, or where an optional value is present."""

    value: Value
    presence: bool = False


class Op:
    """What a node does. `lower` has one function for each kind."""


class Convert(Op):
    """Casts to the output's dtype."""


class Regrid(Op):
    """Reshapes to the output's shape."""


class Merge(Op):
    """Takes whichever input is present."""


class KeepWhere(Op):
    """Makes the first input absent where the second is false."""


@dataclass(frozen=True)
class Unpack(Op):
    encoding: str
    item: Feature


@dataclass(frozen=True)
class Cut(Op):
    bounds: tuple[tuple[int, int | None], ...]
    clamp: bool


@dataclass(frozen=True)
class Shorten(Op):
    """Makes the cut value, and whether it was cut."""

    axis: int
    length: int
    left: bool
    keep: int


@dataclass(frozen=True)
class AskPython(Op):
    """Makes a bool for each input: whether the selection picks it."""

    selection: PythonSelection
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Test(Op):
    """Makes a bool: whether the first input is present and picked. Further inputs are Python's answers."""

    condition: Selection | None
    # By the id of a leaf: the array to equal, the traced predicate, or the position of its answer.
    leaves: Mapping[int, np.ndarray | UserCode | int]


@dataclass(frozen=True)
class DropRows(Op):
    """Keeps the rows where any input is true, or the others."""

    invert: bool


@dataclass(frozen=True)
class Observe(Op):
    """Makes the numbers that a histogram counts. A second input masks the first."""

    tag: str
    lengths: bool
    limits: tuple[float, ...] | None


@dataclass(frozen=True)
class Apply(Op):
    """Runs a Map or a Call."""

    code: UserCode
    arguments: Mapping[str, tuple[int, bool]]  # By name: the input's position, and Port.presence.
    # For each output: its result's name or the input that it keeps, and the same for its presence.
    results: tuple[tuple[str | int, str | int | None], ...]


@dataclass(frozen=True)
class Widths:
    """How the features of one Pad get their width on their n-th variable axis."""

    strategy: PaddingStrategy
    compute: Callable[[list[Any]], list[Any]]
    static: tuple[int | None, ...]


@dataclass(frozen=True)
class Densify(Op):
    """Pads each input to three outputs: data, mask and length."""

    widths: tuple[Widths, ...]
    fills: tuple[np.ndarray, ...]
    left: bool


@dataclass(frozen=True)
class PackRows(Op):
    """Packs each input to four outputs: data, mask, segment ids and positions."""

    lengths: tuple[int, ...]
    max_segments: int | None
    fills: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Node:
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    step: int
    late: bool
    # For each output, the positions of the inputs that it reads. None means all of them.
    reads: tuple[frozenset[int], ...] | None = None
    # The inputs that it reads whichever output is used.
    always_reads: frozenset[int] = frozenset()
    # It runs although no output is used.
    has_effect: bool = False


@dataclass(frozen=True)
class Plan:
    steps: tuple[Any, ...]
    schema: Schema
    limits: Limits
    parsed: Mapping[str, Value]
    nodes: tuple[Node, ...]
    outputs: Mapping[str, Port]
