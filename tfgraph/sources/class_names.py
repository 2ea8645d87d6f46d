"""Hugging Face stores a class as an id, and notes the names of the classes beside the table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from tfgraph.errors import DataError, quote, quote_all

# By key: the name of each id.
ClassNames: TypeAlias = Mapping[str, Sequence[str]]


def agreed(parts: Iterable[tuple[str, ClassNames]]) -> ClassNames:
    """Those of several files or sources, each after its own name. One may only have more classes at the end."""
    longest: dict[str, tuple[str, Sequence[str]]] = {}
    for part, by_key in parts:
        for key, names in by_key.items():
            first, known = longest.setdefault(key, (part, names))
            if any(own != other for own, other in zip(names, known, strict=False)):
                raise DataError(
                    f"The ids of {quote(key)} stand for {quote_all(known, 4)} in {first}, but for "
                    f"{quote_all(names, 4)} in {part}. Give them the same ids, as with Hugging Face's "
                    "align_labels_with_mapping, or declare only the other columns in schema=."
                )
            longest[key] = (part, names) if len(names) > len(known) else (first, known)
    return {key: names for key, (_, names) in longest.items()}
