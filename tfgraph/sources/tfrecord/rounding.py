"""Decides whether a float64 feature is still the same data in float32, which is all that a record stores."""

import numpy as np

# Rounding may move a value by this share of the feature's range. Numbers that start near 0 move a hundredth of that.
_MOST_OF_RANGE = 1e-5
# And by no more than this, so that no id, count or time becomes another.
_MOST = 0.25


class Rounding:
    """What float32 has done to one feature's values so far."""

    def __init__(self) -> None:
        self.changed = False
        self._low, self._high = np.inf, -np.inf
        # The value that has moved furthest, and how far.
        self._worst, self._moved = 0.0, 0.0

    def add(self, values: np.ndarray, stored: np.ndarray) -> None:
        finite = np.isfinite(values)
        values, stored = values[finite], stored[finite]
        self._low, self._high = values.min(initial=self._low), values.max(initial=self._high)
        moved = np.where((stored == 0) & (values != 0), np.inf, np.abs(stored - values))
        self.changed |= bool(moved.any())
        # The range only grows, so what is harmless now stays so.
        doubtful = np.flatnonzero(moved > max(self._moved, self._harmless))
        # A number such as 1013.2 still reads as it was written.
        doubtful = doubtful[stored[doubtful].astype(str).astype(np.float64) != values[doubtful]]
        if len(doubtful):
            worst = doubtful[moved[doubtful].argmax()]
            self._worst, self._moved = float(values[worst]), float(moved[worst])

    def merge(self, later: "Rounding") -> None:
        self.changed |= later.changed
        self._low, self._high = min(self._low, later._low), max(self._high, later._high)
        if later._moved > self._moved:
            self._worst, self._moved = later._worst, later._moved

    @property
    def _harmless(self) -> float:
        return min(_MOST_OF_RANGE * (float(self._high) - float(self._low)), _MOST)

    def lost(self, is_final: bool) -> float | None:
        """A value that has changed too much, if any. Only after the last is the range known."""
        bound = self._harmless if is_final and self._high > self._low else _MOST
        return self._worst if self._moved > bound else None
