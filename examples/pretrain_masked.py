"""Masked-language pretraining, as for BERT: python examples/pretrain_masked.py [FOLDER]"""

import random
import sys
import tempfile

import keras
import numpy as np

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), random.Random(0)
# Made-up sentences, in which most words follow from their neighbours.
animals = ["cows eat grass", "owls hunt mice", "bees make honey", "cats chase birds", "bears catch fish"]
times = ["at dawn", "every summer", "after dark", "in winter"]
texts = [
    " ".join(f"{rng.choice(animals)} {rng.choice(times)}." for _ in range(rng.randint(1, 4)))
    for _ in range(3000)
]
train, valid = tg.read({"text": texts}).split([0.9, 0.1], by="text")

CLS, SEP, MASK, WIDTH = 1, 2, 3, 32
prep = tg.Pipeline(
    tg.Tokenize("text"),
    tg.Vocabulary("text", reserved=4),
    tg.Concat("ids", [CLS, "text", SEP], max_length=WIDTH),
    tg.MaskTokens("ids", mask_id=MASK),
    tg.Pad(["ids", "labels"], tg.FixedLength(WIDTH)),
).fit(train)

keras.utils.set_random_seed(0)
# A convolution stands in for a transformer's encoder. Both see the tokens on either side.
model = keras.Sequential(
    [
        keras.layers.Embedding(prep.num_ids("ids"), 32),
        keras.layers.Conv1D(64, 5, padding="same", activation="relu"),
        keras.layers.Dense(prep.num_ids("labels")),
    ]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-100)
model.compile(keras.optimizers.Adam(0.01), loss)
options = {"batch_size": 64, "inputs": "ids", "label": "labels", "cache": True}
model.fit(prep.dataset(train, shuffle=True, seed=0, **options), epochs=3, shuffle=False, verbose=0)

batches = prep.dataset(valid, training=False, **options).as_numpy_iterator()
ids, labels = map(np.concatenate, zip(*batches, strict=True))
is_masked = ids == MASK
accuracy = np.mean(model.predict_on_batch(ids).argmax(-1)[is_masked] == labels[is_masked])
commonest = np.bincount(labels[is_masked]).max() / is_masked.sum()
print(f"Accuracy {accuracy:.3f} on the masks, against {commonest:.3f} for the commonest token")
prep.export(f"{folder}/served", model=model, inputs="ids", invert={"output": "text"})
