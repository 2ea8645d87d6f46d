import argparse
import json
from collections.abc import Mapping
from dataclasses import asdict, replace

import numpy as np

from tfgraph.accumulators.frequent import EXACT_DISTINCT
from tfgraph.cli import display, loading
from tfgraph.errors import SchemaError, printable, quote
from tfgraph.monitor.events import EventWriter
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.notices import warn
from tfgraph.pipeline.preprocessor import Preprocessor
from tfgraph.profiling.advice import length_at
from tfgraph.profiling.drift import is_saved_profile
from tfgraph.profiling.scan import profile
from tfgraph.profiling.stats import FeatureProfile, Profile
from tfgraph.sources.source import Source

_BINS = 12
_MOST_FEATURES, _SHOWN_VALUES = 40, 3


def load_or_scan(args: argparse.Namespace, files: list[str]) -> Profile:
    if len(files) == 1 and is_saved_profile(files[0], args.format):
        return Profile.load(files[0])
    return _scan(args, loading.open_source(args, files))


def _scan(args: argparse.Namespace, source: Source, prep: Preprocessor | None = None) -> Profile:
    loading.check_out(getattr(args, "out", None), source.files)
    with display.progress("Profiling") as advance:
        found = profile(source, pipeline=prep, together=getattr(args, "together", None), progress=advance)
    loading.report_skipped(source)
    return found


def _take_pipeline(args: argparse.Namespace) -> None:
    """Moves a first argument that is a pipeline out of the files."""
    first, *others = args.files
    if args.pipeline or not (first.endswith(".py") or loading.is_saved(first)):
        return
    # Python files may be the text to profile, and those must never be run.
    if args.format == "text" and first.endswith(".py"):
        if not all(each.endswith(".py") for each in others):
            warn(f"With --format text, {quote(first)} is read as data. If it is a pipeline, use --pipeline.")
    elif others:
        args.pipeline, args.files = first, others
    else:
        raise SchemaError(
            f"{quote(first)} looks like a pipeline. Name the data files after it, or to profile its lines, add "
            "--format text."
        )


def _scan_with_pipeline(args: argparse.Namespace) -> Profile:
    if len(args.files) == 1 and is_saved_profile(args.files[0], args.format):
        raise SchemaError(
            f"{quote(args.files[0])} is a saved profile, and a pipeline needs records. Name the data files."
        )
    loading.check_out(args.out, [args.pipeline])
    if loading.is_saved(args.pipeline):
        prep, source, _ = loading.compile_file(args)
    else:
        pipeline, source, _ = loading.open_pipeline(args)
        with display.progress("Fitting") as advance:
            prep = pipeline.fit(source, progress=advance, limits=loading.limits_of(args))
    return _scan(args, source, prep)


def run(args: argparse.Namespace) -> None:
    if args.logdir:
        EventWriter.check(args.logdir)
    _take_pipeline(args)
    found = _scan_with_pipeline(args) if args.pipeline else load_or_scan(args, args.files)
    # Before anything is written, since a saved profile may lack the groups.
    advised = replace(found, joint=found._groups(args.together))
    if args.out:
        found.save(args.out)
    if args.logdir:
        found.write_summaries(args.logdir)
    if args.json:
        advice = {key: list(map(asdict, each)) for key, each in advised.advice(args.buckets).items()}
        print(json.dumps(found.to_dict() | {"advice": advice}))
        return
    display.say(display.counted(found.records, "record"))
    shown = advised if args.all else _worst(advised)
    _show_lengths(shown)
    _show_values(shown)
    show_advice(shown, args.buckets)
    if left_out := len(found.features) - len(shown.features):
        display.say(f"\nThese are the worst features. --all shows the other {left_out:,}.")
    if args.out:
        display.say(f"\nSaved the profile as {printable(args.out)}")
    if args.logdir:
        display.tensorboard_hint(args.logdir)


def _worst(found: Profile) -> Profile:
    """Values that are not finite come first, then missing ones, constants, and lengths that would pad much."""

    def trouble(key: str) -> tuple[float, ...]:
        each = found.features[key]
        non_finite = each.values.non_finite / max(each.values.non_finite + each.values.count, 1)
        tail = length_at(each.lengths, 100) / max(length_at(each.lengths, 50), 1)
        return non_finite, found.records - each.present, each.distinct == 1, tail

    if len(found.features) <= _MOST_FEATURES:
        return found
    keys = sorted(found.features, key=trouble, reverse=True)[:_MOST_FEATURES]
    keys += [key for group in found.joint for key in group.keys]
    return replace(found, features={key: found.features[key] for key in keys})


def _length_bars(counts: Mapping[int, int]) -> str:
    """The last bar also holds the longest 1%."""
    if len(counts) < 2:
        return ""
    low, top = min(counts), max(length_at(counts, 99), min(counts) + 1)
    bins = min(_BINS, top - low + 1)
    return display.sparkline(
        np.histogram(np.minimum(list(counts), top), bins, (low, top + 1), weights=list(counts.values()))[
            0
        ].tolist()
    )


def _value_bars(values: HistogramBuilder) -> str:
    """The bars at both ends also hold the outer 1%."""
    if values.min >= values.max:
        return ""
    low, high = values.percentile(1), values.percentile(99)
    edges = np.linspace(*((low, high) if low < high else (values.min, values.max)), _BINS + 1)[1:-1]
    below = np.interp(edges, np.clip(values.limits, values.min, values.max), values.counts.cumsum())
    return display.sparkline(np.diff([0, *below, values.count]).tolist())


def _show_lengths(found: Profile) -> None:
    rows = []
    for key, feature in found.features.items():
        axes = [
            (key, feature.lengths),
            *([(f"{key} (each step)", feature.step_lengths)] if feature.step_lengths else []),
        ]
        for name, counts in axes:
            marks = [min(counts, default=0), *(length_at(counts, percent) for percent in (50, 95, 99, 100))]
            rows.append(
                (
                    name,
                    feature.dtype,
                    f"{feature.present / max(found.records, 1):.1%}",
                    *marks,
                    _length_bars(counts),
                )
            )
    display.heading("Lengths")
    display.table(["Feature", "Type", ">Present", ">Min", ">50%", ">95%", ">99%", ">Max", "Histogram"], rows)


def _distinct(feature: FeatureProfile) -> str:
    if feature.distinct is None:
        return ""
    return f"{feature.distinct:,}" if feature.distinct <= EXACT_DISTINCT else f"about {feature.distinct:,}"


def _commonest(feature: FeatureProfile) -> str:
    return ", ".join(
        f"{f'{value:.5g}' if isinstance(value, float) else str(value)[:20]} {count / feature.values.count:.0%}"
        for value, count in feature.top[:_SHOWN_VALUES]
        if count > 1
    )


def _show_values(found: Profile) -> None:
    rows = []
    for key, feature in found.features.items():
        values = feature.values
        middle = [feature.percentile(percent) for percent in (50, 95)]
        # In format 1 a bucket is interpolated, but a whole number's percentile is whole.
        middle = middle if feature.dtype.startswith("float") else np.floor(middle).tolist()
        marks = [
            f"{each:.5g}" if values.count else "" for each in (values.min, *middle, values.max, values.mean)
        ]
        rows.append(
            (
                f"{key} (bytes)" if feature.hashes else key,
                *marks,
                values.non_finite or "",
                _value_bars(values),
                _distinct(feature),
                _commonest(feature),
            )
        )
    display.heading("Values")
    display.table(
        [
            "Feature",
            ">Min",
            ">50%",
            ">95%",
            ">Max",
            ">Mean",
            ">NaN, inf",
            "Histogram",
            ">Distinct",
            "Commonest",
        ],
        rows,
    )


def show_advice(found: Profile, buckets: int) -> None:
    for key, choices in found.advice(buckets).items():
        display.heading(f"Advice for {key}")
        for each in choices:
            display.say(
                f"  # {each.goal}: {each.whole:.1%} of records whole, {each.padding:.1%} padding", "dim"
            )
            display.say(f"  {each.steps},")
