"""The parts of times, by the Gregorian calendar."""

from functools import cached_property

import numpy as np
import tensorflow as tf

DAY = 86_400
# After 400 years the calendar repeats, with its weekdays.
CYCLE_DAYS = 146_097

# Years are counted from 1 March here, which puts each leap day at the end of one.
_DAYS_BEFORE_1970 = 719_468
_DATES = np.arange("2003-03-01", "2004-03-01", dtype="datetime64[D]")
_MONTHS = _DATES.astype("datetime64[M]")
_MONTH = _MONTHS.astype(np.int64) % 12 + 1
_DAY = (_DATES - _MONTHS).astype(np.int64) + 1
# These two are for a year without a leap day.
_DAY_OF_YEAR = (_DATES - _DATES.astype("datetime64[Y]")).astype(np.int64) + 1
_MONTH_LENGTH = np.bincount(_MONTH)[_MONTH] - (_MONTH == 2)
_LEAP_DAYS = np.array([year % 4 == 0 and (year % 100 != 0 or year == 0) for year in range(400)], np.int64)


class Clock:
    """From a vector of seconds since 1970. Each part is int64, and is computed only if it is asked for."""

    def __init__(self, seconds: tf.Tensor) -> None:
        self._seconds = seconds

    @cached_property
    def _days(self) -> tf.Tensor:
        return self._seconds // DAY

    @cached_property
    def _since_march(self) -> tuple[tf.Tensor, tf.Tensor]:
        """The year of the last 1 March, and the days since. A century has a quarter of a cycle's days, on average."""
        quarters = 4 * self._days + (4 * _DAYS_BEFORE_1970 + 3)
        in_century = quarters % CYCLE_DAYS // 4 * 4 + 3
        return quarters // CYCLE_DAYS * 100 + in_century // 1461, in_century % 1461 // 4

    def _by_date(self, table: np.ndarray) -> tf.Tensor:
        return tf.gather(table.astype(np.int64), self._since_march[1])

    @cached_property
    def _leap_days(self) -> tf.Tensor:
        return tf.gather(_LEAP_DAYS, self.year % 400)

    @cached_property
    def year(self) -> tf.Tensor:
        return self._since_march[0] + self._by_date(_MONTH < 3)

    @property
    def month(self) -> tf.Tensor:
        return self._by_date(_MONTH)

    @property
    def day(self) -> tf.Tensor:
        return self._by_date(_DAY)

    @property
    def weekday(self) -> tf.Tensor:
        # 1970 began on a Thursday.
        return (self._days + 3) % 7

    @property
    def day_of_year(self) -> tf.Tensor:
        return self._by_date(_DAY_OF_YEAR) + self._by_date(_MONTH > 2) * self._leap_days

    @property
    def hour(self) -> tf.Tensor:
        return self._seconds // 3600 % 24

    @property
    def minute(self) -> tf.Tensor:
        return self._seconds // 60 % 60

    @property
    def month_length(self) -> tf.Tensor:
        return self._by_date(_MONTH_LENGTH) + self._by_date(_MONTH == 2) * self._leap_days

    @property
    def year_length(self) -> tf.Tensor:
        return 365 + self._leap_days
