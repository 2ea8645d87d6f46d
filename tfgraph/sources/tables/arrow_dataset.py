"""A `pyarrow.dataset.Dataset`, which brings Delta tables, ORC and filters. It is read anew in each pass."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.blocks import USUAL_ROWS
from tfgraph.sources.tables.reader import Findings
from tfgraph.sources.tables.typed import TypedReader


class DatasetReader(TypedReader):
    kind = "a pyarrow dataset"

    def __init__(self, dataset: Any, limits: Limits) -> None:
        super().__init__(None, limits)
        self._dataset = dataset

    def _schema(self) -> pa.Schema:
        return self._dataset.schema

    def findings(self, features: Mapping[str, Feature]) -> Findings:
        scalars = {
            key: each for key, each in features.items() if not each.shape and key in self._names_and_paths[1]
        }
        return Findings(self._found_absent(scalars))

    def _read(self, columns: list[int], rows: Callable[[], int]) -> Iterator[pa.RecordBatch]:
        names = [self._names_and_paths[0][each] for each in columns]
        # With threads, pyarrow may read far ahead of a slow consumer.
        yield from self._dataset.to_batches(
            columns=names,
            batch_size=4 * USUAL_ROWS,
            batch_readahead=1,
            fragment_readahead=1,
            use_threads=False,
        )
