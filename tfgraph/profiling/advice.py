"""Lengths to cut and pad to, worked out from the exact counts of lengths."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfgraph.errors import whole_number
from tfgraph.steps.padding._best_fit import best_fit

KEPT_PERCENTS = (95, 99, 100)
# Rows of several records leave the smallest gaps.
RECORDS_IN_A_ROW = 4
_PACKING_SAMPLE = 2048


@dataclass(frozen=True)
class Advice:
    """One way to cut and pad a feature, or several together.

    Args:
        goal: What it aims at, such as `"keep 99%"`.
        steps: Python, to paste into a Pipeline.
        whole: The share of records that are not cut, in any of the features.
        padding: The share of a batch that is padding, over all the features.
    """

    goal: str
    steps: str
    whole: float
    padding: float


def count_arrays(counts: Mapping[int, int]) -> tuple[np.ndarray, np.ndarray]:
    pairs = np.array(sorted((length, count) for length, count in counts.items() if count), np.int64).reshape(
        -1, 2
    )
    return pairs[:, 0], pairs[:, 1]


def length_at(counts: Mapping[int, int], percent: int) -> int:
    """The least length that keeps `percent` of the records whole."""
    lengths, times = count_arrays(counts)
    return int(lengths[np.searchsorted(times.cumsum() * 100, times.sum() * percent)]) if len(lengths) else 0


def best_edges(counts: Mapping[int, int], buckets: int) -> list[int]:
    """The bucket widths that pad least. Exact: the best last cut moves one way, so halving finds each."""
    lengths, times = count_arrays(counts)
    lengths, below = np.maximum(lengths, 1), np.concatenate([[0], times.cumsum()]).astype(np.float64)
    if len(set(lengths.tolist())) <= buckets:
        return sorted(set(lengths.tolist()))
    # cost[n]: the fewest cells for the n shortest lengths, with the buckets so far.
    cost = below * np.concatenate([[0], lengths])
    cuts = []
    for _ in range(buckets - 1):
        before, cost, cut = cost, np.zeros_like(cost), np.zeros(len(cost), np.int64)
        pending = [(1, len(lengths), 0, len(lengths) - 1)]
        while pending:
            low, high, first, last = pending.pop()
            if low <= high:
                end = (low + high) // 2
                starts = slice(first, min(last, end - 1) + 1)
                totals = before[starts] + (below[end] - below[starts]) * lengths[end - 1]
                cut[end], cost[end] = first + totals.argmin(), totals.min()
                pending += [(low, end - 1, first, int(cut[end])), (end + 1, high, int(cut[end]), last)]
        cuts.append(cut)
    ends = [len(lengths)]
    for cut in reversed(cuts):
        ends.append(int(cut[ends[-1]]))
    return sorted({int(lengths[end - 1]) for end in ends if end})


def _packing_waste(lengths: np.ndarray, times: np.ndarray, width: int) -> float:
    """Packs evenly spaced quantiles of the lengths, as `Pack` would."""
    places = (np.arange(_PACKING_SAMPLE) + 0.5) * times.sum() / _PACKING_SAMPLE
    sizes = np.minimum(lengths[np.searchsorted(times.cumsum(), places)], width)[::-1]
    with tf.device("CPU:0"):
        rows = best_fit(tf.constant(sizes[:, None], tf.int32), (width,), 1).numpy()
    fills = np.bincount(rows, sizes)
    return float(1 - (fills[:-1] if len(fills) > 1 else fills).mean() / width)


def advise(key: str, counts: Mapping[int, int], buckets: int, packable: bool) -> list[Advice]:
    lengths, times = count_arrays(counts)

    def choice(goal: str, step: str, limit: int, padding: float) -> Advice:
        cut = f"tg.Truncate({key!r}, {limit}), " if limit < lengths[-1] else ""
        return Advice(goal, cut + step, float(times[lengths <= limit].sum() / times.sum()), padding)

    def padded(goal: str, strategy: str, edges: list[int]) -> Advice:
        kept = np.minimum(lengths, edges[-1])
        cells = np.array(edges)[np.searchsorted(edges, kept)] @ times
        return choice(goal, f"tg.Pad({key!r}, tg.{strategy})", edges[-1], float(1 - kept @ times / cells))

    widths = {percent: max(length_at(counts, percent), 1) for percent in KEPT_PERCENTS}
    found = [
        padded(f"keep {percent}%", f"FixedLength({width})", [width]) for percent, width in widths.items()
    ]
    edges = best_edges(counts, whole_number("buckets", buckets, 1))
    found.append(padded(f"{len(edges)} buckets", f"Buckets({edges})", edges))
    if packable:
        several = int(RECORDS_IN_A_ROW * (lengths @ times) / times.sum())
        width = 1 << (max(widths[99], several, 1) - 1).bit_length()
        found.append(
            choice("pack", f"tg.Pack({key!r}, {width})", width, _packing_waste(lengths, times, width))
        )
    return found
