"""The one schema of several sources."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.schema import Feature, Schema, Shape
from tfgraph.times import finest, units_of


def _dtype(dtypes: set[tf.DType]) -> tf.DType | None:
    """One that holds every value of each."""
    if len(dtypes) == 1:
        return next(iter(dtypes))
    if all(each.is_floating for each in dtypes):
        return tf.float64 if tf.float64 in dtypes else tf.float32
    return tf.int64 if all(each.is_integer and each != tf.uint64 for each in dtypes) else None


def _shape(shapes: set[Shape]) -> Shape | None:
    if len({len(each) for each in shapes}) == 1:
        return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))
    return (None,) if all(len(each) <= 1 for each in shapes) else None


def _feature(key: str, found: Mapping[int, Feature], is_lacking: bool) -> Feature:
    dtype, shape = (
        _dtype({each.dtype for each in found.values()}),
        _shape({each.shape for each in found.values()}),
    )
    if dtype is None or shape is None:
        kinds = {str(Feature(each.dtype, each.shape)): position for position, each in found.items()}
        listed = ", but ".join(f"{kind} in source {position}" for kind, position in kinds.items())
        raise SchemaError(
            f"mix: {quote(key)} is {listed}. Give tg.read a schema= in which they agree, or that leaves it out."
        )
    units = {each.unit for each in found.values()}
    # A finer unit makes larger numbers.
    dtype = tf.int64 if len(units) > 1 and dtype.is_integer else dtype
    return Feature(dtype, shape, is_lacking or any(each.optional for each in found.values()), finest(units))


def plain_beside_times(schemas: Mapping[int, Schema]) -> dict[str, str]:
    """By key: why a feature that is a time in only some of the sources cannot be read."""
    times = {
        key: (position, unit) for position, each in schemas.items() for key, unit in units_of(each).items()
    }
    return {
        key: f"mix: {quote(key)} is a time in source {other}, but has no unit in source {position}. Declare what it "
        f'counts there in schema=, as with tg.Feature("int64", unit="{unit}"), or leave it out with Select.'
        for key, (other, unit) in times.items()
        for position, each in schemas.items()
        if key in each and not each[key].unit
    }


def merged(schemas: Sequence[Schema], tag: str | None) -> Schema:
    by_key: dict[str, dict[int, Feature]] = {}
    for position, schema in enumerate(schemas):
        for key, feature in schema.items():
            by_key.setdefault(key, {})[position] = feature
    if tag is not None and (not isinstance(tag, str) or tag in by_key):
        raise SchemaError(f"mix: tag must be a name that no source has yet, not {tag!r}.")
    features = {key: _feature(key, found, len(found) < len(schemas)) for key, found in by_key.items()}
    lists = {key for schema in schemas for key in schema.sequence_keys}
    return Schema(features | ({} if tag is None else {tag: Feature(tf.int64)}), lists)
