"""Gives an index to a file that has none, by holding the wanted part of its records in memory."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tfgraph.errors import DataError, Error, SchemaError
from tfgraph.sources.blocks import Block, ObjectBlock
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.files.versions import FileVersion
from tfgraph.sources.reader import Reader, Wanted

# What a record takes beyond its size: as a Python object, and in columns.
_OBJECT_BYTES, _ROW_BYTES = 64, 8


@dataclass
class Budget:
    """The bytes that may still be held, and the error for going past them."""

    left: int
    refusal: Error

    def check(self, size: int) -> None:
        if size > self.left:
            raise self.refusal

    def spend(self, size: int) -> None:
        self.check(size)
        self.left -= size


class HeldReader(Reader):
    """A reader that has an index of its own is asked as usual."""

    def __init__(self, reader: Reader, wanted: Wanted, first_id: int, budget: Budget) -> None:
        super().__init__(reader.data_file)
        self.kind, self._reader, self._budget = reader.kind, reader, budget
        self._wanted, self._first_id = wanted, first_id
        self._held: list[Block] | None = None
        self._bad: dict[int, BadRecord] = {}

    def version(self, thorough: bool = False) -> FileVersion:
        return self._reader.version(thorough)

    def blocks(self, first_id: int, wanted: Wanted) -> Iterator[Block | BadRecord]:
        return self._reader.blocks(first_id, wanted)

    def index(self, checks: bool) -> tuple[int, str | None]:
        with suppress(SchemaError):
            return self._reader.index(checks)
        self._held, damage = [], None
        try:
            for found in self.blocks(self._first_id, self._wanted):
                if isinstance(found, BadRecord):
                    self._bad[found.record_id] = found
                elif len(found):
                    extra = _OBJECT_BYTES if isinstance(found, ObjectBlock) else _ROW_BYTES
                    self._budget.spend(int(found.sizes.sum()) + extra * len(found))
                    # A copy lets go of whatever else was read with the records.
                    self._held.append(found.take(np.arange(len(found))))
        except DataError as error:
            damage = str(error)
        last = max([*self._bad, *(int(each.ids[-1]) for each in self._held)], default=self._first_id - 1)
        return last + 1 - self._first_id, damage

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        if self._held is None:
            yield from self._reader.blocks_at(first_id, indexes, wanted)
            return
        ids = first_id + indexes
        is_bad = np.isin(ids, list(self._bad))
        yield from (self._bad[each] for each in ids[is_bad].tolist())
        parts = np.split(ids[~is_bad], np.searchsorted(ids[~is_bad], [each.ids[0] for each in self._held]))
        for block, own in zip(self._held, parts[1:], strict=True):
            if len(own):
                has_gaps = block.ids[-1] - block.ids[0] >= len(block)
                yield block.take(np.searchsorted(block.ids, own) if has_gaps else own - block.ids[0])
