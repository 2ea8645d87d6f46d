"""Lists whose cut or decoding is put off, since padding can do both in the copy that it makes anyway."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfgraph.columns.column import Column, splits_of
from tfgraph.columns.dictionary import Dictionary
from tfgraph.native import ops
from tfgraph.schema import Feature, Shape, fixed_elements
from tfgraph.tensors import Size

_Details = tuple[int | None, Feature | None, tf.DType | None]

_SAME_BITS = {tf.float16: tf.int16, tf.bfloat16: tf.int16, tf.uint32: tf.int32, tf.uint64: tf.int64}


def from_bytes(data: tf.Tensor, dtype: tf.DType, fixed_length: Size | None = None) -> tf.Tensor:
    """`tf.io.decode_raw` for every numeric dtype."""
    readable = tf.uint8 if dtype == tf.bool else _SAME_BITS.get(dtype, dtype)
    values = tf.io.decode_raw(data, readable, fixed_length=fixed_length)
    if readable == dtype:
        return values
    return tf.cast(values, dtype) if dtype == tf.bool else tf.bitcast(values, dtype)


def joined(strings: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """The numbers in all the strings, end to end."""
    return tf.reshape(from_bytes(tf.strings.reduce_join(strings), dtype), [-1])


def byte_lengths(strings: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(strings), tf.int64)


def item_bytes(item: Feature) -> int:
    return fixed_elements(item.shape) * int(item.dtype.size)


@dataclass(frozen=True)
class Deferred:
    """A list for each record, of which only the first `limit` items count.

    With `raw`, `base` has one string for each record, which holds items of that type. They are then cast
    to `wide`, if it is given.
    """

    base: Column
    limit: int | None = None
    raw: Feature | None = None
    wide: tf.DType | None = None

    def __tf_flatten__(self) -> tuple[_Details, tuple[Column]]:
        return (self.limit, self.raw, self.wide), (self.base,)

    @classmethod
    def __tf_unflatten__(cls, details: _Details, parts: Sequence[Column]) -> "Deferred":
        return cls(parts[0], *details)

    def solid(self, natively: bool = False) -> Column:
        """The native op copies raw bytes once, and stock ops three times."""
        if self.raw is None:
            stops = self.lengths()[:, None]
            return self.base.keep_ranges(0, tf.zeros_like(stops), stops)
        data, dtype = self.base.values, self.raw.dtype
        if natively:
            values = ops.join(data, self.limit, dtype, tf.TensorShape(self.raw.shape))
        else:
            if self.limit is not None:
                data = tf.strings.substr(data, 0, min(self.limit * item_bytes(self.raw), 2**31 - 1))
            values = tf.reshape(joined(data, dtype), [-1, *self.raw.shape])
        return Column(tf.cast(values, self.wide or dtype), (splits_of(self.lengths()),), self.base.present)

    def lengths(self, axis: int = 0) -> tf.Tensor:
        whole = (
            self.base.lengths()
            if self.raw is None
            else byte_lengths(self.base.values) // item_bytes(self.raw)
        )
        return whole if self.limit is None else tf.minimum(whole, self.limit)

    def item_counts(self) -> tf.Tensor:
        return self.lengths()

    def record_lengths(self, shape: Shape) -> tf.Tensor:
        return self.lengths()

    def as_list(self, shape: Shape) -> "Deferred":
        return self

    def take(self, rows: tf.Tensor) -> "Deferred":
        return replace(self, base=self.base.take(rows))

    def between(self, start: Size, stop: Size) -> "Deferred":
        return replace(self, base=self.base.between(start, stop))

    def view(self, start: tf.Tensor, stop: tf.Tensor) -> "Deferred":
        """As `between`, without a copy of the values. The splits of its base then start above 0."""
        present = None if self.base.present is None else self.base.present[start:stop]
        return replace(self, base=Column(self.base.values, (self.base.splits[0][start : stop + 1],), present))

    def followed_by(self, other: "AnyColumn") -> "Deferred":
        assert isinstance(other, Deferred)
        return replace(self, base=self.base.followed_by(other.base))

    def with_empty_rows(self, count: tf.Tensor, shape: Shape) -> "Deferred":
        return replace(self, base=self.base.with_empty_rows(count, (None,)))

    def emptied(self) -> "Deferred":
        return replace(self, base=self.base.emptied())


AnyColumn = Column | Deferred | Dictionary
