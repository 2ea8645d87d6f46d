"""What a profile says of each feature in its row, apart from how that is laid out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tfgraph.accumulators.frequent import EXACT_DISTINCT
from tfgraph.grids import Bars, counted
from tfgraph.profiling import bars, notation
from tfgraph.profiling.distribution import Item
from tfgraph.profiling.feature import FeatureProfile
from tfgraph.profiling.notation import EXACT_FLOATS, Notation

_SHOWN_VALUES = 3
# Strings with up to this many values that repeat are categories, whose sizes say little.
_MOST_CATEGORIES = 256
# The estimate of distinct values is hardly ever further below the truth than this.
_LOW_ESTIMATE = 0.9


@dataclass(frozen=True)
class Row:
    key: str
    type: str
    present: str
    range: str = ""
    non_finite: str = ""
    median: str = ""
    mean: str = ""
    histogram: Bars = bars.NO_BARS
    distinct: str = ""
    # Values with their shares, or with their counts where those say more.
    commonest: tuple[tuple[str, str], ...] = ()
    # Where no value is common, words that say so, and for text one of the values.
    remark: str = ""
    example: str = ""


def is_list(feature: FeatureProfile) -> bool:
    return feature.step_lengths is not None or max(+feature.lengths, default=0) > 1


def legend(features: Mapping[str, FeatureProfile]) -> list[str]:
    """What the rows of these features leave unsaid."""
    held = [each for each in features.values() if each.values.count]
    notes = {
        "The end bars of a histogram also hold the outer 1%.": bool(held),
        "For strings, the bars are the commonest categories, or else sizes.": any(
            each.hashes for each in held
        ),
        "Dates and times are in UTC.": any(each.unit not in (None, "D") for each in held),
        "A list's row describes its items.": any(map(is_list, held)),
    }
    return [note for note, applies in notes.items() if applies]


def row(key: str, feature: FeatureProfile, records: int, bins: int) -> Row:
    seen = feature.values
    found = Row(
        key,
        _type(feature),
        notation.share(feature.present, records, 1),
        non_finite=f"{seen.non_finite:,} NaN or inf" if seen.non_finite else "",
    )
    if not seen.count:
        return found if seen.non_finite else replace(found, range="no values")
    found = replace(found, distinct=_distinct(feature), remark=_remark(feature))
    return _of_strings(found, feature, bins) if feature.hashes else _of_numbers(found, feature, bins)


def _type(feature: FeatureProfile) -> str:
    name = {None: feature.dtype, "D": "date"}.get(feature.unit, f"time ({feature.unit})")
    if not is_list(feature):
        return name
    axes = [+each for each in (feature.lengths, feature.step_lengths) if each is not None]
    return f"{name}[{', '.join(str(max(each)) if len(each) == 1 else '?' for each in axes)}]"


def _distinct(feature: FeatureProfile) -> str:
    count = feature.distinct
    if count is None:
        return ""
    if count <= EXACT_DISTINCT:
        return f"{count:,}"
    return f"~{min(round(count, 2 - len(str(count))), feature.values.count):,}"


def _common(feature: FeatureProfile) -> list[tuple[Item, str]]:
    """If any value repeats, the first of those that surely occur more often than any that is not listed."""
    if not (feature.distribution and feature.top and feature.top[0][1] > 1):
        return []
    count, is_exact = feature.values.count, feature.distribution.distinct <= EXACT_DISTINCT
    return [
        (value, f"{times:,}x" if is_exact and times * 100 < count else notation.share(times, count))
        for value, times in feature.top[:_SHOWN_VALUES]
        if times > feature.distribution.shortfall
    ]


def _remark(feature: FeatureProfile) -> str:
    count, distinct = feature.values.count, feature.distinct
    if distinct is None or count == 1 or _common(feature):
        return ""
    if distinct <= EXACT_DISTINCT:
        return "no repeats" if distinct == count else "none is common"
    return "few or no repeats" if distinct >= _LOW_ESTIMATE * count else "none is common"


def _marks(feature: FeatureProfile) -> list[float]:
    """The least, the median and the greatest. The ranks hold an int64 exactly, and the histogram does not."""
    if feature.distribution:
        return [feature.distribution.percentile(percent) for percent in (0, 50, 100)]
    marks = [feature.values.min, feature.percentile(50), feature.values.max]
    # In format 1 a bucket is interpolated, but a whole number's median is whole.
    is_whole = "float" not in feature.dtype
    return [math.floor(each) if is_whole and abs(each) < EXACT_FLOATS else float(each) for each in marks]


def _of_numbers(found: Row, feature: FeatureProfile, bins: int) -> Row:
    low, median, high = _marks(feature)
    written = Notation(feature.dtype, feature.unit, low, high)
    common = [(value, share) for value, share in _common(feature) if isinstance(value, int | float)]
    return replace(
        found,
        range=written.span(low, high),
        median=written.mark(median) if low < high else "",
        mean=written.mean(feature.values.mean) if low < high else "",
        histogram=bars.of_values(bins, feature, span=written.span),
        commonest=tuple((written.value(value), share) for value, share in common),
    )


def _of_strings(found: Row, feature: FeatureProfile, bins: int) -> Row:
    low, median, high = map(int, _marks(feature))
    common = tuple((notation.string(value), share) for value, share in _common(feature))
    if 1 < len(feature.top) <= min(_MOST_CATEGORIES, feature.values.count // 2):
        counts = [times for _, times in feature.top[:bins]]
        histogram = Bars([counts], f"the {len(counts)} commonest values")
    else:
        histogram = bars.of_values(bins, feature, span=lambda first, last: f"{first:.0f} to {last:.0f} bytes")
    is_binary = any(notation.is_binary(value) for value, _ in feature.top)
    # Ties are in ascending order, and the least string is seldom a typical one.
    example = feature.top[len(feature.top) // 2][0] if feature.top and not (common or is_binary) else None
    return replace(
        found,
        range=(f"{low:,} to " if low < high else "") + counted(high, "byte"),
        median=counted(median, "byte") if low < high else "",
        mean=f"{feature.values.mean:,.1f}" if low < high else "",
        histogram=histogram,
        commonest=common,
        example="" if example is None else notation.string(example),
    )
