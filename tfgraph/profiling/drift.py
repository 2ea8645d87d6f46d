"""`compare`: which differences between two profiles count as drift."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass, replace

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, printable, quote, suggest
from tfgraph.notices import warn
from tfgraph.profiling.changes import Change, verdict
from tfgraph.profiling.distances import Side, differences
from tfgraph.profiling.feature import FeatureProfile
from tfgraph.profiling.scan import profile
from tfgraph.profiling.showing import comparison_html
from tfgraph.profiling.stats import FORMAT, Profile
from tfgraph.sources.files.data_file import sniff
from tfgraph.sources.files.names import Files
from tfgraph.sources.files.streams import READ_ERRORS, opened
from tfgraph.sources.files.table_files import format_of, suffix_of
from tfgraph.sources.source import Source
from tfgraph.times import finest

THRESHOLD = 0.1


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Args:
        changes: Every difference, worst first.
        threshold: The distance above which a change could raise an alarm.
        profiles: The two sides, whose distributions a notebook draws.
    """

    changes: list[Change]
    threshold: float | dict[str, float]
    # No field, so that `asdict` and `==` see only the result.
    profiles: InitVar[tuple[Profile, ...]] = ()

    def __post_init__(self, profiles: tuple[Profile, ...]) -> None:
        object.__setattr__(self, "_sides", [(each.records, each.features) for each in profiles])

    def __str__(self) -> str:
        alarms = [printable(f"{each.key}, {each.kind}: {each.detail}") for each in self.changes if each.alarm]
        return "\n".join([verdict(self.changes, self.threshold), *alarms])

    def _repr_html_(self, unfolded: bool = False) -> str:
        return comparison_html(
            self.changes, verdict(self.changes, self.threshold), vars(self)["_sides"], unfolded
        )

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


def _in_units_of(own: Profile, other: Profile) -> Profile:
    """With each time in the finer of the two sides' units."""
    units = {key: each.unit for key, each in other.features.items()}
    features = {key: each._in_unit(finest([each.unit, units.get(key)])) for key, each in own.features.items()}
    return replace(own, features=features)


def compare(
    a: Profile | Source | Files,
    b: Profile | Source | Files,
    *,
    threshold: float | Mapping[str, float] = THRESHOLD,
    ignore: str | Iterable[str] = (),
) -> Comparison:
    """Finds how two sets of records differ.

    A change raises an alarm if its distance is above both `threshold` and the sampling noise. A few kinds need
    only be above the noise, such as a new value in a small set, a gap in a feature that was always present,
    or values far outside the earlier range.

    Args:
        a: The earlier side: a profile, a saved profile's path, a Source, or files as `read` takes them.
        b: The later side, in any of those forms.
        threshold: The distance, from 0 to 1, that counts as drift. Or a dict by key, where the others keep 0.1.
        ignore: Keys to leave out.

    Returns:
        A result with `.drifted` and `.changes`.
    """
    by_key = dict(threshold) if isinstance(threshold, Mapping) else {}
    usual = THRESHOLD if isinstance(threshold, Mapping) else threshold
    for each in usual, *by_key.values():
        if not 0 <= each <= 1:
            raise SchemaError(f"The threshold is a distance from 0 to 1, not {each}.")
    first, second = _as_profile(a), _as_profile(b)
    if not first.records or not second.records:
        raise DataError(
            f"The {'second' if first.records else 'first'} side has no records to compare. Check its path."
        )
    keys, ignored = {*first.features, *second.features}, {ignore} if isinstance(ignore, str) else set(ignore)
    for key in sorted((ignored | by_key.keys()) - keys):
        warn(f"compare: neither side has {quote(key)}. {suggest(key, keys)}")
    first, second = _in_units_of(first, second), _in_units_of(second, first)
    changes = []
    for key in sorted(keys - ignored):
        sides = (Side(each.features.get(key, FeatureProfile("")), each.records) for each in (first, second))
        for found in differences(*sides):
            if found.distance:
                is_large = found.is_structural or found.distance > by_key.get(key, usual)
                alarm = bool(found.distance > found.noise and is_large)
                changes.append(Change(key, found.kind, float(found.distance), alarm, found.detail))
    return Comparison(
        sorted(changes, key=lambda change: (not change.alarm, -change.distance)),
        by_key or usual,
        (first, second),
    )
