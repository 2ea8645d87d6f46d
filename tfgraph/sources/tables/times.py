"""Times in Arrow: their units, and how to get them there whole."""

import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from tfgraph.schema import NANOSECONDS

# A feature does not say whether it is an instant or a duration, so it is written as numbers with this note.
_UNIT_NOTE = b"tfgraph.unit"


def field_for(key: str, kind: pa.DataType, unit: str | None) -> pa.Field:
    return pa.field(key, kind, metadata={_UNIT_NOTE: unit} if unit else None)


def unit_of(kind: pa.DataType, column: pa.Field) -> str | None:
    """Of the values of type `kind` at the bottom of a column."""
    if pa.types.is_temporal(kind):
        return getattr(kind, "unit", None) or {pa.date32(): "D", pa.date64(): "ms"}.get(kind)
    noted = (column.metadata or {}).get(_UNIT_NOTE, b"").decode(errors="replace")
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    return noted if is_number and noted in NANOSECONDS else None


def of_array(times: np.ndarray) -> pa.Array:
    """Arrow lacks NumPy's coarser units, and would pass over the 10 of `datetime64[10s]`."""
    kind, unit = times.dtype.kind, np.datetime_data(times.dtype)[0]
    if unit in ("Y", "M", "W", "D", "h", "m", "generic"):
        unit = "D" if kind == "M" and unit in "YMWD" else "s"
    # A duration of months has no length, so that cast fails.
    return pa.array(times.astype(f"{kind}8[{unit}]", casting="same_kind", copy=False))


def of_objects(given: Any) -> pa.Array:
    """Left to itself, pyarrow drops nanoseconds, and the time of day of whatever follows a date."""
    # NaT differs from itself.
    times = [None if each is None or each != each else each for each in given]
    held = [each for each in times if each is not None]
    if held and all(isinstance(each, np.generic) for each in held):
        nothing = type(held[0])("NaT", np.datetime_data(held[0].dtype))
        return of_array(np.array([nothing if each is None else each for each in times]))
    if any(isinstance(each, datetime.datetime) for each in held):
        times = [
            datetime.datetime.combine(each, datetime.time()) if type(each) is datetime.date else each
            for each in times
        ]
    if any(getattr(each, "nanosecond", 0) for each in held):
        return pa.array(times, pa.timestamp("ns"))
    if any(getattr(each, "nanoseconds", 0) for each in held):
        return pa.array(times, pa.duration("ns"))
    return pa.array(times)
