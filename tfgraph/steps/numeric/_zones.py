"""Time zones as constant tables, so that a saved step or an export needs no database of them."""

import datetime
import zoneinfo
from dataclasses import dataclass
from functools import cache

import numpy as np
import tensorflow as tf

from tfgraph.compiler.step import storable
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.steps.numeric._clock import CYCLE_DAYS, DAY

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
# No zone changes before 1800, and from 2100 each follows only its rule, which repeats as the calendar does.
_FIRST, _RULED = (int(_EPOCH.replace(year=year).timestamp()) for year in (1800, 2100))
# `zoneinfo` does not list a zone's changes, so they are searched for. None was undone sooner than this.
_STRIDE = 3 * DAY


@storable
@dataclass(frozen=True, repr=False)
class TimeZone:
    """`offsets` has the seconds ahead of UTC before each of the `changes`, and after the last."""

    name: str
    changes: tuple[int, ...]
    offsets: tuple[int, ...]

    def __repr__(self) -> str:
        return repr(self.name)

    def local(self, seconds: tf.Tensor) -> tf.Tensor:
        """From a vector of seconds since 1970 to those that the zone's clocks show."""
        if not self.changes:
            return seconds + self.offsets[0] if self.offsets[0] else seconds
        in_table = tf.minimum(seconds, (seconds - _RULED) % (CYCLE_DAYS * DAY) + _RULED)
        periods = tf.searchsorted(np.array(self.changes, np.int64), in_table, "right")
        return seconds + tf.gather(np.array(self.offsets, np.int64), periods)


@cache
def time_zone(name: str) -> TimeZone:
    if name == "UTC":
        return TimeZone(name, (), (0,))
    zone = _opened(name)

    def offset_at(second: int) -> int:
        offset = (_EPOCH + datetime.timedelta(0, second)).astimezone(zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    changes, offsets, same = [], [offset_at(_FIRST)], _FIRST
    while same < _RULED + CYCLE_DAYS * DAY:
        later = same + _STRIDE
        if offset_at(later) != offsets[-1]:
            while later - same > 1:
                middle = (same + later) // 2
                same, later = (middle, later) if offset_at(middle) == offsets[-1] else (same, middle)
            changes.append(later)
            offsets.append(offset_at(later))
        same = later
    return TimeZone(name, tuple(changes), tuple(offsets))


def _opened(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        known = zoneinfo.available_timezones()
        fix = (
            suggest(name, known)
            if known
            else "This machine lists none. Install them with: pip install tzdata"
        )
        raise SchemaError(f"Calendar: {quote(name)} is no time zone. {fix}") from None
