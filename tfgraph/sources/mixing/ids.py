"""A mixture numbers the files of its sources in one run, so a record's id says which source it is from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph.sources.faults import Faults
from tfgraph.sources.reader import ID_BITS


@dataclass(frozen=True)
class Ids:
    firsts: np.ndarray  # Each source's first id.

    @classmethod
    def of(cls, file_numbers: Sequence[int]) -> "Ids":
        return cls(np.cumsum([0, *file_numbers[:-1]], dtype=np.int64) << ID_BITS)

    def outer(self, source: int, ids: tf.Tensor) -> tf.Tensor:
        """A marker's id, which is ~id, stays one."""
        return tf.where(ids < 0, ids - self.firsts[source], ids + self.firsts[source])

    def inner(self, record_id: int) -> tuple[int, int]:
        """The source, and the id there."""
        if record_id < 0:
            source, own = self.inner(~record_id)
            return source, ~own
        source = int(np.searchsorted(self.firsts, record_id, side="right")) - 1
        return source, record_id - int(self.firsts[source])

    def sources(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(tf.constant(self.firsts), ids, "right", tf.int64) - 1


class JointFaults(Faults):
    """Each source keeps its own account, and its own choice between raising and skipping."""

    def __init__(self, accounts: Sequence[Faults], ids: Ids) -> None:
        self.skipping, self._accounts, self._ids = any(each.skipping for each in accounts), accounts, ids

    @property
    def found(self) -> dict[int, str]:  # type: ignore[override]
        # The sides of one split share an account.
        distinct = {
            id(each): (int(first), each) for first, each in zip(self._ids.firsts, self._accounts, strict=True)
        }
        return {
            first + own: message for first, each in distinct.values() for own, message in each.found.items()
        }

    def report(self, record_id: int, message: str) -> None:
        source, own = self._ids.inner(record_id)
        self._accounts[source].report(own, message)
