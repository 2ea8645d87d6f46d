"""A folder such as `year=2024/` is a column of the files in it."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfgraph.schema import Feature
from tfgraph.sources.tables.delimited.cells import Notation, leaf_for
from tfgraph.sources.tables.leaves import Leaf, Untyped

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


class FolderValue(NamedTuple):
    text: str | None

    @property
    def feature(self) -> Feature | Untyped:
        if self.text is None:
            return Untyped()
        return Feature(tf.int64 if _WHOLE.fullmatch(self.text) else tf.string)

    def leaf(self, rows: int, dtype: tf.DType) -> Leaf:
        one = leaf_for(pa.array([self.text], pa.string()), dtype, Notation(), ())
        if not one.present[0]:
            return Leaf.absent(rows)
        first = pa.array(np.zeros(rows, np.int32))
        values = (
            pa.DictionaryArray.from_arrays(first, one.values)
            if dtype == tf.string
            else one.values.take(first)
        )
        return Leaf(
            values,
            [],
            np.ones(rows, bool),
            dict.fromkeys(range(rows), one.problems[0]) if one.problems else {},
        )


def values_in(folders: Sequence[str]) -> dict[str, FolderValue]:
    """By key. Names that are no UTF-8 keep their bytes as escapes."""
    pairs = (
        each.encode(errors="surrogateescape").decode(errors="backslashreplace").partition("=")
        for each in folders
    )
    return {
        unquote(key): FolderValue(None if text in ("", _NULL) else unquote(text))
        for key, sign, text in pairs
        if key and sign
    }
