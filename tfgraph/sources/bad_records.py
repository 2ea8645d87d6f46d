"""Finds out in Python why a block failed: names the file and record, or skips the bad records."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph.errors import DataError
from tfgraph.graph_errors import graph_message
from tfgraph.sources.file_blocks import FileBlocks
from tfgraph.sources.formats import Record
from tfgraph.tensors import ConcreteFunction

_Block = list[tuple[int, Record]]

# Mending is slow, so halving first narrows the search.
_MENDED_AT_ONCE = 64

# These say that the program or the machine is at fault, and not a record.
_NOT_THE_DATA = (
    tf.errors.ResourceExhaustedError,
    tf.errors.FailedPreconditionError,
    tf.errors.NotFoundError,
    tf.errors.UnimplementedError,
    tf.errors.CancelledError,
)


@dataclass(frozen=True)
class BadRecords:
    files: FileBlocks
    parse: ConcreteFunction  # Raises on some records as it did in the pipeline.

    def __call__(
        self, records: np.ndarray, ids: np.ndarray, *others: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bytes]:
        """The block's good records and their ids, and the error to raise, if any."""
        block: _Block = []
        try:
            for record_id, record in zip(ids.tolist(), records.tolist(), strict=True):
                block += [(record_id, record)] if record_id >= 0 else self.files.rest(~record_id)
            return *self.files.arrays(self._sift(block, others)), b""
        except DataError as error:
            return *self.files.arrays([]), str(error).encode()

    def _failure(self, block: _Block, others: tuple[np.ndarray, ...]) -> str | None:
        try:
            with tf.device("CPU:0"):
                self.parse(*map(tf.constant, (*self.files.arrays(block), *others)))
        except _NOT_THE_DATA as error:
            raise DataError(graph_message(error)) from None
        except tf.errors.OpError as error:
            return graph_message(error)
        except UnicodeDecodeError as error:
            return graph_message(ValueError(error.object.decode(errors="backslashreplace")))
        return None

    def _sift(self, block: _Block, others: tuple[np.ndarray, ...], mended: bool = False) -> _Block:
        """Halves a block until its bad records stand alone."""
        form, reader = self.files.form, self.files.reader
        if not block or (failure := self._failure(block, others)) is None:
            return block
        if not mended and len(block) <= _MENDED_AT_ONCE:
            return self._sift([(record_id, form.mend(record)) for record_id, record in block], others, True)
        if len(block) > 1:
            half = len(block) // 2
            return self._sift(block[:half], others, mended) + self._sift(block[half:], others, mended)
        ((record_id, record),) = block
        reader.faults.report(record_id, f"{reader.describe(record_id)}: {form.diagnose(record) or failure}")
        return []
