"""Parts, their pieces and conformed tables, beneath any source."""

import numpy as np
import pyarrow as pa

import tfgraph as tg
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.handover import Rows
from tfgraph.sources.tables.rows import row_sizes


def table_of(source):
    (piece,) = source.parts[0].pieces(source.schema)
    return conformed(piece, source.schema, 0)[0]


def test_some_features_are_handed_over_from_a_table_of_more():
    source = tg.read({"a": [1, None], "b": ["x", "y"], "c": [None, 0.5]})
    columns, ids = Rows({"c": source.schema["c"]}).columns_of(table_of(source))
    assert list(columns) == ["c"] and ids.numpy().tolist() == [0, 1]
    assert columns["c"].values.numpy().tolist() == [0, 0.5]
    assert columns["c"].present.numpy().tolist() == [False, True]


def test_the_sizes_of_rows():
    columns = {"n": np.zeros((3, 2), np.int16), "s": ["", "abc", "a"], "words": [["a"], [], ["ab", "c"]]}
    table = table_of(tg.read(columns))
    # The id and `n` take 12 bytes, and each string or list takes 8 for its offset.
    sizes = [12 + 8 + 8 + 9, 12 + 11 + 8, 12 + 9 + 8 + 19]
    assert row_sizes(pa.concat_tables([table.slice(1), table[:0], table])).tolist() == sizes[1:] + sizes
