"""An optional key may be left out, so nothing else would show that it is only misspelt."""

import difflib
import re
from collections.abc import Iterable


def misspelt_as(key: str, others: Iterable[str]) -> str | None:
    """The one of `others` that is all but `key`. Names with different numbers, as `f1` and `f2`, are not alike."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    numbers = re.findall(r"\d+", key)
    by_letters = {letters(each): each for each in sorted(others) if re.findall(r"\d+", each) == numbers}
    swapped = [each for each in by_letters if sorted(each) == sorted(letters(key))]
    near = difflib.get_close_matches(letters(key), by_letters, n=1, cutoff=0.8) or swapped
    return by_letters[near[0]] if near else None
