"""Runs the function of a Map on one record at a time, as dense tensors."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column, lengths_of
from tfgraph.columns.shapes import from_boxes
from tfgraph.compiler.values import Port, spec_of
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, Shape
from tfgraph.tensors import AnySpec

# For each result: the scalars of the records so far, and their shapes unless those are known.
_Lists = dict[str, list[tf.TensorArray]]


def record_spec(port: Port) -> tf.TensorSpec:
    return tf.TensorSpec(port.spec.shape[1:], port.spec.dtype)


def batch_spec(name: str, spec: AnySpec) -> AnySpec:
    """The type of a batch of what the function returns for one record."""
    if not isinstance(spec, tf.TensorSpec):
        raise SchemaError(
            f"The result {quote(name)} is ragged, but a per_record function returns dense tensors. Their shapes "
            "may differ by record. Return its flat_values or to_tensor()."
        )
    if spec.shape.rank is None:
        raise SchemaError(f"The result {quote(name)} has an unknown rank. Set it with tf.ensure_shape.")
    return spec_of(Feature(spec.dtype, tuple(spec.shape)))


def reader(column: Column, shape: Shape, key: str) -> Callable[[tf.Tensor], tf.Tensor]:
    """From a row's number to its record."""
    if not column.splits:
        return lambda row: tf.gather(column.values, row)
    values, bounds, sizes = column.values, column.bounds(), [column.lengths()]
    for axis in range(1, len(column.splits)):
        lengths, starts = column.lengths(axis), column.bounds(axis)
        counts = lengths_of(starts)
        # A record without a list on this axis would get the next one's size.
        first = tf.gather(tf.pad(lengths, [[0, 1]]), starts[:-1]) * tf.minimum(counts, 1)
        sizes.append(first if shape[axis] is None else tf.zeros_like(first) + shape[axis])
        values = checked(
            values,
            tf.equal(lengths, tf.repeat(first, counts)),
            f"{quote(key)} has lists of different lengths on axis {axis} in one record, so it is no dense tensor. "
            "Leave per_record out, and the function gets it ragged.",
        )
    boxes = tf.pad(tf.stack(sizes, axis=1), [[0, 0], [0, len(column.item_shape)]]) + tf.constant(
        [0] * len(sizes) + column.item_shape, tf.int64
    )

    def read(row: tf.Tensor) -> tf.Tensor:
        record = values[tf.gather(bounds, row) : tf.gather(bounds, row + 1)]
        record = tf.reshape(record, tf.gather(boxes, row)) if len(sizes) > 1 else record
        record.set_shape(shape)
        return record

    return read


def collected(
    run: Callable[[tf.Tensor], Mapping[str, tf.Tensor]], specs: Mapping[str, AnySpec], rows: tf.Tensor
) -> dict[str, Column]:
    """`run` takes a row's number, and gives a tensor of each of the `specs`."""
    count = tf.cast(rows, tf.int32)

    def written(lists: _Lists, place: tf.Tensor | int, made: Mapping[str, tf.Tensor]) -> _Lists:
        longer = {}
        for name, (values, *shapes) in lists.items():
            longer[name] = [
                values.write(place, tf.reshape(made[name], [-1])),
                *(each.write(place, tf.shape(made[name], out_type=tf.int64)) for each in shapes),
            ]
        return longer

    lists: _Lists = {}
    for name, spec in specs.items():
        lists[name] = [tf.TensorArray(spec.dtype, count + 1, infer_shape=False, element_shape=[None])]
        if not spec.shape.is_fully_defined():
            lists[name].append(tf.TensorArray(tf.int64, count + 1, element_shape=[spec.shape.rank]))
    # An empty entry stands first, since TensorFlow cannot join a list of none.
    nothing = {name: tf.zeros([0] * max(spec.shape.rank, 1), spec.dtype) for name, spec in specs.items()}
    _, lists = tf.while_loop(
        lambda row, _: row < count,
        lambda row, so_far: (row + 1, written(so_far, row + 1, run(row))),
        (0, written(lists, 0, nothing)),
    )
    columns = {}
    for name, (values, *shapes) in lists.items():
        shape = tuple(specs[name].shape)
        columns[name] = (
            from_boxes(values.concat(), shapes[0].stack()[1:], shape)
            if shapes
            else Column(tf.reshape(values.concat(), [rows, *shape]))
        )
    return columns
