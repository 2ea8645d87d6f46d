import argparse
import runpy
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tfgraph import storage
from tfgraph.cli import display
from tfgraph.cli.commands.inspect import describe
from tfgraph.cli.docstrings import find_docstrings, write_records, write_table
from tfgraph.errors import DataError, printable, quote
from tfgraph.sources.read import read

# The README shows this program, and a test keeps the two alike.
_PROGRAM = """\
import keras
import tensorflow as tf
import tfgraph as tg

train, valid = tg.read({table}).split([0.9, 0.1], by="name")
prep = tg.Pipeline(
    tg.Tokenize("text"),
    tg.Histogram("text", of="lengths"),
    tg.Vocabulary("text", top_k=5000),
    tg.Vocabulary("kind", reserved=0, oov_buckets=0),
    tg.Truncate("text", 32),
    tg.Pad("text", tg.FixedLength(32)),
).fit(train)

words = keras.layers.Embedding(prep.num_ids("text"), 16)
model = keras.Sequential([words, keras.layers.Flatten(), keras.layers.Dense(prep.num_ids("kind"), "softmax")])
model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["accuracy"])
options = dict(batch_size=64, inputs="text", label="kind", cache=True, device="auto")
with tg.Monitor({logs}, every=20) as monitor:
    batches = prep.dataset(train, shuffle=True, monitor=monitor, **options)
    model.fit(batches, validation_data=prep.dataset(valid, **options), epochs=2, shuffle=False, verbose=2)

prep.export({served}, model=model, inputs="text")
served = tf.saved_model.load({served})  # It needs no tfgraph, and takes raw text.
answer = served.signatures["serve_tensors"](text=tf.constant(["Base class for all errors."]))
print(dict(zip(prep.vocabulary("kind"), answer["output"][0].numpy().tolist())))
"""


def run(args: argparse.Namespace) -> None:
    if args.out and storage.contents(args.out):
        raise DataError(f"{quote(args.out)} is not empty. Choose a new folder.")
    with nullcontext(args.out) if args.out else tempfile.TemporaryDirectory() as folder:
        table, script, served, logs = (
            str(Path(folder, name)) for name in ("docstrings.csv", "train.py", "served", "logs")
        )
        program = _PROGRAM.format(table=repr(table), logs=repr(args.logdir or logs), served=repr(served))
        storage.write_bytes(script, program.encode())
        write_table(table, docstrings := find_docstrings())
        if args.out:
            # The manual's programs for TFRecords read this file.
            write_records(str(Path(folder, "docstrings.tfrecord")), docstrings)

        display.say("1. The standard library's docstrings, as raw text in a CSV file", "bold")
        describe(read(table), None)
        display.heading("2. One program splits, fits, trains, exports and asks: a class, or a function?")
        display.say(program)
        runpy.run_path(script)
    display.say(
        f"\nWrote the data, the program and the export to {printable(args.out)}"
        if args.out
        else "\nIt ran in a temporary folder. To keep the files, pass --out DIR."
    )
    if args.logdir:
        display.tensorboard_hint(args.logdir)
