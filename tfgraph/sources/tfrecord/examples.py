"""Opens a serialized record in Python, and says what is wrong with it."""

import copy
from collections.abc import Sequence

import tensorflow as tf
from google.protobuf import message

from tfgraph.errors import DataError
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
