"""Gives a column the layout of a declared shape, and checks that its records fit."""

from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.checks import bad_size, checked
from tfgraph.columns.column import Column, lengths_of, size_of, splits_of, with_zeros
from tfgraph.errors import quote
from tfgraph.schema import Shape, fixed_elements, ragged_depth


def fold(column: Column, shape: Shape) -> Column:
    """For a column that is known to fit: the axes after the last variable one become dense."""
    depth = ragged_depth(shape)
    column = column.deepened(depth)
    values = column.values
    if len(column.splits) > depth:
        values = tf.reshape(values, [size_of(column.splits[depth]) - 1, *shape[depth:]])
    if not values.shape[1:].is_fully_defined():
        values = tf.ensure_shape(values, [None, *shape[depth:]])
    return Column(values, column.splits[:depth], column.present)


def conform(column: Column, shape: Shape, key: str) -> Column:
    """Checks the axes that `shape` fixes, and folds."""
    splits = list(column.splits)
    for axis, size in enumerate(shape[: len(splits)]):
        if size is not None:
            lengths = column.lengths(axis)
            ok = tf.equal(lengths, size)
            splits[axis] = checked(
                splits[axis],
                ok,
                f"{quote(key)} has size ",
                bad_size(lengths, ok),
                f" on axis {axis} in a record, but its shape {shape} needs {size}. Declare that axis as None.",
            )
    return fold(replace(column, splits=tuple(splits)), shape)


def regrid(flat: Column, shape: Shape, key: str, fix: str) -> Column:
    """Reshapes each record's list of scalars. `shape` holds at most one None."""
    fixed = fixed_elements(shape)
    if None in shape and fixed == 1 and shape[0] is None:
        return Column(tf.reshape(flat.values, [-1, *shape[1:]]) if shape[1:] else flat.values, flat.splits)
    counts = flat.lengths()
    ok = tf.equal(counts % fixed, 0) if None in shape else tf.equal(counts, fixed)
    needs = f"a multiple of {fixed}" if None in shape else str(fixed)
    values = checked(
        flat.values,
        ok,
        f"{quote(key)} has ",
        bad_size(counts, ok),
        f" values in a record, but the shape {shape} needs {needs}. {fix}",
    )
    if None not in shape:
        return Column(tf.reshape(values, [flat.rows, *shape]) if shape else values)
    sizes = [counts // fixed if size is None else tf.zeros_like(counts) + size for size in shape]
    return from_boxes(values, tf.stack(sizes, axis=1), shape)


def box_sizes(column: Column, axes: int, key: str, refusal: str) -> tf.Tensor:
    """A row for each record, with the sizes of its first axes. Those must have splits.

    `refusal` ends the error for a record whose lists on one axis differ in length.
    """
    sizes = [column.lengths()]
    for axis in range(1, axes):
        bounds, lengths = column.bounds(axis), column.lengths(axis)
        counts = lengths_of(bounds)
        # A record without a list on this axis would get the next one's size.
        first = tf.gather(with_zeros(lengths, 1), bounds[:-1]) * tf.minimum(counts, 1)
        cause = f"{quote(key)} has lists of different lengths on axis {axis} in one record, {refusal}"
        sizes.append(checked(first, tf.equal(lengths, tf.repeat(first, counts)), cause))
    return tf.stack(sizes, axis=1)


def from_boxes(values: tf.Tensor, sizes: tf.Tensor, shape: Shape) -> Column:
    """From the scalars of rectangular records, end to end, and one row of `sizes` for each record."""
    depth = ragged_depth(shape)
    lists = tf.ones_like(sizes[:, 0]) if shape else None
    splits = []
    for axis in range(depth):
        splits.append(splits_of(tf.repeat(sizes[:, axis], lists) if axis else sizes[:, 0]))
        lists *= sizes[:, axis]
    items = splits[-1][-1] if splits else size_of(sizes)
    return Column(tf.reshape(values, [items, *shape[depth:]]), tuple(splits))
