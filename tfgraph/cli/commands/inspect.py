import argparse
import warnings
from collections.abc import Mapping

from tfgraph.cli import display, loading
from tfgraph.errors import printable
from tfgraph.grids import brief_value
from tfgraph.profiling.hints import Hint, hints
from tfgraph.profiling.scan import profile
from tfgraph.profiling.stats import Profile
from tfgraph.sources.faults import Faults, report_losses
from tfgraph.sources.inspection import overview, verified
from tfgraph.sources.read import describe_missing, open_files
from tfgraph.sources.source import Source
from tfgraph.sources.table_options import SAMPLE_RECORDS, Inference

# Above this size, the counts come from a sample unless all is asked for.
_QUICK_BYTES = 2**30
_SHOWN_ROWS = 3


def run(args: argparse.Namespace) -> int:
    if not args.verify:
        source = loading.open_source(args, args.files)
        quick = overview(source).size <= _QUICK_BYTES
        describe(
            source, None if quick else SAMPLE_RECORDS if args.sample == "auto" else args.sample, args.out
        )
        loading.report_skipped(source)
        return 0
    opened = open_files(args.files, True, args.format, args.split, root=args.root)
    how = Inference(loading.schema_of(args), args.sample, Faults(skipping=True), loading.limits_of(args))
    report_losses(opened.damage, how.faults)
    with display.progress("Verifying") as advance:
        source, missing = verified(opened, loading.table_options(args), how, advance), opened.missing
    describe(source, None, args.out)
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


def describe(source: Source, records: int | None, out: str | None = None) -> None:
    loading.check_out(out, source.files)
    with warnings.catch_warnings():
        # The columns that cannot be read are shown below.
        warnings.filterwarnings("ignore", "Leaving out")
        with display.progress("Reading") as advance:
            found = profile(source, records=records, progress=advance)
        kinds, size, is_table = overview(source)
        first = source.head(_SHOWN_ROWS) if is_table else []
    count = display.counted(found.records, "record")
    if records is not None and found.records >= records:
        count = f"the first {count} (--sample all reads everything)"
    display.say(
        f"{display.counted(len(source.files), 'file')} ({'; '.join(kinds)}), {size:,} bytes, {count}\n"
    )
    guesses = hints(source)
    _show_features(source, found, guesses, is_table)
    if source.unreadable:
        display.heading("These columns cannot be read, which is an error only where they are used:")
        display.say("\n".join(f"  {printable(problem)}" for problem in source.unreadable.values()))
    if any(first):
        display.heading("First rows")
        titles = ["Feature", *map(str, range(1, len(first) + 1))]
        display.table(titles, [(key, *(brief_value(row[key]) for row in first)) for key in first[0]])
    # Text that a table keeps although it looks like numbers, such as 007, is a code.
    if steps := [
        hint.step for hint in guesses.values() if hint.step and not (is_table and "'number'" in hint.step)
    ]:
        display.heading("To decode:")
        display.say("\n".join(f"  {step}," for step in steps))
    if out:
        source.schema.save(out)
        display.say(f"\nSaved the schema as {printable(out)}")


def _show_features(source: Source, found: Profile, guesses: Mapping[str, Hint], is_table: bool) -> None:
    rows = []
    for key, feature in found.features.items():
        lengths = _span(feature.lengths)
        if feature.step_lengths is not None:
            lengths = f"steps: {lengths}; values in each: {_span(feature.step_lengths)}"
        counts = [f"{feature.present:,}", *[f"{found.records - feature.present:,}"] * is_table]
        rows.append((key, source.schema[key], *counts, lengths, guesses[key].holds if key in guesses else ""))
    rows += [(key, source.schema[key], "", "", "", "") for key in source.unreadable]
    columns = [
        "Feature",
        "Type",
        ">Present",
        *[">Missing"] * is_table,
        "Length",
        *["Seems to hold"] * bool(guesses),
    ]
    display.table(columns, [row[: len(columns)] for row in rows])
