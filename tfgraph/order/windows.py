"""Which rows lie in a window's history and future."""

from typing import NamedTuple

import numpy as np

from tfgraph.order.sides import by_group


class Spans(NamedTuple):
    """For each window: its id, and positions among the rows of all series, which are laid end to end."""

    ids: np.ndarray  # They ascend.
    starts: np.ndarray  # Of its history.
    stops: np.ndarray
    positions: np.ndarray  # Of its own row, with which its future starts.

    def of(self, ids: np.ndarray) -> "Spans":
        numbers = np.searchsorted(self.ids, ids)
        return Spans(ids, self.starts[numbers], self.stops[numbers], self.positions[numbers])


def arranged(
    ids: np.ndarray, series: np.ndarray, times: np.ndarray, length: int, min_length: int, horizon: int
) -> tuple[np.ndarray, Spans]:
    """The number of the row at each position, and the rows that have a window."""
    rows, sizes, positions = by_group(series, times), np.bincount(series), np.arange(len(ids))
    length, min_length, horizon = (min(each, len(ids) + 1) for each in (length, min_length, horizon))
    firsts, ends, times = (
        np.repeat(sizes.cumsum() - sizes, sizes),
        np.repeat(sizes.cumsum(), sizes),
        times[rows],
    )
    # A history stops before the first row of the same time.
    is_new = positions == firsts
    is_new[1:] |= times[1:] != times[:-1]
    stops = np.maximum.accumulate(positions * is_new)
    is_whole, by_row = (
        (stops - firsts >= min_length) & (positions + horizon <= ends),
        np.empty_like(positions),
    )
    by_row[rows] = positions
    kept = by_row[is_whole[by_row]]
    return rows, Spans(ids[rows[kept]], np.maximum(stops[kept] - length, firsts[kept]), stops[kept], kept)
