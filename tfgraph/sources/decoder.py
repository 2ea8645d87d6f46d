"""How a kind of block crosses into the graph, and becomes columns there."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.faults import BadRecord


class Decoder(ABC):
    features: Mapping[str, Feature]
    # The keys of the strings that come as dictionaries.
    repeated: frozenset[str] = frozenset()
    # Whether a block is one array, from any rows of which the graph can read for itself and word its own errors.
    is_lazy = False
    # Whether a block is an Arrow table, whose columns Python can look at.
    is_of_table = False

    @property
    @abstractmethod
    def specs(self) -> Sequence[tf.TensorSpec]:
        """Those of the tensors that stand for a block."""

    @property
    @abstractmethod
    def no_records(self) -> Block: ...

    @abstractmethod
    def arrays(self, block: Any) -> Sequence[np.ndarray | bytes]:
        """The values of those tensors. Several threads may ask at once."""

    @abstractmethod
    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]: ...

    def only(self, keys: Iterable[str]) -> "Decoder":
        """For the same blocks, and fewer of their features."""
        return replace(cast(Any, self), features={key: self.features[key] for key in keys})

    def examine(self, block: Any) -> tuple[Block, dict[int, BadRecord]]:
        """For a block on which the graph has failed: the same with what can be mended, and the suspects by id."""
        return block, {}
