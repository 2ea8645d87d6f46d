"""Writes Examples byte by byte, in the ordinary encoding and in valid ones that TensorFlow never writes.

A record is given as a list of (key, dtype, values). Floats are given as their bits.
"""

import struct

_KINDS = {"string": 1, "float32": 2, "int64": 3}
# Field 9, as a varint.
_UNKNOWN = b"\x48\x01"


def varint(number, size=1):
    """In at least `size` bytes."""
    number %= 2**64
    size = max(size, -(-number.bit_length() // 7))
    return bytes(number >> 7 * n & 127 | 128 * (n < size - 1) for n in range(size))


def field(number, data, size=1):
    return bytes([number << 3 | 2]) + varint(len(data), size) + data


def listed(dtype, values, packed=True, size=1):
    """A Feature."""
    if dtype == "string":
        return field(1, b"".join(field(1, each, size) for each in values), size)
    items = [varint(each, size) if dtype == "int64" else struct.pack("<I", each) for each in values]
    if packed and items:
        return field(_KINDS[dtype], field(1, b"".join(items), size), size)
    return field(_KINDS[dtype], b"".join((b"\x08" if dtype == "int64" else b"\x0d") + each for each in items))


def entry(key, feature):
    return field(1, field(1, key.encode()) + field(2, feature))


def message(lists, encode=listed, pair=entry, more=b""):
    return field(1, b"".join(pair(key, encode(dtype, values)) for key, dtype, values in lists) + more)


def _other_values(lists):
    return [(key, dtype, [b"?" if dtype == "string" else 1] * len(values)) for key, dtype, values in lists]


def _of_another_type(dtype, values):
    return listed(dtype if values else "int64" if dtype == "string" else "string", values)


def _in_two_runs(dtype, values):
    if dtype == "string" or len(values) < 2:
        return listed(dtype, values)
    items = [varint(each) if dtype == "int64" else struct.pack("<I", each) for each in values]
    return field(_KINDS[dtype], field(1, items[0]) + field(1, b"".join(items[1:])))


ODD = {
    "unpacked": lambda lists: message(lists, lambda *given: listed(*given, packed=False)),
    "repeated keys": lambda lists: message(_other_values(lists) + lists),
    "concatenated": lambda lists: message(_other_values(lists[:2])) + message(lists[:3]) + message(lists[3:]),
    "an unknown field last": lambda lists: message(lists) + _UNKNOWN,
    "an unknown field first": lambda lists: _UNKNOWN + message(lists),
    "swapped fields": lambda lists: message(
        lists, pair=lambda key, feature: field(1, field(2, feature) + field(1, key.encode()))
    ),
    "long varints": lambda lists: message(lists, lambda *given: listed(*given, size=4)),
    "empty lists of another type": lambda lists: message(lists, _of_another_type),
    "empty features": lambda lists: message(
        lists, lambda dtype, values: listed(dtype, values) if values else b""
    ),
    "two packed runs": lambda lists: message(lists, _in_two_runs),
}
