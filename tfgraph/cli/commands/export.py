import argparse

from tfgraph.cli import display, loading
from tfgraph.cli.commands.show import load_export, show_signatures
from tfgraph.errors import printable


def run(args: argparse.Namespace) -> None:
    prep, _, variables = loading.compile_file(args)
    prep.export(args.out, model=variables.get("model"))
    display.say(f"Exported to {printable(args.out)}")
    show_signatures(load_export(args.out))
