"""The exceptions that tfgraph raises, and the wording that their messages share."""

import difflib
import numbers
from collections.abc import Iterable


class Error(Exception):
    """The root of every error that tfgraph raises from Python."""


class SchemaError(Error, ValueError):
    """A mistake found while building or compiling: a wrong key, type, shape, order of steps or argument."""


class DataError(Error, ValueError):
    """A fault found while reading or writing files."""


class StorageError(Error):
    """A store such as S3 cannot be reached, or refuses the keys. No data is at fault, so it is never skipped."""


def printable(text: str) -> str:
    """Escapes what a terminal would act on, since keys and names come from files."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quote(name: object) -> str:
    """Marks a name in a message. Backticks, because graph asserts put backslashes before quotes."""
    return f"`{printable(str(name))}`"


def quote_all(names: Iterable[object], most: int = 12) -> str:
    listed = list(names)
    shown = ", ".join(map(quote, listed[:most])) or "none"
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most} more"


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=0.4)
    guess = f"Did you mean {quote(nearest[0])}? " if nearest else ""
    return f"{guess}Choose from: {quote_all(choices)}."


def whole_number(name: str, value: object, least: int | None = 0) -> int:
    """Checks an integer argument."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        fix = " Take its value with int()." if hasattr(value, "numpy") else ""
        raise SchemaError(f"{name} must be a whole number, not {value!r}.{fix}")
    if least is not None and int(value) < least:
        raise SchemaError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def one_of(name: str, value: object, choices: Iterable[str]) -> None:
    """Checks an argument that names an option."""
    allowed = list(choices)
    if value not in allowed:
        raise SchemaError(f"{name} must be one of {quote_all(allowed)}, not {value!r}.")
