"""Any object with `__len__` and `__getitem__`, such as a PyTorch Dataset, a Grain source or ArrayRecord's."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.faults import OR_SKIP_RECORD, BadRecord
from tfgraph.sources.files.names import DATASETS
from tfgraph.sources.reader import Reader, Wanted

# Until the size of its items is known, so few are asked for at a time.
_FIRST_ITEMS = 16
_PLAIN = {int, float, bool, str, bytes}


class Indexable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object: ...


def is_indexable(data: object) -> bool:
    """Names of files have these methods too, and so has a list of them."""
    if isinstance(data, list | tuple | np.ndarray):
        return len(data) > 0 and not isinstance(data[0], (str, os.PathLike, *DATASETS))
    return not isinstance(data, str | bytes) and all(
        hasattr(type(data), each) for each in ("__len__", "__getitem__")
    )


def _copied(value: object) -> object:
    """An object may use one buffer for every item. Arrays of PyTorch, JAX, TensorFlow and Pillow become NumPy's."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, Mapping):
        return {key: _copied(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(value if value and isinstance(value[0], int | float | str) else map(_copied, value))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return np.asarray(value).copy()[()] if is_array and not isinstance(value, np.generic) else value


class Items:
    """Fetches the items of `data`, which must all be of the type `kind`."""

    def __init__(self, data: Indexable) -> None:
        self._data, self.count, self.name = data, len(data), f"The {type(data).__name__}"
        if not self.count:
            raise DataError(f"{self.name} has no items, so there is nothing to read. Check how it was made.")
        self.kind: type = object
        # Of the last items, as their reader has found them.
        self.mean_bytes = 0.0
        first = next(
            (item for start in range(self.count)[:_FIRST_ITEMS] for item in self.at([start])[0].values()),
            None,
        )
        if not isinstance(first, bytes | Mapping):
            found = "tuple or list" if isinstance(first, list) else type(first).__name__
            cause = f"gives a {found}" if first is not None else self.at([0])[1][0]
            raise SchemaError(
                f"{self.where(0)} {cause}. Let `__getitem__` give a dict of features, as in "
                '{"image": x, "label": y}, or a serialized tf.train.Example.'
            )
        self.kind = bytes if isinstance(first, bytes) else Mapping

    def where(self, index: int) -> str:
        return f"{self.name}, item {index}"

    def at(self, indexes: list[int]) -> tuple[dict[int, Any], dict[int, str]]:
        """By index: the items, and what is wrong with the others."""
        found: dict[int, Any] = {}
        problems = {}
        if len(indexes) > 1 and hasattr(self._data, "__getitems__"):
            # If it fails, asking for them one by one shows which is at fault.
            with suppress(Exception):
                many = self._data.__getitems__(indexes)
                found = dict(zip(indexes, many, strict=True)) if isinstance(many, list | tuple) else {}
        for index in indexes:
            try:
                item = found[index] = _copied(found.pop(index) if index in found else self._data[index])
                if not isinstance(item, self.kind):
                    problems[index] = (
                        f"is a {type(found.pop(index)).__name__}, unlike the first. Give all one form"
                    )
            except Exception as error:
                problems[index] = (
                    f"raises {type(error).__name__}: {storage.reason(error)}. Mend `__getitem__`"
                )
        return found, problems

    def runs(self, rows: int) -> Iterator[np.ndarray]:
        """All the indexes, some at a time."""
        start, count = 0, _FIRST_ITEMS
        while start < self.count:
            yield np.arange(start, min(start + count, self.count))
            start, count = (
                start + count,
                min(3 * count, rows, int(blocks.BLOCK_BYTES / 4 / (self.mean_bytes + 1)) + 1),
            )

    def check_length(self) -> None:
        if len(self._data) != self.count:
            raise DataError(
                f"{self.name} has {len(self._data)} items, but had {self.count} when tg.read opened it. "
                "Call tg.read again."
            )


class ExampleSequenceReader(Reader):
    kind = "a sequence of Examples"

    def __init__(self, items: Items) -> None:
        super().__init__(None)
        self._items = items

    @property
    def name(self) -> str:
        return self._items.name

    def where(self, index: int) -> str:
        return self._items.where(index)

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        for indexes in self._items.runs(wanted.rows):
            yield from self.blocks_at(first_id, indexes, wanted)

    def index(self, checks: bool) -> tuple[int, str | None]:
        return self._items.count, None

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        self._items.check_length()
        found, problems = self._items.at(indexes.tolist())
        for index, problem in problems.items():
            yield BadRecord(first_id + index, f"{self.where(index)}: it {problem}{OR_SKIP_RECORD}.")
        block = ObjectBlock.of(first_id + np.array(list(found), np.int64), list(found.values()))
        self._items.mean_bytes = block.sizes.sum() / len(indexes)
        yield block
