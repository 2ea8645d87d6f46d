"""A conformed table as flat arrays, and those as columns in a graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.columns.batch import FEWEST_BUNDLED
from tfgraph.columns.column import Column
from tfgraph.columns.deferred import AnyColumn
from tfgraph.columns.dictionary import Dictionary
from tfgraph.schema import Feature, ragged_depth
from tfgraph.sources.blocks import Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.tables.conform import (
    carried_dtype,
    conformed,
    encoded,
    expanded,
    presence_of,
    stays_dictionary,
)
from tfgraph.sources.tables.leaves import Piece, flags
from tfgraph.sources.tables.rows import TableBlock, in_one_piece

_NUMBERS = tf.TensorSpec([None], tf.int64)


@dataclass(frozen=True)
class TableDecoder(Decoder):
    features: Mapping[str, Feature]
    # The scalar strings with these keys become Dictionary columns, whichever form they have in a table.
    repeated: frozenset[str] = frozenset()

    is_of_table = True

    def _is_dictionary(self, key: str) -> bool:
        return stays_dictionary(key, self.features[key], self.repeated)

    @cached_property
    def _groups(self) -> list[list[str]]:
        """Many numbers of one type travel as one column, since each tensor costs several ops to trace."""
        alike: dict[Feature | str, list[str]] = {}
        for key, feature in self.features.items():
            alike.setdefault(key if feature.shape or feature.dtype == tf.string else feature, []).append(key)
        few = [[key] for keys in alike.values() if len(keys) < FEWEST_BUNDLED for key in keys]
        return few + [keys for keys in alike.values() if len(keys) >= FEWEST_BUNDLED]

    @property
    def specs(self) -> tuple[tf.TensorSpec, ...]:
        """The count of rows. Then for each group: its splits, its values, any indices, and where it is present."""
        specs = [tf.TensorSpec([], tf.int64)]
        for key, *_ in self._groups:
            feature = self.features[key]
            specs += [_NUMBERS] * ragged_depth(feature.shape)
            if feature.dtype == tf.string:
                specs += [tf.TensorSpec([], tf.string), _NUMBERS]
            else:
                specs.append(tf.TensorSpec([None], carried_dtype(feature.dtype)))
            specs += [tf.TensorSpec([None], tf.int32)] * self._is_dictionary(key)
            specs += [tf.TensorSpec([None], tf.bool)] * feature.optional
        return tuple(specs)

    @property
    def no_records(self) -> Block:
        return TableBlock.of(conformed(Piece(np.arange(0), {}, {}), self.features, 0, self.repeated)[0])

    def arrays(self, block: TableBlock) -> list[np.ndarray | bytes]:
        """The table may hold other features too."""
        arrays = list[np.ndarray | bytes]([np.array(len(block))])
        parts = {
            key: _arrays(block, key, feature, self._is_dictionary(key))
            for key, feature in self.features.items()
        }
        for keys in self._groups:
            members = zip(*(parts[key] for key in keys), strict=True)
            arrays += map(np.concatenate, members) if keys[1:] else parts[keys[0]]
        return arrays

    def columns_of(self, table: pa.Table) -> tuple[dict[str, Column], tf.Tensor]:
        """The columns and the ids at once, without a dataset."""
        block = TableBlock.of(table)
        columns = self.columns(*map(tf.constant, self.arrays(block)))
        return {key: each.solid() for key, each in columns.items()}, tf.constant(block.ids)

    def columns(self, *tensors: tf.Tensor) -> dict[str, Any]:
        rows, payload = tensors[0], iter(tensors[1:])
        columns: dict[str, AnyColumn] = {}
        for keys in self._groups:
            feature = self.features[keys[0]]
            if self._is_dictionary(keys[0]):
                entries, indices = _strings(payload), next(payload)
                columns[keys[0]] = Dictionary(
                    entries, Column(indices, (), next(payload) if feature.optional else None)
                )
            else:
                column = _column(feature, rows, payload)
                columns.update(zip(keys, _parted(column, len(keys)) if keys[1:] else [column], strict=True))
        return {key: columns[key] for key in self.features}


def _arrays(block: TableBlock, key: str, feature: Feature, is_dictionary: bool) -> list[np.ndarray | bytes]:
    column, arrays = in_one_piece(block.columns[key]), list[np.ndarray | bytes]()
    while pa.types.is_nested(column.type):
        if pa.types.is_large_list(column.type):
            offsets = flags(column.offsets) if len(column) else np.zeros(1, np.int64)
            arrays.append(offsets - offsets[0])
        column = column.flatten()
    if is_dictionary:
        column = encoded(column)
        arrays += [*_joined(column.dictionary), flags(column.indices)]
    else:
        arrays += _joined(expanded(column)) if feature.dtype == tf.string else [flags(column)]
    return [*arrays, flags(in_one_piece(block.columns[presence_of(key)]))] if feature.optional else arrays


def _parted(column: Column, count: int) -> list[Column]:
    present = [None] * count if column.present is None else tf.split(column.present, count)
    return [
        Column(values, (), own) for values, own in zip(tf.split(column.values, count), present, strict=True)
    ]


def _joined(strings: pa.Array) -> list[np.ndarray | bytes]:
    """One string and its bounds, since an array of strings costs a Python object for each."""
    if not len(strings):
        return [b"", np.zeros(1, np.int64)]
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset)
    return [data[int(bounds[0]) : int(bounds[-1])].to_pybytes() if data else b"", bounds - bounds[0]]


def _strings(parts: Iterator[tf.Tensor]) -> tf.Tensor:
    joined, bounds = next(parts), next(parts)
    return tf.ensure_shape(tf.strings.substr(joined, bounds[:-1], bounds[1:] - bounds[:-1]), [None])


def _column(feature: Feature, rows: tf.Tensor, parts: Iterator[tf.Tensor]) -> Column:
    depth = ragged_depth(feature.shape)
    splits = tuple(next(parts) for _ in range(depth))
    values = _strings(parts) if feature.dtype == tf.string else tf.cast(next(parts), feature.dtype)
    if feature.shape[depth:]:
        values = tf.reshape(values, [splits[-1][-1] if splits else rows, *feature.shape[depth:]])
    return Column(values, splits, next(parts) if feature.optional else None)
