"""Adds histories and futures to the columns of any kind of block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import DataError
from tfgraph.schema import Feature
from tfgraph.sources.blocks import Block
from tfgraph.sources.decoder import Decoder
from tfgraph.sources.faults import BadRecord
from tfgraph.sources.held.windows import Windows
from tfgraph.sources.tables.decoder import TableDecoder
from tfgraph.sources.tables.rows import TableBlock


@dataclass(frozen=True, eq=False)
class WindowDecoder(Decoder):
    """It finds them from the ids, and leaves the rest to `inner`."""

    features: Mapping[str, Feature]
    inner: Decoder
    windows: Windows
    describe: Callable[[int], str]

    @cached_property
    def _added(self) -> TableDecoder:
        return TableDecoder(
            {key: each for key, each in self.features.items() if key in self.windows.features}
        )

    @property
    def specs(self) -> Sequence[tf.TensorSpec]:
        return [*self.inner.specs, *self._added.specs]

    @property
    def no_records(self) -> Block:
        return self.inner.no_records

    def arrays(self, block: Block) -> Sequence[np.ndarray | bytes]:
        table, problems = self.windows.table(block.ids, self._added.features)
        if problems:
            raise DataError(problems[min(problems)])
        return [*self.inner.arrays(block), *self._added.arrays(TableBlock.of(table))]

    def columns(self, *tensors: tf.Tensor) -> dict[str, Column]:
        count = len(self.inner.specs)
        return {**self.inner.columns(*tensors[:count]), **self._added.columns(*tensors[count:])}

    def examine(self, block: Block) -> tuple[Block, dict[int, BadRecord]]:
        block, suspects = self.inner.examine(block)
        for row, problem in self.windows.table(block.ids, self._added.features)[1].items():
            record_id = int(block.ids[row])
            suspects.setdefault(record_id, BadRecord(record_id, f"{self.describe(record_id)}: {problem}"))
        return block, suspects
