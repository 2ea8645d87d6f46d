"""The one way by which a graph's tallies reach a Monitor."""

from collections.abc import Mapping, Sequence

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

    def record(
        self, of_records: Mapping[str, np.ndarray], of_batches: Mapping[str, np.ndarray], batches: int
    ) -> None:
        """`of_batches` has a row for each of the `batches`."""
        for tallies, count in (of_records, 0), (of_batches, batches):
            self._monitor._record(
                [self._metrics[tag] for tag in tallies], list(tallies.values()), self._first, count
            )

    def count(self, outputs: Nest, of_records: Tallies, of_batches: Tallies, batches: Size) -> Nest:
        """The same in a graph. It gives `outputs` once the monitor has the tallies.

        Python holds the counts, so that iterators can be checkpointed.
        """
        early, late = list(of_records), list(of_batches)

        def record(count: np.int64, *rows: np.ndarray) -> bool:
            self.record(
                dict(zip(early, rows, strict=False)),
                dict(zip(late, rows[len(early) :], strict=True)),
                int(count),
            )
            return True

        rows = [*of_records.values(), *of_batches.values()]
        done = tf.numpy_function(record, [batches, *rows], tf.bool, stateful=False)
        # A stateless op is pruned unless something uses it.
        with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.ensure_shape(done, []), data=[done])]):
            return tf.nest.map_structure(tf.identity, outputs, expand_composites=True)
