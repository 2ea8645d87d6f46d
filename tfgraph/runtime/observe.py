"""Hands the graph's tallies to a Monitor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.lower import tally
from tfgraph.lower.stages import Sealed, run_device
from tfgraph.monitor.monitor import Meter, Monitor
from tfgraph.plan.program import Program


def register(monitor: Monitor, program: Program) -> None:
    if not isinstance(monitor, Monitor):
        raise SchemaError(f"monitor= takes a tg.Monitor(logdir), not {monitor!r}.")
    monitor._register([tally.histogram_meter(node) for node in program.histograms])


def early_tallies(program: Program, rows: Sequence[Any]) -> dict[Meter, Any]:
    return dict(zip(map(tally.histogram_meter, program.counted_early), rows, strict=True))


def batch_tallies(program: Program, sealed: Sealed) -> dict[Meter, Any]:
    """A histogram of the device half is counted from a second run, on the host, of just what it observes."""
    batch = sealed.batch
    if program.observes_late:
        batch = run_device(program, program.observed_device, sealed, for_gpu=False)
    return tally.count(program, batch, tf.stack([0, batch.rows]), sealed)


def send(
    monitor: Monitor, early: Mapping[Meter, Any], tallies: Mapping[Meter, Any], start: int, batches: Any
) -> Any:
    """The op that records `batches` batches. Python holds the counts, so that iterators can be checkpointed."""
    early_meters, meters = list(early), list(tallies)

    def record(count: np.int64, *rows: np.ndarray) -> bool:
        monitor._record(early_meters, rows[: len(early_meters)], start, 0)
        monitor._record(meters, rows[len(early_meters) :], start, int(count))
        return True

    done = tf.numpy_function(record, [batches, *early.values(), *tallies.values()], tf.bool, stateful=False)
    # A stateless op is pruned unless something uses it.
    return tf.raw_ops.Assert(condition=tf.ensure_shape(done, []), data=[done])


def after(op: Any, outputs: Any) -> Any:
    """The same outputs, once `op` has run."""
    with tf.control_dependencies([op]):
        return tf.nest.map_structure(tf.identity, outputs, expand_composites=True)
