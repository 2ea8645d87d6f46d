"""How far two profiles are apart, and whether sampling alone could explain it."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError
from tfgraph.monitor.histogram import HistogramBuilder
from tfgraph.profiling.scan import profile
from tfgraph.profiling.stats import FORMAT, FeatureProfile, Profile
from tfgraph.sources.files import Files
from tfgraph.sources.shards import sniff
from tfgraph.sources.source import Source
from tfgraph.sources.streams import READ_ERRORS, opened
from tfgraph.sources.table_files import format_of, suffix_of

THRESHOLD = 0.1

# The chance that sampling alone raises one alarm, and the matching Kolmogorov-Smirnov factor.
_FALSE_ALARM = 1e-4
_NOISE_FACTOR = math.sqrt(-math.log(_FALSE_ALARM / 2) / 2)


@dataclass(frozen=True)
class Change:
    """One way in which a feature differs.

    Args:
        key: The feature.
        kind: "added", "removed", "type", "presence", "lengths", "step lengths", "values", "bytes"
            or "non-finite".
        distance: How large the change is, from 0 to 1.
        alarm: Whether it counts as drift.
        detail: What changed, in words.
    """

    key: str
    kind: str
    distance: float
    alarm: bool
    detail: str


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Args:
        changes: Every difference, worst first.
        threshold: The distance above which a change could raise an alarm.
    """

    changes: list[Change]
    threshold: float

    @property
    def drifted(self) -> bool:
        """Whether any change raised an alarm."""
        return any(change.alarm for change in self.changes)


def is_saved_profile(path: object, table_format: str | None = None) -> bool:
    """Whether it is one file that holds JSON and not records."""
    if not isinstance(path, str | os.PathLike):
        return False
    try:
        with opened(storage.resolve(path)) as file:
            start = file.read(64).translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()
        if not start.startswith(b"{") or (shard := sniff(storage.resolve(path), os.fspath(path))).container:
            return False
        return FORMAT.encode() in start or not (format_of(shard, table_format) and _has_rows(shard.path))
    except READ_ERRORS:
        return False


def _has_rows(path: str) -> bool:
    """`.json` may also be JSONL, whose second line starts another object."""
    with opened(path) as file:
        return suffix_of(path) != "json" or bool(re.search(rb"\}[ \t\r]*\n\s*\{", file.read(2**22)))


def _as_profile(given: Profile | Source | Files) -> Profile:
    if isinstance(given, Profile):
        return given
    return Profile.load(given) if is_saved_profile(given) else profile(given)  # type: ignore[arg-type]


def compare(
    a: Profile | Source | Files, b: Profile | Source | Files, *, threshold: float = THRESHOLD
) -> Comparison:
    """Finds how two sets of records differ.

    A change raises an alarm if its distance is above both `threshold` and the sampling noise.

    Args:
        a: The earlier side: a profile, a saved profile's path, a Source, or files as `read` takes them.
        b: The later side, in any of those forms.
        threshold: The distance, from 0 to 1, that counts as drift.

    Returns:
        A result with `.drifted` and `.changes`.
    """
    if not 0 <= threshold <= 1:
        raise SchemaError(f"The threshold is a distance from 0 to 1, not {threshold}.")
    first, second = _as_profile(a), _as_profile(b)
    if not first.records or not second.records:
        raise DataError(
            f"The {'second' if first.records else 'first'} side has no records to compare. Check its path."
        )
    changes = []
    for key in sorted({*first.features, *second.features}):
        for kind, distance, noise, detail in _differences(key, first, second):
            structural = kind in ("added", "removed", "type")
            if distance:
                alarm = bool(distance > noise and (structural or distance > threshold))
                changes.append(Change(key, kind, float(distance), alarm, detail))
    return Comparison(sorted(changes, key=lambda change: (not change.alarm, -change.distance)), threshold)


def _spread(first: int, second: int) -> float:
    return math.sqrt(1 / first + 1 / second)


def _type(feature: FeatureProfile) -> str:
    return feature.dtype + ("" if feature.step_lengths is None else " feature list")


def _differences(key: str, first: Profile, second: Profile) -> Iterator[tuple[str, float, float, str]]:
    """Kind, distance, noise and detail."""
    a, b = (side.features.get(key, FeatureProfile("")) for side in (first, second))
    if not a.present or not b.present:
        kind, feature, side = ("added", b, second) if b.present else ("removed", a, first)
        # A rare feature may fall wholly on one side by chance.
        chance = (side.records / (first.records + second.records)) ** feature.present
        certain = chance < _FALSE_ALARM or feature.present == side.records
        if feature.present:
            detail = f"{_type(feature)}, in {feature.present} of {side.records} records"
            yield kind, 1.0 if certain else feature.present / side.records, 0.0 if certain else 1.0, detail
        return
    if _type(a) != _type(b):
        yield "type", 1.0, 0.0, f"{_type(a)} -> {_type(b)}"
        return
    shares = a.present / first.records, b.present / second.records
    noise = _NOISE_FACTOR * _spread(first.records, second.records)
    yield "presence", abs(shares[0] - shares[1]), noise, "{:.1%} -> {:.1%}".format(*shares)
    # The values of one record are alike, so records count as the samples.
    spread = _spread(a.present, b.present)
    noise = _NOISE_FACTOR * spread
    yield _between_counts(
        "lengths", *({n: c for n, c in each.lengths.items() if n} for each in (a, b)), noise=noise
    )
    if a.step_lengths and b.step_lengths:
        yield _between_counts("step lengths", a.step_lengths, b.step_lengths, noise=noise)
    lost = [each.values.non_finite / max(each.values.non_finite + each.values.count, 1) for each in (a, b)]
    yield "non-finite", abs(lost[0] - lost[1]), noise, "{:.1%} -> {:.1%}".format(*lost)
    if not a.values.count or not b.values.count:
        return
    noise = _NOISE_FACTOR * _spread(min(a.present, a.values.count), min(b.present, b.values.count))
    detail = f"mean {a.values.mean:.6g} -> {b.values.mean:.6g}, stddev {a.values.stddev:.4g} -> {b.values.stddev:.4g}"
    yield "bytes" if a.hashes else "values", _between_values(a.values, b.values), noise, detail
    if a.hashes and b.hashes:
        p, q = (np.array(each) / sum(each) for each in (a.hashes, b.hashes))
        # Each bucket adds its own expected gap.
        expected = spread * float(np.sqrt((p + q) / 2).sum()) / math.sqrt(2 * math.pi)
        yield "values", float(np.abs(p - q).sum() / 2), noise + expected, "the mix of strings"


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance between two histograms with the same buckets."""
    return float(np.abs(first.cumsum() / first.sum() - second.cumsum() / second.sum()).max())


def _between_counts(kind: str, *sides: Mapping[int, int], noise: float) -> tuple[str, float, float, str]:
    lengths = sorted({length for side in sides for length in side})
    first, second = (np.array([side.get(length, 0) for length in lengths]) for side in sides)
    means = (np.average(lengths, weights=each) for each in (first, second))
    return kind, _largest_gap(first, second), noise, "mean {:.4g} -> {:.4g}".format(*means)


def _between_values(a: HistogramBuilder, b: HistogramBuilder) -> float:
    """Buckets are 10% wide, so a shift within one shows only in the moments, which bound the distance from below."""
    shift = (a.mean - b.mean) ** 2 if abs(a.mean - b.mean) > 1e-9 * abs(a.mean) else 0.0
    from_moments = shift / (shift + (a.stddev + b.stddev) ** 2) if shift else 0.0
    return max(_largest_gap(a.counts, b.counts), from_moments)
