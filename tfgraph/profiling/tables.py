"""Which features a profile shows, and their lengths, for the terminal and for HTML."""

from collections.abc import Iterable, Mapping

from tfgraph.grids import Grid, counted
from tfgraph.profiling import bars
from tfgraph.profiling.advice import length_at
from tfgraph.profiling.feature import FeatureProfile
from tfgraph.profiling.overview import is_list

_MOST_FEATURES = 40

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


def title(records: int, features: int) -> str:
    return f"Profile of {counted(records, 'record')} and {counted(features, 'feature')}"


def choice_note(shown: int) -> str:
    return (
        f"These are the worst {shown}: first those with NaN or inf, then the least present, then constants."
    )


def lengths(features: Features, bins: int) -> Grid:
    """Of the features that are lists."""
    rows = []
    for key, feature in features.items():
        axes = {key: feature.lengths} if is_list(feature) else {}
        if feature.step_lengths:
            axes[f"{key} (each step)"] = feature.step_lengths
        for name, counts in axes.items():
            marks = [min(counts, default=0), *(length_at(counts, percent) for percent in (50, 95, 99, 100))]
            rows.append((name, *marks, bars.of_lengths(bins, counts)))
    return Grid(["Feature", ">Min", ">50%", ">95%", ">99%", ">Max", "Histogram"], rows)
