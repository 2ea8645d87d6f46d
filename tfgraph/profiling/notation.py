"""How a profile writes numbers, times, strings and shares."""

import datetime
import math
import re
from dataclasses import dataclass
from fractions import Fraction

from tfgraph.errors import printable
from tfgraph.profiling.distribution import SHOWN_BYTES, Item
from tfgraph.schema import NANOSECONDS

# Up to here a float64 holds every whole number.
EXACT_FLOATS = 2**53
_SECOND, _DAY = NANOSECONDS["s"], NANOSECONDS["D"]
_EPOCH = datetime.date(1970, 1, 1)
# Over a range this wide, the time of day adds nothing to its ends.
_MANY_DAYS = 30 * _DAY
# A unit does not tell an instant from a duration, but instants hardly ever all lie this near to 1970.
_LONGEST_DURATION = 366 * _DAY
_LONG_STRING = re.compile(r"(.*)\.\.\. [0-9a-f]{16}", re.DOTALL)


def share(part: int, whole: int, decimals: int = 0) -> str:
    """It is 0% only for nothing, and 100% only for everything."""
    if part in (0, whole):
        return "100%" if part else "0%"
    percent, step = 100 * part / whole, 10**-decimals
    if percent < step:
        return f"<{step:g}%"
    return f">{100 - step:g}%" if percent > 100 - step else f"{percent:.{decimals}f}%"


def is_binary(value: Item) -> bool:
    """A long string is stored as the text in its start, which falls short if that had other bytes."""
    if not isinstance(value, str):
        return isinstance(value, bytes)
    found = _LONG_STRING.fullmatch(value)
    # The cut may have split one character.
    return bool(found and len(found[1].encode(errors="replace")) < SHOWN_BYTES - 3)


def string(value: Item) -> str:
    """In quotes only where it could not be told from what is around it."""
    if isinstance(value, bytes):
        return repr(value)
    if is_binary(value):
        return "<binary>"
    text = _LONG_STRING.sub(r"\1...", str(value))
    return printable(text if text and text == text.strip() and "," not in text else f'"{text}"')


def _number(value: float, digits: int) -> str:
    if isinstance(value, int):
        return str(value)
    if abs(value) < EXACT_FLOATS and (value == round(value) or abs(value) >= 10**digits - 1):
        return str(round(value))
    return f"{value:.{digits}g}"


def _clock(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    decimals = re.sub(r"(\.000000000|000000|000)$", "", f".{fraction:09}")
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimals}"


def _duration(nanoseconds: int) -> str:
    days, rest = divmod(abs(nanoseconds), _DAY)
    return "-" * (nanoseconds < 0) + (f"{days}d " if days else "") + _clock(rest)


@dataclass(frozen=True)
class Notation:
    """For the numbers of one feature, which lie from `low` to `high`."""

    dtype: str
    unit: str | None
    low: float
    high: float

    def value(self, number: float) -> str:
        """One of the values. A time is given in full."""
        return self._written(number, max(self._digits, 7), 1)

    def mark(self, number: float) -> str:
        """A place in the range, as exactly as the range's width calls for."""
        width = self._nanoseconds(self.high) - self._nanoseconds(self.low)
        if width >= _MANY_DAYS and not self._is_duration:
            return self._written(number, self._digits, _DAY)
        return self._written(number, self._digits, _SECOND if width >= 600 * _SECOND else 1)

    def mean(self, number: float) -> str:
        """Nothing where the sum has overflowed, or has rounded away what tells the values apart."""
        is_rounded = not self.unit and "int" in self.dtype and max(-self.low, self.high) > EXACT_FLOATS
        if is_rounded or not math.isfinite(number):
            return ""
        if self.unit and "int" in self.dtype:
            return self.mark(min(max(round(number), self.low), self.high))
        return self.mark(number) if self.unit else _number(number, self._digits - 1)

    def span(self, low: float, high: float) -> str:
        return self.value(low) if low == high else f"{self.mark(low)} to {self.mark(high)}"

    @property
    def _digits(self) -> int:
        """Six, or more for values that lie close together far from 0."""
        largest, half_width = max(-self.low, self.high), self.high / 2 - self.low / 2
        shared = math.ceil(math.log10(largest / half_width / 2)) if half_width else 0
        return min(max(shared + 3, 6), 15 if "64" in self.dtype else 7)

    @property
    def _is_duration(self) -> bool:
        return self.unit != "D" and self._nanoseconds(max(-self.low, self.high)) <= _LONGEST_DURATION

    def _nanoseconds(self, number: float) -> int:
        exact = Fraction(number) * NANOSECONDS[self.unit or "ns"]
        # The digits of a float beyond its microseconds are those of its rounding.
        return int(round(exact, -3 if isinstance(number, float) and self.unit != "ns" else 0))

    def _written(self, number: float, digits: int, step: int) -> str:
        """A time is cut to a multiple of `step` nanoseconds."""
        if self.dtype == "bool":
            return "true" if number else "false"
        if not self.unit:
            return _number(number, digits)
        nanoseconds = self._nanoseconds(number) // step * step
        if self._is_duration:
            return _duration(nanoseconds)
        days, rest = divmod(nanoseconds, _DAY)
        try:
            date = _EPOCH + datetime.timedelta(days)
        except OverflowError:
            return f"{_number(number, digits)} {self.unit}"
        return f"{date} {_clock(rest)}" if rest else str(date)
