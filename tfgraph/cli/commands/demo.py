import argparse
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tfgraph import storage
from tfgraph.cli import display, loading
from tfgraph.cli.commands.inspect import describe
from tfgraph.cli.commands.run import drain
from tfgraph.cli.docstrings import write_docstrings
from tfgraph.dataset.options import Options
from tfgraph.errors import DataError, printable, quote
from tfgraph.monitor.monitor import Monitor
from tfgraph.pipeline.pipeline import Pipeline
from tfgraph.sources.opening import read
from tfgraph.steps.pack import Pack
from tfgraph.steps.select import Select
from tfgraph.steps.truncate import Truncate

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
        records, pipeline, export = (
            str(Path(folder, name)) for name in ("docstrings.tfrecord", "pipeline.py", "export")
        )
        storage.write_bytes(pipeline, _PIPELINE.encode())
        display.say("1. The standard library's docstrings, as word ids in a TFRecord file", "bold")
        write_docstrings(records)
        source = read(records)
        describe(source, None)

        display.heading("2. The pipeline, and what it compiles to")
        prep = loading.run_file(pipeline)["pipeline"].compile(source.schema)
        display.say(f"{_PIPELINE}\n{prep.explain(device='auto')}")

        display.heading("3. Ten shuffled epochs")
        drain(
            prep,
            source,
            Options(batch_size=256, shuffle=10_000, seed=1, epochs=10, device="auto", monitor=monitor),
        )

        display.heading('4. The same with tg.Pack("tokens", 128) in place of the Pad')
        packed = Pipeline(Select("tokens"), Truncate("tokens", 128), Pack("tokens", 128)).compile(
            source.schema
        )
        drain(
            packed,
            source,
            Options(batch_size=64, shuffle=10_000, seed=1, epochs=10, device="auto"),
            show_first=False,
        )

        display.heading("5. The pipeline as a SavedModel")
        prep.export(export)
        display.say(
            f"Wrote {printable(export)}"
            if args.out
            else "Exported it to a temporary folder. To keep the files, pass --out DIR."
        )
    if args.logdir:
        display.tensorboard_hint(args.logdir)
