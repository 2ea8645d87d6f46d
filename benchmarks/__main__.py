"""python -m benchmarks [SECTION ...]"""

import argparse
import json
import os
import tempfile
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

from benchmarks.measure import Bench

# By module. Each is imported only when it runs, so that a section needs no other's rivals.
_FUNCTIONS = {
    "padding": "text small wide frames shuffled variants compressed others",
    "latency": "latency skipping",
    "gpu": "gpu",
    "crossing": "crossing",
    "compiled": "deferred",
    "grouping": "pack buckets",
    "taxi": "taxi wide_table many_strings large_csv",
    "series": "windows",
    "flights": "flights",
    "training": "torch_iterator shards",
    "executors": "executors",
    "tables": "parquet census composed",
    "fitting": "fit",
    "reading": "tar profile",
    "serving": "serving",
    "starting": "start resume",
    "scaling": "scaling",
    "tokens": "wordpiece tokenizer_json chunks",
    "chats": "chats",
    "images": "images",
    "drafts": "drafts",
    "augmenting": "augment",
    "audio": "audio whisper",
    "folders": "folder",
    "memory": "memory",
}
SECTIONS = {name: module for module, names in _FUNCTIONS.items() for name in names.split()}

parser = argparse.ArgumentParser(description="Measures tfgraph beside its baselines.")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(SECTIONS)}")
parser.add_argument("--rounds", type=int, default=5, help="turns that each contestant gets")
parser.add_argument("--seconds", type=float, default=1.5, help="length of a timed window")
parser.add_argument("--data", metavar="DIR", help="keep the made-up data there, for the next run")
parser.add_argument("--json", metavar="FILE", help="save the figures, for benchmarks/chart.py")
args = parser.parse_args()
if unknown := set(args.sections) - set(SECTIONS):
    parser.error(f"no section named {', '.join(unknown)}")

with nullcontext(args.data) if args.data else tempfile.TemporaryDirectory() as folder:
    os.makedirs(folder, exist_ok=True)
    bench = Bench(folder, args.rounds, args.seconds)
    print(f"{os.cpu_count()} cores; medians of {args.rounds} rounds, with the range in brackets")
    for name in args.sections or SECTIONS:
        getattr(import_module(f"benchmarks.{SECTIONS[name]}"), name)(bench)
if args.json:
    Path(args.json).write_text(json.dumps(bench.results, indent=1))
missed = [f"{each['work']}: {each['what']}" for each in bench.results if not each["met"]]
print("\nMissed: " + "; ".join(missed) if missed else "\nEvery measured target is met.")
