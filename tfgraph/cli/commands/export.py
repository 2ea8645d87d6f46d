import argparse

from tfgraph.api import load
from tfgraph.cli import display, loading
from tfgraph.cli.commands.show import load_export, show_signatures
from tfgraph.errors import SchemaError, printable


def run(args: argparse.Namespace) -> None:
    if loading.is_saved(args.pipeline):
        load(args.pipeline).export(args.out)
    elif not args.files:
        raise SchemaError("A pipeline needs data files for its schema: tfgraph export PIPELINE.py FILES OUT")
    else:
        prep, _, variables = loading.compile_file(args)
        prep.export(args.out, model=variables.get("model"))
    display.say(f"Exported to {printable(args.out)}")
    show_signatures(load_export(args.out))
