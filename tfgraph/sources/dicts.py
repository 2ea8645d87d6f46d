"""A batch dict of already parsed features, or a table, to columns."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import conform, regrid
from tfgraph.compiler.opening import FOLDER
from tfgraph.compiler.values import MASK
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.schema import SCHEMA_FIX, Feature, Schema, Whole
from tfgraph.sources.misspelling import misspelt_as
from tfgraph.sources.table_options import is_in_memory
from tfgraph.sources.values import as_json
from tfgraph.tensors import AnyTensor
from tfgraph.times import holds_times

if TYPE_CHECKING:
    from tfgraph.sources.tables.batches import TableBatch


def from_dict(
    given: Mapping[str, object], features: Mapping[str, Feature], schema: Schema
) -> tuple[dict[str, Column], tf.Tensor]:
    """The columns, and their number of rows."""
    wholes = {key: each for key, each in features.items() if isinstance(each, Whole)}
    for key in wholes:
        if isinstance(nested := given.get(key), list | tuple):
            given = {**given, key: [as_json(each, str) for each in nested]}
    schema = Schema({**schema, **wholes, FOLDER.key: FOLDER.feature})
    # A Fill makes a feature optional.
    schema = Schema(
        {
            **schema,
            **{key: replace(schema[key], optional=True) for key, each in features.items() if each.optional},
        }
    )
    _check_keys(given, features, schema)
    columns = {}
    for key, feature in features.items():
        declared = schema[key]
        present = given.get(key + MASK) if declared.optional and key + MASK not in schema else None
        value = given.get(key)
        if _is_as_in_a_table(value, feature):
            columns[key] = _masked(
                _table_batch({key: value}).columns({key: feature})[0][key], present, feature
            )
            continue
        entries = value.tolist() if isinstance(value, np.ndarray) and value.dtype == object else value
        has_gaps = isinstance(entries, list | tuple) and any(each is None for each in entries)
        # A list that a record lacks is an empty one, whether or not it is declared optional.
        if (value is None or has_gaps) and not declared.optional and feature.shape[:1] != (None,):
            raise SchemaError(
                f"{quote(key)} holds None, but is declared {declared}. Give a value, or declare it with optional=True."
            )
        if isinstance(entries, list | tuple) and has_gaps:
            columns[key] = _with_gaps(entries, present, declared, feature, key)
        elif value is not None:
            columns[key] = _column(_tensor(value, declared, key), present, declared, feature, key)
    rows = common_rows(columns) if columns else _any_rows(given)
    for key, feature in features.items():
        if key not in columns:
            columns[key] = Column.absent(feature, rows)
    return columns, rows


def _is_as_in_a_table(value: object, feature: Feature) -> bool:
    """Whether it is a frame's column, or holds what only a table can: times, NaN for a string, or nulls in lists."""
    if hasattr(value, "to_frame") or (feature.dtype != tf.string and holds_times(value)):
        return True
    if not isinstance(value, list | tuple) and not (isinstance(value, np.ndarray) and value.dtype == object):
        return False
    if feature.shape:
        return any(map(_holds_none, value))
    return feature.dtype == tf.string and any(isinstance(each, float) and math.isnan(each) for each in value)


def _holds_none(items: object) -> bool:
    if not isinstance(items, list | tuple) or not (kinds := set(map(type, items))):
        return False
    return type(None) in kinds or (not kinds.isdisjoint((list, tuple)) and any(map(_holds_none, items)))


def _check_keys(given: Collection[str], features: Mapping[str, Feature], schema: Schema) -> None:
    lacking = [key for key in features if key not in given]
    if missing := [key for key in lacking if not (features[key].optional or schema[key].optional)]:
        raise SchemaError(
            f"The batch lacks {quote_all(missing)}; it has {quote_all(given)}. Add what is missing."
        )
    strangers = [str(key) for key in given if key not in schema and str(key).removesuffix(MASK) not in schema]
    for key in lacking:
        if near := misspelt_as(key, strangers):
            raise SchemaError(
                f"The batch lacks {quote(key)}, and has {quote(near)}, which is not in the schema. Correct the "
                f"name, or if it is absent, give {quote(key)} as None."
            )


def is_table(given: object) -> bool:
    """A DataFrame or an Arrow table."""
    return hasattr(type(given), "columns") and is_in_memory(given)


def from_table(
    given: object, features: Mapping[str, Feature], schema: Schema
) -> tuple[dict[str, Column], tf.Tensor]:
    """As `from_dict`, with the types that `read` would give it."""
    table = _table_batch(given)
    _check_keys(table.features, features, schema)
    names = {
        key + MASK for key, each in features.items() if each.optional
    } & table.features.keys() - schema.keys()
    columns, rows = table.columns({**features, **dict.fromkeys(names, Feature(tf.bool))})
    masks = {name: columns[name].values for name in names}
    return {key: _masked(columns[key], masks.get(key + MASK), each) for key, each in features.items()}, rows


def _table_batch(data: object) -> "TableBatch":
    # pyarrow takes long to import, and only tables and times need it.
    from tfgraph.sources.tables.batches import TableBatch

    return TableBatch(data)


def _masked(column: Column, present: object, feature: Feature) -> Column:
    if present is None or column.present is None:
        return column
    column = replace(column, present=column.present & tf.convert_to_tensor(present, tf.bool))
    return column.where_present(lambda each: each, feature.shape)


def _any_rows(given: Mapping[str, object]) -> tf.Tensor:
    """The number of records, from a feature that the steps do not need."""
    for value in given.values():
        if isinstance(value, list | tuple | np.ndarray):
            return tf.constant(len(value), tf.int64)
        if value is not None:
            return Column.of(_tensor(value, None, "")).rows
    raise SchemaError(
        "The batch holds no values, so its number of records is unknown. "
        "Give one feature as a list, with None for each record that lacks it."
    )


def _with_gaps(
    entries: Sequence[object], present: object, declared: Feature, feature: Feature, key: str
) -> Column:
    """From a list with None for each record that lacks the feature."""
    held = [each is not None for each in entries]
    column = Column.absent(feature, 0)
    if any(held):
        values = _tensor([each for each in entries if each is not None], declared, key)
        present = None if present is None else tf.boolean_mask(tf.convert_to_tensor(present, tf.bool), held)
        column = _column(values, present, declared, feature, key)
    return column.spread(tf.constant(held), feature.shape)


def common_rows(columns: Mapping[str, Column]) -> tf.Tensor:
    counts = tf.stack([column.rows for column in columns.values()])
    if len(columns) == 1:
        return counts[0]
    message = f"The features {quote_all(columns)} have ", counts, " rows. Give each one row for each record."
    return checked(counts[0], tf.equal(counts, counts[0]), *message)


def _check_range(lists: Sequence[object], dtype: tf.DType, key: str) -> None:
    """TensorFlow would wrap such numbers around."""
    for leaf in tf.nest.flatten(lists):
        if isinstance(leaf, int | np.integer | np.ndarray) and (numbers := np.ravel(leaf)).dtype.kind in "iu":
            for each in numbers[(numbers < dtype.min) | (numbers > dtype.max)][:1]:
                raise SchemaError(
                    f"{quote(key)} holds {each}, which does not fit {dtype.name}. Correct it, or declare a wider type."
                )


def _tensor(given: AnyTensor, declared: Feature | None, key: str) -> AnyTensor:
    if isinstance(given, int | float | str | bytes):
        raise SchemaError(f"{quote(key)} is a single value. Give a list with an entry for each record.")
    if isinstance(given, tf.SparseTensor):
        given = tf.RaggedTensor.from_sparse(given)
    elif isinstance(given, list | tuple):
        if declared is not None and declared.dtype.is_integer and declared.dtype != tf.int64:
            _check_range(given, declared.dtype, key)
        try:
            variable = declared is not None and None in declared.shape
            depth = len(declared.shape) if declared and variable else None
            given = tf.ragged.constant(given, declared.dtype if declared else None, depth)
        except (TypeError, ValueError) as error:
            raise SchemaError(
                f"{quote(key)} is declared {declared}, and these lists do not fit: {error}. "
                "Give a list with an entry of that type for each record, and None for an absent one."
            ) from None
    elif isinstance(given, np.ndarray) or not tf.is_tensor(given):
        given = tf.convert_to_tensor(given)
    if declared is not None and (given.dtype, declared.dtype) == (tf.float32, tf.float64):
        given = tf.cast(given, tf.float64)
    if declared is not None and given.dtype != declared.dtype:
        raise SchemaError(
            f"{quote(key)} is {given.dtype.name} in this batch, but {declared.dtype.name} in the schema. "
            "Cast it, or compile with Schema.from_element_spec(dataset.element_spec)."
        )
    return given


def _column(tensor: AnyTensor, present: object, declared: Feature, feature: Feature, key: str) -> Column:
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
