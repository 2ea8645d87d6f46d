"""Reads the records to show."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.compiler.opening import FOLDER
from tfgraph.compiler.program import Program
from tfgraph.errors import DataError
from tfgraph.pipeline.preview.walk import Moment, Walk
from tfgraph.sources.source import Source

# How far to look for a record that passes the filters, and how many to try at once.
SEARCHED, _AT_ONCE = 1000, 32


def joined(parts: list[Moment]) -> Moment:
    columns = {value: Column.joined([each.columns[value] for each in parts]) for value in parts[0].columns}
    return Moment([row for each in parts for row in each.rows], columns)


class Sample:
    """It reads what `program` does, for `walk`."""

    def __init__(self, source: Source, program: Program, walk: Walk) -> None:
        # A look at the data must not count in `source.skipped`.
        self._source, self._program, self._walk = source.with_own_faults(), program, walk

    def _blocks(self, most_rows: int) -> Iterator[Moment]:
        features, walk = self._program.features, self._walk
        values = [*(walk.stored.get(key, FOLDER) for key in features), walk.record_id]

        def stage(columns: Mapping[str, Column], ids: tf.Tensor, *_: tf.Tensor) -> list[Column]:
            return [*(columns[key].solid() for key in features), Column(ids)]

        request, seen = (
            replace(self._source.request(features, most_rows), schema=self._program.plan.schema),
            0,
        )
        for columns in self._source.scan(request, stage):
            labels = [f"record {seen + row}" for row in range(int(columns[-1].rows))]
            seen += len(labels)
            yield Moment(labels, dict(zip(values, columns, strict=True)))

    def first(self, count: int) -> Moment:
        parts, found = [], 0
        for block in self._blocks(count):
            parts.append(block)
            if (found := found + len(block.rows)) >= count:
                break
        return joined(parts).only(range(min(found, count))) if found else Moment([], {})

    def passing(self) -> Moment | None:
        """The first record that comes through every step. A fault in the files ends the search."""
        searched = 0
        with suppress(DataError):
            for block in self._blocks(_AT_ONCE):
                block = block.only(range(min(len(block.rows), SEARCHED - searched)))
                if self._walk.leaves_rows(block):
                    alone = (block.only([row]) for row in range(len(block.rows)))
                    return next(filter(self._walk.leaves_rows, alone), None)
                if (searched := searched + len(block.rows)) == SEARCHED:
                    break
        return None

    def origins(self, moment: Moment) -> dict[str, str]:
        """By label: where each of the records lies."""
        ids = moment.columns[self._walk.record_id].values.numpy().tolist() if moment.rows else []
        return dict(zip(moment.rows, map(self._source.describe, ids), strict=True))
