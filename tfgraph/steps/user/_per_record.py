"""Runs the function of a Map on one record at a time, as dense tensors."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.columns.looping import end_to_end
from tfgraph.columns.shapes import box_sizes, from_boxes
from tfgraph.compiler.values import Port, spec_of
from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, Shape
from tfgraph.tensors import AnySpec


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
    depth, values, bounds = len(column.splits), column.values, column.bounds()
    refusal = "so it is no dense tensor. Leave per_record out, and the function gets it ragged."
    sizes = tf.pad(box_sizes(column, depth, key, refusal), [[0, 0], [0, len(column.item_shape)]])
    # An empty record still has the sizes that its shape fixes.
    boxes = tf.maximum(sizes, tf.constant([0, *(size or 0 for size in shape[1:])], tf.int64))

    def read(row: tf.Tensor) -> tf.Tensor:
        record = values[tf.gather(bounds, row) : tf.gather(bounds, row + 1)]
        record = tf.reshape(record, tf.gather(boxes, row)) if depth > 1 else record
        record.set_shape(shape)
        return record

    return read


def collected(
    run: Callable[[tf.Tensor], Mapping[str, tf.Tensor]], specs: Mapping[str, AnySpec], rows: tf.Tensor
) -> dict[str, Column]:
    """`run` takes a row's number, and gives a tensor of each of the `specs`."""
    varying = [name for name, spec in specs.items() if not spec.shape.is_fully_defined()]

    def one(row: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
        made = run(row)
        return [*(made[name] for name in specs), *(tf.shape(made[name], tf.int64) for name in varying)]

    dtypes = [*(spec.dtype for spec in specs.values()), *[tf.int64] * len(varying)]
    found = end_to_end(one, tf.cast(rows, tf.int32), dtypes)
    sizes, columns = dict(zip(varying, found[len(specs) :], strict=True)), {}
    for (name, spec), values in zip(specs.items(), found, strict=False):
        shape = tuple(spec.shape)
        columns[name] = (
            from_boxes(values, tf.reshape(sizes[name], [rows, len(shape)]), shape)
            if name in sizes
            else Column(tf.reshape(values, [rows, *shape]))
        )
    return columns
