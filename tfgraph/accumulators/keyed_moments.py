"""The moments of some numbers, apart for each key that stands beside them."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.counts import BYTES_OF_A_VALUE
from tfgraph.accumulators.moments import NO_MOMENTS, described, merged
from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary
from tfgraph.columns.search import as_keys
from tfgraph.errors import DataError
from tfgraph.limits import Limits

# The moments of so many slots take about the memory that a counted value does.
_SLOTS_OF_A_VALUE = 5


def _numbered(keys: AnyColumn) -> tuple[tf.Tensor, Column]:
    """The distinct keys, and a column of the positions among those."""
    if isinstance(keys, Dictionary):
        distinct = tf.unique(keys.entries, tf.int64)
        return distinct.y, keys.by_row(distinct.idx)
    solid = keys.solid()
    distinct = tf.unique(as_keys(solid.values), tf.int64)
    return distinct.y, Column(tf.reshape(distinct.idx, [-1, *solid.item_shape]), solid.splits, solid.present)


def _item_by_item(columns: Sequence[Column]) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Vectors of one length, and where all are present. Only one may have several items in a row."""
    lists = next((each.flat() for each in columns if each.splits or each.item_shape), None)

    def repeated(by_row: tf.Tensor) -> tf.Tensor:
        return by_row if lists is None else tf.repeat(by_row, lists.lengths())

    items = [
        tf.reshape(each.values, [-1]) if each.splits or each.item_shape else repeated(each.values)
        for each in columns
    ]
    flags = [each.present for each in columns if each.present is not None]
    return items, repeated(tf.reduce_all(flags, 0)) if flags else tf.constant(True)


class KeyedMoments(Accumulator):
    """It takes the keys, the numbers, and perhaps the slot of each. Otherwise the slots are the last axis's channels.

    It gives the keys in ascending order as `values`, and the rest with a row for each and a column for each slot.
    """

    def __init__(self, key_dtype: tf.DType, dtype: tf.DType, slots: int, limits: Limits) -> None:
        self._key_dtype = np.dtype(object if key_dtype == tf.string else np.int64)
        self._dtype, self._slots, self._limits = dtype, slots, limits
        self._rows: dict[bytes | int, int] = {}
        self._moments, self._bytes = np.zeros((len(NO_MOMENTS), 0, slots)), 0

    def summary(self, values: Sequence[AnyColumn]) -> list[tf.Tensor]:
        distinct, positions = _numbered(values[0])
        (rows, numbers, *given), present = _item_by_item([positions, *(each.solid() for each in values[1:])])
        slots = given[0] if given else tf.range(tf.size(rows, tf.int64)) % self._slots
        numbers, cells = tf.cast(numbers, tf.float64), tf.size(distinct, tf.int64) * self._slots
        own = rows * self._slots + slots
        # These ops pass over a negative segment.
        real = tf.where(present & tf.math.is_finite(numbers), own, tf.constant(-1, tf.int64))
        count = tf.math.unsorted_segment_sum(tf.ones_like(numbers), real, cells)
        mean = tf.math.divide_no_nan(tf.math.unsorted_segment_sum(numbers, real, cells), count)
        squares = tf.math.unsorted_segment_sum(tf.square(numbers - tf.gather(mean, own)), real, cells)
        ends = (
            each(numbers, real, cells)
            for each in (tf.math.unsorted_segment_min, tf.math.unsorted_segment_max)
        )
        return [
            distinct,
            tf.reshape(tf.stack([count, mean, squares, *ends], 1), [-1, self._slots, len(NO_MOMENTS)]),
        ]

    def add(self, *summary: np.ndarray) -> None:
        keys, moments = summary
        if len(keys):
            used = moments[..., 0].any(axis=1)
            self._absorb(keys[used].tolist(), moments[used].transpose(2, 0, 1))

    def merge(self, later: Self) -> None:
        self._absorb(list(later._rows), later._moments[:, : len(later._rows)])

    def _absorb(self, keys: Sequence[bytes | int], moments: np.ndarray) -> None:
        new = [each for each in keys if each not in self._rows]
        self._bytes += sum(len(each) for each in new if isinstance(each, bytes))
        count = len(self._rows) + len(new)
        if (
            count * -(-self._slots // _SLOTS_OF_A_VALUE) + self._bytes // BYTES_OF_A_VALUE
            > self._limits.distinct_values
        ):
            raise DataError(
                f"has a number of distinct keys {self._limits.exceeded('distinct_values')} Otherwise Hash them first."
            )
        self._rows.update(zip(new, range(len(self._rows), count), strict=True))
        if (lacking := count - self._moments.shape[1]) > 0:
            room = np.tile(NO_MOMENTS[:, None, None], (1, lacking + count // 4, self._slots))
            self._moments = np.concatenate([self._moments, room], axis=1)
        rows = np.fromiter(map(self._rows.__getitem__, keys), np.int64, len(keys))
        self._moments[:, rows] = merged(self._moments[:, rows], moments)

    def result(self) -> Arrays | None:
        if not self._rows:
            return None
        keys = sorted(self._rows)
        moments = self._moments[:, [self._rows[each] for each in keys]]
        count = moments[0].astype(np.int64)
        found = described(np.where(count > 0, moments, 0), self._dtype)
        return {
            "values": np.array(keys, self._key_dtype),
            "count": count,
            "mean": found["mean"],
            "stddev": found["stddev"],
        }
