"""Finds out in Python why a block failed: names the file and record, or skips the bad records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.graph_errors import NO_RECORD_IS_BAD, graph_message
from tfgraph.sources.blocks import Epoch
from tfgraph.sources.faults import OR_SKIP_RECORD, Faults
from tfgraph.sources.formats import Format, Numbered
from tfgraph.tensors import ConcreteFunction

# Mending is slow, so halving first narrows the search.
_MENDED_AT_ONCE = 64

_UNPARSABLE = f"TensorFlow's parser refuses its encoding. Write the file again{OR_SKIP_RECORD}."

# These say that the program or the machine is at fault, and not a record.
_NOT_THE_DATA = (
    tf.errors.ResourceExhaustedError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
    tf.errors.UnimplementedError,
    tf.errors.CancelledError,
)


class Account(Protocol):
    """Where a bad record is reported."""

    faults: Faults

    def describe(self, record_id: int) -> str: ...


class Reading(Protocol):
    """One way to read a shard's records. It never raises in the graph: a marker stands for each fault."""

    @property
    def form(self) -> Format: ...

    def read(self, epoch: Epoch | None) -> tf.data.Dataset:
        """Blocks of records and ids. A service worker is told no epoch."""

    def resolved(self, block: Numbered) -> Numbered:
        """Without markers, or records that cannot be read. Their faults are raised or skipped."""


def failure_of(parse: Callable[[], object]) -> str | None:
    """What `parse` finds wrong with its records, if anything."""
    try:
        with tf.device("CPU:0"):
            parse()
    except _NOT_THE_DATA as error:
        # A Map may open the file that a record names.
        if isinstance(error, tf.errors.NotFoundError) and "ReadFile" in error.message:
            return graph_message(error)
        raise DataError(graph_message(error)) from None
    except (tf.errors.OpError, DataError, UnicodeDecodeError) as error:
        # TensorFlow's message may quote a record, which is no text.
        undecoded = [each for each in (error, error.__context__) if isinstance(each, UnicodeDecodeError)]
        cause = ValueError(undecoded[0].object.decode(errors="backslashreplace")) if undecoded else error
        if graph_message(cause).endswith(NO_RECORD_IS_BAD):
            raise DataError(graph_message(cause)) from None
        return _UNPARSABLE if "Could not parse example input" in str(cause) else graph_message(cause)
    return None


@dataclass(frozen=True)
class BadRecords:
    account: Account
    form: Format
    resolved: Callable[[Numbered], Numbered]  # As a Reading's.
    parse: ConcreteFunction  # Raises on some records as it did in the pipeline.

    def __call__(
        self, records: np.ndarray, ids: np.ndarray, *others: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bytes]:
        """The block's good records and their ids, and the error to raise, if any."""
        try:
            block = self.resolved(list(zip(ids.tolist(), records.tolist(), strict=True)))
            with tf.device("CPU:0"):
                given = list(map(tf.constant, others))
            return *self.form.arrays(self._sift(block, given)), b""
        except DataError as error:
            return *self.form.arrays([]), str(error).encode(errors="backslashreplace")

    def _failure(self, block: Numbered, others: list[tf.Tensor]) -> str | None:
        return failure_of(lambda: self.parse(*map(tf.constant, self.form.arrays(block)), *others))

    def _sift(self, block: Numbered, others: list[tf.Tensor], mended: bool = False) -> Numbered:
        """Halves a block until its bad records stand alone."""
        form, account = self.form, self.account
        if not block or (failure := self._failure(block, others)) is None:
            return block
        if not mended and len(block) <= _MENDED_AT_ONCE:
            return self._sift([(record_id, form.mend(record)) for record_id, record in block], others, True)
        if len(block) > 1:
            half = len(block) // 2
            return self._sift(block[:half], others, mended) + self._sift(block[half:], others, mended)
        ((record_id, record),) = block
        account.faults.report(record_id, f"{account.describe(record_id)}: {form.diagnose(record) or failure}")
        return []
