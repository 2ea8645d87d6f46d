"""The edges of `split(at=)`, as numbers that compare exactly with those of the order."""

import math
import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.schema import NANOSECONDS, Feature
from tfgraph.sources.held import dates
from tfgraph.sources.tables import times
from tfgraph.times import TIME_TYPES


def exact_edges(at: object, key: str, feature: Feature) -> list[Fraction]:
    """In nanoseconds, if the feature is a time or a date."""
    at = at[()] if isinstance(at, np.ndarray) else at
    given = list(at) if isinstance(at, Iterable) and not isinstance(at, str | bytes | Mapping) else [at]
    edges = [_exact(each, key, feature) for each in given]
    if not edges or any(first >= second for first, second in pairwise(edges)):
        raise SchemaError(f"split: at must hold one or more edges in ascending order, not {at!r}.")
    return edges


def comparable(edge: Fraction, dtype: np.dtype, unit: str | None) -> Any:
    """A float is rounded as the column was, so that 0.7 equals a stored 0.7."""
    edge /= NANOSECONDS[unit] if unit else 1
    if dtype.kind != "f":
        return math.ceil(edge)
    with np.errstate(over="ignore"):
        return dtype.type(float(edge))


def _exact(edge: object, key: str, feature: Feature) -> Fraction:
    is_text = feature.dtype == tf.string
    if isinstance(edge, numbers.Real) and not isinstance(edge, bool | np.timedelta64):
        if not is_text and math.isfinite(edge):
            number = Fraction(int(edge) if isinstance(edge, numbers.Integral) else float(edge))
            return number * (NANOSECONDS[feature.unit] if feature.unit else 1)
    elif (is_text or feature.unit) and (found := _nanoseconds(edge)) is not None:
        return Fraction(found)
    date = f"a datetime, or text that is a {dates.EXPECTED}"
    wanted = date if is_text else f"a count of that unit, {date}" if feature.unit else "a finite number"
    raise SchemaError(f"split: at has {edge!r}, but {quote(key)} is {feature}. Give each edge as {wanted}.")


def _nanoseconds(edge: object) -> int | None:
    if isinstance(edge, str | bytes):
        (microseconds,), (nanoseconds,), (is_date,) = dates.instants(pa.array([edge], pa.large_binary()))
        return int(microseconds) * 1000 + int(nanoseconds) if is_date else None
    if isinstance(edge, TIME_TYPES):
        with suppress(pa.ArrowException, TypeError, ValueError):
            array = times.of_objects([edge])
            if not array.null_count and (unit := times.unit_of(array.type, pa.field("", array.type))):
                return int(array.view(f"int{array.type.bit_width}")[0].as_py()) * NANOSECONDS[unit]
    return None
