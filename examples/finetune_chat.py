"""Trains on packed chats, with the loss on the assistant's turns: python examples/finetune_chat.py MODEL CHATS

MODEL is a folder with a tokenizer.json and a chat template. CHATS is a table with the column `messages`.
"""

import sys

import keras
from small_transformer import SmallTransformer

import tfgraph as tg

folder, chats, WIDTH = sys.argv[1], sys.argv[2], 256

source = tg.read(chats)
prep = tg.Pipeline(
    tg.Chat("messages", folder, into="ids"),
    tg.Select("ids", "labels"),
    tg.Truncate(["ids", "labels"], WIDTH),
    tg.Shift("labels", "labels", by=-1),  # Leave it out for `transformers`, whose models shift.
    tg.Pack(["ids", "labels"], WIDTH, ids="seq"),
).compile(source.schema)
features = ["ids", "seq_segment_ids", "seq_positions"]
batches = prep.dataset(
    source, batch_size=4, shuffle=True, seed=0, cache=True, features=features, label="labels"
)
loss = keras.losses.SparseCategoricalCrossentropy(
    from_logits=True, ignore_class=-100, reduction="mean_with_sample_weight"
)

keras.utils.set_random_seed(0)
model = SmallTransformer(prep.num_ids("ids"), WIDTH)
model.compile(keras.optimizers.Adam(0.01), loss)
losses = model.fit(batches, epochs=3, shuffle=False, verbose=0).history["loss"]
print("Loss by epoch:", *(f"{each:.2f}" for each in losses))
