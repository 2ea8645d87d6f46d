"""Advice for features that share one Pad or Pack."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgraph.compiler.values import Value
from tfgraph.errors import whole_number
from tfgraph.profiling.advice import KEPT_PERCENTS, RECORDS_IN_A_ROW, Advice, best_edges, count_arrays
from tfgraph.profiling.joint import JointLengths, rounded_up
from tfgraph.schema import Feature
from tfgraph.steps.padding._best_fit import plan_rows
from tfgraph.steps.padding.pack import RowsOp

_WIDTH_STEP = 8


class JointAdviser:
    """`lengths` has the exact counts of each of the features on its own."""

    def __init__(self, joint: JointLengths, lengths: Sequence[Mapping[int, int]]) -> None:
        self._joint, self._keys, self._records = joint, list(joint.keys), int(joint.counts.sum())
        self._lengths = [count_arrays(each) for each in lengths]
        self._most = np.array([each[-1] for each, _ in self._lengths])
        self._cells = np.minimum(joint.cells, self._most)

    def advise(self, buckets: int, item_sizes: Sequence[int] | None) -> list[Advice]:
        """`item_sizes` has the values in one item of each feature, or is None if they cannot be packed."""
        found = [*map(self._fixed, KEPT_PERCENTS), self._bucketed(whole_number("buckets", buckets, 1))]
        return found if item_sizes is None else [*found, self._packed(item_sizes)]

    def _kept(self, widths: Sequence[int]) -> list[int]:
        """The items of each feature that a cut to these widths leaves."""
        return [
            int(np.minimum(lengths, width) @ times)
            for (lengths, times), width in zip(self._lengths, widths, strict=True)
        ]

    def _choice(self, goal: str, step: str, widths: Sequence[int], padding: float) -> Advice:
        cuts = [
            f"tg.Truncate({key!r}, {width})"
            for key, width, most in zip(self._keys, widths, self._most, strict=True)
            if width < most
        ]
        whole = self._joint.counts[(self._cells <= widths).all(axis=1)].sum() / self._records
        return Advice(goal, ", ".join([*cuts, step]), float(whole), padding)

    def _widths_for(self, percent: int) -> list[int]:
        """Cuts each feature at the same rank: the lowest that leaves `percent` of the records whole in all."""
        ranks = [
            np.append(0, times.cumsum())[np.searchsorted(lengths, cells)]
            for (lengths, times), cells in zip(self._lengths, self._cells.T, strict=True)
        ]
        order = np.argsort(np.max(ranks, axis=0), kind="stable")
        last = np.searchsorted(self._joint.counts[order].cumsum() * 100, self._records * percent)
        return list(self._cells[order[: last + 1]].max(axis=0, initial=1).tolist())

    def _fixed(self, percent: int) -> Advice:
        widths = self._widths_for(percent)
        padding = 1 - sum(self._kept(widths)) / (self._records * sum(widths))
        step = f"tg.Pad({self._keys}, tg.FixedLength({widths}))"
        return self._choice(f"keep {percent}%", step, widths, padding)

    def _bucketed(self, buckets: int) -> Advice:
        edges, (longest, times) = best_edges(self._joint.longest, buckets), count_arrays(self._joint.longest)
        widths = [edges[-1]] * len(self._keys)
        cells = int(np.array(edges)[np.searchsorted(edges, longest)] @ times) * len(widths)
        step = f"tg.Pad({self._keys}, tg.Buckets({edges}))"
        return self._choice(f"{len(edges)} buckets", step, widths, 1 - sum(self._kept(widths)) / cells)

    def _row_widths(self) -> list[int]:
        """A row is full when any feature is. So the widths go by the mean lengths, and the largest is a power of 2."""
        least = self._widths_for(99)
        means = np.maximum(self._kept(least), 1) / self._records
        records = max(RECORDS_IN_A_ROW, *(least / np.maximum(means, 1)))
        widest = 1 << (math.ceil(records * means.max()) - 1).bit_length()
        wanted = np.ceil(widest * (means / means.max()) / _WIDTH_STEP).astype(np.int64) * _WIDTH_STEP
        wanted = np.maximum(wanted, least)
        # The share of whole records is known only for a cut on the grid.
        on_grid = np.minimum(rounded_up(wanted, self._joint.bits), self._most)
        return list(np.maximum(wanted, on_grid).tolist())

    def _packed(self, item_sizes: Sequence[int]) -> Advice:
        widths = self._row_widths()
        sizes = np.minimum(self._joint.sample, widths)
        values = (Value(0, "", Feature(tf.int64, (None, size))) for size in item_sizes)
        rows = _packed_rows(sizes, widths, RowsOp(tuple(values), tuple(widths), None, False).window)
        step = f"tg.Pack({self._keys}, {dict(zip(self._keys, widths, strict=True))})"
        return self._choice("pack", step, widths, float(1 - sizes.sum() / (rows * sum(widths))))


def _packed_rows(sizes: np.ndarray, widths: Sequence[int], window: int) -> int:
    """How many rows `dataset` makes of these records. A window's last row waits for the next window."""
    rows, waiting = 0, sizes[:0]
    with tf.device("CPU:0"):
        for start in range(0, len(sizes), window):
            pool = np.concatenate([waiting, sizes[start : start + window]])
            order, splits = map(np.asarray, plan_rows(tf.constant(pool, tf.int32), widths, None))
            splits = splits[:-1] if start + window < len(sizes) and len(splits) > 2 else splits
            rows, waiting = rows + len(splits) - 1, pool[order[splits[-1] :]]
    return rows
