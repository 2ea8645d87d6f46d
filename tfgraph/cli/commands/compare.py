import argparse
import json
from dataclasses import asdict

from tfgraph.cli import display
from tfgraph.cli.commands.profile import load_or_scan
from tfgraph.profiling.drift import compare

# Changes that raise no alarm are shown up to this many rows.
_ROWS = 20


def run(args: argparse.Namespace) -> int:
    a, b = (load_or_scan(args, [side]) for side in (args.a, args.b))
    result = compare(a, b, threshold=args.threshold)
    if args.json:
        print(json.dumps({"drifted": result.drifted, **asdict(result)}))
        return int(result.drifted)
    display.say(f"A: {display.counted(a.records, 'record')}   B: {display.counted(b.records, 'record')}\n")
    shown = [
        each
        for place, each in enumerate(result.changes)
        if each.alarm or place < _ROWS or each.kind in ("added", "removed")
    ]
    rows = [
        ("DRIFT" if each.alarm else "", each.key, each.kind, f"{each.distance:.3f}", each.detail)
        for each in shown
    ]
    if rows:
        display.table(["", "Feature", "Change", ">Distance", "From A to B"], rows)
    if len(shown) < len(result.changes):
        display.say(f"and {len(result.changes) - len(shown)} smaller ones, which --json lists")
    alarms = sum(each.alarm for each in result.changes)
    verdict = f"Drift: {display.counted(alarms, 'change')}" if alarms else "No drift: no change is"
    display.say(f"\n{verdict} above both the threshold {args.threshold} and sampling noise.", "bold")
    return int(result.drifted)
