"""A table in memory as the one batch of a call."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.columns.column import Column
from tfgraph.errors import SchemaError, quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.decoder import TableDecoder
from tfgraph.sources.tables.leaves import Piece
from tfgraph.sources.tables.memory import part_of
from tfgraph.sources.tables.reader import Sample


class TableBatch:
    def __init__(self, data: object) -> None:
        self._part = part_of(data, Limits())
        self.features = self._part.features(Sample())

    def columns(self, wanted: Mapping[str, Feature]) -> tuple[dict[str, Column], tf.Tensor]:
        """The same that `read` would give, and their number of rows."""
        for key, feature in wanted.items():
            if getattr(self.features.get(key), "unit", None) and not feature.unit:
                raise SchemaError(
                    f"{quote(key)} holds times, but is declared {feature}, without a unit. Give the numbers that "
                    "the steps expect, or declare it with unit=."
                )
        tables = []
        for piece in Piece(np.arange(0), {}, {}), *self._part.pieces(wanted):
            table, problems = conformed(piece, wanted, 0)
            if problems:
                row = min(problems)
                raise SchemaError(f"Row {piece.indexes[row]} of the batch: {problems[row]}")
            tables.append(table)
        columns, ids = TableDecoder(wanted).columns_of(pa.concat_tables(tables))
        return columns, tf.size(ids, tf.int64)
