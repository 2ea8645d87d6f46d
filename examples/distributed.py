"""Synchronous training with tf.distribute, which stops and goes on with any number of workers.

    python examples/distributed.py demo/docstrings.tfrecord FOLDER [LAST_STEP]

Run it as it is on one machine, or on each of several with TF_CONFIG set and a FOLDER that all can read.
"""

import os
import sys
from itertools import islice

import tensorflow as tf

import tfgraph as tg

GLOBAL_BATCH = 24
files, checkpoint = sys.argv[1], f"{sys.argv[2]}/state"
last_step = int(sys.argv[3]) if len(sys.argv) > 3 else sys.maxsize

# A multi-worker strategy must exist before any other TensorFlow op runs.
strategy = (
    tf.distribute.MultiWorkerMirroredStrategy()
    if "TF_CONFIG" in os.environ
    else tf.distribute.MirroredStrategy()
)
source = tg.read(files)
prep = tg.Pipeline(tg.Select("tokens", "label"), tg.Pad("tokens")).compile(source.schema)

with strategy.scope():
    weights = tf.Variable(tf.zeros(50_000), aggregation=tf.VariableAggregation.SUM)
done = tf.Variable(0)
state = tf.train.Checkpoint(weights=weights, done=done)
if os.path.exists(f"{checkpoint}.index"):
    state.read(checkpoint)


def shard(context):
    # A worker's replicas take turns at its dataset, so one step takes a batch for each.
    own_replicas = context.num_replicas_in_sync // context.num_input_pipelines
    return prep.dataset(
        source,
        batch_size=context.get_per_replica_batch_size(GLOBAL_BATCH),
        shuffle=True,
        seed=1,
        epochs=2,
        repeatable=True,
        num_shards=context.num_input_pipelines,
        shard_index=context.input_pipeline_id,
        shard_by="batch",
        start_batch=int(done) * own_replicas,
        device="defer",
    )


def replica_step(compact):
    batch = prep.device(compact)
    mask, labels = tf.cast(batch["tokens_mask"], tf.float32), tf.cast(batch["label"], tf.float32)
    with tf.GradientTape() as tape:
        sums = tf.reduce_sum(tf.gather(weights, batch["tokens"]) * mask, axis=1)
        logits = tf.math.divide_no_nan(sums, tf.reduce_sum(mask, axis=1))
        # A replica may have no rows of an epoch's last batch, so this is no mean of its own.
        loss = tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)) / GLOBAL_BATCH
    weights.assign_sub(tf.convert_to_tensor(tape.gradient(loss, weights)))
    return loss


@tf.function
def step(compact):
    return strategy.reduce("SUM", strategy.run(replica_step, (compact,)), axis=None)


for compact in islice(strategy.distribute_datasets_from_function(shard), max(last_step - int(done), 0)):
    print(f"Step {int(done.assign_add(1))}: loss {step(compact):.4f}")
if not strategy.cluster_resolver or not strategy.cluster_resolver.task_id:
    state.write(checkpoint)
