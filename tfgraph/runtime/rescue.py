"""Finds out in Python why a block failed: names the file and record, or skips the bad records."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, quote
from tfgraph.plan.program import Program
from tfgraph.schema import SCHEMA_FIX, STORED_DTYPES, fixed_elements, stored_list_names
from tfgraph.sources.blocks import Share
from tfgraph.sources.examples import open_record, values_of
from tfgraph.sources.reader import Reader

Numbered = tuple[int, bytes]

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


def graph_message(error: BaseException) -> str:
    """The words of a graph error, without TensorFlow's stack, node names and escapes."""
    text = str(getattr(error, "message", error))
    if found := re.search(
        r"assertion failed: \[(.*)\]", text.split("\n\t [[")[0].rpartition("Detected at")[2], re.DOTALL
    ):
        return re.sub(r"\\([\"'\\])", r"\1", found[1])
    step = re.search(r"step(\d+)_([^/\s]*)/", text)
    text = re.sub(
        r"Error in user-defined function .*? iterator: \S+ |\{\{function_node [^}]*\}\}|\[Op:[^\]]*\]|\s*\[\[.*",
        "",
        text.rpartition("\n\n")[2],
        flags=re.DOTALL,
    )
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("Traceback")]
    where = f"Step {step[1]}, on {quote(step[2])}: " if step else ""
    return where + storage.reason(ValueError(" ".join(lines)))[:1000]


@contextmanager
def python_errors() -> Iterator[None]:
    """Where tfgraph itself drains a dataset, a graph's error becomes a DataError."""
    try:
        yield
    except tf.errors.OpError as error:
        raise DataError(graph_message(error)) from None


class Rescue:
    """`attempt` runs the program's first part on some records, and raises as the pipeline did."""

    def __init__(
        self, reader: Reader, share: Share, program: Program, attempt: Callable[[Any, Any], Any]
    ) -> None:
        self._reader, self._share, self._program, self._attempt = reader, share, program, attempt

    def __call__(
        self, records: np.ndarray, origins: np.ndarray, seed: np.ndarray
    ) -> tuple[np.ndarray, bytes]:
        """The block's good records, and the error to raise, if any."""
        try:
            good = self._sift(self._settle(list(zip(origins.tolist(), records, strict=True))), seed)
        except DataError as error:
            return np.array([], object), str(error).encode()
        return np.array([record for _, record in good], object), b""

    def _settle(self, block: Sequence[Numbered]) -> list[Numbered]:
        """Replaces the reader's markers by the records that they stand for."""
        settled = []
        for origin, record in block:
            if origin >= 0:
                settled.append((origin, record))
            elif record:
                self._reader.report(~origin, record.decode())
            else:
                settled += [each for each in self._reader.rest(~origin) if self._share.owns(each[0])]
        return settled

    def _failure(self, block: Sequence[Numbered], seed: np.ndarray) -> str | None:
        try:
            with tf.device("CPU:0"):
                self._attempt(tf.constant([record for _, record in block], tf.string), tf.constant(seed))
        except _NOT_THE_DATA as error:
            raise DataError(graph_message(error)) from None
        except tf.errors.OpError as error:
            return graph_message(error)
        except UnicodeDecodeError as error:
            return graph_message(ValueError(error.object.decode(errors="backslashreplace")))
        return None

    def _sift(self, block: list[Numbered], seed: np.ndarray, mended: bool = False) -> list[Numbered]:
        """Halves a block until its bad records stand alone."""
        if not block or (failure := self._failure(block, seed)) is None:
            return block
        if not mended and len(block) <= _MENDED_AT_ONCE:
            return self._sift([(origin, self._mend(record)) for origin, record in block], seed, True)
        if len(block) > 1:
            half = len(block) // 2
            return self._sift(block[:half], seed, mended) + self._sift(block[half:], seed, mended)
        ((origin, record),) = block
        self._reader.report(origin, f"{self._reader.describe(origin)}: {self._diagnose(record) or failure}")
        return []

    def _stored(self, example: Any) -> list[tuple[str, Any]]:
        """Each parsed key with its tf.train.Feature, or with each of its steps."""
        schema, found = self._program.plan.schema, []
        for key in self._program.parsed:
            if key in schema.sequence_keys:
                lists = example.feature_lists.feature_list
                found += [
                    (key, step)
                    for name in stored_list_names(key, schema)
                    if name in lists
                    for step in lists[name].feature
                ]
            else:
                found.append((key, example.context.feature.get(key, tf.train.Feature())))
        return found

    def _mend(self, record: bytes) -> bytes:
        """An empty list of another type means "no values", but TensorFlow's parser refuses it."""
        try:
            example = open_record(record)
        except DataError:
            return record
        kinds = {dtype: kind for kind, dtype in STORED_DTYPES.items()}
        for key, feature in self._stored(example):
            if not values_of(feature)[1]:
                getattr(feature, kinds[self._program.parsed[key].feature.dtype]).SetInParent()
        return example.SerializeToString()

    def _diagnose(self, record: bytes) -> str | None:
        """What the parser's own errors leave out."""
        try:
            example = open_record(record)
        except DataError as error:
            return str(error)
        for key, stored in self._stored(example):
            feature, (kind, values) = self._program.parsed[key].feature, values_of(stored)
            if values and kind and STORED_DTYPES[kind] != feature.dtype:
                return (
                    f"{quote(key)} holds {STORED_DTYPES[kind].name}, but the schema has {feature.dtype.name}. "
                    "Declare the stored type and add a Cast, or infer from all records with sample=None."
                )
            fixed = None not in feature.shape and key not in self._program.plan.schema.sequence_keys
            if fixed and len(values) != fixed_elements(feature.shape) and (values or not feature.optional):
                return (
                    f"{quote(key)} has {len(values)} values, but the shape {feature.shape} needs "
                    f"{fixed_elements(feature.shape)}. {SCHEMA_FIX}"
                )
        return None
