"""From a CSV file to a server that takes raw strings: python examples/classify_text.py [FOLDER]"""

import csv
import random
import sys
import tempfile

import keras

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), random.Random(0)
# Made-up questions to a bank.
topics = {"card": ["lost card", "PIN"], "loan": ["mortgage", "loan rate"], "transfer": ["wire", "payment"]}
with open(f"{folder}/questions.csv", "w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["text", "label"])
    for n, label in enumerate(rng.choices(list(topics), k=3000)):
        opening = rng.choice(["Hello, what about", "Where is", "I need help with"])
        writer.writerow([f"{opening} my {rng.choice(topics[label])}? Case {n}.", label])

train, valid = tg.read(f"{folder}/questions.csv").split([0.9, 0.1], by="text")
prep = tg.Pipeline(
    tg.Tokenize("text"),
    tg.Vocabulary("text", top_k=20_000, min_count=2),
    tg.Vocabulary("label", reserved=0, oov_buckets=0),
    tg.Truncate("text", 32),
    tg.Pad("text", tg.FixedLength(32)),
).fit(train)

model = keras.Sequential(
    [
        # With mask_zero=True, the mean of an empty text would be NaN.
        keras.layers.Embedding(prep.num_ids("text"), 16),
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Dense(prep.num_ids("label"), "softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
options = {"batch_size": 64, "inputs": "text", "label": "label", "cache": True, "device": "auto"}
model.fit(prep.dataset(train, shuffle=True, **options), epochs=3, shuffle=False, verbose=0)
print(f"Accuracy {model.evaluate(prep.dataset(valid, **options), verbose=0)[1]:.3f}")
prep.export(f"{folder}/served", model=model, inputs="text")

prep.save(f"{folder}/questions.tfgraph")
model.save(f"{folder}/questions.keras")
print("The outputs stand for", prep.vocabulary("label"))
