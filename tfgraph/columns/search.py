"""Finds strings or integers among known ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary


def _number_of(values: tf.Tensor) -> tf.Tensor:
    """For a vector. Equal values get equal numbers, and others almost never do."""
    return tf.bitcast(tf.fingerprint(values), tf.int64) if values.dtype == tf.string else values


def as_keys(values: tf.Tensor) -> tf.Tensor:
    """A vector of strings or of int64."""
    return tf.reshape(values if values.dtype == tf.string else tf.cast(values, tf.int64), [-1])


@dataclass(frozen=True, eq=False)
class Search:
    """It looks in sorted constants. A lookup table is a resource, which no graph function or cache's key can hold."""

    known: np.ndarray

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The values' numbers in order, the position of each, and how many at most are equal."""
        with tf.init_scope(), tf.device("CPU:0"):
            numbers = _number_of(
                tf.constant(self.known, tf.string if self.known.dtype == object else tf.int64)
            ).numpy()
        order = np.argsort(numbers, kind="stable")
        return numbers[order], order, int(np.unique(numbers, return_counts=True)[1].max(initial=0))

    def positions(self, values: tf.Tensor) -> tf.Tensor:
        """That of each among the known values. One that is not there gets their count."""
        (numbers, order, alike), flat = self._sorted, as_keys(values)
        found = tf.constant(len(self.known), tf.int64)
        if not alike:
            return tf.fill(tf.shape(values), found)
        first, known = (
            tf.searchsorted(tf.constant(numbers), _number_of(flat)),
            tf.constant(self.known, flat.dtype),
        )
        for step in range(alike):
            # One more candidate stands for those past the end.
            candidates = tf.gather(np.append(order[step:], order[[-1] * (step + 1)]), first)
            found = tf.where(tf.equal(tf.gather(known, candidates), flat), candidates, found)
        return found if values.shape.rank == 1 else tf.reshape(found, tf.shape(values))

    def in_column(self, column: AnyColumn) -> Column:
        """The same, for each of its values. An absent row counts as not found."""
        if isinstance(column, Dictionary):
            found = column.by_row(self.positions(column.entries))
        else:
            found = Column(self.positions((solid := column.solid()).values), solid.splits, solid.present)
        if found.present is None or found.splits:
            return found
        present = found.present[(..., *[None] * len(found.item_shape))]
        return Column(
            tf.where(present, found.values, tf.constant(len(self.known), tf.int64)), (), found.present
        )
