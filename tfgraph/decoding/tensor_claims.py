"""Reads what serialized tensors claim to hold, before TensorFlow allocates it.

A TensorProto with too few values repeats its last one, so a few bytes can claim gigabytes.
"""

import tensorflow as tf
from google.protobuf import descriptor_pb2

from tfgraph.columns.checks import checked, first_bad
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature

_Field = descriptor_pb2.FieldDescriptorProto
# The memory of a string, beside its bytes.
_STRING_BYTES = 24
# The numbers of TensorProto.tensor_shape, TensorProto.string_val, TensorShapeProto.dim and Dim.size.
_SHAPE, _STRINGS, _DIM, _SIZE = 2, 8, 2, 1
# The wire type of a field that starts with its size.
_SIZED = 2


def _field(messages: tf.Tensor, number: int, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """How often each message holds a field, and those values in a row for each. Numbers count once."""
    kind, label = (
        (_Field.TYPE_BYTES, _Field.LABEL_REPEATED)
        if dtype == tf.string
        else (_Field.TYPE_INT64, _Field.LABEL_OPTIONAL)
    )
    files = descriptor_pb2.FileDescriptorSet()
    files.file.add(name="m").message_type.add(name="M").field.add(
        name="f", number=number, type=kind, label=label
    )
    source = b"bytes://" + files.SerializeToString()
    # The op refuses to read no messages, so it gets a spare one.
    spared = tf.concat([messages, [b""]], 0)
    counts, (values,) = tf.io.decode_proto(spared, "M", ["f"], [dtype], descriptor_source=source)
    return counts[:-1, 0], values[:-1]


def _is_whole(strings: tf.Tensor) -> tf.Tensor:
    """False where a string ends within its shape, or within the packed values that follow it."""
    lengths = tf.strings.length(strings)
    shape_end = 4 + tf.cast(tf.io.decode_raw(strings, tf.uint8, fixed_length=4)[:, 3], tf.int32)
    after = tf.strings.substr(strings, tf.minimum(shape_end, lengths), tf.zeros_like(lengths) + 6)
    field = tf.cast(tf.io.decode_raw(after, tf.uint8, fixed_length=6), tf.int64)
    # The field's size has 7 bits in each byte, and goes on for as long as the eighth is set.
    used = tf.math.cumprod(field[:, 1:] // 128, axis=1, exclusive=True)
    size = tf.reduce_sum(used * (field[:, 1:] % 128 * [128**place for place in range(5)] + 1), axis=1)
    size = tf.where(tf.equal(field[:, 0] % 8, _SIZED), 1 + size, 0)
    # A shape of 128 bytes or more has a longer size itself, and is left to the parser.
    return (shape_end >= 4 + 128) | (size <= tf.cast(lengths - shape_end, tf.int64))


def checked_claims(strings: tf.Tensor, item: Feature, key: str, limits: Limits, fix: str) -> tf.Tensor:
    """Returns `strings` once each claims the shape of `item`, and a size that its bytes or the limit allow."""
    rank = len(item.shape)
    strings = checked(
        strings, _is_whole(strings), f"{quote(key)} holds a tensor that is cut short. Replace it."
    )
    # A parser merges a message that comes in pieces, which is the same as reading them end to end.
    ranks, dims = _field(
        tf.strings.reduce_join(_field(strings, _SHAPE, tf.string)[1], axis=1), _DIM, tf.string
    )
    sizes = tf.reduce_sum(_field(tf.reshape(dims, [-1]), _SIZE, tf.int64)[1], axis=1)
    sizes = tf.pad(tf.reshape(sizes, tf.shape(dims)), [[0, 0], [0, rank]])
    declared = tf.constant([-1 if size is None else size for size in item.shape], tf.int64)
    leading = sizes[:, :rank]
    ok = tf.equal(ranks, rank) & tf.reduce_all(tf.equal(leading, declared) | (declared < 0), axis=1)
    bad = tf.argmax(tf.concat([~ok, [True]], 0), output_type=tf.int32)
    found = tf.pad(sizes, [[0, 1], [0, 0]])[bad, : first_bad(ranks, ok)]
    strings = checked(
        strings, ok, f"{quote(key)} has the shape ", found, f", but Decode states {item.shape}. {fix}"
    )
    if None not in item.shape and item.dtype != tf.string:
        return strings
    if item.dtype == tf.string:
        stored, values = _field(strings, _STRINGS, tf.string)
        each = _STRING_BYTES + tf.maximum(tf.reduce_max(tf.strings.length(values), axis=1), 0)
    else:
        # A stored number takes a byte at least.
        stored, each = tf.strings.length(strings), item.dtype.size
    return checked_repeats(strings, leading, stored, each, key, limits)


def checked_repeats(
    subject: tf.Tensor, sizes: tf.Tensor, stored: tf.Tensor, each: tf.Tensor | int, key: str, limits: Limits
) -> tf.Tensor:
    """Bounds the items that the shapes in the rows of `sizes` claim beyond those `stored`, at `each` bytes."""
    # In floats, since forged sizes can overflow. The lists of a shape such as (10**9, 0) take memory too.
    items = tf.reduce_max(tf.math.cumprod(tf.cast(sizes, tf.float64), axis=-1), axis=-1)
    extra = (items - tf.cast(stored, tf.float64)) * tf.cast(each, tf.float64)
    most = tf.maximum(tf.reduce_max(extra), 0)
    return checked(
        subject,
        most <= limits.record_bytes,
        f"{quote(key)} claims a shape that takes ",
        tf.cast(tf.minimum(most, 2.0**62), tf.int64),
        f" bytes more than it stores, {limits.exceeded('record_bytes')} This limit goes to compile.",
    )
