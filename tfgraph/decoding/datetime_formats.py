"""How dates and times are written: ISO 8601 or a format of `strptime`, as a regular expression with named fields."""

import re
import string
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tfgraph.errors import SchemaError, quote

DATE_FIX = 'For a date or a time, declare it a string in schema=, and read that with Decode(key, "datetime").'


class Field(NamedTuple):
    width: int  # In digits.
    least: int
    most: int
    pattern: str  # Where fields touch, the order of its choices says how the digits are shared out.


_TO_12, _TO_59, _WEEK = "1[0-2]|0[1-9]|[1-9]", r"[0-5]\d|\d", r"5[0-3]|[0-4]\d|\d"
# By the letters of `strptime`.
FIELDS = {
    "Y": Field(4, 1, 9999, r"\d{4}"),
    "G": Field(4, 1, 9999, r"\d{4}"),
    "y": Field(2, 0, 99, r"\d\d"),
    "m": Field(2, 1, 12, _TO_12),
    "d": Field(2, 1, 31, r"3[01]|[12]\d|0[1-9]|[1-9]"),
    "j": Field(3, 1, 366, r"36[0-6]|3[0-5]\d|[12]\d\d|0[1-9]\d|00[1-9]|[1-9]\d|0[1-9]|[1-9]"),
    "U": Field(2, 0, 53, _WEEK),
    "W": Field(2, 0, 53, _WEEK),
    "V": Field(2, 1, 53, r"5[0-3]|0[1-9]|[1-4]\d|\d"),
    "w": Field(1, 0, 6, r"\d"),
    "u": Field(1, 1, 7, r"\d"),
    "H": Field(2, 0, 23, r"2[0-3]|[01]\d|\d"),
    "I": Field(2, 1, 12, _TO_12),
    "M": Field(2, 0, 59, _TO_59),
    "S": Field(2, 0, 59, r"6[01]|" + _TO_59),
    "f": Field(6, 0, 999_999, r"\d{1,9}"),
    # The hours, minutes and seconds of an offset.
    "zH": Field(2, 0, 23, r"\d\d"),
    "zM": Field(2, 0, 59, r"\d\d"),
    "zS": Field(2, 0, 59, r"\d\d"),
}
# The groups of a pattern that hold one character or none. Each other group holds digits, and each digit is in one.
FLAGS = ("minus", "pm")

_OFFSET = r"(?:Z|(?:\+|(?P<minus>-))(?P<zH>\d\d)(?::?(?P<zM>\d\d)(?::?(?P<zS>\d\d))?)?)"
_FRACTION = r"(?:[.,](?P<f>\d{1,9}))?"
# A field may lack its leading zero only between separators.
_ISO = (
    r"(?P<Y>\d{4})(?:-(?P<m>\d\d?)-(?P<d>\d\d?)|(?P<m>\d\d)(?P<d>\d\d))"
    r"(?:[T ](?:(?P<H>\d\d?):(?P<M>\d\d?)(?::(?P<S>\d\d?)" + _FRACTION + ")?"
    r"|(?P<H>\d\d)(?:(?P<M>\d\d)(?:(?P<S>\d\d)" + _FRACTION + ")?)?)(?: ?" + _OFFSET + ")?)?"
)
_SHORT_FOR = {"F": "%Y-%m-%d", "D": "%m/%d/%y", "T": "%H:%M:%S", "R": "%H:%M", ":z": "%z"}
_OTHERS = {"z": _OFFSET, "p": "(?:A|(?P<pm>P))M"}
# Each says one thing, so a format has at most one of its letters.
_RIVALS = ("YyG", "mjUWV", "djUWV", "wu", "HI")
_NAMED = re.compile(r"\(\?P<(\w+)>")
# What white space may add to the longest text of a format.
_SPARE_BYTES = 64


def looks_like_date(text: str) -> bool:
    return bool(re.match(r"\s*(\d{4}([-/.])\d\d?\2\d|\d\d?([-/.])\d\d?\3\d\d|\d\d?:\d\d)", text))


@dataclass(frozen=True)
class DatetimeFormat:
    given: str | None
    pattern: str
    # If each field has a full width: for each byte of such a text, the name of its field or the byte itself.
    padded: tuple[str | int, ...] = ()
    # Whether the places of the fields depend only on where the digits are, and not on their values.
    is_delimited: bool = True

    @classmethod
    def of(cls, given: str | None) -> "DatetimeFormat":
        if given is None:
            return cls(None, _ISO)
        tokens = _tokens(given)
        letters = [each[1] for each in tokens if each[1:]]
        _check(given, letters)
        touch = any(first[1:] in FIELDS and second[1:] in FIELDS for first, second in pairwise(tokens))
        is_delimited = not touch and not any(each in string.digits for each in tokens)
        padded: list[str | int] = []
        for each in tokens if FIELDS.keys() >= set(letters) else ():
            padded += [each[1]] * FIELDS[each[1]].width if each[1:] else each.encode()
        pattern = "".join(_pattern(each, place, is_delimited) for place, each in enumerate(tokens))
        return cls(given, re.sub(r"(\\s\+)+", r"\\s+", pattern), tuple(padded), is_delimited)

    @property
    def names(self) -> list[str]:
        """Those of the pattern's groups, in their order."""
        return list(dict.fromkeys(_NAMED.findall(self.pattern)))

    @property
    def fields(self) -> list[str]:
        return [name for name in self.names if name in FIELDS]

    @property
    def most_bytes(self) -> int:
        return 2 * len((self.given or "").encode()) + _SPARE_BYTES

    def regex(self, name: str = "") -> tuple[str, str]:
        """For a whole text. With the rewrite that gives the group `name`, of which each alternative may have one."""
        pattern = _NAMED.sub(lambda found: "(" if found[1] == name else "(?:", self.pattern)
        groups = range(1, _NAMED.findall(self.pattern).count(name) + 1)
        return rf"(?i)^\s*{pattern}\s*$", "".join(rf"\{each}" for each in groups)


def _tokens(given: object) -> list[str]:
    """Each is a directive such as `%Y`, or one character."""
    if not isinstance(given, str):
        raise SchemaError(f'Decode: format takes text such as "%d/%m/%Y", not {given!r}.')
    found = []
    for each in re.findall("%:z|%.?|.", given.strip(), re.DOTALL):
        if each == "%%" or not each.startswith("%"):
            found.append(each[0])
        elif each[1:] in _SHORT_FOR:
            found += _tokens(_SHORT_FOR[each[1:]])
        elif each[1:] in FIELDS or each[1:] in _OTHERS:
            found.append(each)
        else:
            known = " ".join(f"%{name}" for name in (*FIELDS, *_OTHERS) if len(name) == 1)
            raise SchemaError(
                f"Decode: format has {quote(each)}, but takes only the numeric fields {known}, and %% for a percent "
                "sign. Turn the names of months into numbers first, with tf.strings.regex_replace in a Map."
            )
    return found


def _check(given: str, letters: list[str]) -> None:
    has = set(letters)
    if not has & FIELDS.keys():
        problem = 'has no field. Write one such as "%d/%m/%Y", or leave it out for ISO 8601'
    elif len(has) < len(letters) or any(len(has.intersection(each)) > 1 for each in _RIVALS):
        problem = "says one thing twice. A month is %m, and a minute %M"
    elif "M" in has and has & set("Yyd") and not has & set("HI"):
        problem = "has a minute but no hour. A month is %m, and a minute %M"
    elif "m" in has and has & set("HI") and not has & set("Yyd"):
        problem = "has a month but no day. A month is %m, and a minute %M"
    elif "p" in has and "I" not in has:
        problem = "has %p, which counts only beside %I. Write the hour as that"
    elif ("G" in has) != ("V" in has) or (has & set("UWV") and not has & set("wu")):
        problem = "names no day. A week needs a weekday, as in %G-W%V-%u or %Y %W %w"
    else:
        return
    raise SchemaError(f"Decode: the format {given!r} {problem}.")


def _pattern(token: str, place: int, is_delimited: bool) -> str:
    if token in string.digits:
        return f"(?P<literal{place}>{token})"
    if not (letter := token[1:]):
        return r"\s+" if token in " \t\n\r" else rf"\x{{{ord(token):x}}}"
    if letter in _OTHERS:
        return _OTHERS[letter]
    field = FIELDS[letter]
    digits = rf"\d{{1,{field.width}}}" if is_delimited and "|" in field.pattern else field.pattern
    # A day may have a space in the place of its zero.
    return f"{' ?' * (letter == 'd')}(?P<{letter}>{digits})"
