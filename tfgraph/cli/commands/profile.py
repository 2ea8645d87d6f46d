import argparse
import json
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from tfgraph.accumulators.frequent import EXACT_DISTINCT
from tfgraph.cli import display, loading
from tfgraph.errors import printable
from tfgraph.monitor.events import EventWriter
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.profiling.advice import length_at
from tfgraph.profiling.drift import is_saved_profile
from tfgraph.profiling.scan import profile
from tfgraph.profiling.stats import FeatureProfile, Profile

_BINS = 12
_MOST_FEATURES, _SHOWN_VALUES = 40, 3


def load_or_scan(args: argparse.Namespace, files: list[str]) -> Profile:
    if len(files) == 1 and is_saved_profile(files[0], args.format):
        return Profile.load(files[0])
    source = loading.open_source(args, files)
    loading.check_out(getattr(args, "out", None), source)
    with display.progress("Profiling") as advance:
        found = profile(source, progress=advance)
    loading.report_skipped(source)
    return found


def run(args: argparse.Namespace) -> None:
    if args.logdir:
        EventWriter.check(args.logdir)
    found = load_or_scan(args, args.files)
    if args.out:
        found.save(args.out)
    if args.logdir:
        found.write_summaries(args.logdir)
    if args.json:
        advice = {key: list(map(asdict, each)) for key, each in found.advice(args.buckets).items()}
        print(json.dumps(found.to_dict() | {"advice": advice}))
        return
    display.say(display.counted(found.records, "record"))
    shown = found if args.all else _worst(found)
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
    return Profile(found.records, {key: found.features[key] for key in keys})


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
