"""What `fit` asks of a statistic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import numpy as np
import tensorflow as tf

# What was learnt of one feature, by name.
Arrays: TypeAlias = dict[str, np.ndarray]


class Accumulator(ABC):
    # Its `summary` gets the lists of the last axis as a RaggedTensor, and not just their values.
    takes_lists = False
    # A table's scalars can reach it as they are stored. Strings then come as its summary: values and their counts.
    needs_no_graph = False

    @abstractmethod
    def summary(self, values: Any) -> Sequence[tf.Tensor]:
        """Stock ops that reduce one block's values, so that a service's workers send little. None is a scalar.

        Where its analyzer has further values `beside` its input, it gets the columns of them all.
        """

    def summary_in_numpy(self, values: np.ndarray) -> Sequence[np.ndarray]:
        """The same, of a vector of numbers. Only one that `needs_no_graph` has it."""
        raise NotImplementedError

    @abstractmethod
    def add(self, *summary: np.ndarray) -> None:
        """A block without records gives arrays without rows."""

    @abstractmethod
    def merge(self, later: Self) -> None: ...

    @abstractmethod
    def result(self) -> Arrays | None:
        """None if it has seen no value."""
