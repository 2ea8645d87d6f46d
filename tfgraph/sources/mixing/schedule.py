"""Whose turn it is in a mixture. Stored runs resume by this arithmetic, so it must stay.

Each source has a clock that ticks at the rate of its weight, and the records come in the order of their ticks.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_ENDLESS = range(2**62)
# Later than the last tick of any source, in ticks that a float64 still tells apart.
_AGE = 2.0**40
_UNKNOWN = -1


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

    def _times(self, numbers: np.ndarray) -> np.ndarray:
        times: np.ndarray = (numbers + self.phases) / self.weights
        return times

    def _ticks(self, time: float, counts: np.ndarray, inclusive: bool) -> np.ndarray:
        """How many records of each source come before `time`."""
        search = bisect_right if inclusive else bisect_left
        found = np.array(
            [
                search(_ENDLESS, time, key=lambda number: (number + phase) / weight)
                for phase, weight in zip(self.phases.tolist(), self.weights.tolist(), strict=True)
            ]
        )
        return found * (counts > 0) if self.repeats else np.minimum(found, counts)

    def _end(self, counts: np.ndarray) -> float:
        """When sources of these sizes have been seen whole."""
        return float(np.max(self._times(counts - 1), where=counts > 0, initial=-np.inf))

    def length(self, counts: Sequence[int]) -> int:
        """The records in an epoch."""
        return int(self._ticks(self._end(np.array(counts)), np.array(counts), inclusive=True).sum())

    def _next(self, given: np.ndarray, available: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the `available` records, laid out source by source: their order, and their times in that order."""
        times = np.concatenate(
            [
                (np.arange(first, first + count) + phase) / weight
                for first, count, phase, weight in zip(
                    given, available, self.phases, self.weights, strict=True
                )
            ]
        )
        order = np.argsort(times, kind="stable")
        return order, times[order]

    def begin(self, position: int = 0, sizes: Sequence[int] = ()) -> Progress:
        """At `position` in an epoch. Beyond 0, that takes the `sizes` of the sources."""
        zeros = np.zeros(len(self.weights), np.int64)
        if not position:
            return Progress(zeros, zeros, zeros, zeros + _UNKNOWN, zeros)
        counts = np.array(sizes, np.int64)
        # Each clock is off by less than one tick, so this falls a little short of the position.
        time = max(position - len(counts), 0) / self.weights[counts > 0].sum()
        given = self._ticks(time, counts, inclusive=False)
        short = position - int(given.sum())
        available = short * (counts > 0) if self.repeats else np.minimum(counts - given, short)
        given = given + _counted(self._next(given, available)[0][:short], available)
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

    def turn(self, progress: Progress, unit: int, most: int) -> "Turn":
        """Up to `most` records whose turn has come for certain, in whole units unless they end the epoch."""
        upcoming = np.where(progress.is_spent, np.inf, self._times(progress.received))
        is_open, end = progress.whole == _UNKNOWN, np.inf
        if self.repeats:
            end = self._end(np.where(is_open, progress.received, progress.whole))
        is_finished = not is_open.any() and (upcoming.min() > end or bool(progress.is_spent.all()))
        # With one record to spare, it shows whether another turn can follow at once.
        available = np.minimum(progress.received - progress.given, most + unit)
        order, times = self._next(progress.given, available)
        ready = int(min(np.searchsorted(times, upcoming.min()), np.searchsorted(times, end, side="right")))
        ready = ready if is_finished else ready // unit * unit
        order = order[: min(ready, most)]
        counts = _counted(order, available)
        picks = order - np.repeat((available - counts).cumsum() - (available - counts), available)[order]
        if is_finished or ready > most:
            return Turn(counts, picks, None, is_finished and not ready)
        # Past the end that is known so far, only a source that is still in its first cycle can move it.
        wanted = np.argmin(upcoming if upcoming.min() <= end else np.where(is_open, upcoming, np.inf))
        return Turn(counts, picks, int(wanted), False)


class Turn(NamedTuple):
    counts: np.ndarray  # How many records each source gives.
    picks: np.ndarray  # Their order, if they are laid out source by source.
    wanted: int | None  # The source to hear from next, if any must be.
    ends_epoch: bool  # Then it has no records.


def _counted(positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How many of the positions fall into each of some runs of these sizes."""
    return np.bincount(np.repeat(np.arange(len(sizes)), sizes)[positions], minlength=len(sizes))
