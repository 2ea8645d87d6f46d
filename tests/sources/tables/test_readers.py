"""Parts, their pieces and conformed tables, beneath any source."""

import decimal
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.support import read_all, refusal, run_python
from tfgraph.sources import blocks
from tfgraph.sources.tables.arrow import ArrowReader
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.decoder import TableDecoder
from tfgraph.sources.tables.rows import row_sizes


def table_of(source):
    (piece,) = source.readers[0].pieces(source.schema)
    return conformed(piece, source.schema, 0)[0]


def test_some_features_are_handed_over_from_a_table_of_more():
    source = tg.read({"a": [1, None], "b": ["x", "y"], "c": [None, 0.5]})
    columns, ids = TableDecoder({"c": source.schema["c"]}).columns_of(table_of(source))
    assert list(columns) == ["c"] and ids.numpy().tolist() == [0, 1]
    assert columns["c"].values.numpy().tolist() == [0, 0.5]
    assert columns["c"].present.numpy().tolist() == [False, True]


def test_the_sizes_of_rows():
    columns = {"n": np.zeros((3, 2), np.int16), "s": ["", "abc", "a"], "words": [["a"], [], ["ab", "c"]]}
    table = table_of(tg.read(columns))
    # The id and `n` take 12 bytes, and each string or list takes 8 for its offset.
    sizes = [12 + 8 + 8 + 9, 12 + 11 + 8, 12 + 9 + 8 + 19]
    assert row_sizes(pa.concat_tables([table.slice(1), table[:0], table])).tolist() == sizes[1:] + sizes


def arrow(path, table, rows=None, new=pa.ipc.new_file, **options):
    with new(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows)
    return path


def of_every_layout(rows):
    def cycled(kind, *values):
        return pa.array([values[row * 7 % 11 % len(values)] for row in range(rows)], kind)

    words = "", "a", None, "more than twelve bytes", "another one that is long"
    turn = pa.struct({"who": pa.string(), "n": pa.list_(pa.int8())})
    return pa.table(
        {
            "nothing": pa.nulls(rows),
            "union": pa.UnionArray.from_sparse(cycled(pa.int8(), 0), [cycled(pa.int8(), 1)]),
            "number": np.arange(rows),
            "flag": cycled(pa.bool_(), True, None, False),
            "view": cycled(pa.string_view(), *words),
            "word": cycled(pa.string(), *words),
            "large": cycled(pa.large_binary(), *words),
            "kind": cycled(pa.string(), *words).dictionary_encode(),
            "code": cycled(pa.binary(2), b"ab", None, b"cd"),
            "price": cycled(pa.decimal128(5, 2), decimal.Decimal("1.50"), None),
            "time": cycled(pa.timestamp("ms"), 5, None, 7),
            "pair": cycled(pa.list_(pa.float32(), 2), [1, 2], None, [3, 4]),
            "flags": cycled(pa.large_list(pa.bool_()), [True] * 9, [], None, [False, True]),
            "ranges": cycled(pa.list_view(pa.int16()), [1, 2], None, [3]),
            "turns": cycled(pa.list_(turn), [{"who": "a", "n": [1, 2]}, {"who": "", "n": []}], None, []),
            "map": cycled(pa.map_(pa.string(), pa.int32()), {"a": 1, "b": 2}, None, {}),
            "uuid": cycled(pa.uuid(), bytes(16), None, b"x" * 16),
        }
    )


@pytest.mark.parametrize("options", [{}, {"new": pa.ipc.new_stream}, {"use_legacy_format": True}])
def test_rows_of_an_arrow_file_are_those_that_it_streams(tmp_path, options):
    source = tg.read(arrow(tmp_path / "a", of_every_layout(9000), 700, **options))
    (part,), wanted = source.readers, {key: each for key, each in source.schema.items() if key != "union"}
    whole = pa.concat_tables(conformed(each, wanted, 0)[0] for each in part.pieces(wanted))
    assert part.count() == len(whole) == 9000
    for count in 0, 1, 30, 9000:
        indexes = np.sort(np.random.default_rng(count).permutation(9000)[:count])
        assert conformed(part.take(indexes, wanted), wanted, 0)[0].equals(whole.take(indexes))


def test_strings_at_any_depth_of_a_parquet_file(tmp_path):
    table = of_every_layout(900).select(
        ["view", "word", "large", "kind", "code", "price", "turns", "map", "uuid"]
    )
    table = table.append_column("a.b", pa.array(["{}", None, "1"] * 300, pa.json_()))
    pq.write_table(table, tmp_path / "a", row_group_size=400)
    source = tg.read(tmp_path / "a")
    pieces = source.readers[0].pieces(source.schema)
    found = pa.concat_tables(conformed(each, source.schema, 0)[0] for each in pieces)
    assert found.equals(table_of(tg.read(table)))


def test_views_in_memory_may_be_null_and_taken():
    words = pa.array(["more than twelve bytes", None, "a"] * 20, pa.string_view())
    lists = pa.ListArray.from_arrays(
        np.arange(61), words.cast(pa.string()).fill_null("").cast(words.type), mask=words.is_null()
    )
    kinds = pa.DictionaryArray.from_arrays([0, 1, 2] * 20, words[:3])
    source = tg.read(pa.table({"word": words, "list": lists, "kind": kinds}))
    table = conformed(source.readers[0].take(np.arange(1, 60), source.schema), source.schema, 0)[0]
    assert table["word"].to_pylist() == table["kind"].to_pylist()
    assert table["word"].to_pylist()[:3] == [b"", b"a", b"more than twelve bytes"]
    assert table["list"].to_pylist()[:2] == [[], [b"a"]]


def test_a_damaged_arrow_file_gives_rows_or_an_arrow_error(tmp_path):
    path = arrow(tmp_path / "a", of_every_layout(9).drop_columns(["union", "kind"]), 5, pa.ipc.new_stream)
    source, data, errors = tg.read(path), path.read_bytes(), 0
    schema_bytes = 8 + int.from_bytes(data[4:8], "little")
    for position in range(schema_bytes, len(data), 29):
        path.write_bytes(data[:position] + b"\xf7" + data[position + 1 :])
        try:
            piece = ArrowReader(source.data_files[0], source.limits).take(np.arange(9), source.schema)
            assert {len(each.present) for each in piece.leaves.values()} == {9}
        except pa.ArrowInvalid:
            errors += 1
    assert errors > 20


def test_an_arrow_file_that_is_cut_while_its_rows_are_taken(tmp_path, monkeypatch):
    path = arrow(tmp_path / "cut", pa.table({"x": range(50_000)}))
    source, take = tg.read(path), ArrowReader.take
    # The cut comes after the check for a change.
    monkeypatch.setattr(ArrowReader, "take", lambda *given: os.truncate(path, 100) or take(*given))
    assert "cut`: it has changed" in refusal(lambda: read_all(source, shuffle=True))


FORMS = {
    "parquet": lambda path, table: pq.write_table(table, path) or path,
    "small groups": lambda path, table: pq.write_table(table, path, row_group_size=1000) or path,
    "arrow": lambda path, table: arrow(path, table, 1000),
    "memory": lambda _, table: table,
}


@pytest.mark.parametrize("form", FORMS)
def test_pieces_grow_to_the_bounds_of_a_block(tmp_path, monkeypatch, form):
    source = tg.read(FORMS[form](tmp_path / "a", pa.table({"x": np.arange(300_000)})))

    def sizes(rows, size):
        monkeypatch.setattr(blocks, "BLOCK_ROWS", rows)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
        found = [each.leaves["x"].values for each in source.readers[0].pieces(source.schema)]
        assert np.array_equal(np.concatenate(found), np.arange(300_000))
        return list(map(len, found))

    found = sizes(2**17, 2**24)
    assert found[0] <= 4096 and 2**16 <= max(found) <= 2**17 and len(found) < 8
    assert max(sizes(900, 2**24)) == 900 and max(sizes(2**17, 8000)) <= 1000
    assert sum(len(each.indexes) for each in source.readers[0].pieces({})) == 300_000


@pytest.mark.parametrize("form", ["delta", "list", "view"])
def test_pieces_count_a_shared_string_in_each_row(tmp_path, monkeypatch, form):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**16)
    table = pa.table({"x": [["a" * 5000] if form == "list" else "a" * 5000] * 300})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"} if form == "delta" else {}
    pq.write_table(table, tmp_path / "a", **options)
    source = tg.read(table.cast(pa.schema({"x": pa.string_view()})) if form == "view" else tmp_path / "a")
    sizes = [len(each.indexes) for each in source.readers[0].pieces(source.schema)]
    assert sum(sizes) == 300 and 4 < max(sizes) <= 2**16 // 5000


def test_a_small_file_of_one_long_string_takes_little_memory(tmp_path):
    strings = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), ["a" * 2_000_000])
    pq.write_table(pa.table({"x": strings}), tmp_path / "a", store_schema=False)
    script = """
import resource, sys
import pyarrow.parquet, tfgraph as tg
tg.read({"x": [1]})
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
before = peak()
source = tg.read(sys.argv[1])
batches = tg.Pipeline().compile(source.schema).dataset(source, batch_size=4)
print(sum(len(batch["x"]) for batch in batches.take(50)), peak() - before)
"""
    rows, megabytes = map(int, run_python("-c", script, tmp_path / "a").stdout.split())
    assert rows == 200 and megabytes < 400
