"""The bytes that cross between the host and a GPU for one batch, counted by the kernel registry on any machine."""

import numpy as np
import tensorflow as tf

import tfgraph as tg
from tfgraph.dataset.device import device_half
from tfgraph.graph.kernels import transfers
from tfgraph.pipeline.call import host_half

ROWS = WIDTH = 256
PIPELINES = {
    "Pad": [tg.Pad("ids", tg.FixedLength(WIDTH))],
    "Pad with int32": [tg.Cast("ids", "int32"), tg.Pad("ids", tg.FixedLength(WIDTH), lengths=True)],
    "Pack": [tg.Pack("ids", WIDTH)],
}


def _bytes(tensors):
    return sum(each.numpy().nbytes for each in tf.nest.flatten(tensors))


def moved_bytes(function, arguments):
    """What the function's own kernels would copy between the two memories."""
    # The graph is run again with the tensors that move as its results.
    graph_def, names = function.graph.as_graph_def(), [each.tensor.name for each in transfers(function.graph)]
    if not names:
        return 0
    imported = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph_def, name=""), [])
    return _bytes(imported.prune([each.name for each in function.inputs], names)(*arguments))


def crossing_bytes(name):
    """The bytes of the compact batch, those that the device half moves, and those of the padded batch."""
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(3.7, 0.6, ROWS).astype(int), 1, WIDTH)
    batch = {"ids": tf.RaggedTensor.from_row_lengths(rng.integers(1, 32_000, lengths.sum()), lengths)}
    prep = tg.Pipeline(*PIPELINES[name]).compile({"ids": tg.Feature("int64", (None,))})
    sent = prep._whole.compact(*host_half(prep._whole.program, batch)[:2])
    return _bytes(sent), moved_bytes(device_half(prep._whole), tf.nest.flatten(sent)), _bytes(prep(batch))


def crossing(bench):
    print("\nbytes that cross")
    for name in PIPELINES:
        sent, moved, padded = crossing_bytes(name)
        bench.report("crossing", f"{name}: KB that cross", (sent + moved) / 1000)
        bench.report("crossing", f"{name}: KB of the padded batch", padded / 1000)
