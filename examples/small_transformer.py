"""The model that the examples of language models train: one layer of attention to earlier tokens."""

import keras
import tensorflow as tf


class SmallTransformer(keras.Model):
    def __init__(self, num_ids, width):
        super().__init__()
        self.tokens, self.places = keras.layers.Embedding(num_ids, 32), keras.layers.Embedding(width, 32)
        self.attention, self.head = keras.layers.MultiHeadAttention(2, 16), keras.layers.Dense(num_ids)

    def call(self, batch):
        # A row that is not packed is one segment.
        segments = batch.get("seq_segment_ids", tf.ones_like(batch["ids"]))
        positions = batch.get("seq_positions", tf.range(tf.shape(batch["ids"])[1])[None])
        states = self.tokens(batch["ids"]) + self.places(positions)
        same_record = tf.equal(segments[:, :, None], segments[:, None, :])
        states += self.attention(states, states, attention_mask=same_record, use_causal_mask=True)
        return self.head(states)


# It averages over the tokens that have a weight, and not over the padding.
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="mean_with_sample_weight")
