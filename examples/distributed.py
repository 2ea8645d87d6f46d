"""Synchronous training in which each worker reads its own shard and each replica pads its own batch.

    python examples/distributed.py FILES

The records hold a list of ints `x`. Run it as it is on one machine, or on each of several with TF_CONFIG set.
"""

import os
import sys

import tensorflow as tf

import tfgraph as tg

# A multi-worker strategy must exist before any other TensorFlow op runs.
strategy = (
    tf.distribute.MultiWorkerMirroredStrategy()
    if "TF_CONFIG" in os.environ
    else tf.distribute.MirroredStrategy()
)
source = tg.read(sys.argv[1:])
prep = tg.Pipeline(tg.Select("x"), tg.Pad("x")).compile(source.schema)


def shard(context):
    return prep.dataset(
        source,
        batch_size=context.get_per_replica_batch_size(8),
        shuffle=1000,
        seed=1,
        num_shards=context.num_input_pipelines,
        shard_index=context.input_pipeline_id,
        device="defer",
    )


with strategy.scope():
    mean = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)


def replica_step(compact):
    # A worker whose shard has run out gets empty batches until all are done.
    batch = prep.device(compact)
    errors = tf.where(batch["x_mask"], tf.cast(batch["x"], tf.float32) - mean, 0.0)
    mean.assign_add(0.01 * tf.reduce_sum(errors))
    return tf.shape(errors)[0]


@tf.function
def step(compact):
    return strategy.reduce("SUM", strategy.run(replica_step, (compact,)), axis=None)


records = sum(int(step(compact)) for compact in strategy.distribute_datasets_from_function(shard))
print(f"Trained on {records} records; the mean is now {mean.numpy():.4f}")
