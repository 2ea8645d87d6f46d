import argparse
import fnmatch
import os

from tfgraph.cli import display, loading
from tfgraph.cli.executors import executor_of
from tfgraph.errors import printable
from tfgraph.steps.selection.selections import ByKey, ByRegex, as_selection
from tfgraph.writing.convert import convert


def run(args: argparse.Namespace) -> None:
    source = loading.open_source(args, args.files)
    parts = [
        ByRegex(f"^{fnmatch.translate(key)}")
        if key not in source.schema and {*key} & {*"*?["}
        else ByKey(key)
        for key in args.select or ()
    ]
    with executor_of(args) as executor, display.progress("Converting") as advance:
        done = convert(
            source,
            args.out,
            select=as_selection(parts) if parts else None,
            num_shards=args.num_shards,
            compression=args.compression,
            overwrite=args.overwrite,
            round_floats=args.round_floats,
            executor=executor,
            progress=advance,
        )
    shards, out = display.counted(len(done.files), "shard"), printable(os.fspath(args.out))
    display.say(f"Wrote {display.counted(done.records, 'record')} to {shards} in {out}")
    if done.dropped:
        display.say(f"Left out {display.counted(done.dropped, 'record')} with none of the selected keys.")
    loading.report_skipped(source)
