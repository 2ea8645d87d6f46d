"""Reads an object whose items are dicts as a table, some items at a time."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tfgraph.errors import DataError
from tfgraph.limits import Limits
from tfgraph.schema import Feature, Shape
from tfgraph.sources import blocks
from tfgraph.sources.blocks import Block
from tfgraph.sources.faults import OR_SKIP_RECORD, BadRecord
from tfgraph.sources.reader import Wanted
from tfgraph.sources.sequence import Items
from tfgraph.sources.tables import memory
from tfgraph.sources.tables.leaves import Piece, Untyped
from tfgraph.sources.tables.merging import merged
from tfgraph.sources.tables.reader import Sample, TableReader
from tfgraph.sources.tables.typed import MemoryReader


class DictSequenceReader(TableReader):
    kind, is_typed, has_late_keys = "a sequence of dicts", True, True

    def __init__(self, items: Items, limits: Limits) -> None:
        super().__init__(None)
        self._items, self._limits = items, limits

    @property
    def name(self) -> str:
        return self._items.name

    def where(self, index: int) -> str:
        return self._items.where(index)

    def _fetched(self, indexes: np.ndarray) -> tuple[dict[int, Any], dict[int, str]]:
        self._items.check_length()
        return self._items.at(indexes.tolist())

    def _tables(self, items: Mapping[int, Any]) -> Iterator[tuple[np.ndarray, MemoryReader]]:
        """Items that fit no one table are parted, so that an odd one is blamed alone."""
        indexes = list(items)
        if not indexes:
            return
        table = memory.part_of([{"": None, **each} for each in items.values()], self._limits)
        if table.problems and indexes[1:]:
            for half in indexes[: len(indexes) // 2], indexes[len(indexes) // 2 :]:
                yield from self._tables({index: items[index] for index in half})
        else:
            self._items.mean_bytes = table.table.nbytes / len(indexes)
            yield np.array(indexes), table

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        """Arrays that all have one shape keep it. Lists may have any length."""
        by_key: dict[str, dict[TableReader, Feature | Untyped]] = defaultdict(dict)
        shapes: dict[str, set[Shape | None]] = defaultdict(set)
        for indexes in self._items.runs(blocks.USUAL_ROWS):
            items = self._fetched(indexes[indexes < sample.rows])[0]
            for key, value in (
                pair for each in items.values() for pair in each.items() if pair[1] is not None
            ):
                shapes[key].add(getattr(value, "shape", None))
            for _, table in self._tables(items):
                for key, feature in table.features(sample).items():
                    if key and feature not in by_key[key].values():
                        by_key[key][copy.copy(self)] = feature
            if indexes[-1] + 1 >= sample.rows:
                break
        found: dict[str, Feature | Untyped] = {}
        for key, kinds in by_key.items():
            found[key] = first = next(iter(kinds.values()))
            # A later item of another type is a bad record.
            with suppress(DataError):
                found[key] = merged(key, kinds) if len(kinds) > 1 else first
            if (
                isinstance(feature := found[key], Feature)
                and len(shapes[key]) == 1
                and (shape := shapes[key].pop())
            ):
                found[key] = replace(feature, shape=shape) if len(shape) == len(feature.shape) else feature
        return found

    def _pieces(self, indexes: np.ndarray, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        items, problems = self._fetched(indexes)
        if problems:
            causes = {row: f"it {each}{OR_SKIP_RECORD}." for row, each in enumerate(problems.values())}
            yield Piece(np.array(list(problems)), {}, causes)
        for own, table in self._tables(items):
            yield from (each._replace(indexes=own[each.indexes]) for each in table.pieces(wanted))

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        for indexes in self._items.runs(blocks.USUAL_ROWS):
            yield from self._pieces(indexes, wanted)

    def count(self) -> int:
        return self._items.count

    def blocks_at(self, first_id: int, indexes: np.ndarray, wanted: Wanted) -> Iterator[Block | BadRecord]:
        for piece in self._pieces(indexes, wanted.features):
            yield from self.conformed(piece, first_id, wanted)
