"""Reads text that is a date with the year first and leading zeros, without a Python object for each."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfgraph.sources.tables.leaves import flags

# It matches a text whose digits are all made 0. Six or ten digits in a row are more often something else.
_LAYOUT = re.compile(
    rb"""(?!0{6}$|0{10}$) (?P<year>0000) (?: (?P<gap>[-/._]?) (?P<month>00) (?: (?P=gap) (?P<day>00)
    (?: [T _]? (?P<hour>00) (?: :? (?P<minute>00) (?: :? (?P<second>00) (?: [.,] (?P<part>0{1,9}) )? )? )?
    (?: [ ]? (?: Z | UTC | (?P<sign>[+-]) (?P<zone_hour>00) (?: :? (?P<zone_minute>00) )? ) )? )? )? )?""",
    re.VERBOSE,
)
_ZERO = np.uint8(ord("0"))

EXPECTED = "date with the year first and leading zeros, such as 2001-01-31 or 2001/01/31 08:05"


class Instants(NamedTuple):
    """Since 1970, in UTC. No one unit has both the reach and the precision for every date."""

    microseconds: np.ndarray
    nanoseconds: np.ndarray  # Those beyond the microseconds.
    is_date: np.ndarray


@cache
def _first_days() -> np.ndarray:
    """Of each month since the year 0, as far as four digits for the year and two for the month reach."""
    return (np.arange(12 * 10_009) - 12 * 1970).astype("M8[M]").astype("M8[D]").astype(np.int32)


def instants(texts: pa.Array) -> Instants:
    """Of large binary strings, or a dictionary of them. A null is no date."""
    if pa.types.is_dictionary(texts.type) or texts.null_count:
        texts = texts if pa.types.is_dictionary(texts.type) else texts.dictionary_encode()
        entries = instants(pa.concat_arrays([texts.dictionary, pa.array([b""], pa.large_binary())]))
        indices = flags(texts.indices.fill_null(len(texts.dictionary)))
        return Instants(*(each[indices] for each in entries))
    found = Instants(*(np.zeros(len(texts), kind) for kind in (np.int64, np.int16, bool)))
    _, offsets, data = texts.buffers()
    if not (len(texts) and data):
        return found
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    characters, bounds = np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]
    digits = characters - _ZERO
    digits *= digits < 10
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(characters - digits)]
    layouts = pa.Array.from_buffers(pa.large_binary(), len(texts), buffers).dictionary_encode()
    for number, text in enumerate(layouts.dictionary.to_pylist()):
        if layout := _LAYOUT.fullmatch(text):
            if len(layouts.dictionary) == 1:
                return _parsed(layout, digits.reshape(len(texts), -1))
            rows = np.flatnonzero(flags(layouts.indices) == number)
            own = _parsed(layout, np.lib.stride_tricks.sliding_window_view(digits, len(text))[bounds[rows]])
            for whole, part in zip(found, own, strict=True):
                whole[rows] = part
    return found


def _parsed(layout: re.Match[bytes], digits: np.ndarray) -> Instants:
    """`digits` has a row for each text."""

    def field(name: str, default: int = 0) -> np.ndarray:
        number = np.array(0 if layout[name] else default, np.int32)
        for place in range(*layout.span(name)):
            number = number * 10 + digits[:, place].astype(np.int32)
        return number

    month, day = field("month", 1), field("day", 1)
    hour, minute, second, zone_hour, zone_minute = map(
        field, ["hour", "minute", "second", "zone_hour", "zone_minute"]
    )
    months = field("year") * 12 + month - 1
    days = _first_days().take(months) + day - 1
    is_date = (month >= 1) & (month <= 12) & (day >= 1) & (days < _first_days().take(months + 1))
    is_date &= (np.maximum(hour, zone_hour) < 24) & (np.maximum(np.maximum(second, zone_minute), minute) < 60)
    zone = (zone_hour * 60 + zone_minute) * (-1 if layout["sign"] == b"-" else 1)
    seconds = days.astype(np.int64) * 86_400 + ((hour * 60 + minute - zone) * 60 + second)
    microseconds, nanoseconds = np.divmod(field("part") * 10 ** (9 - len(layout["part"] or b"")), 1000)
    return Instants(
        seconds * 10**6 + microseconds, np.broadcast_to(nanoseconds, len(digits)).astype(np.int16), is_date
    )
