import argparse
from collections.abc import Mapping

from tfgraph.cli import display, loading
from tfgraph.profiling.hints import hints
from tfgraph.profiling.scan import profile
from tfgraph.sources.inspection import overview, verified
from tfgraph.sources.opening import describe_missing
from tfgraph.sources.source import Source

# Above this size, the counts come from a sample unless all is asked for.
_QUICK_BYTES = 2**30


def run(args: argparse.Namespace) -> int:
    if not args.verify:
        source = loading.open_source(args, args.files)
        quick = overview(source).size <= _QUICK_BYTES
        describe(source, None if quick else args.sample)
        loading.report_skipped(source)
        return 0
    with display.progress("Verifying") as advance:
        source, missing = verified(args.files, loading.limits_of(args), args.sample, advance)
    describe(source, None)
    if missing:
        display.say(f"\n{describe_missing(missing)}")
    counts = {"fault": source.skipped, "missing shard": len(missing)}
    findings = [display.counted(count, noun) for noun, count in counts.items() if count]
    verdict = " and ".join(findings) or "no damage"
    display.say(f"\nVerified {display.counted(len(source.files), 'file')}: {verdict}.")
    return int(bool(findings) and not args.skip_errors)


def _span(counts: Mapping[int, int]) -> str:
    if len(counts) <= 1:
        return str(max(counts, default=0))
    mean = sum(length * times for length, times in counts.items()) / sum(counts.values())
    return f"{min(counts)} to {max(counts)}, mean {mean:.1f}"


def describe(source: Source, records: int | None) -> None:
    with display.progress("Reading") as advance:
        found = profile(source, records=records, progress=advance)
    kinds, size = overview(source)
    count = display.counted(found.records, "record")
    if records is not None and found.records >= records:
        count = f"the first {count} (--sample all reads everything)"
    display.say(
        f"{display.counted(len(source.files), 'file')} ({'; '.join(kinds)}), {size:,} bytes, {count}\n"
    )
    guesses, rows = hints(source), []
    for key, feature in found.features.items():
        lengths = _span(feature.lengths)
        if feature.step_lengths is not None:
            lengths = f"steps: {lengths}; values in each: {_span(feature.step_lengths)}"
        rows.append(
            (
                key,
                source.schema[key],
                f"{feature.present:,}",
                lengths,
                guesses[key].holds if key in guesses else "",
            )
        )
    columns = ["Feature", "Type", ">Present", "Length", "Seems to hold"][: 5 if guesses else 4]
    display.table(columns, [row[: len(columns)] for row in rows])
    if steps := [hint.step for hint in guesses.values() if hint.step]:
        display.heading("To decode:")
        display.say("\n".join(f"  {step}," for step in steps))
