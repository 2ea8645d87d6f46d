import argparse
import runpy
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tfgraph import storage
from tfgraph.cli import display, loading
from tfgraph.cli.commands.inspect import describe
from tfgraph.cli.commands.run import drain
from tfgraph.cli.docstrings import find_docstrings, write_records, write_table
from tfgraph.dataset.options import Options
from tfgraph.errors import DataError, printable, quote
from tfgraph.monitor.monitor import Monitor
from tfgraph.pipeline.pipeline import Pipeline
from tfgraph.sources.opening import read
from tfgraph.steps.pack import Pack
from tfgraph.steps.select import Select
from tfgraph.steps.truncate import Truncate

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

_PIPELINE = """\
import tfgraph as tg

pipeline = tg.Pipeline(
    tg.Select("tokens", "label"),
    tg.Histogram("tokens", of="lengths"),
    tg.Histogram("tokens"),
    tg.Truncate("tokens", 128),
    tg.Pad("tokens", tg.FixedLength(128)),
)
"""


def run(args: argparse.Namespace) -> None:
    if args.out and storage.contents(args.out):
        raise DataError(f"{quote(args.out)} is not empty. Choose a new folder.")
    with (
        Monitor(args.logdir, every=20) if args.logdir else nullcontext() as monitor,
        nullcontext(args.out) if args.out else tempfile.TemporaryDirectory() as folder,
    ):
        docstrings, export = find_docstrings(), str(Path(folder, "export"))
        table, records = (str(Path(folder, f"docstrings.{kind}")) for kind in ("csv", "tfrecord"))
        storage.write_bytes(pipeline := str(Path(folder, "pipeline.py")), _PIPELINE.encode())
        write_table(table, docstrings)
        write_records(records, docstrings)

        _from_text(table, folder, f"{args.logdir}/training" if args.logdir else str(Path(folder, "logs")))
        _from_ids(records, pipeline, export, monitor)
        display.say(
            f"Wrote {printable(export)}"
            if args.out
            else "Exported it to a temporary folder. To keep the files, pass --out DIR."
        )
    if args.logdir:
        display.tensorboard_hint(args.logdir)


def _from_text(table: str, folder: str, logs: str) -> None:
    display.say("1. The standard library's docstrings, as raw text in a CSV file", "bold")
    describe(read(table), None)

    display.heading("2. One program splits, fits, trains, exports and asks: a class, or a function?")
    paths = {"table": table, "logs": logs, "served": str(Path(folder, "served"))}
    program = _PROGRAM.format_map({name: repr(path) for name, path in paths.items()})
    storage.write_bytes(path := str(Path(folder, "train.py")), program.encode())
    display.say(program)
    runpy.run_path(path)


def _from_ids(records: str, pipeline: str, export: str, monitor: Monitor | None) -> None:
    display.heading("3. The standard library's docstrings, as word ids in a TFRecord file")
    source = read(records)
    describe(source, None)

    display.heading("4. The pipeline, and what it compiles to")
    prep = loading.run_file(pipeline)["pipeline"].compile(source.schema)
    display.say(f"{_PIPELINE}\n{prep.explain(device='auto')}")

    display.heading("5. Ten shuffled epochs")
    drain(
        prep,
        source,
        Options(batch_size=256, shuffle=10_000, seed=1, epochs=10, device="auto", monitor=monitor),
    )

    display.heading('6. The same with tg.Pack("tokens", 128) in place of the Pad')
    packed = Pipeline(Select("tokens"), Truncate("tokens", 128), Pack("tokens", 128)).compile(source.schema)
    drain(
        packed,
        source,
        Options(batch_size=64, shuffle=10_000, seed=1, epochs=10, device="auto"),
        show_first=False,
    )

    display.heading("7. The pipeline as a SavedModel")
    prep.export(export)
