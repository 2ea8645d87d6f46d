"""Keras on JAX in several processes, which stops, goes on with any number of them, and exports its model.

    RANK=0 RANKS=2 COORDINATOR=localhost:5000 python examples/distributed_jax.py demo/docstrings.csv FOLDER [LAST_STEP]

Start it once for each rank. Whoever reaches the coordinator can join the run, so keep it on a private network.
"""

import os
import sys
from pathlib import Path

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras

import tfgraph as tg

GLOBAL_BATCH = 24
files, folder = sys.argv[1], Path(sys.argv[2])
last_step = int(sys.argv[3]) if len(sys.argv) > 3 else None
rank, ranks = int(os.environ["RANK"]), int(os.environ["RANKS"])
jax.distributed.initialize(os.environ["COORDINATOR"], ranks, rank)
keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))

# A fit gives the same result in every process and every run.
source = tg.read(files)
prep = tg.Pipeline(
    tg.Tokenize("text"),
    tg.Vocabulary("text", top_k=5000),
    tg.Vocabulary("kind", reserved=0, oov_buckets=0),
    tg.Truncate("text", 32),
    tg.Pad("text", tg.FixedLength(32)),
).fit(source)

if (folder / "model.keras").exists():
    model = keras.saving.load_model(folder / "model.keras")
else:
    words = keras.layers.Embedding(prep.num_ids("text"), prep.num_ids("kind"), "zeros", mask_zero=True)
    model = keras.Sequential(
        [keras.Input((32,), dtype="int32"), words, keras.layers.GlobalAveragePooling1D()]
    )
    model.compile(keras.optimizers.SGD(1.0), keras.losses.SparseCategoricalCrossentropy(from_logits=True))

done = int(model.optimizer.iterations.numpy())
batches = prep.dataset(
    source,
    batch_size=GLOBAL_BATCH // ranks,
    shuffle=True,
    cache=True,
    seed=1,
    epochs=2,
    repeatable=True,
    remainder="carry",
    num_shards=ranks,
    shard_index=rank,
    shard_by="batch",
    start_batch=done,
    inputs="text",
    label="kind",
)
model.fit(batches, steps_per_epoch=last_step and last_step - done, shuffle=False, verbose=2)

if rank == 0:
    folder.mkdir(parents=True, exist_ok=True)
    if last_step is None:
        prep.export(folder / "served", model=model, inputs="text")
    # Under a distribution, Keras's `save` waits for the other processes.
    keras.distribution.set_distribution(None)
    model.save(folder / "model.keras")
