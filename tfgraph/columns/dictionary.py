"""Strings that repeat, held once each, so that a step can work on each only once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, positions_of
from tfgraph.schema import Shape
from tfgraph.tensors import Size


@dataclass(frozen=True)
class Dictionary:
    """A string for each record, as its int32 position among `entries`. An absent row points to an empty one.

    Entries may repeat, and some may belong to no row. So nothing may fail on an entry, or count it.
    """

    entries: tf.Tensor
    indices: Column

    def __tf_flatten__(self) -> tuple[None, tuple[tf.Tensor, Column]]:
        return None, (self.entries, self.indices)

    @classmethod
    def __tf_unflatten__(cls, _: None, parts: Sequence[tf.Tensor | Column]) -> "Dictionary":
        return cls(*parts)

    def by_row(self, by_entry: tf.Tensor) -> Column:
        """From a value for each entry to one for each row."""
        return replace(self.indices, values=tf.gather(by_entry, self.indices.values))

    def solid(self) -> Column:
        return self.by_row(self.entries)

    def counts(self) -> list[tf.Tensor]:
        """The distinct strings of the present rows, and how often each occurs."""
        present, distinct = self.indices.present, tf.unique(self.entries)
        weights = (
            tf.ones_like(self.indices.values, tf.int64) if present is None else tf.cast(present, tf.int64)
        )
        by_entry = tf.math.unsorted_segment_sum(weights, self.indices.values, tf.size(self.entries))
        counts = tf.math.unsorted_segment_sum(by_entry, distinct.idx, tf.size(distinct.y))
        used = positions_of(counts > 0)
        return [tf.gather(distinct.y, used), tf.gather(counts, used)]

    def take(self, rows: tf.Tensor) -> "Dictionary":
        return replace(self, indices=self.indices.take(rows))

    def between(self, start: Size, stop: Size) -> "Dictionary":
        return replace(self, indices=self.indices.between(start, stop))

    def followed_by(self, other: "Dictionary") -> "Dictionary":
        """It keeps only the entries that its own rows use, so that rows which are carried on gather no others."""
        used = tf.unique(self.indices.values)
        later = replace(other.indices, values=other.indices.values + tf.size(used.y))
        entries = tf.concat([tf.gather(self.entries, used.y), other.entries], 0)
        return Dictionary(entries, replace(self.indices, values=used.idx).followed_by(later))

    def emptied(self) -> "Dictionary":
        return Dictionary(tf.zeros([0], tf.string), self.indices.emptied())

    def lengths(self, axis: int = 0) -> tf.Tensor:
        return self.indices.lengths(axis)

    def item_counts(self) -> tf.Tensor:
        return self.indices.item_counts()

    def record_lengths(self, shape: Shape) -> tf.Tensor:
        return self.indices.record_lengths(shape)

    def as_list(self, shape: Shape) -> Column:
        return self.solid().as_list(shape)

    def with_empty_rows(self, count: tf.Tensor, shape: Shape) -> Column:
        return self.solid().with_empty_rows(count, shape)
