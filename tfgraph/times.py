"""Times are counts of a unit. They go from one unit to another exactly, or not at all."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked, first_bad
from tfgraph.columns.column import Column
from tfgraph.errors import quote
from tfgraph.schema import NANOSECONDS, Feature

_Counts = TypeVar("_Counts", np.ndarray, tf.Tensor)

TIME_TYPES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
# Nanoseconds in an int64 reach this many microseconds from 1970.
NANOSECONDS_REACH = 2**63 // 1000 - 1


def finest(units: Iterable[str | None]) -> str | None:
    return min(filter(None, units), key=NANOSECONDS.__getitem__, default=None)


def units_of(features: Mapping[str, Feature]) -> dict[str, str]:
    return {key: each.unit for key, each in features.items() if each.unit}


def with_units(features: Mapping[str, Feature], units: Mapping[str, str]) -> dict[str, Feature]:
    """Each number that names no unit takes the one that `units` has for it."""
    return {
        key: replace(each, unit=units[key])
        if key in units and not each.unit and each.dtype not in (tf.string, tf.bool)
        else each
        for key, each in features.items()
    }


def ratio(stored: str, wanted: str) -> tuple[int, int]:
    """By what to multiply and divide a count. One of the two is 1."""
    own, other = NANOSECONDS[stored], NANOSECONDS[wanted]
    return max(own // other, 1), max(other // own, 1)


def inexact(stored: str, feature: Feature) -> str:
    """What follows the count in the message for a time that `feature` cannot hold."""
    return (
        f' in the unit "{stored}", which {feature.dtype.name} cannot hold exactly in the unit "{feature.unit}". '
        f'Round or correct the times, or declare it int64 with unit="{stored}" in schema= and fit on that.'
    )


def recounted(counts: _Counts, stored: str, feature: Feature, most: int) -> tuple[_Counts, _Counts]:
    """Whole counts in the feature's unit, and which of them are exact and within `most`. For arrays or tensors."""
    assert feature.unit
    times, over = ratio(stored, feature.unit)
    most //= times
    return counts // over * times, (counts % over == 0) & (counts <= most) & (counts >= -most - (times == 1))


def converted(column: Column, stored: str, feature: Feature, key: str) -> Column:
    assert feature.unit
    (times, over), given = ratio(stored, feature.unit), column.values
    if feature.dtype.is_floating:
        return replace(column, values=tf.cast(tf.cast(given, tf.float64) * times / over, feature.dtype))
    counts, exact = recounted(given, stored, feature, feature.dtype.max)
    shown = first_bad(tf.reshape(given, [-1]), tf.reshape(exact, [-1]))
    return replace(
        column, values=checked(counts, exact, f"{quote(key)} holds ", shown, inexact(stored, feature))
    )


def holds_times(values: object) -> bool:
    """Whether an array, a column or nested lists do, going by their first value."""
    return isinstance(_first(values), TIME_TYPES)


def _first(values: object) -> object:
    if isinstance(values, np.generic) or tf.is_tensor(values):
        return values
    if hasattr(values, "__array__"):
        values = np.asarray(values).flat
    elif not isinstance(values, list | tuple):
        return values
    return next((found for each in values if each is not None and (found := _first(each)) is not None), None)
