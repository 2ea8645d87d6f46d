import argparse
import json
from dataclasses import asdict

from tfgraph import markup, storage
from tfgraph.cli import display
from tfgraph.cli.commands.profile import load_or_scan
from tfgraph.errors import printable
from tfgraph.profiling import changes
from tfgraph.profiling.drift import THRESHOLD, compare


def run(args: argparse.Namespace) -> int:
    a, b = (load_or_scan(args, [side]) for side in (args.a, args.b))
    by_key = dict(args.threshold)
    usual = by_key.pop(None, THRESHOLD)
    threshold = dict.fromkeys([*a.features, *b.features], usual) | by_key if by_key else usual
    result = compare(a, b, threshold=threshold, ignore=args.ignore)
    if args.html:
        storage.write_bytes(args.html, markup.page("tfgraph compare", result._repr_html_(args.all)).encode())
    if args.json:
        print(json.dumps({"drifted": result.drifted, **asdict(result)}))
        return int(result.drifted)
    display.say(f"A: {display.counted(a.records, 'record')}   B: {display.counted(b.records, 'record')}\n")
    shown = result.changes if args.all else result.changes[: changes.MOST_CHANGES]
    if shown:
        display.table(*changes.table(shown))
    if len(shown) < len(result.changes):
        display.say(f"and {len(result.changes) - len(shown)} smaller ones, which --all lists")
    display.say(f"\n{changes.verdict(result.changes, usual)}", "bold")
    if args.html:
        display.say(f"Wrote the page {printable(args.html)}")
    return int(result.drifted)
