"""python -m benchmarks [SECTION ...]"""

import argparse
import json
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

from benchmarks import (
    audio,
    compiled,
    crossing,
    fitting,
    gpu,
    grouping,
    images,
    latency,
    memory,
    padding,
    reading,
    scaling,
    serving,
    starting,
    tables,
    taxi,
    tokens,
)
from benchmarks.measure import Bench

SECTIONS = {
    section.__name__: section
    for section in (
        *(padding.text, padding.small, padding.wide, padding.frames, padding.shuffled, padding.variants),
        *(padding.compressed, latency.latency, latency.skipping),
        *(padding.others, gpu.gpu, crossing.crossing, compiled.deferred, grouping.pack, grouping.buckets),
        *(taxi.taxi, taxi.wide_table, taxi.many_strings, taxi.large_csv),
        *(tables.parquet, tables.census, tables.composed, fitting.fit),
        *(reading.tar, reading.profile, serving.serving, starting.start, starting.resume, scaling.scaling),
        *(tokens.wordpiece, tokens.tokenizer_json, tokens.chunks),
        *(images.images, audio.audio),
        memory.memory,
    )
}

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
        SECTIONS[name](bench)
if args.json:
    Path(args.json).write_text(json.dumps(bench.results, indent=1))
missed = [f"{each['work']}: {each['what']}" for each in bench.results if not each["met"]]
print("\nMissed: " + "; ".join(missed) if missed else "\nEvery measured target is met.")
