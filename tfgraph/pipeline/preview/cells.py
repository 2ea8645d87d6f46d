"""One record's value of one feature, and how it reads as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from tfgraph.columns.column import Column
from tfgraph.grids import counted
from tfgraph.sources.values import is_text

# An array, or a list of such where the record is not rectangular.
Items: TypeAlias = np.ndarray | list["Items"]

# The entries shown at the start and at the end of a list: of scalars, of scalars in an outer list, and of lists.
_SCALARS, _INNER_SCALARS, _LISTS = (12, 4), (3, 1), (2, 1)
_TEXT, _TEXT_IN_LIST, _BYTES = 160, 24, 8
_LEAST_RUN = 4


class Piece(NamedTuple):
    text: str
    is_padding: bool = False


@dataclass(frozen=True)
class Cell:
    items: Items
    # Over the leading axes of a padded value.
    mask: np.ndarray | None = None
    is_absent: bool = False
    # For an image: the left, the top, the right and the bottom of each box that is tied to it.
    boxes: np.ndarray | None = None

    def equals(self, other: "Cell") -> bool:
        return self.is_absent == other.is_absent and _equal(self.items, other.items)

    def pieces(self) -> list[Piece]:
        """Whatever is left out is counted."""
        items = self.items
        shown = list(_pieces(items, self.mask, True))
        if self.is_absent:
            is_filled = isinstance(items, np.ndarray) and any(items.flat)
            return [Piece("absent, filled with "), *shown] if is_filled else [Piece("absent")]
        is_short = isinstance(items, np.ndarray) and items.ndim < 2 and items.size <= sum(_SCALARS)
        return shown if is_short else [*shown, Piece(f" ({self.summary})")]

    @property
    def summary(self) -> str:
        return (
            counted(len(self.items), "list")
            if isinstance(self.items, list)
            else _summary(self.items, self.mask)
        )


def items_of(column: Column) -> list[Items]:
    """One for each row."""
    values, splits = column.values.numpy(), [each.numpy() for each in column.splits]

    def between(axis: int, start: int, stop: int) -> Items:
        """The lists of `axis` from `start` to `stop`."""
        sizes, first, last = [stop - start], start, stop
        for each in splits[axis:]:
            lengths = np.diff(each[first : last + 1])
            if (lengths != lengths[:1]).any():
                return [between(axis + 1, *pair) for pair in pairwise(splits[axis][start : stop + 1])]
            sizes.append(lengths.max(initial=0))
            first, last = each[first], each[last]
        return values[first:last].reshape([*sizes, *values.shape[1:]])

    if not splits:
        return [values[row, ...] for row in range(len(values))]
    return [between(1, *pair) for pair in pairwise(splits[0])]


def _equal(a: Items, b: Items) -> bool:
    if isinstance(a, list) or isinstance(b, list):
        return type(a) is type(b) and len(a) == len(b) and all(map(_equal, a, b))
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return bool((a == b).all()) if a.dtype == object else a.tobytes() == b.tobytes()


def _summary(items: np.ndarray, mask: np.ndarray | None) -> str:
    parts = [
        " x ".join(f"{size:,}" for size in items.shape) if items.ndim > 1 else counted(items.size, "item")
    ]
    real = items if mask is None else items[mask]
    if real.size > sum(_SCALARS) and items.dtype.kind not in "bO":
        finite = real[np.isfinite(real)]
        parts += [f"from {_scalar(finite.min())} to {_scalar(finite.max())}"] if finite.size else []
        parts += [f"{real.size - finite.size:,} not finite"] if finite.size < real.size else []
    return ", ".join(parts)


def _scalar(item: object, room: int = _TEXT_IN_LIST) -> str:
    item = item.item() if isinstance(item, np.generic | np.ndarray) else item
    if not isinstance(item, bytes):
        return f"{item:.6g}" if isinstance(item, float) else str(item)
    if not is_text(item):
        return repr(item) if len(item) <= _BYTES else f"{item[:_BYTES]!r}... ({counted(len(item), 'byte')})"
    text = item.decode()
    if len(text) <= room:
        return repr(text)
    return f"{text[: room * 3 // 4]!r}...{text[-room // 4 :]!r} ({counted(len(text), 'character')})"


def _entries(items: Items, padding: np.ndarray) -> np.ndarray:
    """The bounds of what is written as one: a stretch of padding, a run of equal scalars, or else an item."""
    is_new = padding[1:] != padding[:-1]
    if isinstance(items, list) or items.ndim > 1:
        is_new |= ~padding[1:]
    else:
        is_new |= ~padding[1:] & (items[1:] != items[:-1])
        runs = np.concatenate([[0], np.cumsum(is_new)])
        is_new |= ~padding[1:] & (np.bincount(runs)[runs[1:]] < _LEAST_RUN)
    return np.concatenate([[0], np.flatnonzero(is_new) + 1, [len(items)]])


def _pieces(items: Items, mask: np.ndarray | None, is_outermost: bool = False) -> Iterator[Piece]:
    if isinstance(items, np.ndarray) and not items.ndim:
        # A single number gets all its digits.
        yield Piece(_scalar(items, _TEXT) if items.dtype == object else str(items[()]))
        return
    if not len(items):
        yield Piece("[]")
        return
    is_flat = isinstance(items, np.ndarray) and items.ndim == 1
    padding = (
        np.zeros(len(items), bool) if mask is None else np.asarray(~mask.reshape(len(mask), -1).any(axis=1))
    )
    bounds = _entries(items, padding)
    head, tail = _LISTS if not is_flat else _SCALARS if is_outermost else _INNER_SCALARS
    # Padding must not crowd out the real items at that end.
    head, tail, count = head + int(padding[0]), tail + int(padding[-1]), len(bounds) - 1
    shown = range(count) if count <= head + tail else [*range(head), -1, *range(count - tail, count)]
    for entry in shown:
        yield Piece(", " if entry else "[")
        start, stop = (bounds[head], bounds[count - tail]) if entry < 0 else bounds[entry : entry + 2]
        if entry < 0:
            yield Piece(f"...{stop - start:,} more...")
        elif padding[start]:
            yield Piece(_padding(np.asarray(items[start:stop])), True)
        elif is_flat:
            yield Piece(_scalar(items[start]) + (f" x {stop - start:,}" if stop - start > 1 else ""))
        else:
            yield from _pieces(items[start], None if mask is None or mask.ndim < 2 else mask[start])
    yield Piece("]")


def _padding(items: np.ndarray) -> str:
    """With its value, if it has one."""
    is_even = items.size and (items == items.flat[0]).all()
    return f"<pad{f' {_scalar(items.flat[0])}' if is_even else ''} x {len(items):,}>"
