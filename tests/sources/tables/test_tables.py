"""Tables that state their types: Parquet, Arrow and data in memory."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import plain, read_all, records_of, refusal, run_python
from tfgraph.sources import blocks
from tfgraph.sources.tables.decoder import TableDecoder
from tfgraph.sources.tables.rows import row_sizes


def parquet(path, columns, **options):
    pq.write_table(pa.table(columns), path, **options)
    return path


def arrow_stream(path, columns):
    table = pa.table(columns)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, 2)
    return path


FORMS = {"parquet": parquet, "arrow": arrow_stream, "memory": lambda _, columns: pa.table(columns)}


@pytest.fixture(params=FORMS)
def table(request, tmp_path):
    return lambda options=(), **columns: tg.read(
        FORMS[request.param](tmp_path / "a", columns), **dict(options)
    )


def test_a_large_integer_beside_a_null(table):
    assert read_all(table(x=[2**60 + 1, None])) == {"x": [2**60 + 1, 0], "x_mask": [True, False]}


def test_types_stay_as_stored(table):
    kinds = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
    ]
    source = table(**{kind: np.array([0, 1], kind) for kind in kinds})
    assert source.schema == {kind: tg.Feature(kind) for kind in kinds}
    assert read_all(source) == {kind: [0, 1] for kind in kinds}


def test_times_decimals_categories_and_bytes(table):
    source = table(
        time=pa.array([1_700_000_000_123], pa.timestamp("ms")),
        day=[datetime.date(1970, 1, 3)],
        price=[decimal.Decimal("12.50")],
        kind=pa.array(["a"]).dictionary_encode(),
        data=[b"\xff\0\0"],
    )
    assert records_of(source) == [
        {"time": 1_700_000_000_123, "day": 2, "price": "12.50", "kind": "a", "data": b"\xff\0\0"}
    ]


def test_lists_and_structs(table):
    source = table(
        ids=[[1, 2], None, []],
        grid=[[[1], [2, 3]], [], [[]]],
        pair=pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int32(), 2)),
        a=[{"b": 1, "c": {"d": "x"}}, None, {"b": 3, "c": None}],
        turns=[[{"who": "a", "n": 1}, {"who": "b", "n": 2}], [], [{"who": "c", "n": 3}]],
    )
    assert {key: str(each) for key, each in source.schema.items()} == {
        "ids": "int64[?] optional",
        "grid": "int64[?, ?]",
        "pair": "int32[2]",
        "a.b": "int64 optional",
        "a.c.d": "string optional",
        "turns.who": "string[?]",
        "turns.n": "int64[?]",
    }
    assert read_all(source, batch_size=2) == {
        "ids": [[1, 2], [], []],
        "grid": [[[1], [2, 3]], [], [[]]],
        "pair": [[1, 2], [3, 4], [5, 6]],
        "a.b": [1, 0, 3],
        "a.b_mask": [True, False, True],
        "a.c.d": [b"x", b"", b""],
        "a.c.d_mask": [True, False, False],
        "turns.who": [[b"a", b"b"], [], [b"c"]],
        "turns.n": [[1, 2], [], [3]],
    }


def test_a_column_that_cannot_be_held_is_an_error_only_where_it_is_used(table):
    columns = {"x": [[1], [2, None], [3]], "y": [1, 2, 3]}
    source = table(**columns)
    assert read_all(source, tg.Select("y")) == {"y": [1, 2, 3]}
    assert "row 1: `x` has a null inside a list" in refusal(lambda: read_all(source))
    with pytest.warns(UserWarning, match="Leaving out `x`.*row 1"):
        assert list(tg.profile(source).features) == ["y"]
    source = table({"on_error": "skip"}, **columns)
    assert read_all(source) == {"x": [[1], [3]], "y": [1, 3]} and source.skipped == 1


@pytest.mark.parametrize(
    ("values", "feature", "expected"),
    [
        ([1, 2], tg.Feature("uint8"), [1, 2]),
        ([1.0, 2.0], tg.Feature("int64"), [1, 2]),
        ([[1, 2, 3, 4], []], tg.Feature("int64", (None, 2)), [[[1, 2], [3, 4]], []]),
        ([[1, 2], None], tg.Feature("int64", (2,), optional=True), [[1, 2], [0, 0]]),
        ([1, 300], tg.Feature("uint8"), "row 1: `x` holds 300, which uint8 cannot"),
        ([1.0, 1.5], tg.Feature("int64"), "row 1: `x` holds 1.5, which int64 cannot"),
        ([1.0, 1e300], tg.Feature("float32"), "row 1: `x` holds 1e+300, which float32 cannot"),
        ([1, None], tg.Feature("int64"), "row 1: `x` is missing"),
        ([[1, 2], [3]], tg.Feature("int64", (2,)), "row 1: `x` has 1 items on axis 0"),
        (["a", "b"], tg.Feature("int64"), "row 0: `x` holds string, but the schema has int64"),
    ],
)
def test_a_declared_schema(table, values, feature, expected):
    source = table({"schema": {"x": feature}}, x=values)
    if isinstance(expected, str):
        assert expected in refusal(lambda: read_all(source))
    else:
        assert read_all(source)["x"] == expected


def test_a_null_beyond_the_sample(table):
    source = table({"sample": 10}, x=[*range(5000), None])
    assert read_all(source, batch_size=4096)["x_mask"][-2:] == [True, False]


def test_files_whose_columns_differ(tmp_path):
    first = parquet(tmp_path / "a", {"x": pa.array([1], pa.int32()), "y": ["a"]})
    source = tg.read([first, parquet(tmp_path / "b", {"z": [True], "x": [2**40]})])
    assert records_of(source) == [{"x": 1, "y": "a", "z": None}, {"x": 2**40, "y": None, "z": True}]
    with pytest.raises(tg.DataError, match="`x` is int32 in .*a`, but string in .*c`"):
        tg.read([first, parquet(tmp_path / "c", {"x": ["1"]})])


@pytest.mark.parametrize("form", [*FORMS, "jsonl"])
def test_a_picture_that_is_only_a_path_is_refused(tmp_path, form):
    (tmp_path / "red.png").write_bytes(tf.io.encode_png(np.uint8([[[255, 0, 0]]])).numpy())
    pictures = [None, {"bytes": None, "path": str(tmp_path / "red.png")}]
    if form == "jsonl":
        (given := tmp_path / "a.jsonl").write_text(
            "\n".join(json.dumps({"image": each}) for each in pictures)
        )
    else:
        given = FORMS[form](tmp_path / "a", {"image": pictures})
    source = tg.read(given, schema={"image.bytes": tg.Feature("string", optional=True)})
    assert "`image.bytes` is empty, since only the file's path is stored" in refusal(lambda: read_all(source))
    steps = (
        tg.Select("image.path"),
        tg.Filter("image.path"),
        tg.Open("image.path"),
        tg.Rename({"image.path": "image"}),
        tg.Decode("image", "image"),
    )
    assert read_all(tg.read(given), *steps)["image"] == [[[[255, 0, 0]]]]


@pytest.mark.parametrize("shuffle", [0, True])
def test_embedded_and_absent_pictures_pass_and_a_late_path_does_not(shuffle):
    pictures = [
        {"bytes": b"a", "path": "a.png"},
        {"bytes": b"b", "path": None},
        None,
        {"bytes": None, "path": "c.png"},
    ]
    source = tg.read({"image": pictures}, sample=3)
    assert "row 3: `image.bytes` is empty" in refusal(
        lambda: read_all(source, tg.Select("image.bytes"), shuffle=shuffle)
    )
    assert sorted(read_all(tg.read({"image": pictures[:3]}), shuffle=shuffle)["image.bytes"]) == [
        b"",
        b"a",
        b"b",
    ]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_misspelt_optional_column_is_refused_where_it_is_used(on_error):
    data, optional = {"age": [1], "f1": [2]}, tg.Feature("int64", optional=True)
    source = tg.read(data, schema={"Age": optional, "f2": optional}, on_error=on_error)
    assert "The schema has `Age`, which the table lacks, and the table has `age`" in refusal(
        lambda: read_all(source)
    )
    assert read_all(source, tg.Select("f2"))["f2_mask"] == [False]
    assert records_of(tg.read(data, schema={"Age": optional, "age": optional})) == [{"Age": None, "age": 1}]


def test_a_declared_key_after_the_sample_is_no_misspelling(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"labels": 1}\n{"label": 2}')
    source = tg.read(path, schema={"label": tg.Feature("int64", optional=True)}, sample=1)
    assert records_of(source) == [{"label": None}, {"label": 2}]


def test_rows_masks_and_a_named_index():
    assert records_of(tg.read([{"a": 1}, {"b": "x"}])) == [{"a": 1, "b": None}, {"a": None, "b": "x"}]
    assert records_of(tg.read({"a": np.ma.array([1, 2], mask=[0, 1])})) == [{"a": 1}, {"a": None}]
    assert records_of(tg.read(pd.DataFrame({"g": ["a", "a"], "n": [1, 2]}).groupby("g").sum())) == [
        {"g": "a", "n": 3}
    ]


def test_only_the_needed_columns_are_read(tmp_path):
    path = parquet(tmp_path / "a", {"x": range(100), "y": range(100)}, write_page_checksum=True)
    data, chunk = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(0).column(1)
    data[chunk.dictionary_page_offset + chunk.total_compressed_size // 3] ^= 1
    path.write_bytes(data)
    source = tg.read(path, schema={"x": tg.Feature("int64")})
    assert read_all(source) == {"x": list(range(100))}
    with pytest.raises(tg.DataError, match="Cannot read .*a` as Parquet"):
        tg.read(path)


@pytest.mark.parametrize("shuffle", [0, True])
def test_blocks_are_bounded_where_later_rows_are_large(tmp_path, monkeypatch, shuffle):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**19)
    source = tg.read(arrow_stream(tmp_path / "a", {"x": [b"1"] * 300 + [bytes(2**15)] * 300}), sample=10)
    sizes, arrays_of = [], TableDecoder.arrays
    monkeypatch.setattr(
        TableDecoder,
        "arrays",
        lambda self, block: sizes.append(row_sizes(block.table).sum()) or arrays_of(self, block),
    )
    assert len(read_all(source, batch_size=8, shuffle=shuffle)["x"]) == 600
    assert 2**17 < max(sizes) <= 2**19 + 9 * 2**15


@pytest.mark.parametrize("form", [parquet, arrow_stream])
def test_a_cut_file_is_named_or_skipped(tmp_path, form):
    good, cut = (form(tmp_path / name, {"x": range(6)}) for name in ("a", "b"))
    cut.write_bytes(cut.read_bytes()[:-20])
    assert "b` as" in refusal(lambda: read_all(tg.read([good, cut])))
    source = tg.read([cut, good], on_error="skip")
    assert read_all(source)["x"][-6:] == list(range(6)) and source.skipped == 1


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"cache": True}])
def test_a_file_that_changes_is_an_error(tmp_path, options):
    source = tg.read(arrow_stream(tmp_path / "a", {"x": range(6)}))
    assert len(read_all(source, **options)["x"]) == 6
    arrow_stream(tmp_path / "a", {"x": range(2)})
    assert "a`: it has changed since tg.read opened it" in refusal(lambda: read_all(source, **options))


def test_a_cache_follows_the_data_in_memory(tmp_path):
    for values in [1, 2], [1, 3]:
        assert read_all(tg.read({"x": values}), cache=tmp_path) == {"x": values}


def test_a_compressed_arrow_file_has_no_index(tmp_path):
    pyarrow.feather.write_feather(pa.table({"x": [0] * 1000}), tmp_path / "a", compression="zstd")
    assert len(read_all(tg.read(tmp_path / "a"))["x"]) == 1000
    assert "is compressed. Add cache=True" in refusal(lambda: read_all(tg.read(tmp_path / "a"), shuffle=True))


@pytest.mark.parametrize("form", [parquet, arrow_stream])
def test_a_remote_file(tmp_path, form):
    path = f"ram://{tmp_path.name}/a"
    tf.io.gfile.copy(str(form(tmp_path / "a", {"x": range(5)})), path)
    assert read_all(tg.read(path)) == {"x": list(range(5))}


def test_a_dict_of_lists_arrays_and_tensors():
    source = tg.read(
        {
            "image": np.arange(12, dtype=np.uint8).reshape(2, 2, 3),
            "ids": tf.ragged.constant([[1], [2, 3]]),
            "frames": [np.zeros((1, 2), np.float32), np.ones((2, 2), np.float32)],
            "name": np.array(["a", "é"]),
            "score": [0.5, None],
        }
    )
    assert source.schema["image"] == tg.Feature("uint8", (2, 3))
    assert source.schema["frames"].dtype == tf.float32
    assert records_of(source)[1] == {
        "image": [[6, 7, 8], [9, 10, 11]],
        "ids": [2, 3],
        "frames": [[1, 1], [1, 1]],
        "name": "é",
        "score": None,
    }


def test_a_dataframe():
    frame = pd.DataFrame(
        {
            "n": pd.array([2**60 + 1, None], "Int64"),
            "f": [0.5, np.nan],
            "kind": pd.Categorical(["a", None]),
            "mixed": [1, "a"],
            3: [[1], [2, 3]],
        },
        index=[7, 5],
    )
    source = tg.read(frame)
    assert "`mixed` cannot be held as one type" in refusal(lambda: read_all(source))
    with pytest.warns(UserWarning, match="Leaving out `mixed`"):
        assert records_of(source) == [
            {"n": 2**60 + 1, "f": 0.5, "kind": "a", "3": [1]},
            {"n": None, "f": None, "kind": None, "3": [2, 3]},
        ]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"a": [1], "b": [1, 2]}, {}, "`a` has 1, `b` has 2"),
        ({"a": "text"}, {}, "`a` is no list or array"),
        ({}, {}, "has no columns"),
        ({"a": [1]}, {"delimiter": ";"}, "delimiter= is for CSV"),
        ({"a": [1]}, {"split": "train"}, "no named splits"),
        ({"a": [[[[1]]]]}, {"limits": tg.Limits(nesting=2)}, "nested to a depth over the limit of 2"),
        ({"a": [1], "b": [1], "c": [1]}, {"limits": tg.Limits(features=2)}, "columns over the limit of 2"),
    ],
)
def test_mistakes(data, options, message):
    assert message in refusal(lambda: tg.read(data, **options))


def test_what_needs_tfrecords_is_refused_with_the_fix(tmp_path):
    source = tg.read(parquet(tmp_path / "a", {"x": range(9)}))
    prep = tg.Pipeline().compile(source.schema)
    assert "tg.convert" in refusal(lambda: prep.dataset(source, batch_size=2, service="grpc://localhost:1"))


def test_a_shuffle_buffer_mixes_as_well_as_tensorflow_s(tmp_path):
    source = tg.read(parquet(tmp_path / "a", {"x": range(50_000)}))
    ours = np.array(read_all(source, batch_size=4096, shuffle=2000, seed=1)["x"])
    stock = next(tf.data.Dataset.range(50_000).shuffle(2000, 1).batch(50_000).as_numpy_iterator())
    assert sorted(ours) == sorted(stock)
    assert np.abs(np.diff(ours)).mean() >= np.abs(np.diff(stock)).mean()


def test_an_export_takes_the_table_s_types(tmp_path):
    source = tg.read({"f": [0.1, None], "ids": [[1], [2, 3]]})
    prep = tg.Pipeline(tg.Pad("ids", tg.FixedLength(2))).compile(source.schema)
    prep.export(tmp_path)
    answer = tf.saved_model.load(tmp_path).signatures["serve_tensors"](
        f=tf.constant([0.1, 0], tf.float64),
        f_mask=tf.constant([True, False]),
        ids=tf.constant([[1, 0], [2, 3]], tf.int64),
        ids_length=tf.constant([1, 2]),
    )
    assert plain(answer) == plain(next(iter(prep.dataset(source, batch_size=2))))


def test_importing_tfgraph_imports_neither_pyarrow_nor_pandas():
    script = """
import sys
import tfgraph
assert not {"tensorflow", "pyarrow", "pandas"} & sys.modules.keys()
import tensorflow
# Keras imports pandas where it is installed.
before = set(sys.modules)
tfgraph.read
assert not {"pyarrow", "pandas", "pyarrow.parquet"} & (sys.modules.keys() - before)
tfgraph.read({"x": [1]})
assert "pyarrow.compute" in sys.modules
"""
    run_python("-c", script)


def test_many_columns_of_one_type_keep_their_own_values():
    table = {f"n{k}": [k + 100 * row for row in range(4)] for k in range(20)}
    table |= {f"o{k}": [None if row == k % 4 else k + row / 2 for row in range(4)] for k in range(20)}
    table |= {"s": list("abcd"), "bad": [0, 300, 0, 0]}
    source = tg.read(table, on_error="skip")
    (batch,) = tg.Pipeline(tg.Cast("bad", "uint8")).compile(source.schema).dataset(source, batch_size=4)
    for key, values in table.items():
        kept = [values[row] for row in (0, 2, 3)]
        assert plain(batch[key]) == [each.encode() if key == "s" else each or 0 for each in kept]
        assert key[0] != "o" or plain(batch[f"{key}_mask"]) == [each is not None for each in kept]
