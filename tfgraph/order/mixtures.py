"""Whose turn it is in a mixture.

Each source has a clock that ticks at the rate of its weight, and the records come in the order of their ticks.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_ENDLESS = range(2**62)
# Later than the last tick of any source, in ticks that a float64 still tells apart.
_AGE = 2.0**40
_UNKNOWN = -1


def _time(phase: ArrayLike, weight: ArrayLike, number: Any) -> Any:
    """When a clock ticks for the record with that number. It takes numbers or arrays."""
    return (number + phase) / weight


class Progress(NamedTuple):
    """How far an epoch has come. Each array has a count of records for each source, over all its cycles."""

    given: np.ndarray
    received: np.ndarray
    before_cycle: np.ndarray  # Those received when its latest cycle began.
    whole: np.ndarray  # Those of its first cycle, once that has ended.
    is_spent: np.ndarray  # 1 if no more will come.


@dataclass(frozen=True)
class Schedule:
    weights: np.ndarray
    # Where in its period each clock ticks.
    phases: np.ndarray
    # Whether a source starts over until all have been seen whole. Otherwise each record comes once.
    repeats: bool

    @classmethod
    def weighted(cls, weights: Sequence[float]) -> "Schedule":
        return cls(np.array(weights) / max(weights), np.full(len(weights), 0.5), repeats=True)

    @classmethod
    def in_sequence(cls, sources: int) -> "Schedule":
        return cls(np.ones(sources), np.arange(sources) * _AGE, repeats=False)

    @classmethod
    def spread(cls, counts: Sequence[int]) -> "Schedule":
        """Sources of these sizes all last for the whole epoch."""
        return cls(np.maximum(np.array(counts, np.float64), 1), np.full(len(counts), 0.5), repeats=False)

    def _ticks(self, time: float, inclusive: bool) -> np.ndarray:
        """How often each clock ticks before `time`."""
        search = partial(bisect_right if inclusive else bisect_left, _ENDLESS, time)
        clocks = zip(self.phases.tolist(), self.weights.tolist(), strict=True)
        return np.array([search(key=partial(_time, phase, weight)) for phase, weight in clocks])

    def _records(self, time: float, counts: np.ndarray, inclusive: bool) -> np.ndarray:
        """The same for sources of these sizes."""
        found = self._ticks(time, inclusive)
        return found * (counts > 0) if self.repeats else np.minimum(found, counts)

    def _end(self, counts: np.ndarray) -> float:
        """When sources of these sizes have been seen whole."""
        return float(np.max(_time(self.phases, self.weights, counts - 1), where=counts > 0, initial=-np.inf))

    def length(self, counts: Sequence[int]) -> int:
        """The records in an epoch."""
        return int(self._records(self._end(np.array(counts)), np.array(counts), inclusive=True).sum())

    def _order(self, given: np.ndarray, available: np.ndarray) -> np.ndarray:
        """The source of each of the next `available` records."""
        clocks = zip(self.phases, self.weights, given, given + available, strict=True)
        times = [_time(phase, weight, np.arange(start, stop)) for phase, weight, start, stop in clocks]
        sources = np.repeat(np.arange(len(times), dtype=np.min_scalar_type(len(times))), available)
        return sources[np.argsort(np.concatenate(times), kind="stable")]

    def following(self, given: np.ndarray, count: int, sizes: np.ndarray) -> np.ndarray:
        """The source of each of the next `count` records, for sources of these sizes."""
        available = count * (sizes > 0) if self.repeats else np.minimum(sizes - given, count)
        return self._order(given, available)[:count]

    def begin(self, position: int = 0, sizes: Sequence[int] = ()) -> Progress:
        """At `position` in an epoch. Beyond 0, that takes the `sizes` of the sources."""
        zeros = np.zeros(len(self.weights), np.int64)
        if not position:
            return Progress(zeros, zeros, zeros, zeros + _UNKNOWN, zeros)
        counts = np.array(sizes, np.int64)
        # Each clock is off by less than one tick, so this falls a little short of the position.
        time = max(position - len(counts), 0) / self.weights[counts > 0].sum()
        given = self._records(time, counts, inclusive=False)
        given = given + np.bincount(
            self.following(given, position - int(given.sum()), counts), minlength=len(given)
        )
        before_cycle = given // np.maximum(counts, 1) * counts if self.repeats else zeros
        return Progress(given, given, before_cycle, np.where(before_cycle > 0, counts, _UNKNOWN), zeros)

    def arrived(self, progress: Progress, source: int, rows: int, ends_cycle: bool) -> Progress:
        now = Progress(*np.array(progress))
        now.received[source] += rows
        if ends_cycle:
            now.whole[source] = now.received[source] if now.whole[source] == _UNKNOWN else now.whole[source]
            now.is_spent[source] = not self.repeats or now.received[source] == now.before_cycle[source]
            now.before_cycle[source] = now.received[source]
        return now

    def turn(self, progress: Progress, most: int) -> "Turn":
        """Up to `most` records whose turn has come for certain."""
        upcoming = np.where(progress.is_spent, np.inf, _time(self.phases, self.weights, progress.received))
        is_open, end = progress.whole == _UNKNOWN, np.inf
        if self.repeats:
            end = self._end(np.where(is_open, progress.received, progress.whole))
        is_finished = not is_open.any() and (upcoming.min() > end or bool(progress.is_spent.all()))
        due = np.minimum(self._ticks(upcoming.min(), inclusive=False), self._ticks(end, inclusive=True))
        available = np.maximum(np.minimum(due, progress.received) - progress.given, 0)
        ready = int(available.sum())
        available = np.minimum(available, most)
        sources = self._order(progress.given, available)[:most]
        counts = np.bincount(sources, minlength=len(available))
        if is_finished or ready > most:
            return Turn(counts, sources, None, is_finished and not ready)
        # Past the end that is known so far, only a source that is still in its first cycle can move it.
        wanted = np.argmin(upcoming if upcoming.min() <= end else np.where(is_open, upcoming, np.inf))
        return Turn(counts, sources, int(wanted), False)


class Turn(NamedTuple):
    counts: np.ndarray  # How many records each source gives.
    sources: np.ndarray  # The source of each record, in their order.
    wanted: int | None  # The source to hear from next, if any must be.
    ends_epoch: bool  # Then it has no records.
