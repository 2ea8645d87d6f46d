"""The dense tensors of a request to columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column, positions_of, size_of, splits_of
from tfgraph.columns.shapes import fold
from tfgraph.compiler.values import LENGTH, MASK
from tfgraph.errors import quote
from tfgraph.schema import Feature, Shape, ragged_depth
from tfgraph.serving.inputs import Slot, length_suffixes


class Input(NamedTuple):
    """A tensor of a request, and the name by which the caller knows it."""

    name: str
    tensor: tf.Tensor


def received(spec: tf.TensorSpec, tensor: tf.Tensor, is_heavy: bool) -> Input:
    """A loaded signature takes a scalar too. The ops that refuse one are cheap only beside heavy steps."""
    if is_heavy and spec.dtype == tf.string:
        message = f"{quote(spec.name)} is a single value. Send a batch, as in tf.constant([data])."
        # The optimizer would put the declared rank in the place of `tf.rank`.
        tensor = checked(tensor, tf.reduce_any(tf.shape(tensor) >= 0), message)
    return Input(spec.name, tensor)


def from_request(features: Mapping[str, Feature], request: Mapping[Slot, Input]) -> dict[str, Column]:
    return {key: _column(key, feature, request) for key, feature in features.items()}


def _column(key: str, feature: Feature, request: Mapping[Slot, Input]) -> Column:
    data, mask, shape = request[key, ""], request.get((key, MASK)), feature.shape
    if None not in shape:
        if not feature.optional:
            return Column(data.tensor)
        present = _marked(data, mask) if mask else _counted(data, request[key, LENGTH], shape)
        return Column(data.tensor, (), present).where_present(lambda each: each, shape)
    if mask:
        column = _by_mask(data, mask, shape)
        return replace(column, present=column.has_values()) if feature.optional else column
    lengths = {axis: request[key, suffix] for axis, suffix in length_suffixes(shape).items()}
    column = _by_lengths(data, lengths, shape)
    # As in a record, a feature whose steps are all empty is still present.
    return replace(column, present=column.record_lengths(shape) > 0) if feature.optional else column


def _marked(data: Input, mask: Input) -> tf.Tensor:
    """Which rows of an optional fixed feature are present, from its mask."""
    rows = size_of(data.tensor)
    return checked(
        mask.tensor,
        tf.equal(size_of(mask.tensor), rows),
        f"{quote(mask.name)} has ",
        size_of(mask.tensor),
        f" rows, but {quote(data.name)} has ",
        rows,
        ". Give both one row for each record.",
    )


def _counted(data: Input, lengths: Input, shape: Shape) -> tf.Tensor:
    """The same from its lengths. It counts as a list along its first axis, as it does where a step pads it."""
    whole, given = shape[0] if shape else 1, _fitting(data, lengths)
    ok = tf.equal(given, 0) | tf.equal(given, whole)
    fix = f". Send {whole} where {quote(data.name)} is present, and 0 where it is absent."
    return checked(given, ok, f"{quote(lengths.name)} holds ", first_bad(given, ok), fix) > 0


def _fitting(data: Input, lengths: Input) -> tf.Tensor:
    """The lengths, flattened, once their shape is known to be that of the data's leading axes."""
    found, sizes = tf.shape(lengths.tensor), tf.shape(data.tensor)
    needed = sizes[: lengths.tensor.shape.rank]
    fitting = checked(
        lengths.tensor,
        tf.equal(found, needed),
        f"{quote(lengths.name)} has the shape ",
        found,
        f", but {quote(data.name)} has ",
        sizes,
        ". Send lengths of the shape ",
        needed,
        ".",
    )
    return fitting if fitting.shape.rank == 1 else tf.reshape(fitting, [-1])


def _by_lengths(data: Input, lengths: Mapping[int, Input], shape: Shape) -> Column:
    """Descends axis by axis into only the lists that exist, so padding is neither read nor checked."""
    depth, sizes = ragged_depth(shape), tf.shape(data.tensor, out_type=tf.int64)
    # Where the lists that exist lie among all those of this axis, padding included.
    places, splits = tf.range(sizes[0]), []
    for axis in range(depth):
        counts = width = sizes[axis + 1]
        if axis in lengths:
            counts = tf.cast(_fitting(data, lengths[axis]), tf.int64)
            if lengths[axis].tensor.shape.rank <= axis:
                # `serve_tensors` gives all the lists of a record one length.
                counts = tf.repeat(counts, tf.reduce_prod(sizes[1 : axis + 1]))
            counts = tf.gather(counts, places) if axis else counts
            ok = (counts >= 0) & (counts <= width)
            counts = checked(
                counts,
                ok,
                f"{quote(lengths[axis].name)} holds ",
                first_bad(counts, ok),
                f", but {quote(data.name)} has the shape ",
                sizes,
                ". Send lengths from 0 to ",
                width,
                ".",
            )
        starts = places * width
        items = tf.ragged.range(starts, starts + counts)
        places = items.flat_values
        splits.append(items.row_splits)
    values = tf.reshape(data.tensor, [tf.reduce_prod(sizes[: depth + 1]), *shape[depth:]])
    return Column(tf.gather(values, places), tuple(splits))


def _by_mask(data: Input, given: Input, shape: Shape) -> Column:
    """A list on an outer axis ends at its last item that holds a value."""
    depth, found = ragged_depth(shape), tf.shape(given.tensor)
    sizes = tf.shape(data.tensor)[: depth + 1]
    message = f"{quote(given.name)} has the shape ", found, f", but {quote(data.name)} has ", sizes
    mask = checked(given.tensor, tf.equal(found, sizes), *message, ". Give both the same.")
    mask = tf.ensure_shape(mask, [None] * (depth + 1))
    exists, splits = tf.ones(sizes[:1], tf.bool), []
    for axis in range(1, depth + 1):
        if axis == depth:
            items = mask
        elif shape[axis - 1] is not None:
            items = tf.broadcast_to(exists[..., None], sizes[: axis + 1])
        else:
            filled = tf.cast(tf.reduce_any(mask, axis=list(range(axis + 1, depth + 1))), tf.int32)
            items = tf.cumsum(filled, axis=axis, reverse=True) > 0
        lengths = tf.reshape(tf.math.count_nonzero(items, axis=axis), [-1])
        if axis > 1:
            lengths = tf.gather(lengths, positions_of(tf.reshape(exists, [-1])))
        exists = items
        splits.append(splits_of(lengths))
    return fold(Column(tf.gather_nd(data.tensor, tf.where(mask)), tuple(splits)), shape)
