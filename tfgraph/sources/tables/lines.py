"""Text in which each line that is not blank is a record."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.schema import Feature
from tfgraph.sources.tables.leaves import Piece, Untyped, leaf_of
from tfgraph.sources.tables.reader import Sample
from tfgraph.sources.tables.text import Chunk, TextReader


def _lines(data: bytes) -> list[str]:
    text = data.decode(errors="surrogateescape")
    return [each.rstrip("\r") for each in text.split("\n")] if "\r" in text else text.split("\n")


class LinesReader(TextReader):
    kind = "text"

    def features(self, sample: Sample) -> dict[str, Feature | Untyped]:
        return {"text": Feature(tf.string)}

    def _lines_in(self, chunk: Chunk) -> list[int]:
        return [line for line, row in enumerate(_lines(chunk.data), chunk.line) if row.strip()]

    def pieces(self, wanted: Mapping[str, Feature]) -> Iterator[Piece]:
        first = self.first_index
        for chunk in self._chunks():
            rows, problems = [each for each in _lines(chunk.data) if each.strip()], {}
            for number, row in enumerate(rows if self.encoding_problem(chunk.data) else ()):
                if problem := self.encoding_problem(row.encode(errors="surrogateescape")):
                    rows[number], problems[number] = "", problem
            leaves = {"text": leaf_of(pa.array(rows, pa.large_string()))}
            yield Piece(np.arange(first, first + len(rows)), leaves, problems)
            first += len(rows)
