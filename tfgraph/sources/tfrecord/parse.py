"""Serialized records to columns, with one parsing op for all the features."""

from collections.abc import Mapping
from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.checks import bad_size, checked
from tfgraph.columns.column import Column
from tfgraph.columns.shapes import conform, fold, regrid
from tfgraph.errors import DataError, SchemaError, quote
from tfgraph.schema import (
    SCHEMA_FIX,
    STORED_DTYPES,
    Feature,
    Schema,
    Shape,
    fixed_elements,
    stored_dtype,
    stored_list_names,
)

# The parsers refuse to parse nothing.
_NO_KEY = "\0no such feature"


def check_parsable(features: Mapping[str, Feature], schema: Schema) -> None:
    for key, feature in features.items():
        if stored_dtype(feature.dtype) not in STORED_DTYPES.values():
            raise SchemaError(
                f"{quote(key)} is declared {feature.dtype.name}, but a record stores only int64, float32 and "
                "string. Declare the stored type, and add a Cast or a Decode."
            )
        if feature.shape[key in schema.sequence_keys :].count(None) > 1:
            raise SchemaError(
                f"{quote(key)} is declared {feature}, but a record stores a flat list, which fixes one "
                "variable axis at most. If it is a feature list, name it in sequence_keys."
            )


def parse(
    records: tf.Tensor,
    features: Mapping[str, Feature],
    schema: Schema,
    worded: bool = True,
    *,
    serving: bool = False,
) -> dict[str, Column]:
    """Without `worded`, the parser checks fixed sizes itself: faster, but its errors explain little.

    With `serving`, errors say what to send, since whoever calls an export cannot change its schema.
    """
    check_parsable(features, schema)
    stored = {key: replace(each, dtype=stored_dtype(each.dtype)) for key, each in features.items()}
    try:
        columns = _parse(records, stored, schema, worded, serving)
    except UnicodeDecodeError:
        # Run eagerly, the parser quotes a bad record in a message that Python cannot decode.
        raise DataError(
            "A record of this batch is not a tf.train.Example. Read the files with tg.read, which finds it. "
            "Give a feature's own bytes in a dict, as {name: [data]}."
        ) from None
    for key in (key for key, each in features.items() if each.dtype == tf.float64):
        solid = columns[key].solid()
        columns[key] = replace(solid, values=tf.cast(solid.values, tf.float64))
    return columns


def _parse(
    records: tf.Tensor, features: dict[str, Feature], schema: Schema, worded: bool, serving: bool
) -> dict[str, Column]:
    lists = {key: features.pop(key) for key in schema.sequence_keys if key in features}
    if lists:
        names = {name: lists[key].dtype for key in lists for name in stored_list_names(key, schema)}
        flat, steps = _parse_sequences(records, features, names)
        columns = {
            key: _from_steps([steps[name] for name in stored_list_names(key, schema)], feature, key, serving)
            for key, feature in lists.items()
        }
    else:
        dense = {key: each for key, each in features.items() if not worded and _is_fixed(each)}
        flat, columns = _parse_examples(records, {k: v for k, v in features.items() if k not in dense}, dense)
        if not worded:
            columns |= _optional_scalars(flat, features)
    return columns | {
        key: from_flat(column, features[key], key, serving)
        for key, column in flat.items()
        if key not in columns
    }


def _optional_scalars(flat: Mapping[str, Column], features: Mapping[str, Feature]) -> dict[str, Column]:
    """All those of one dtype at once, since dozens of ops for each would make a wide table slow to start."""
    columns: dict[str, Column] = {}
    for dtype in STORED_DTYPES.values():
        if keys := [key for key in flat if features[key] == Feature(dtype, optional=True)]:
            splits = tf.stack([flat[key].splits[0] for key in keys])
            counts = splits[:, 1:] - splits[:, :-1]
            counts = checked(counts, counts <= 1, "An optional scalar has several values.")
            # The zero that stands for an absent value comes first.
            table = tf.concat([tf.zeros([1], dtype), *(flat[key].values for key in keys)], 0)
            places = tf.reshape(tf.cumsum(tf.reshape(counts, [-1])), tf.shape(counts)) * counts
            values, present = (tf.unstack(each, len(keys)) for each in (tf.gather(table, places), counts > 0))
            columns |= {key: Column(values[n], (), present[n]) for n, key in enumerate(keys)}
    return columns


def _is_fixed(feature: Feature) -> bool:
    return not feature.optional and all(feature.shape)


def _parse_examples(
    records: tf.Tensor, ragged: dict[str, Feature], dense: dict[str, Feature]
) -> tuple[dict[str, Column], dict[str, Column]]:
    asked = ragged if ragged or dense else {_NO_KEY: Feature(tf.int64)}
    no_default = {
        dtype: tf.constant([], dtype) for dtype in dict.fromkeys(each.dtype for each in dense.values())
    }
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=records,
        names=tf.constant([], tf.string),
        sparse_keys=tf.constant([], tf.string),
        dense_keys=tf.constant(list(dense), tf.string),
        ragged_keys=tf.constant(list(asked), tf.string),
        dense_defaults=[no_default[each.dtype] for each in dense.values()],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[each.dtype for each in asked.values()],
        ragged_split_types=[tf.int64] * len(asked),
        dense_shapes=[each.shape for each in dense.values()],
    )
    flat = {
        key: Column(parsed.ragged_values[i], (parsed.ragged_row_splits[i],)) for i, key in enumerate(ragged)
    }
    return flat, dict(zip(dense, map(Column, parsed.dense_values), strict=True))


def _parse_sequences(
    records: tf.Tensor, context: dict[str, Feature], lists: dict[str, tf.DType]
) -> tuple[dict[str, Column], dict[str, Column]]:
    nothing = tf.constant([], tf.string)
    parsed = tf.raw_ops.ParseSequenceExampleV2(
        serialized=records,
        debug_name=nothing,
        context_sparse_keys=nothing,
        context_dense_keys=nothing,
        context_ragged_keys=tf.constant(list(context), tf.string),
        feature_list_sparse_keys=nothing,
        feature_list_dense_keys=nothing,
        feature_list_ragged_keys=list(lists),
        feature_list_dense_missing_assumed_empty=tf.constant([], tf.bool),
        context_dense_defaults=[],
        context_ragged_value_types=[each.dtype for each in context.values()],
        context_ragged_split_types=[tf.int64] * len(context),
        feature_list_ragged_value_types=list(lists.values()),
        feature_list_ragged_split_types=[tf.int64] * len(lists),
    )
    flat = {
        key: Column(parsed.context_ragged_values[i], (parsed.context_ragged_row_splits[i],))
        for i, key in enumerate(context)
    }
    outer, inner = parsed.feature_list_ragged_outer_splits, parsed.feature_list_ragged_inner_splits
    steps = {
        key: Column(parsed.feature_list_ragged_values[i], (outer[i], inner[i])) for i, key in enumerate(lists)
    }
    return flat, steps


def _amount(dtype: tf.DType, shape: Shape) -> str:
    """How many values fill `shape`, in words."""
    count = fixed_elements(shape)
    if None in shape:
        return f"a multiple of {count} {dtype.name} values"
    return f"{count} {dtype.name} value{'' if count == 1 else 's'}"


def _request_fix(key: str, amount: str, required: bool) -> str:
    if required:
        return f"{quote(key)} is required: send it in every record, with {amount}."
    return f"Send {quote(key)} with {amount}, or leave it out."


def from_flat(flat: Column, feature: Feature, key: str, serving: bool = False) -> Column:
    """From each record's stored list of values."""
    if feature.optional:
        flat = replace(flat, present=flat.lengths() > 0)
        if feature.shape == (None,):
            return flat
    required = not feature.optional and None not in feature.shape
    fix = _request_fix(key, _amount(feature.dtype, feature.shape), required) if serving else SCHEMA_FIX
    return flat.where_present(lambda column: regrid(column, feature.shape, key, fix), feature.shape)


def _from_steps(candidates: list[Column], feature: Feature, key: str, serving: bool) -> Column:
    """`<key>_steps` may be stored under that name or under `<key>`; each record uses the one that it has."""
    steps = candidates[0]
    for other in candidates[1:]:
        own = tf.range(steps.rows)
        steps = steps.followed_by(other).take(tf.where(steps.lengths() > 0, own, own + steps.rows))
    if feature.optional:
        steps = replace(steps, present=steps.lengths() > 0)

    def shaped(column: Column) -> Column:
        if serving:
            return _requested_steps(column, feature, key)
        items = regrid(column.inner(1), feature.shape[1:], key, SCHEMA_FIX)
        return conform(items.nested(column.splits[0]), feature.shape, key)

    return steps.where_present(shaped, feature.shape)


def _requested_steps(steps: Column, feature: Feature, key: str) -> Column:
    """Gives a feature list its shape, with errors for the caller of an export."""
    count, step = feature.shape[0], feature.shape[1:]
    items = regrid(steps.inner(1), step, key, f"Send {_amount(feature.dtype, step)} in each of its steps.")
    splits = steps.splits[0]
    if count is not None:
        ok = tf.equal(steps.lengths(), count)
        fix = _request_fix(key, f"{count} step{'' if count == 1 else 's'}", required=not feature.optional)
        splits = checked(
            splits, ok, f"{quote(key)} has ", bad_size(steps.lengths(), ok), f" steps in a record. {fix}"
        )
    return fold(items.nested(splits), feature.shape)
