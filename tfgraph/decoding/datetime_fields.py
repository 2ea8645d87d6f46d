"""From the fields of a date, such as its month, to microseconds since 1970. Only a real date has any."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfgraph.decoding.datetime_formats import FIELDS

NO_TIME = np.iinfo(np.int64).min

# The calendar repeats after 400 years. For each month of those from the year 0: its first day, counted from 1970.
_MONTHS, _CYCLE_DAYS = 4800, 146_097
_STARTS = (
    (np.arange(_MONTHS + 13) - 1970 * 12).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
)
_SECOND = 10**6
_CLOCK = {"H": 3600 * _SECOND, "M": 60 * _SECOND, "S": _SECOND, "f": 1}
_OFFSET = {"zH": 3600 * _SECOND, "zM": 60 * _SECOND, "zS": _SECOND}


def microseconds(
    numbers: tf.Tensor, names: Sequence[str], ok: tf.Tensor, flags: Mapping[str, tf.Tensor] | None = None
) -> tf.Tensor:
    """`numbers` is float64, with a column for each of `names`. A row that is not `ok`, or no time, gives NO_TIME."""
    least, most = (
        np.array([getattr(FIELDS[name], end) for name in names], float) for end in ("least", "most")
    )
    ok &= tf.reduce_all((numbers >= least) & (numbers <= most), 1)
    # One product makes all the sums, which keeps a single request quick.
    sums = {"months": {"Y": 12, "G": 12, "m": 1}, "day": {"d": 1, "j": 1}, "clock": _CLOCK, "offset": _OFFSET}
    sums |= {name: {name: 1} for name in "yIUWVwu"}
    sums = {key: own for key, own in sums.items() if own.keys() & set(names) or key in ("months", "clock")}
    weights = np.array([[own.get(name, 0) for own in sums.values()] for name in names], float)
    totals = tf.cast(tf.matmul(weights, numbers, transpose_a=True, transpose_b=True), tf.int64)
    found = dict(zip(sums, tf.unstack(totals), strict=True))
    days, is_real = _days(found, names)
    clock, flags = found["clock"], flags or {}
    if "I" in found:
        clock += (found["I"] % 12 + 12 * flags.get("pm", 0)) * _CLOCK["H"]
    if "offset" in found:
        clock += found["offset"] * (2 * flags["minus"] - 1)
    return tf.where(ok & is_real, days * (86_400 * _SECOND) + clock, tf.constant(NO_TIME, tf.int64))


def _days(found: Mapping[str, tf.Tensor], names: Sequence[str]) -> tuple[tf.Tensor, tf.Tensor]:
    """Since 1970, and whether there is such a day. What a format lacks is that of 1 January 1900, as in `strptime`."""
    months = found["months"] + ((0 if {"Y", "G", "y"} & set(names) else 1900 * 12) - ("m" in names))
    if "y" in found:
        months += 12 * (1969 + (found["y"] - 69) % 100)
    week = next((name for name in "UWV" if name in found), None)
    span = 12 if week or "j" in names else 1
    in_cycle = months % _MONTHS
    start = months // _MONTHS * _CYCLE_DAYS + tf.gather(_STARTS, in_cycle)
    length = tf.gather((_STARTS[span:] - _STARTS[:-span]).astype(np.int16), in_cycle)
    if week is None:
        since = found["day"] - 1 if "day" in found else tf.zeros_like(start)
        return start + since, since < tf.cast(length, tf.int64)
    # Counted from the first day of a week, which is Sunday for %U. 1970 began on a Thursday.
    shift = week == "U"
    first, weekday = (start + 3 + shift) % 7, (found["w" if "w" in found else "u"] - 1 + shift) % 7
    # An ISO week belongs to the year of its Thursday, and the first of the others begins within its year.
    anchor = 3 * (week == "V")
    since = (anchor - first) % 7 - anchor + 7 * (found[week] - 1) + weekday
    deciding = since - weekday + anchor if anchor else since
    return start + since, (deciding >= 0) & (deciding < tf.cast(length, tf.int64))
