"""Runs a program on one batch that the caller has formed."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.columns.batch import Batch
from tfgraph.columns.column import size_of
from tfgraph.compiler.program import Program
from tfgraph.errors import SchemaError
from tfgraph.monitor.counting import Counter
from tfgraph.monitor.metrics import Tallies
from tfgraph.seeds import Seeds
from tfgraph.sources.dicts import from_dict, from_table, is_table
from tfgraph.sources.tfrecord.parse import parse
from tfgraph.tensors import AnyTensor

_Input: TypeAlias = Mapping[str, object] | tf.Tensor


class Measured(NamedTuple):
    batch: Batch
    seeds: Seeds | None
    tallies: Tallies


def _as_input(given: Any) -> _Input:
    """A batch dict or a table as it is; anything else as a string tensor."""
    if isinstance(given, Mapping) or is_table(given):
        return given
    if isinstance(given, bytes | list | tuple | np.ndarray) or tf.is_tensor(given):
        try:
            records = tf.convert_to_tensor(given, tf.string)
            if records.shape.rank in (0, 1, None):
                return records
        except (TypeError, ValueError):
            pass
    found = (
        f"{given.dtype!r} of shape {given.shape}" if hasattr(given, "dtype") else f"a {type(given).__name__}"
    )
    raise SchemaError(
        f"Expected a vector of serialized records, a batch dict or a DataFrame, but got {found}."
    )


def _is_single(given: _Input) -> bool:
    return isinstance(given, tf.Tensor) and given.shape.rank == 0


def host_half(program: Program, x: object, drawn: Seeds | None = None) -> Measured:
    """Without `drawn`, random steps get fresh seeds."""
    given = _as_input(x)
    if _is_single(given):
        raise SchemaError("This needs a batch, but got one record. Batch first: dataset.batch(n).map(...).")
    # Run eagerly, ops would go to a GPU where there is one.
    with tf.device("CPU:0") if tf.executing_eagerly() else nullcontext():
        if drawn is None and program.is_random:
            drawn = Seeds(seeds.fresh(), seeds.fresh())
        if isinstance(given, Mapping):
            columns, rows = from_dict(given, program.features, program.plan.schema)
        elif is_table(given):
            columns, rows = from_table(given, program.features, program.plan.schema)
        else:
            records = tf.reshape(given, [-1])
            columns, rows = parse(records, program.features, program.plan.schema), size_of(records)
        batch, tallies, _ = program.records(program.start(columns, tf.range(rows)), drawn)
        return Measured(program.measure(program.packed(batch), drawn).batch, drawn, tallies)


def run(
    program: Program, x: object, counter: Counter | None = None, drawn: Seeds | None = None
) -> dict[str, AnyTensor]:
    given = _as_input(x)
    single = _is_single(given)
    if single and (program.packing or program.records.last_row_change >= 0):
        raise SchemaError(
            "A Filter, a Chunk or a Pack changes the number of records, so one record has no single result. "
            "Batch first: dataset.batch(n).map(prep)."
        )
    batch, drawn, tallies = host_half(program, tf.reshape(given, [1]) if single else given, drawn)
    outputs = program.finish(batch, drawn)
    if single:
        outputs = {name: tensor[0] for name, tensor in outputs.items()}
    return (
        counter.count(outputs, tallies, program.tally_measured(batch, drawn, batch.rows), 1)
        if counter
        else outputs
    )
