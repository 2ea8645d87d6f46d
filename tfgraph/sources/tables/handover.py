"""A conformed table as flat arrays, and those as columns in a graph."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.schema import Feature, ragged_depth
from tfgraph.sources.formats import Positions
from tfgraph.sources.tables.conform import carried_dtype
from tfgraph.sources.tables.leaves import flags

_NUMBERS = tf.TensorSpec([None], tf.int64)


class Rows(Positions):
    @property
    def payload_specs(self) -> tuple[tf.TensorSpec, ...]:
        """The count of rows. Then for each feature: its splits, its values, and where it is present."""
        specs = [tf.TensorSpec([], tf.int64)]
        for feature in self.features.values():
            specs += [_NUMBERS] * ragged_depth(feature.shape)
            if feature.dtype == tf.string:
                specs += [tf.TensorSpec([], tf.string), _NUMBERS]
            else:
                specs.append(tf.TensorSpec([None], carried_dtype(feature.dtype)))
            specs += [tf.TensorSpec([None], tf.bool)] * feature.optional
        return tuple(specs)

    def arrays_of(self, table: pa.Table) -> list[np.ndarray | bytes]:
        """The records, their ids and the payload."""
        columns = (each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns)
        arrays: list[np.ndarray | bytes] = [np.arange(len(table)), flags(next(columns)), np.array(len(table))]
        for feature in self.features.values():
            column = next(columns)
            while pa.types.is_nested(column.type):
                if pa.types.is_large_list(column.type):
                    offsets = flags(column.offsets) if len(column) else np.zeros(1, np.int64)
                    arrays.append(offsets - offsets[0])
                column = column.flatten()
            arrays += _joined(column) if feature.dtype == tf.string else [flags(column)]
            arrays += [flags(next(columns))] if feature.optional else []
        return arrays

    def whole(self, payload: Iterator[tf.Tensor], rows: tf.Tensor) -> dict[str, Column]:
        return {key: _column(feature, rows, payload) for key, feature in self.features.items()}


def _joined(strings: pa.Array) -> list[np.ndarray | bytes]:
    """One string and its bounds, since an array of strings costs a Python object for each."""
    if not len(strings):
        return [b"", np.zeros(1, np.int64)]
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return [data[int(bounds[0]) : int(bounds[-1])].to_pybytes() if data else b"", bounds - bounds[0]]


def _column(feature: Feature, rows: tf.Tensor, parts: Iterator[tf.Tensor]) -> Column:
    depth = ragged_depth(feature.shape)
    splits, values = tuple(next(parts) for _ in range(depth)), next(parts)
    if feature.dtype == tf.string:
        bounds = next(parts)
        values = tf.ensure_shape(tf.strings.substr(values, bounds[:-1], bounds[1:] - bounds[:-1]), [None])
    else:
        values = tf.cast(values, feature.dtype)
    if feature.shape[depth:]:
        values = tf.reshape(values, [splits[-1][-1] if splits else rows, *feature.shape[depth:]])
    return Column(values, splits, next(parts) if feature.optional else None)
