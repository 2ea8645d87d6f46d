"""One feature of a batch. Only this class, Deferred and Dictionary branch on layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import tensorflow as tf

from tfgraph.schema import Feature, Shape, fixed_elements, ragged_depth
from tfgraph.tensors import AnyTensor, Size


def size_of(tensor: tf.Tensor) -> tf.Tensor:
    """The size of the first axis, as int64."""
    if tensor.shape.rank == 1:
        return tf.size(tensor, out_type=tf.int64)
    return tf.shape(tensor, out_type=tf.int64)[0]


def splits_of(lengths: tf.Tensor) -> tf.Tensor:
    return tf.concat([tf.zeros([1], tf.int64), tf.cumsum(lengths)], 0)


def lengths_of(splits: tf.Tensor) -> tf.Tensor:
    return splits[1:] - splits[:-1]


def sums_between(numbers: tf.Tensor, bounds: tf.Tensor) -> tf.Tensor:
    """The sum of the int64 `numbers` from each bound to the next."""
    return lengths_of(tf.gather(splits_of(numbers), bounds))


def even_splits(lists: Size, size: Size) -> tf.Tensor:
    return tf.range(lists + 1, dtype=tf.int64) * size


def with_zeros(tensor: tf.Tensor, rows: Size, value: int = 0) -> tf.Tensor:
    """With `rows` more rows, of empty strings or of `value`. No rows cost no copy."""
    margins = tf.convert_to_tensor([[0, rows], *[[0, 0]] * (tensor.shape.rank - 1)], tf.int64)
    filler = "" if tensor.dtype == tf.string else tf.cast(tf.constant(value, tf.int64), tensor.dtype)
    longer = tf.raw_ops.PadV2(input=tensor, paddings=margins, constant_values=filler)
    longer.set_shape([None, *tensor.shape[1:]])
    return longer


def positions_of(flags: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.where(flags), [-1])


@dataclass(frozen=True)
class Column:
    """`splits` has int64 row splits for each axis through the last variable one; `values` has the rest.

    `present` is a bool for each row of an optional feature. An absent row holds empty lists, zeros, or
    what a Map filled it with.
    """

    values: tf.Tensor
    splits: tuple[tf.Tensor, ...] = ()
    present: tf.Tensor | None = None

    def __tf_flatten__(self) -> tuple[int, tuple[tf.Tensor, ...]]:
        flags = () if self.present is None else (self.present,)
        return len(self.splits), (self.values, *self.splits, *flags)

    @classmethod
    def __tf_unflatten__(cls, depth: int, parts: Sequence[tf.Tensor]) -> "Column":
        return cls(parts[0], tuple(parts[1 : depth + 1]), *parts[depth + 1 :])

    @classmethod
    def of(cls, tensor: AnyTensor) -> "Column":
        if isinstance(tensor, tf.RaggedTensor):
            return cls(
                tensor.flat_values, tuple(tf.cast(each, tf.int64) for each in tensor.nested_row_splits)
            )
        return cls(tensor)

    def tensor(self, shape: Shape) -> AnyTensor:
        """As users see it: dense, or a RaggedTensor."""
        result = self.values
        for axis in reversed(range(len(self.splits))):
            if shape[axis] is None:
                result = tf.RaggedTensor.from_row_splits(result, self.splits[axis], validate=False)
            else:
                lists = size_of(self.splits[axis]) - 1
                size = tf.constant(shape[axis], tf.int64)
                result = tf.RaggedTensor.from_uniform_row_length(result, size, lists, validate=False)
        return result

    @classmethod
    def of_widths(cls, widths: Sequence[Size]) -> "Column":
        """Widths as the shape of an empty tensor, which the device half reads without waiting for the GPU."""
        if all(isinstance(width, int) for width in widths):
            return cls(tf.constant([], tf.bool, [0, *widths]))
        empty = tf.zeros(tf.convert_to_tensor([0, *widths], tf.int64), tf.bool)
        empty.set_shape([0, *(width if isinstance(width, int) else None for width in widths)])
        return cls(empty)

    def widths(self, known: Shape) -> list[Size]:
        """What `of_widths` was given. Those that are `known` before any data come as ints.

        The others are int32, the one type that a GPU's kernels leave on the host.
        """
        sizes = tf.shape(self.values) if None in known else ()
        return [sizes[axis] if width is None else width for axis, width in enumerate(known, 1)]

    @property
    def rows(self) -> tf.Tensor:
        return size_of(self.splits[0]) - 1 if self.splits else size_of(self.values)

    @property
    def item_shape(self) -> list[int]:
        return list(self.values.shape[1:])

    @property
    def is_list_of_numbers(self) -> bool:
        """Whether native ops take it."""
        return len(self.splits) == 1 and self.values.dtype != tf.string and all(self.item_shape)

    def solid(self) -> "Column":
        return self

    def lengths(self, axis: int = 0) -> tf.Tensor:
        """The length of each list on `axis`."""
        return lengths_of(self.splits[axis])

    def item_counts(self) -> tf.Tensor:
        """How many of the values each record holds."""
        return lengths_of(self.bounds())

    def bounds(self, axis: int | None = None) -> tf.Tensor:
        """Where each record starts among the lists of `axis`; by default, among the values."""
        outer = self.splits[:axis]
        if not outer:
            return even_splits(self.rows, 1)
        bounds = outer[0]
        for splits in outer[1:]:
            bounds = tf.gather(splits, bounds)
        return bounds

    def flat(self) -> "Column":
        """Each record as one list of scalars."""
        elements = tf.reduce_prod(tf.shape(self.values, out_type=tf.int64)[1:])
        return Column(tf.reshape(self.values, [-1]), (self.bounds() * elements,), self.present)

    def has_values(self) -> tf.Tensor:
        some = self.flat().lengths() > 0
        return some if self.present is None else some & self.present

    def inner(self, axis: int) -> "Column":
        """The column whose rows are the lists of `axis`."""
        return Column(self.values, self.splits[axis:])

    def nested(self, *outer: tf.Tensor) -> "Column":
        """The column in which this one's rows are grouped by the `outer` splits."""
        return Column(self.values, (*outer, *self.splits))

    def take(self, rows: tf.Tensor) -> "Column":
        present = None if self.present is None else tf.gather(self.present, rows)
        if not self.splits:
            return Column(tf.gather(self.values, rows), (), present)
        splits, values = tf.raw_ops.RaggedGather(
            params_nested_splits=list(self.splits),
            params_dense_values=self.values,
            indices=rows,
            OUTPUT_RAGGED_RANK=len(self.splits),
        )
        values.set_shape([None, *self.item_shape])
        return Column(values, tuple(splits), present)

    def between(self, start: Size, stop: Size) -> "Column":
        present = None if self.present is None else self.present[start:stop]
        splits = []
        for each in self.splits:
            part = each[start : stop + 1]
            start, stop = part[0], part[-1]
            splits.append(part - start)
        return Column(self.values[start:stop], tuple(splits), present)

    def followed_by(self, other: "Column") -> "Column":
        splits = tuple(
            tf.concat([a, b[1:] + a[-1]], 0) for a, b in zip(self.splits, other.splits, strict=True)
        )
        present = None if self.present is None else tf.concat([self.present, other.present], 0)
        return Column(tf.concat([self.values, other.values], 0), splits, present)

    @classmethod
    def joined(cls, columns: Sequence["Column"]) -> "Column":
        """The rows of all, with one copy."""
        splits = []
        for own in zip(*(each.splits for each in columns), strict=True):
            parts, end = [own[0]], own[0][-1]
            for each in own[1:]:
                parts.append(each[1:] + end)
                end += each[-1]
            splits.append(tf.concat(parts, 0))
        present = None if columns[0].present is None else tf.concat([each.present for each in columns], 0)
        return cls(tf.concat([each.values for each in columns], 0), tuple(splits), present)

    @classmethod
    def absent(cls, feature: Feature, rows: Size) -> "Column":
        depth = ragged_depth(feature.shape)
        nothing = cls(
            tf.zeros([0, *feature.shape[depth:]], feature.dtype),
            (tf.zeros([1], tf.int64),) * depth,
            tf.zeros([0], tf.bool) if feature.optional else None,
        )
        return nothing.with_empty_rows(tf.cast(rows, tf.int64), feature.shape)

    def emptied(self) -> "Column":
        """No rows. It reads only dtypes and static shapes."""
        splits = tuple(tf.zeros([1], tf.int64) for _ in self.splits)
        present = None if self.present is None else tf.zeros([0, *self.present.shape[1:]], tf.bool)
        return Column(tf.zeros([0, *self.item_shape], self.values.dtype), splits, present)

    def spread(self, chosen: tf.Tensor, shape: Shape) -> "Column":
        """Puts the rows where `chosen` is true, and absent rows between them."""
        places = tf.where(chosen, tf.cumsum(tf.cast(chosen, tf.int64), exclusive=True), self.rows)
        return self.followed_by(self._absent_row(shape)).take(places)

    def with_empty_rows(self, count: tf.Tensor, shape: Shape) -> "Column":
        """With `count` absent rows at the end. A count of 0 copies no values."""
        present, splits = None if self.present is None else with_zeros(self.present, count), []
        for each, size in zip(self.splits, shape, strict=False):
            splits.append(tf.concat([each, each[-1] + even_splits(count, size or 0)[1:]], 0))
            count *= size or 0
        return Column(with_zeros(self.values, count), tuple(splits), present)

    def _absent_row(self, shape: Shape) -> "Column":
        lists = [1]
        for size in shape[: len(self.splits)]:
            lists.append(lists[-1] * (size or 0))
        splits = tuple(even_splits(outer, inner // max(outer, 1)) for outer, inner in pairwise(lists))
        present = None if self.present is None else tf.zeros([1], tf.bool)
        return Column(tf.zeros([lists[-1], *self.item_shape], self.values.dtype), splits, present)

    def where_present(self, change: Callable[["Column"], "Column"], shape: Shape) -> "Column":
        """Applies `change`, which gives rows of `shape`, so that its checks never see an absent row."""
        if self.present is None:
            return change(self)
        changed = change(replace(self, present=None).take(positions_of(self.present)))
        return replace(changed.spread(self.present, shape), present=self.present)

    def rearranged(self, change: Callable[["Column"], "Column"], shape: Shape) -> "Column":
        """Like `where_present`, for a change that cannot fail on a fixed shape. Absent rows keep their fill."""
        if self.splits:
            return self.where_present(change, shape)
        return replace(change(replace(self, present=None)), present=self.present)

    def deepened(self, depth: int) -> "Column":
        """Gives splits to dense axes until `depth` axes have them."""
        values, splits = self.values, list(self.splits)
        while len(splits) < depth:
            sizes = tf.shape(values, out_type=tf.int64)
            splits.append(even_splits(sizes[0], sizes[1]))
            rest = values.shape[2:]
            values = tf.reshape(values, tf.concat([[sizes[0] * sizes[1]], sizes[2:]], 0))
            values.set_shape([None, *rest])
        return Column(values, tuple(splits), self.present)

    def as_list(self, shape: Shape) -> "Column":
        """A fixed feature as a list along its first axis; a scalar has one item, an absent value none."""
        if ragged_depth(shape):
            return self

        def listed(column: Column) -> Column:
            return Column(column.values if shape else column.values[:, None]).deepened(1)

        return self.where_present(listed, (None, *shape[1:]))

    def record_lengths(self, shape: Shape) -> tf.Tensor:
        """For each record, the length of its first variable axis: the longest, if fixed axes come first."""
        axis = shape.index(None)
        if not axis:
            return self.lengths()
        grid = tf.reshape(self.lengths(axis), [self.rows, fixed_elements(shape[:axis])])
        return tf.maximum(tf.reduce_max(grid, axis=1), 0)

    def keep_ranges(self, axis: int, starts: tf.Tensor, stops: tf.Tensor) -> "Column":
        """Cuts each list of `axis` to the ranges in its row of `starts` and `stops`."""
        first = self.splits[axis][:-1, None]
        kept = tf.ragged.range(tf.reshape(first + starts, [-1]), tf.reshape(first + stops, [-1]))
        splits = kept.row_splits[:: starts.shape[1]]
        cut = self.inner(axis + 1).take(kept.flat_values).nested(*self.splits[:axis], splits)
        return replace(cut, present=self.present)
