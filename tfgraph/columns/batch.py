"""Some records, at one point of a program."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import tensorflow as tf

from tfgraph.columns.column import Column, size_of
from tfgraph.columns.deferred import AnyColumn, Deferred
from tfgraph.tensors import Size

# A bundle costs two copies, which pay only for many columns of small items.
FEWEST_BUNDLED = 16
_LARGEST_BUNDLED_ITEM = 64

_Bundles: TypeAlias = tuple[tuple[int, ...], ...]
_Layout: TypeAlias = tuple[tuple[int, ...], _Bundles]


@dataclass(frozen=True)
class Batch:
    """`rows` is an int64 scalar, and `columns` is keyed by the ids of their values.

    In a bundled batch, the column -1 - n stands for all those that `bundles[n]` lists.
    """

    rows: tf.Tensor
    columns: Mapping[int, AnyColumn]
    bundles: _Bundles = ()

    def __tf_flatten__(self) -> tuple[_Layout, tuple[tf.Tensor | AnyColumn, ...]]:
        ids = tuple(sorted(self.columns))
        return (ids, self.bundles), (self.rows, *(self.columns[each] for each in ids))

    @classmethod
    def __tf_unflatten__(cls, layout: _Layout, parts: Sequence[tf.Tensor | AnyColumn]) -> "Batch":
        ids, bundles = layout
        return cls(parts[0], dict(zip(ids, parts[1:], strict=True)), bundles)

    def only(self, ids: Iterable[int]) -> "Batch":
        return Batch(self.rows, {each: self.columns[each] for each in ids})

    def each(self, rows: tf.Tensor, change: Callable[[AnyColumn], AnyColumn]) -> "Batch":
        return Batch(rows, {key: change(column) for key, column in self.columns.items()}, self.bundles)

    def solid(self) -> "Batch":
        return self.each(self.rows, lambda column: column.solid())

    def take(self, rows: tf.Tensor) -> "Batch":
        return self.each(size_of(rows), lambda column: column.take(rows))

    def between(self, start: Size, stop: tf.Tensor, views: bool = False) -> "Batch":
        """With `views`, Deferred lists of numbers are not copied. Only native ops may then pad them."""
        # Dense columns share the bounds of their slices, which would take most of the time to trace.
        bounds = {
            name: tf.convert_to_tensor([each], tf.int64)
            for name, each in (("begin", start), ("end", stop), ("strides", 1))
        }

        def rows(column: AnyColumn) -> AnyColumn:
            if views and isinstance(column, Deferred) and column.base.is_list_of_numbers:
                return column.view(start, stop)
            if not isinstance(column, Column) or column.splits:
                return column.between(start, stop)
            values, *present = (
                tf.raw_ops.StridedSlice(input=each, **bounds) for each in tf.nest.flatten(column)
            )
            return Column(values, (), *present)

        return self.each(stop - start, rows)

    def followed_by(self, other: "Batch") -> "Batch":
        columns = {
            key: column.followed_by(other.columns[key])  # type: ignore[arg-type]
            for key, column in self.columns.items()
        }
        return Batch(self.rows + other.rows, columns, self.bundles)

    def emptied(self) -> "Batch":
        return self.each(tf.zeros([], tf.int64), lambda column: column.emptied())

    def bundled(self) -> "Batch":
        """Stacks dense columns of one type, since tf.data traces and runs several ops for every tensor."""
        alike: dict[object, dict[int, Column]] = {}
        for key, column in self.columns.items():
            if isinstance(column, Column) and not column.splits:
                shape = tuple(column.item_shape)
                if math.prod(shape) <= _LARGEST_BUNDLED_ITEM:
                    alike.setdefault((column.values.dtype, shape, column.present is None), {})[key] = column
        columns, bundles = dict(self.columns), []
        for members in alike.values():
            if len(members) >= FEWEST_BUNDLED:
                bundles.append(tuple(members))
                columns[-len(bundles)] = _stacked([columns.pop(key).solid() for key in members])
        return Batch(self.rows, columns, tuple(bundles))

    def unbundled(self) -> "Batch":
        columns = dict(self.columns)
        for number, ids in enumerate(self.bundles, 1):
            bundle = columns.pop(-number).solid()
            values = tf.unstack(bundle.values, len(ids), axis=1)
            present = [None] * len(ids) if bundle.present is None else tf.unstack(bundle.present, len(ids), 1)
            columns.update({key: Column(values[n], (), present[n]) for n, key in enumerate(ids)})
        return Batch(self.rows, columns)


def _stacked(columns: Sequence[Column]) -> Column:
    bundle = Column(tf.stack([column.values for column in columns], axis=1))
    if columns[0].present is None:
        return bundle
    return replace(bundle, present=tf.stack([column.present for column in columns], axis=1))
