"""The moments of lists whose length the schema leaves open, and which may well be vectors of one length."""

from typing import Self

import numpy as np
import tensorflow as tf

from tfgraph.accumulators.base import Accumulator, Arrays
from tfgraph.accumulators.moments import Moments, moments_of
from tfgraph.errors import DataError


class ListMoments(Accumulator):
    """`per_channel` takes each place of the lists on its own. Otherwise lists of one length are an error.

    An empty list is an absent one.
    """

    takes_lists = True

    def __init__(self, dtype: tf.DType, per_channel: bool) -> None:
        self._dtype, self._per_channel = dtype, per_channel
        self._moments = None if per_channel else Moments(dtype)
        self._lists, self._lengths = 0, set[int]()

    def summary(self, lists: tf.RaggedTensor) -> list[tf.Tensor]:
        lengths = lists.row_lengths()
        lengths = tf.boolean_mask(lengths, lengths > 0)
        shortest, longest = tf.reduce_min(lengths), tf.maximum(tf.reduce_max(lengths), 1)
        channels = tf.where(tf.equal(shortest, longest), longest, 1) if self._per_channel else 1
        moments = moments_of(tf.reshape(lists.values, [-1, channels]))
        return [tf.stack([tf.size(lengths, tf.int64), shortest, longest]), tf.reshape(moments, [-1])]

    def add(self, *summary: np.ndarray) -> None:
        if len(summary[0]) and summary[0][0]:
            lists, *ends = summary[0].tolist()
            self._counted(lists, set(ends)).add(summary[1].reshape(5, -1))

    def merge(self, later: Self) -> None:
        if later._lists and later._moments:
            self._counted(later._lists, later._lengths).merge(later._moments)

    def _counted(self, lists: int, lengths: set[int]) -> Moments:
        low, high = min(self._lengths | lengths), max(self._lengths | lengths)
        self._lists, self._lengths = self._lists + lists, {low, high}
        if self._per_channel and low != high:
            raise DataError(
                f"holds lists of {low} and of {high} numbers, but per_channel=True needs one length. Truncate or "
                "Filter them, or pass per_channel=False."
            )
        self._moments = self._moments or Moments(self._dtype, low)
        return self._moments

    def result(self) -> Arrays | None:
        if (
            not self._per_channel
            and self._lists > 1
            and (length := min(self._lengths)) == max(self._lengths) > 1
        ):
            raise DataError(
                f"holds lists that all have {length} numbers. If those are separate quantities, pass per_channel=True "
                "to scale each on its own. If they are one, as a signal's samples are, pass per_channel=False."
            )
        return self._moments.result() if self._moments else None
