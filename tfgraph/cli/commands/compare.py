import argparse
import json
from dataclasses import asdict

from tfgraph.cli import display
from tfgraph.cli.commands.profile import load_or_scan
from tfgraph.profiling.drift import THRESHOLD, compare

# The worst changes are shown, up to this many.
_ROWS = 30


def run(args: argparse.Namespace) -> int:
    a, b = (load_or_scan(args, [side]) for side in (args.a, args.b))
    by_key = dict(args.threshold)
    usual = by_key.pop(None, THRESHOLD)
    threshold = dict.fromkeys([*a.features, *b.features], usual) | by_key if by_key else usual
    result = compare(a, b, threshold=threshold, ignore=args.ignore)
    if args.json:
        print(json.dumps({"drifted": result.drifted, **asdict(result)}))
        return int(result.drifted)
    display.say(f"A: {display.counted(a.records, 'record')}   B: {display.counted(b.records, 'record')}\n")
    shown = result.changes if args.all else result.changes[:_ROWS]
    rows = [
        ("DRIFT" if each.alarm else "", each.key, each.kind, f"{each.distance:.3f}", each.detail)
        for each in shown
    ]
    if rows:
        display.table(["", "Feature", "Change", ">Distance", "From A to B"], rows)
    if len(shown) < len(result.changes):
        display.say(f"and {len(result.changes) - len(shown)} smaller ones, which --all lists")
    alarms = sum(each.alarm for each in result.changes)
    verdict = f"Drift: {display.counted(alarms, 'change')}" if alarms else "No drift: no change is"
    display.say(f"\n{verdict} beyond sampling noise and, where it applies, the threshold {usual}.", "bold")
    return int(result.drifted)
