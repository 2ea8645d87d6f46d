"""Finds names in text, and serves that from raw words: python examples/label_tokens.py [FOLDER]"""

import json
import random
import string
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), random.Random(0)
# In the place of a model's own vocab.txt. It spells names letter by letter.
tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "we", "met", "flew", "to", "and", "then", "today"]
tokens += [start + each for start in ("", "##") for each in string.ascii_lowercase]
with open(f"{folder}/vocab.txt", "w") as file:
    file.write("\n".join(tokens))
# Made-up sentences, in which only the words before a name tell what it is.
with open(f"{folder}/sentences.jsonl", "w") as file:
    for _ in range(2000):
        words, tags = ["We"], ["O"]
        for end in ["and", "then", "today"][rng.randrange(3) :]:
            verb, tag = rng.choice([(["met"], "PERSON"), (["flew", "to"], "PLACE")])
            name = "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 6))).title()
            words, tags = [*words, *verb, name, end], [*tags, *["O"] * len(verb), tag, "O"]
        print(json.dumps({"words": words, "tags": tags}), file=file)
train, valid = tg.read(f"{folder}/sentences.jsonl").split([0.9, 0.1])

CLS, SEP, WIDTH = 2, 3, 32
prep = tg.Pipeline(
    tg.Tokenize("words", f"{folder}/vocab.txt"),
    tg.Vocabulary("tags", reserved=0, oov_buckets=0),
    tg.Align("words", "tags", word_ids="word_ids"),
    tg.Concat("ids", [CLS, "words", SEP], max_length=WIDTH),
    tg.Concat("labels", [-100, "tags", -100], max_length=WIDTH),
    tg.Concat("word_ids", [-1, "word_ids", -1], max_length=WIDTH),
    tg.Pad(["ids", "labels", "word_ids"], tg.FixedLength(WIDTH)),
).fit(train)

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.layers.Embedding(prep.num_ids("ids"), 16),
        keras.layers.Conv1D(32, 3, padding="same", activation="relu"),
        keras.layers.Dense(prep.num_ids("labels")),
    ]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-100)
model.compile(keras.optimizers.Adam(0.02), loss)
options = {"batch_size": 64, "inputs": "ids", "label": "labels", "cache": True}
model.fit(prep.dataset(train, shuffle=True, seed=0, **options), epochs=2, shuffle=False, verbose=0)

batches = prep.dataset(valid, training=False, **options).as_numpy_iterator()
ids, labels = map(np.concatenate, zip(*batches, strict=True))
is_word = labels != -100
accuracy = np.mean(model.predict_on_batch(ids).argmax(-1)[is_word] == labels[is_word])
commonest = np.bincount(labels[is_word]).max() / is_word.sum()
print(f"Accuracy {accuracy:.3f} on the words, against {commonest:.3f} for the commonest tag")

given = {key: keras.Input([WIDTH], dtype="int64", name=key) for key in ("ids", "word_ids")}
tagger = keras.Model(given, {"tags": model(given["ids"]), "word_ids": given["word_ids"]})
prep.export(f"{folder}/served", model=tagger, invert={"tags": "tags"})

words = ["We", "met", "Ada", "and", "flew", "to", "Lisbon", "today"]
serve = tf.saved_model.load(f"{folder}/served").signatures["serve_tensors"]
answer = serve(words=tf.constant([words]), words_length=tf.constant([len(words)]))
positions, firsts = np.unique(answer["word_ids"][0], return_index=True)
tags = answer["tags"].numpy()[0, firsts]
print(*(f"{words[n]}/{tag.decode()}" for n, tag in zip(positions, tags, strict=True) if n >= 0))
