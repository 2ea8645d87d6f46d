"""What `fit` asks of a statistic."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self, TypeAlias

import numpy as np
import tensorflow as tf

# What was learnt of one feature, by name.
Arrays: TypeAlias = dict[str, np.ndarray]


class Accumulator(ABC):
    # Its `summary` gets the lists of the last axis as a RaggedTensor, and not just their values.
    takes_lists = False

    @abstractmethod
    def summary(self, values: tf.Tensor) -> Sequence[tf.Tensor]:
        """Stock ops that reduce one block's values, so that a service's workers send little. None is a scalar."""

    @abstractmethod
    def add(self, *summary: np.ndarray) -> None:
        """A block without records gives arrays without rows."""

    @abstractmethod
    def merge(self, later: Self) -> None: ...

    @abstractmethod
    def result(self) -> Arrays | None:
        """None if it has seen no value."""
