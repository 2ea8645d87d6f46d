"""Trains on packed pairs of a prompt and an answer, with the loss on the answers: python examples/finetune.py"""

import keras
import numpy as np
from small_transformer import LOSS, SmallTransformer

import tfgraph as tg

START, SEPARATOR, END, WIDTH = 1, 2, 3, 64
capitals = {"France": "Paris", "Peru": "Lima", "India": "New Delhi", "Malaysia": "Kuala Lumpur"}
forms = ["What is the capital of {}?", "Name the capital of {}.", "{}: capital?"]
pairs = [{"prompt": form.format(land), "answer": city} for form in forms for land, city in capitals.items()]
source = tg.read(pairs * 100)

parts = [START, "prompt", SEPARATOR, "answer", END]
prep = tg.Pipeline(
    tg.Tokenize(["prompt", "answer"]),
    tg.Vocabulary(["prompt", "answer"], shared=True, reserved=4),
    tg.Concat("ids", parts, max_length=WIDTH, marks={"weight": [0, 0, 0, 1, 1]}),
    tg.Shift("ids", "labels", by=-1),
    tg.Shift("weight", "weight", by=-1),  # A weight belongs to the label, so it moves too.
    tg.Pack(["ids", "labels", "weight"], WIDTH, ids="seq"),
).fit(source)
features = ["ids", "seq_segment_ids", "seq_positions"]
batches = prep.dataset(
    source, batch_size=8, shuffle=True, seed=0, features=features, label="labels", weight="weight"
)

keras.utils.set_random_seed(0)
model = SmallTransformer(prep.num_ids("ids"), WIDTH)
model.compile(keras.optimizers.Adam(0.01), LOSS)
model.fit(batches.repeat(6), shuffle=False, verbose=0)

words = ["", "", "", "", *prep.vocabulary("ids")]
ids = [START, *map(words.index, ["name", "the", "capital", "of", "india", "."]), SEPARATOR]
while ids[-1] != END and len(ids) < WIDTH:
    ids.append(int(np.argmax(model({"ids": np.array([ids])})[0, -1])))
print(" ".join(words[each] for each in ids if each > END))
