"""The encodings that Decode reads. Bytes that do not fit the stated encoding, dtype or shape are an error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfgraph.columns.casts import cast
from tfgraph.columns.checks import bad_size, checked, first_bad
from tfgraph.columns.column import Column, even_splits, size_of, splits_of
from tfgraph.columns.deferred import byte_lengths, from_bytes, item_bytes, joined
from tfgraph.columns.looping import end_to_end
from tfgraph.columns.shapes import from_boxes, regrid
from tfgraph.decoding import wav
from tfgraph.decoding.readers import PictureReader
from tfgraph.decoding.tensor_claims import checked_claims, checked_repeats
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature

_FIX = "Correct the Decode; tfgraph inspect shows what the bytes seem to hold."
RESIZE_FIX = "Correct the Decode: for images of several sizes, leave shape= out and add a Resize."
_NPY_MAGIC = b"\x93NUMPY"
# The header is a Python dict, so its keys may come in any order, with any spacing and either quote.
_NPY_ENTRIES = [
    rf"""(?s)\s*\{{.*['"]{name}['"]\s*:\s*{value}.*"""
    for name, value in (
        ("descr", r"""u?['"]([<>|=]?\w+)['"]"""),
        ("fortran_order", "(True|False)"),
        ("shape", r"\(([0-9,L\s]*)\)"),
    )
]
_INTEGER = r"[+-]?[0-9]+"
_REAL = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"


def checked_raw(strings: tf.Tensor, item: Feature, key: str) -> tf.Tensor:
    sizes, unit = byte_lengths(strings), item_bytes(item)
    ok = tf.equal(sizes % unit, 0) if None in item.shape else tf.equal(sizes, unit)
    needs = f"a multiple of {unit}" if None in item.shape else unit
    message = f"{quote(key)} holds ", bad_size(sizes, ok), f" bytes, but raw {item} needs {needs}. {_FIX}"
    strings = checked(strings, ok, *message)
    if item.dtype == tf.bool:
        ok = joined(strings, tf.uint8) <= 1
        strings = checked(
            strings, ok, f"{quote(key)} holds bytes other than 0 and 1, so it is not bool. {_FIX}"
        )
    return strings


def _raw(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> Column:
    strings = checked_raw(strings, item, key)
    flat = Column(joined(strings, item.dtype), (splits_of(byte_lengths(strings) // item.dtype.size),))
    return regrid(flat, item.shape, key, _FIX)


def _starts_with(strings: tf.Tensor, prefix: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(strings, 0, len(prefix)), prefix)


def _tensor(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> Column:
    # A serialized TensorProto begins with its dtype field.
    ok = _starts_with(strings, bytes([8, item.dtype.as_datatype_enum, 18]))
    strings = checked(strings, ok, f"{quote(key)} is not a serialized {item.dtype.name} tensor. {_FIX}")
    strings = checked_claims(strings, item, key, limits, _FIX)
    return _each(strings, lambda data: tf.io.parse_tensor(data, item.dtype), item, key)


def _npy(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> Column:
    ok = _starts_with(strings, _NPY_MAGIC) & (byte_lengths(strings) >= 12)
    strings = checked(strings, ok, f"{quote(key)} is not a .npy file. {_FIX}")
    expected = np.dtype(item.dtype.as_numpy_dtype).str
    # Other writers than NumPy mark the byte order in other ways, and a single byte has none.
    spellings = f"[<=|{'>' if item.dtype.size == 1 else ''}]?{expected[1:]}"

    def read(data: tf.Tensor) -> tf.Tensor:
        start = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=12), tf.int32)
        old = tf.equal(start[6], 1)
        size = start[8] + start[9] * 2**8 + tf.where(old, 0, start[10] * 2**16)
        offset = tf.where(old, 10, 12)
        header = tf.strings.substr(data, offset, size)
        ok = offset + size <= tf.strings.length(data)
        for entry in _NPY_ENTRIES:
            ok &= tf.strings.regex_full_match(header, entry)
        header = checked(
            header, ok, f"{quote(key)} has a .npy header that is damaged or not of plain numbers. {_FIX}"
        )
        found, order, sizes = (tf.strings.regex_replace(header, entry, r"\1") for entry in _NPY_ENTRIES)
        message = (
            f"{quote(key)} holds the .npy dtype ",
            found,
            f", but {item.dtype.name} is {expected}. {_FIX}",
        )
        sizes = checked(sizes, tf.strings.regex_full_match(found, spellings), *message)
        shape = tf.strings.to_number(tf.strings.split(tf.strings.regex_replace(sizes, "[,L]", " ")), tf.int64)
        body = tf.strings.substr(data, offset + size, -1)
        if None in item.shape[1:]:
            # An array without values can still claim any number of empty lists, each with an int64 split.
            body = checked_repeats(body, shape, tf.strings.length(body), tf.int64.size, key, limits)
        counts = f"{quote(key)} holds ", byte_lengths(body), " bytes for the .npy shape ", shape
        ok = tf.equal(tf.reduce_prod(shape) * item.dtype.size, byte_lengths(body))
        values = from_bytes(checked(body, ok, *counts, ". The file is damaged; replace it."), item.dtype)
        return tf.cond(
            tf.equal(order, "True"),
            lambda: tf.transpose(tf.reshape(values, shape[::-1])),
            lambda: tf.reshape(values, shape),
        )

    return _each(strings, read, item, key)


def _number(strings: tf.Tensor, item: Feature, key: str, limits: Limits) -> Column:
    word = _REAL if item.dtype.is_floating else _INTEGER
    ok = tf.strings.regex_full_match(
        strings, rf"\s*({word}(\s+{word})*)?\s*" if item.shape else rf"\s*{word}\s*"
    )
    sample = tf.strings.substr(first_bad(strings, ok), 0, 20)
    sample = tf.where(tf.strings.regex_full_match(sample, "[ -~]*"), sample, "other bytes")
    fix = f'{_FIX} A date needs the encoding "datetime".'
    strings = checked(strings, ok, f"{quote(key)} holds ", sample, f", not {item.dtype.name} as text. {fix}")
    if item.shape:
        words = Column.of(tf.strings.split(strings))
    else:
        words = Column(tf.strings.strip(strings), (even_splits(size_of(strings), 1),))
    wide = tf.float64 if item.dtype.is_floating else tf.uint64 if item.dtype == tf.uint64 else tf.int64
    values = tf.strings.to_number(words.values, wide)
    if item.dtype.is_floating:
        ok = ~tf.math.is_inf(values) | tf.strings.regex_full_match(words.values, "[^0-9]*")
        shown = tf.strings.substr(first_bad(words.values, ok), 0, 20)
        values = checked(
            values, ok, f"{quote(key)} holds ", shown, ", which no float can hold. Correct the record."
        )
    values = cast(values, item.dtype, key)
    return regrid(replace(words, values=values), item.shape, key, _FIX) if item.shape else Column(values)


def _picture(strings: tf.Tensor, item: Feature, key: str, limits: Limits, reader: PictureReader) -> Column:
    return _each(reader.checked(strings, limits), reader.whole, item, key, RESIZE_FIX)


def _declared(item: Feature) -> tf.Tensor:
    return tf.constant([-1 if size is None else size for size in item.shape], tf.int64)


def checked_shape(
    subject: tf.Tensor, found: tf.Tensor, item: Feature, key: str, fix: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Once the shape `found` fits the item's: `subject`, and that shape with a known rank."""
    rank, declared = len(item.shape), _declared(item)
    sizes = tf.reshape(tf.concat([found, declared], 0)[:rank], [rank])
    ok = tf.equal(tf.size(found), rank) & tf.reduce_all(tf.equal(sizes, declared) | (declared < 0))
    message = f"{quote(key)} has the shape ", found, f", but Decode states {item.shape}. {fix}"
    return checked(subject, ok, *message), sizes


def _each(
    strings: tf.Tensor, read: Callable[[tf.Tensor], tf.Tensor], item: Feature, key: str, fix: str = _FIX
) -> Column:
    """For encodings that store their shape, and that TensorFlow reads one string at a time."""

    def one(index: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tensor = read(strings[index])
        return checked_shape(tensor, tf.shape(tensor, out_type=tf.int64), item, key, fix)

    values, sizes = end_to_end(one, tf.size(strings), [item.dtype, tf.int64])
    return from_boxes(values, tf.reshape(sizes, [tf.size(strings), len(item.shape)]), item.shape)


# Each takes a vector of strings, and gives a column with a row for each. Some have options of their own.
READERS: dict[str, Callable[..., Column]] = {
    "raw": _raw,
    "tensor": _tensor,
    "npy": _npy,
    "image": _picture,
    "mask": _picture,
    "wav": wav.read,
    "number": _number,
}
