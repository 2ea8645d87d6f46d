"""Calendar."""

import zoneinfo
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.columns.column import size_of
from tfgraph.compiler.analyzers import ColumnNames, Facts
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import Forecast, Step, register
from tfgraph.errors import SchemaError, one_of, quote
from tfgraph.schema import Feature
from tfgraph.steps._fitted import where_real
from tfgraph.steps._keys import known_names, unpadded_names
from tfgraph.steps.numeric._clock import Clock
from tfgraph.steps.numeric._zones import TimeZone, time_zone
from tfgraph.times import ratio


class _Cycle(NamedTuple):
    first: int
    lengths: range  # Those that it may have.


_CYCLES = {
    "month": _Cycle(1, range(12, 13)),
    "day": _Cycle(1, range(28, 32)),
    "weekday": _Cycle(0, range(7, 8)),
    "day_of_year": _Cycle(1, range(365, 367)),
    "hour": _Cycle(0, range(24, 25)),
    "minute": _Cycle(0, range(60, 61)),
}


@register
@dataclass(frozen=True, repr=False)
class Calendar(Step):
    """Adds parts of a time as int64 features named `<key>_<part>`. The time itself stays.

    Args:
        key: A feature with a unit, such as a table's timestamp or the result of `Decode(key, "datetime")`.
        parts: Some of `"year"`, `"month"`, `"day"`, `"weekday"` (Monday is 0), `"day_of_year"`, `"hour"` and
            `"minute"`.
        zone: The clocks to go by, such as `"America/New_York"`. Its rules are stored with the step.
        cyclic: Makes each part a float32 sine and cosine, of the shape `(2,)`, so that 23:00 lies beside 0:00.

    >>> steps = tg.Decode("t", "datetime"), tg.Calendar("t", ["weekday", "hour"], zone="America/New_York")
    >>> x = tg.Pipeline(*steps).compile({"t": tg.Feature("string")})({"t": ["2024-03-10T07:30Z"]})
    >>> x["t_hour"].shape, x["t_weekday"].numpy().tolist(), x["t_hour"].numpy().tolist()
    (TensorShape([1]), [6], [3])
    """

    key: str
    parts: Sequence[str]
    _: KW_ONLY
    zone: str | zoneinfo.ZoneInfo | TimeZone = "UTC"
    cyclic: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.key, str):
            raise SchemaError(f"Calendar takes the name of one feature, not {self.key!r}. Use one for each.")
        is_list = isinstance(self.parts, Iterable) and not isinstance(self.parts, str)
        parts = list(self.parts) if is_list else [self.parts]
        for part in parts or [None]:
            one_of("Calendar: a part", part, ["year", *_CYCLES])
        self._set("parts", tuple(dict.fromkeys(parts)))
        if not isinstance(self.cyclic, bool):
            raise SchemaError(f"Calendar: cyclic takes True or False, not {self.cyclic!r}.")
        if self.cyclic and "year" in self.parts:
            raise SchemaError(
                f'Calendar: years form no cycle. Take the year in a step of its own: Calendar("{self.key}", ["year"]).'
            )
        if not isinstance(self.zone, TimeZone):
            self._set("zone", time_zone(str(self.zone)))

    def value_keys(self, scope: Scope) -> list[str]:
        return known_names(scope, self.key)

    def forecast(self, forecast: Forecast) -> None:
        for part in self.parts:
            forecast.adds(f"{self.key}_{part}")

    def plan(self, scope: Scope) -> None:
        unpadded_names(scope, self.key, "Calendar")
        time = scope[self.key]
        _check_time(self.key, time.feature)
        dtype, pair = (tf.float32, (2,)) if self.cyclic else (tf.int64, ())
        feature = Feature(dtype, time.feature.shape + pair, time.feature.optional)
        names = [f"{self.key}_{part}" for part in self.parts]
        for name, part in zip(names, self.parts, strict=True):
            if name in scope.ports():
                raise SchemaError(f"There is a feature {quote(name)} already. Rename it before this step.")
            scope[name] = scope.new(name, feature, late=time.late, absent_with=time.gaps)
            scope.facts[name] = self._facts(name, part)
        assert isinstance(self.zone, TimeZone)
        # A date is the same day everywhere.
        zone = time_zone("UTC") if time.feature.unit == "D" else self.zone
        op = CalendarOp(tuple(self.parts), zone, self.cyclic, can_fail=time.feature.dtype.is_floating)
        scope.emit(op, [time], [scope[name] for name in names])

    def _facts(self, name: str, part: str) -> Facts:
        if self.cyclic:
            return Facts(columns=ColumnNames(2, lambda: [f"{name}_sin", f"{name}_cos"]))
        return Facts(cycle.first + cycle.lengths[-1] if (cycle := _CYCLES.get(part)) else None)


def _check_time(key: str, feature: Feature) -> None:
    if feature.dtype == tf.string:
        raise SchemaError(
            f'{quote(key)} holds strings, but Calendar needs a time. Put Decode("{key}", "datetime") before it, with '
            "format= unless the text is ISO 8601."
        )
    if not feature.unit:
        raise SchemaError(
            f'{quote(key)} is {feature}, with no unit of time. Declare one in schema=, as in Feature("int64", '
            'unit="s"), and put Calendar before any step that scales or casts it.'
        )


@dataclass(frozen=True)
class CalendarOp(Op):
    parts: tuple[str, ...]
    zone: TimeZone
    cyclic: bool
    can_fail: bool = False

    traits = ROW_WISE

    def lower(self, inputs: Columns, context: Context) -> Results:
        column, time = inputs[0].solid(), context.inputs[0]
        assert time.feature.unit
        counts = tf.reshape(column.values, [-1]) if column.item_shape else column.values
        clock, made = Clock(self.zone.local(_seconds(counts, time.feature.unit, time.key))), {}
        for position in context.outputs:
            part = self.parts[position]
            values = _on_circle(clock, part) if self.cyclic else getattr(clock, part)
            if column.item_shape:
                values = tf.reshape(values, [size_of(column.values), *column.item_shape, *values.shape[1:]])
            made[position] = where_real({0: replace(column, values=values)}, lambda each: each)
        return made


def _seconds(counts: tf.Tensor, unit: str, key: str) -> tf.Tensor:
    times, over = ratio(unit, "s")
    if not counts.dtype.is_floating:
        counts = tf.cast(counts, tf.int64)
        return counts // over if over > 1 else counts * times
    seconds = tf.floor(tf.cast(counts, tf.float64) * times / over)
    message = f"{quote(key)} holds NaN or a number too large for a time. Put a Fill or a Filter before the Calendar."
    return tf.cast(checked(seconds, tf.abs(seconds) < 2.0**62, message), tf.int64)


def _on_circle(clock: Clock, part: str) -> tf.Tensor:
    """From a table, which is quicker than a sine for each row, and the same on every machine."""
    first, lengths = _CYCLES[part]
    places = np.arange(first + lengths[-1]) - first
    angles = 2 * np.pi * places / np.array(lengths)[:, None]
    # Rounding makes the sine of a half turn 0.
    table = np.stack([np.sin(angles), np.cos(angles)], -1).round(12).astype(np.float32).reshape(-1, 2)
    rows = getattr(clock, part)
    if len(lengths) > 1:
        rows += ((clock.month_length if part == "day" else clock.year_length) - lengths[0]) * len(places)
    return tf.gather(table, rows)
