"""The tables of a profile, for the terminal and for HTML."""

from collections.abc import Iterable, Mapping

import numpy as np

from tfgraph.accumulators.frequent import EXACT_DISTINCT
from tfgraph.grids import Grid
from tfgraph.profiling import bars
from tfgraph.profiling.advice import length_at
from tfgraph.profiling.feature import FeatureProfile

_MOST_FEATURES, _SHOWN_VALUES = 40, 3

Features = Mapping[str, FeatureProfile]


def worst_and_rest(features: Features, also: Iterable[str] = ()) -> tuple[Features, Features]:
    """Of many features, the few to show first, with the keys in `also`. A few features stay as they are.

    Values that are not finite come first, then missing ones, constants, and lengths that would pad much.
    """

    def trouble(key: str) -> tuple[float, ...]:
        each = features[key]
        non_finite = each.values.non_finite / max(each.values.non_finite + each.values.count, 1)
        tail = length_at(each.lengths, 100) / max(length_at(each.lengths, 50), 1)
        return non_finite, -each.present, each.distinct == 1, tail

    if len(features) <= _MOST_FEATURES:
        return features, {}
    keys = sorted(features, key=trouble, reverse=True)
    worst = {key: features[key] for key in [*keys[:_MOST_FEATURES], *also]}
    return worst, {key: features[key] for key in keys if key not in worst}


def lengths(features: Features, records: int, bins: int) -> Grid:
    rows = []
    for key, feature in features.items():
        axes = {key: feature.lengths}
        if feature.step_lengths:
            axes[f"{key} (each step)"] = feature.step_lengths
        for name, counts in axes.items():
            marks = [min(counts, default=0), *(length_at(counts, percent) for percent in (50, 95, 99, 100))]
            present = f"{feature.present / max(records, 1):.1%}"
            rows.append((name, feature.dtype, present, *marks, bars.of_lengths(bins, counts)))
    return Grid(["Feature", "Type", ">Present", ">Min", ">50%", ">95%", ">99%", ">Max", "Histogram"], rows)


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


def values(features: Features, bins: int) -> Grid:
    rows = []
    for key, feature in features.items():
        seen = feature.values
        middle = [feature.percentile(percent) for percent in (50, 95)]
        # In format 1 a bucket is interpolated, but a whole number's percentile is whole.
        middle = middle if "float" in feature.dtype else np.floor(middle).tolist()
        marks = [f"{each:.5g}" if seen.count else "" for each in (seen.min, *middle, seen.max, seen.mean)]
        name, shape = f"{key} (bytes)" if feature.hashes else key, bars.of_values(bins, feature)
        rows.append((name, *marks, seen.non_finite or "", shape, _distinct(feature), _commonest(feature)))
    numbers = [">Min", ">50%", ">95%", ">Max", ">Mean", ">NaN, inf"]
    return Grid(["Feature", *numbers, "Histogram", ">Distinct", "Commonest"], rows)
