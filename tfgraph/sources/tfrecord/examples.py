"""Opens a serialized record in Python, and says what is wrong with it."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence

import tensorflow as tf
from google.protobuf import message

from tfgraph.errors import DataError, quote
from tfgraph.schema import (
    SCHEMA_FIX,
    STORED_DTYPES,
    Feature,
    Schema,
    fixed_elements,
    stored_dtype,
    stored_list_names,
)
from tfgraph.sources.faults import OR_SKIP_RECORD

_NOT_EXAMPLE = (
    "it is not a tf.train.Example or SequenceExample{}. If the file holds another proto, convert it to one "
    f"of those{OR_SKIP_RECORD}."
)


class OtherProtoError(DataError):
    """A record that TensorFlow would parse, as one with no features."""


def open_record(record: bytes) -> tf.train.SequenceExample:
    """As a SequenceExample, whose context is an Example's features on the wire."""
    try:
        example = tf.train.SequenceExample.FromString(record)
    except (message.DecodeError, UnicodeDecodeError):
        raise DataError(_NOT_EXAMPLE.format("")) from None
    features, lists = example.context.feature, example.feature_lists.feature_list
    if any(each.WhichOneof("kind") for each in features.values()) or any(
        each.feature for each in lists.values()
    ):
        return example
    # Other protos decode without an error, to nothing or to keys that are really nested messages.
    unknown = any(map(_has_unknown_fields, (example, example.context)))
    if unknown or not all(key.isprintable() for key in (*features, *lists)):
        raise OtherProtoError(_NOT_EXAMPLE.format(", although it decodes as one with no values"))
    return example


def _has_unknown_fields(part: message.Message) -> bool:
    """No way to list them is in every release of protobuf."""
    rest = copy.deepcopy(part)
    for field, _ in part.ListFields():
        rest.ClearField(field.name)
    return rest.ByteSize() > 0


def values_of(feature: tf.train.Feature) -> tuple[str | None, Sequence[int | float | bytes]]:
    """A tf.train.Feature's kind and values."""
    kind = feature.WhichOneof("kind")
    return kind, getattr(feature, kind).value if kind else ()


def _stored(
    example: tf.train.SequenceExample, keys: Iterable[str], schema: Schema
) -> Iterator[tuple[str, tf.train.Feature]]:
    """Each key with its tf.train.Feature, or with each of its steps."""
    lists = example.feature_lists.feature_list
    for key in keys:
        if key in schema.sequence_keys:
            names = [name for name in stored_list_names(key, schema) if name in lists]
            yield from ((key, step) for name in names for step in lists[name].feature)
        else:
            yield key, example.context.feature.get(key, tf.train.Feature())


def mended(record: bytes, features: Mapping[str, Feature], schema: Schema) -> bytes:
    """An empty list of another type means "no values", but TensorFlow's parser refuses it."""
    try:
        example = open_record(record)
    except DataError:
        return record
    kinds = {dtype: kind for kind, dtype in STORED_DTYPES.items()}
    for key, feature in _stored(example, features, schema):
        if not values_of(feature)[1]:
            getattr(feature, kinds[stored_dtype(features[key].dtype)]).SetInParent()
    return bytes(example.SerializeToString())


def diagnosis(record: bytes, features: Mapping[str, Feature], schema: Schema) -> str | None:
    """What the errors of a parser leave out."""
    try:
        example = open_record(record)
    except DataError as error:
        return str(error)
    for key, stored in _stored(example, features, schema):
        feature, (kind, values) = features[key], values_of(stored)
        if values and kind and STORED_DTYPES[kind] != stored_dtype(feature.dtype):
            return (
                f"{quote(key)} holds {STORED_DTYPES[kind].name}, but the schema has {feature.dtype.name}. "
                "Declare the stored type and add a Cast, or infer from all records with sample=None."
            )
        fixed = None not in feature.shape and key not in schema.sequence_keys
        if fixed and len(values) != fixed_elements(feature.shape) and (values or not feature.optional):
            return (
                f"{quote(key)} has {len(values)} values, but the shape {feature.shape} needs "
                f"{fixed_elements(feature.shape)}. {SCHEMA_FIX}"
            )
    return None
