from functools import partial

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg
from tests.support import INTS, compiled, rows, run_example, write


def test_a_record_s_loss_is_the_same_packed_and_unpacked():
    example, records = (
        run_example("attention", as_main=False),
        rows([5, 0, 7, 8], [1, 2], [9, 3, 3], key="ids"),
    )
    losses = partial(example["token_losses"], example["SmallTransformer"](10, 12))
    apart = losses(compiled(tg.Pad("ids"), ids=INTS)(records)).numpy().sum(axis=1)
    packed = compiled(tg.Pack("ids", 12, ids="seq"), ids=INTS)(records)
    together = np.bincount(packed["seq_segment_ids"][0, 1:], losses(packed)[0])[1:]
    np.testing.assert_allclose(together, apart, rtol=1e-5)


def test_one_fit_for_each_epoch_sees_every_record(tmp_path):
    """Keras cuts later epochs of one `fit` to the first one's number of batches, so the docs loop instead."""

    class Counting(keras.Model):
        def train_step(self, batch):
            tokens.assign_add(tf.reduce_sum(batch["x"]))
            return {}

    tokens = tf.Variable(0, dtype=tf.int64)
    lengths = np.random.default_rng(0).integers(1, 9, 3000)
    source = tg.read(write(tmp_path / "a", rows(*([1] * n for n in lengths))))
    dataset = compiled(tg.Pack("x", 8, max_segments=2)).dataset(source, batch_size=2, shuffle=100, seed=1)
    model = Counting()
    model.compile(jit_compile=False)
    for epoch in range(3):
        tokens.assign(0)
        model.fit(dataset, initial_epoch=epoch, epochs=epoch + 1, shuffle=False, verbose=0)
        assert tokens.numpy() == lengths.sum()
