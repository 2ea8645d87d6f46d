"""Runs a program on one batch that the caller has formed."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.lower import pack, tally
from tfgraph.lower.inputs import from_dict
from tfgraph.lower.parse import parse
from tfgraph.lower.stages import Sealed, run_records, seal
from tfgraph.monitor.monitor import Monitor
from tfgraph.plan.program import Program, uses_seed
from tfgraph.runtime import observe, seeds
from tfgraph.runtime.view import View


def as_input(given: Any) -> Any:
    """A batch dict as it is; anything else as a string tensor."""
    if isinstance(given, Mapping):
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
    raise SchemaError(f"Expected a vector of serialized records or a batch dict, but got {found}.")


def is_single(given: Any) -> bool:
    return not isinstance(given, Mapping) and given.shape.rank == 0


def run_host(program: Program, given: Any, seed: Any = None) -> tuple[Sealed, tuple[Any, ...]]:
    """The sealed batch, and the numbers of the histograms that a filter follows."""
    if is_single(given):
        raise SchemaError("This needs a batch, but got one record. Batch first: dataset.batch(n).map(...).")
    # Run eagerly, ops would go to a GPU where there is one.
    with tf.device("CPU:0") if tf.executing_eagerly() else nullcontext():
        if seed is None and uses_seed((*program.host, *program.observed_device)):
            seed = seeds.fresh()
        batch = (
            from_dict(program, given)
            if isinstance(given, Mapping)
            else parse(program, tf.reshape(given, [-1]))
        )
        batch, _, counted = run_records(program, batch, seed)
        if program.packing:
            batch = pack.pack_all(program.packing, batch)
        return seal(program, batch, seed), counted


def run(view: View, given: Any, monitor: Monitor | None = None, seed: Any = None) -> Any:
    program, given = view.program, as_input(given)
    single = is_single(given)
    if single and (program.packing or program.last_filter >= 0):
        raise SchemaError(
            "A Filter or a Pack changes the number of records, so one record has no single result. "
            "Batch first: dataset.batch(n).map(prep)."
        )
    sealed, counted = run_host(program, given[None] if single else given, seed)
    outputs = view.on_host(sealed)
    if single:
        outputs = {name: tensor[0] for name, tensor in outputs.items()}
    if monitor is None:
        return outputs
    early = observe.early_tallies(program, tally.count_early(program, counted))
    return observe.after(observe.send(monitor, early, observe.batch_tallies(program, sealed), 0, 1), outputs)
