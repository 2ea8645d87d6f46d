"""A change between two profiles, and how a list of them is worded and drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfgraph.grids import Bars, Grid, counted
from tfgraph.profiling import bars
from tfgraph.profiling.feature import FeatureProfile

# The worst changes are shown, up to this many.
MOST_CHANGES = 30


@dataclass(frozen=True)
class Change:
    """One way in which a feature differs.

    Args:
        key: The feature.
        kind: "added", "removed", "type", "presence", "lengths", "step lengths", "values", "bytes",
            "non-finite", "range", "new values" or "non-zero values".
        distance: How large the change is, from 0 to 1.
        alarm: Whether it counts as drift.
        detail: What changed, in words.
    """

    key: str
    kind: str
    distance: float
    alarm: bool
    detail: str


def table(changes: Sequence[Change]) -> Grid:
    rows = [
        ("DRIFT" if each.alarm else "", each.key, each.kind, f"{each.distance:.3f}", each.detail)
        for each in changes
    ]
    return Grid(["", "Feature", "Change", ">Distance", "From A to B"], rows)


def verdict(changes: Sequence[Change], threshold: float | Mapping[str, float]) -> str:
    alarms = sum(each.alarm for each in changes)
    found = f"Drift: {counted(alarms, 'change')}" if alarms else "No drift: no change is"
    bound = "the key's threshold" if isinstance(threshold, Mapping) else f"the threshold {threshold}"
    return f"{found} beyond sampling noise and, where it applies, {bound}."


def both_sides(kind: str, a: FeatureProfile, b: FeatureProfile, bins: int) -> Bars:
    """The two distributions behind a change of that kind, if it is one of distributions."""
    if kind == "lengths":
        return bars.of_lengths(
            bins, *({n: count for n, count in each.lengths.items() if n} for each in (a, b))
        )
    if kind == "step lengths":
        return bars.of_lengths(bins, a.step_lengths or {}, b.step_lengths or {})
    if kind == "non-zero values":
        return bars.of_numbers(bins, *(each.distribution.others for each in (a, b) if each.distribution))
    if kind in ("values", "new values") and a.hashes:
        return bars.of_strings(bins, a, b)
    return bars.of_values(bins, a, b) if kind in ("values", "range", "new values", "bytes") else bars.NO_BARS
