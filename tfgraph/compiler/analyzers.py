"""What a plan still has to learn from the data, and what it has learnt."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfgraph.accumulators.base import Accumulator
from tfgraph.compiler.values import Value
from tfgraph.limits import Limits


@dataclass(frozen=True, eq=False)
class Analyzer:
    """One statistic of one or more features."""

    step: int
    inputs: Mapping[str, Value]
    # What the step makes of them. Nothing that depends on those can run before the analyzer is learnt.
    outputs: tuple[Value, ...]
    accumulator: Callable[[Limits], Accumulator]
    # What it needs of each record beside its one input.
    beside: tuple[Value, ...] = ()

    @property
    def values(self) -> tuple[Value, ...]:
        return *self.inputs.values(), *self.beside


@dataclass(frozen=True)
class ColumnNames:
    """Those of a vector's positions. They are made on request, since a one-hot part may have millions."""

    width: int
    listed: Callable[[], Iterable[str]]

    @classmethod
    def joined(cls, parts: Sequence["ColumnNames"]) -> "ColumnNames":
        return cls(
            sum(each.width for each in parts), lambda: (name for each in parts for name in each.listed())
        )


@dataclass(frozen=True)
class Facts:
    """What users may ask about a feature."""

    num_ids: int | None = None
    vocabulary: np.ndarray | None = None
    statistics: Mapping[str, np.ndarray] = field(default_factory=dict)
    counts: np.ndarray | None = None  # Of the vocabulary's values.
    reserved: int = 1  # How many ids come before those of the vocabulary.
    columns: ColumnNames | None = None
