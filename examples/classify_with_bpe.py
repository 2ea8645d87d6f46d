"""A classifier on GPT-2's tokens, whose server needs only TensorFlow: python examples/classify_with_bpe.py [FOLDER]"""

import random
import sys
import tempfile

import keras
from huggingface_hub import hf_hub_download

import tfgraph as tg

folder, rng = sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(), random.Random(0)
# Made-up questions to a bank.
topics = [["lost card", "PIN"], ["mortgage", "loan rate"], ["wire", "payment"]]
labels, openings = rng.choices(range(3), k=2000), ["Hello, what about", "Where is", "I need help with"]
texts = [
    f"{rng.choice(openings)} my {rng.choice(topics[label])}? Case {n}." for n, label in enumerate(labels)
]
train, valid = tg.read({"text": texts, "label": labels}).split([0.9, 0.1])

prep = tg.Pipeline(
    tg.Tokenize("text", hf_hub_download("openai-community/gpt2", "tokenizer.json")),
    tg.Truncate("text", 32),
    tg.Pad("text", tg.FixedLength(32)),
).compile(train.schema)

# GPT-2's id 0 is "!", so only the mask tells the padding.
ids, mask = keras.Input([32], dtype="int64", name="text"), keras.Input([32], dtype="bool", name="text_mask")
pooled = keras.layers.GlobalAveragePooling1D()(
    keras.layers.Embedding(prep.num_ids("text"), 8)(ids), mask=mask
)
model = keras.Model((ids, mask), keras.layers.Dense(3, "softmax")(pooled))
model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
options = {"batch_size": 64, "inputs": ["text", "text_mask"], "label": "label"}
model.fit(prep.dataset(train, shuffle=True, **options), epochs=2, shuffle=False, verbose=0)
prep.export(f"{folder}/served", model=model, inputs=["text", "text_mask"])
print(f"Accuracy {model.evaluate(prep.dataset(valid, **options), verbose=0)[1]:.3f}")
