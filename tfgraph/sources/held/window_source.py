"""`source.windows`. Its blocks are those of the rows, and a window is copied only when its block is decoded."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tfgraph.errors import DataError, SchemaError, quote_all
from tfgraph.order.listed import ListedSubset, SideTable
from tfgraph.order.splits import AnySubset, Subset
from tfgraph.schema import Feature, Filled, Schema
from tfgraph.sources.blocks import BlockSize
from tfgraph.sources.file_source import FileSource
from tfgraph.sources.files.data_file import DataFile
from tfgraph.sources.held.decoder import WindowDecoder
from tfgraph.sources.held.windows import WindowOptions, Windows
from tfgraph.sources.held_reader import Budget
from tfgraph.sources.source import Request, Source, Stream
from tfgraph.times import units_of, with_units


def windows_of(source: Source, options: WindowOptions) -> Source:
    source = source.pinned()
    windows = Windows(source, options)
    ids, after = windows.spans.ids, f" and {options.horizon - 1} after it" * (options.horizon > 1)
    if_empty = (
        f"windows: no row of {source!r} has {options.min_length} earlier rows in its series{after}. Lower length, "
        "min_length or horizon, or check order= and by=."
    )
    # This is no split, so a later one draws as it would for the rows.
    table, depth = SideTable.of(ids, np.zeros(len(ids), np.int8)), source.split_depth - 1
    subset = ListedSubset(table, side=0, share=1, depth=depth, if_empty=if_empty)
    return WindowSource(source.subset(subset), windows)


class WindowSource(Source):
    """`rows` has the rows that get a window. A split divides those, and leaves `windows` whole."""

    def __init__(self, rows: Source, windows: Windows) -> None:
        schema = Schema({**rows.schema, **windows.features}, rows.schema.sequence_keys)
        super().__init__(schema, rows.faults, rows.limits)
        self._rows, self._windows = rows, windows
        self.unreadable = {**rows.unreadable, **windows.unfilled}
        self.fillable = {*rows.fillable, *windows.unfilled}
        self.class_names = {**rows.class_names, **windows.class_names(rows.class_names)}
        self.first_units, self.split_depth = rows.first_units, rows.split_depth
        self.futures, self.has_futures = windows.futures, windows.futures is not None

    @property
    def data_files(self) -> list[DataFile]:
        return self._rows.data_files

    def file_sources(self) -> list[tuple[int, FileSource]]:
        return self._rows.file_sources()

    @property
    def file_numbers(self) -> int:
        return self._rows.file_numbers

    @property
    def typical_record_bytes(self) -> float:
        return self._rows.typical_record_bytes + sum(self._windows.sizes.values())

    def _of_rows(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        return {key: each for key, each in features.items() if key not in self._windows.features}

    def block_size(
        self, features: Mapping[str, Feature], unit: int = 1, most_rows: int | None = None
    ) -> BlockSize:
        """The longer the windows are, the fewer make a block."""
        size = self._rows.block_size(self._of_rows(features), unit, most_rows)
        added = sum(self._windows.sizes.get(key, 0) for key in features)
        return replace(size, record_bytes=size.record_bytes + added)

    def stream(self, request: Request) -> Stream:
        stored = self._of_rows(request.features)
        added = {key: each for key, each in request.features.items() if key not in stored}
        for key, problem in self._windows.unfilled.items():
            if key in added and not (isinstance(added[key], Filled) or self.faults.skipping):
                raise DataError(problem)
        refusal = SchemaError(
            f"shuffle=True needs an index, which these files lack, so the windows would hold their rows' other "
            f"columns in memory too. Shuffle in a buffer, as with shuffle=10_000, or Select fewer. They are "
            f"{self.limits.exceeded('held_bytes')}"
        )
        budget = request.budget or Budget(self.limits.held_bytes - self._windows.held_bytes, refusal)
        size = self._rows.block_size(stored, request.size.unit, request.size.most_rows)
        found = self._rows.stream(replace(request, features=stored, size=size, budget=budget))
        if added:
            added = with_units(added, units_of(self.schema))
            found.decoder = WindowDecoder(
                {**found.decoder.features, **added}, found.decoder, self._windows, self.describe
            )
        return found

    def is_empty(self) -> bool:
        return self._rows.is_empty()

    def count(self) -> int:
        return self._rows.count()

    def subset(self, subset: AnySubset) -> Source:
        if self.futures and isinstance(subset, Subset) and subset.by not in self.futures.options.by:
            raise self.futures.overlapping()
        return WindowSource(self._rows.subset(subset), self._windows)

    def has_copies(self) -> bool:
        return self._rows.has_copies()

    def keys_beyond_sample(self) -> set[str]:
        return self._rows.keys_beyond_sample()

    def describe(self, record_id: int) -> str:
        return self._rows.describe(record_id)

    def fingerprint(self) -> str | None:
        return (rows := self._rows.fingerprint()) and repr((rows, self._windows.identity))

    def with_own_faults(self) -> "WindowSource":
        return WindowSource(self._rows.with_own_faults(), self._windows)

    def __repr__(self) -> str:
        return f"<Source of windows of {self._windows.options.length} with {quote_all(self.schema)}>"
