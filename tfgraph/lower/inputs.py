"""Already parsed features to columns: a batch dict, or the dense tensors of a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.lower.batch import Batch
from tfgraph.lower.checks import checked, first_bad
from tfgraph.lower.column import Column, positions_of, splits_of
from tfgraph.lower.shapes import conform, fold, regrid
from tfgraph.plan.program import Program
from tfgraph.plan.scope import LENGTH, MASK
from tfgraph.schema import SCHEMA_FIX, Feature, ragged_depth


def from_dict(program: Program, given: Mapping[str, Any]) -> Batch:
    if missing := [key for key in program.parsed if key not in given]:
        raise SchemaError(
            f"The batch lacks {quote_all(missing)}; it has {quote_all(given)}. Add what is missing."
        )
    columns = {}
    for key, value in program.parsed.items():
        declared = program.plan.schema[key]
        present = (
            given.get(key + MASK) if declared.optional and key + MASK not in program.plan.schema else None
        )
        columns[key] = _column(_tensor(given[key], declared, key), present, declared, value.feature, key)
    if not columns:
        return Batch(Column.of(_tensor(next(iter(given.values())), None, "")).rows, {})
    return _aligned(program, columns)


def _aligned(program: Program, columns: dict[str, Column]) -> Batch:
    counts = tf.stack([column.rows for column in columns.values()])
    rows = counts[0]
    if len(columns) > 1:
        message = (
            f"The features {quote_all(columns)} have ",
            counts,
            " rows. Give each one row for each record.",
        )
        rows = checked(rows, tf.equal(counts, rows), *message)
    return Batch(rows, {program.parsed[key].id: column for key, column in columns.items()})


def _tensor(given: Any, declared: Feature | None, key: str) -> Any:
    if isinstance(given, tf.SparseTensor):
        given = tf.RaggedTensor.from_sparse(given)
    elif isinstance(given, list | tuple):
        try:
            variable = declared is not None and None in declared.shape
            depth = len(declared.shape) if declared and variable else None
            given = tf.ragged.constant(given, declared.dtype if declared else None, depth)
        except (TypeError, ValueError) as error:
            raise SchemaError(
                f"{quote(key)} is declared {declared}, and these lists do not fit: {error}"
            ) from None
    elif isinstance(given, np.ndarray) or not tf.is_tensor(given):
        given = tf.convert_to_tensor(given)
    if declared is not None and given.dtype != declared.dtype:
        raise SchemaError(
            f"{quote(key)} is {given.dtype.name} in this batch, but {declared.dtype.name} in the schema. "
            "Cast it, or compile with Schema.from_element_spec(dataset.element_spec)."
        )
    return given


def _column(tensor: Any, present: Any, declared: Feature, feature: Feature, key: str) -> Column:
    column, rank = Column.of(tensor), tensor.shape.rank
    if rank == 2 and not declared.shape and column.splits:
        # A scalar that was parsed as a list of at most one.
        flat = replace(column, present=column.lengths() > 0 if feature.optional else None)
        return flat.where_present(lambda each: regrid(each, feature.shape, key, SCHEMA_FIX), feature.shape)
    if rank == 1 and not declared.shape:
        column = Column(tensor[:, None]) if feature.shape else column
    elif not tensor.shape.is_compatible_with([None, *feature.shape]):
        raise SchemaError(
            f"{quote(key)} has the shape {tensor.shape}, but a batch of {declared} is expected. "
            "Batch the records first, or correct the schema."
        )
    elif rank is None:
        column = Column(tf.ensure_shape(tensor, [None, *feature.shape]))
    if present is None and declared.optional and column.splits:
        present = column.lengths() > 0
    if present is None:
        column = conform(column, feature.shape, key)
        return replace(column, present=tf.ones([column.rows], tf.bool)) if feature.optional else column
    column = replace(column, present=tf.convert_to_tensor(present, tf.bool))
    column = column.where_present(lambda each: conform(each, feature.shape, key), feature.shape)
    return column if feature.optional else replace(column, present=None)


def request_specs(program: Program) -> dict[tuple[str, str], tf.TensorSpec]:
    """The dense inputs of a request, by key and suffix."""
    specs = {}
    for key, value in program.parsed.items():
        feature = value.feature
        specs[key, ""] = tf.TensorSpec([None, *feature.shape], feature.dtype)
        if feature.shape.count(None) == 1:
            specs[key, LENGTH] = tf.TensorSpec([None], tf.int32)
        elif feature.optional or None in feature.shape:
            specs[key, MASK] = tf.TensorSpec([None, *feature.shape[: ragged_depth(feature.shape)]], tf.bool)
    return specs


def from_request(program: Program, request: Mapping[tuple[str, str], Any]) -> Batch:
    columns = {}
    for key, value in program.parsed.items():
        feature, data = value.feature, request[key, ""]
        if (key, LENGTH) in request:
            column = _unpad(data, _mask_of(data, request[key, LENGTH], feature, key), feature, key)
        elif None in feature.shape:
            column = _unpad(data, request[key, MASK], feature, key)
        elif feature.optional:
            column = Column(data, (), request[key, MASK]).where_present(lambda each: each, feature.shape)
        else:
            column = Column(data)
        if feature.optional and column.present is None:
            column = replace(column, present=column.has_values())
        columns[key] = column
    return _aligned(program, columns)


def _mask_of(data: Any, lengths: Any, feature: Feature, key: str) -> Any:
    depth = ragged_depth(feature.shape)
    sizes = tf.shape(data)[: depth + 1]
    ok = (lengths >= 0) & (lengths <= sizes[-1])
    lengths = checked(
        lengths,
        tf.reduce_all(ok) & tf.equal(tf.size(lengths), sizes[0]),
        f"{quote(key + LENGTH)} holds ",
        tf.size(lengths),
        " lengths, such as ",
        first_bad(lengths, ok),
        f", but {quote(key)} has the shape ",
        sizes,
        ". Give one length for each row, from 0 to the width.",
    )
    mask = tf.range(sizes[-1]) < tf.reshape(lengths, [-1] + [1] * depth)
    return mask if depth == 1 else tf.broadcast_to(mask, sizes)


def _unpad(data: Any, mask: Any, feature: Feature, key: str) -> Column:
    """A list on an outer axis ends at its last item that holds a value."""
    depth = ragged_depth(feature.shape)
    sizes = tf.shape(data)[: depth + 1]
    message = f"{quote(key + MASK)} has the shape ", tf.shape(mask), f", but {quote(key)} has ", sizes
    if feature.shape.count(None) > 1:
        mask = checked(mask, tf.equal(tf.shape(mask), sizes), *message, ". Give both the same.")
    mask = tf.ensure_shape(mask, [None] * (depth + 1))
    exists, splits = tf.ones(sizes[:1], tf.bool), []
    for axis in range(1, depth + 1):
        if axis == depth:
            items = mask
        elif feature.shape[axis - 1] is not None:
            items = tf.broadcast_to(exists[..., None], sizes[: axis + 1])
        else:
            filled = tf.cast(tf.reduce_any(mask, axis=list(range(axis + 1, depth + 1))), tf.int32)
            items = tf.cumsum(filled, axis=axis, reverse=True) > 0
        lengths = tf.reshape(tf.math.count_nonzero(items, axis=axis), [-1])
        if axis > 1:
            lengths = tf.gather(lengths, positions_of(tf.reshape(exists, [-1])))
        exists = items
        splits.append(splits_of(lengths))
    return fold(Column(tf.gather_nd(data, tf.where(mask)), tuple(splits)), feature.shape)
