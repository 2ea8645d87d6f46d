"""Pretrains on two corpora, and goes on where it stopped: python examples/pretrain.py [FOLDER [LAST_STEP]]"""

import argparse
import os
import pydoc
import sys
import tempfile

import keras
import tensorflow as tf
from small_transformer import LOSS, SmallTransformer

import tfgraph as tg

folder = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp()
last_step = int(sys.argv[2]) if len(sys.argv) > 2 else 100
START, WIDTH = 1, 64

# Prose and code from Python's own library. Each line is a record.
prose = tg.read({"text": pydoc.render_doc(os, renderer=pydoc.plaintext).splitlines()})
code = tg.read(argparse.__file__, format="text")

corpus = tg.mix([prose, code], weights=[0.7, 0.3])
prep = tg.Pipeline(
    tg.Tokenize("text"),
    tg.Vocabulary("text", top_k=1000, reserved=2),
    tg.Concat("ids", [START, "text"]),
    tg.Shift("ids", "labels", by=-1, fill=START),  # What follows a record is the next one's START.
    tg.Chunk(["ids", "labels"], WIDTH, across_records=True),
    tg.Pad(["ids", "labels"], tg.FixedLength(WIDTH)),
).fit(corpus)

keras.utils.set_random_seed(0)
model, optimizer = SmallTransformer(prep.num_ids("ids"), WIDTH), keras.optimizers.Adam(0.01)
model({"ids": tf.zeros([1, WIDTH], tf.int64)})
model.compile(optimizer, LOSS)
optimizer.build(model.trainable_variables)
if os.path.exists(weights := f"{folder}/model.weights.h5"):
    model.load_weights(weights)

done = int(optimizer.iterations)
batches = prep.dataset(
    corpus, batch_size=16, shuffle=1000, seed=7, epochs=None, repeatable=True, start_batch=done
)
for step, batch in zip(range(done + 1, last_step + 1), batches, strict=False):
    loss = model.train_on_batch({"ids": batch["ids"]}, batch["labels"], batch["labels_mask"])
    model.reset_metrics()
    print(f"Step {step}: loss {loss:.6f}")
model.save_weights(weights)
