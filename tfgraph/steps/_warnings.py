"""A warning from a running graph."""

import tensorflow as tf

from tfgraph.graph.traced import VOUCHED
from tfgraph.notices import Once


def warn_if(condition: tf.Tensor, warn: Once, message: str) -> tf.Tensor:
    """Calls Python, and then gives true. The op is stateless, so it is pruned unless something uses that result."""

    def report(holds: bool) -> bool:
        if holds:
            warn(message)
        return True

    return tf.ensure_shape(tf.numpy_function(report, [condition], tf.bool, stateful=False, name=VOUCHED), [])
