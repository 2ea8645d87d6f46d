"""Trains one small attention model with fixed padding, buckets and packing, and prints real tokens a second."""

import tempfile
import time

import keras
import numpy as np
import tensorflow as tf
from small_transformer import SmallTransformer

import tfgraph as tg

VOCABULARY, WIDTH, TOKENS_PER_BATCH = 200, 128, 2048


def token_losses(model, batch):
    """The loss of predicting each token's successor in its own record; 0 where there is none."""
    segments = batch["seq_segment_ids"] if "seq_mask" in batch else tf.cast(batch["ids_mask"], tf.int32)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["ids"][:, 1:], model(batch)[:, :-1])
    return tf.where(tf.equal(segments[:, 1:], segments[:, :-1]) & (segments[:, 1:] > 0), losses, 0.0)


def train(source, last_step):
    prep = tg.Pipeline(tg.Truncate("ids", WIDTH), last_step).compile(source.schema)
    batches = prep.dataset(
        source, tokens_per_batch=TOKENS_PER_BATCH, shuffle=4000, seed=1, epochs=None, device="auto"
    )
    model, optimizer = SmallTransformer(VOCABULARY, WIDTH), keras.optimizers.Adam(0.01)

    @tf.function(input_signature=[batches.element_spec])
    def step(batch):
        tokens = tf.math.count_nonzero(batch.get("seq_mask", batch.get("ids_mask")), dtype=tf.float32)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(token_losses(model, batch)) / tokens
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss, tokens

    iterator = iter(batches)
    step(next(iterator))
    start, results = time.perf_counter(), [step(next(iterator)) for _ in range(60)]
    return sum(float(tokens) for _, tokens in results) / (time.perf_counter() - start), float(results[-1][0])


def main():
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        with tf.io.TFRecordWriter(f"{folder}/counting.tfrecord") as writer:
            for _ in range(4000):
                example = tf.train.Example()
                ids = (rng.integers(VOCABULARY) + np.arange(2 + int(rng.lognormal(3, 0.6)))) % VOCABULARY
                example.features.feature["ids"].int64_list.value.extend(ids.tolist())
                writer.write(example.SerializeToString())
        source = tg.read(f"{folder}/counting.tfrecord")
        for name, step in {
            "fixed padding": tg.Pad("ids", tg.FixedLength(WIDTH)),
            "buckets": tg.Pad("ids", tg.Buckets([16, 32, 64, WIDTH])),
            "packing": tg.Pack("ids", WIDTH, ids="seq"),
        }.items():
            rate, loss = train(source, step)
            print(f"{name:>13}: {rate:9,.0f} real tokens a second, loss {loss:.2f}")


if __name__ == "__main__":
    main()
