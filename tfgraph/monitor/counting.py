"""The one way by which a graph's tallies reach a Monitor."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError
from tfgraph.monitor.metrics import Metric, Tallies
from tfgraph.monitor.monitor import Monitor
from tfgraph.tensors import Nest, Size


class Counter:
    """Feeds `monitor` for one pipeline, whose first batch has the number `first`."""

    def __init__(self, monitor: Monitor, metrics: Sequence[Metric], first: int = 0) -> None:
        if not isinstance(monitor, Monitor):
            raise SchemaError(f"monitor= takes a tg.Monitor(logdir), not {monitor!r}.")
        monitor._register(metrics)
        self._monitor, self._metrics, self._first = monitor, {each.tag: each for each in metrics}, first

    def count(self, outputs: Nest, of_records: Tallies, of_batches: Tallies, batches: Size) -> Nest:
        """Gives `outputs` once the monitor has the tallies. `of_batches` has a row for each of the `batches`.

        Python holds the counts, so that iterators can be checkpointed.
        """
        early, late = ([self._metrics[tag] for tag in each] for each in (of_records, of_batches))

        def record(count: np.int64, *rows: np.ndarray) -> bool:
            self._monitor._record(early, rows[: len(early)], self._first, 0)
            self._monitor._record(late, rows[len(early) :], self._first, int(count))
            return True

        rows = [*of_records.values(), *of_batches.values()]
        done = tf.numpy_function(record, [batches, *rows], tf.bool, stateful=False)
        # A stateless op is pruned unless something uses it.
        with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.ensure_shape(done, []), data=[done])]):
            return tf.nest.map_structure(tf.identity, outputs, expand_composites=True)
