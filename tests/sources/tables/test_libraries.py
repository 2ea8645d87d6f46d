"""Tables as Polars, pandas, Spark, pyarrow and Hugging Face leave them."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import tfgraph as tg
from tests.sources.tables.test_tables import FORMS, arrow_stream, parquet
from tests.support import plain, read_all, records_of, refusal

LONG = "longer than a view holds in itself"
RECORDS = [
    {"s": LONG, "kind": "a", "x": 0.5, "l": ["p", LONG], "o.t": "u"},
    {"s": None, "kind": None, "x": None, "l": None, "o.t": None},
    {"s": "b", "kind": "a", "x": 1.0, "l": ["q"], "o.t": LONG},
]


def polars_frame(absent):
    columns = {
        "s": [LONG, None, "b"],
        "kind": ["a", None, "a"],
        "x": [0.5, absent, 1],
        "l": [["p", LONG], None, ["q"]],
    }
    return pl.DataFrame(columns | {"o": [{"t": "u"}, None, {"t": LONG}]}, strict=False).cast(
        {"kind": pl.Categorical}
    )


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("form", ["frame", "columns", "arrow", "ipc", "parquet"])
def test_polars(tmp_path, form, on_error):
    frame = polars_frame(np.nan if form in ("frame", "columns") else None)
    frame.write_ipc(tmp_path / "ipc"), frame.write_parquet(tmp_path / "parquet")
    given = {"frame": frame, "columns": frame.to_dict(), "arrow": pa.table(frame)}.get(form, tmp_path / form)
    source = tg.read(given, on_error=on_error)
    assert records_of(source) == RECORDS
    shuffled = read_all(source, shuffle=True, cache=(form == "parquet") or None)
    assert sorted(shuffled["s"]) == [b"", b"b", LONG.encode()] and source.skipped == 0


def test_a_lazy_frame_is_refused_with_the_fix():
    assert "frame.collect()" in refusal(lambda: tg.read(polars_frame(None).lazy()))


def test_nan_is_absent_wherever_a_frame_has_left_it():
    frame = pd.DataFrame({"s": [np.nan, "a"], "n": pd.array([None, 2**60 + 1], "Int64"), "b": [np.nan, True]})
    expected = [{"s": None, "n": None, "b": None}, {"s": "a", "n": 2**60 + 1, "b": True}]
    arrays, objects = (
        {key: frame[key].array for key in frame},
        {key: frame[key].to_numpy(object) for key in frame},
    )
    for given in frame.to_dict("records"), arrays, objects:
        assert records_of(tg.read(given)) == expected
    prep = tg.Pipeline(tg.Fill("s", "none")).fit(tg.read(frame[["s"]]))
    for given in frame, dict(frame), frame.to_dict("list"), objects, pl.DataFrame({"s": [None, "a"]}):
        assert plain(prep(given)["s"]) == [b"none", b"a"]
    prep = tg.Pipeline().compile({"x": tg.Feature("float64", optional=True)})
    for make in pd.DataFrame, pl.DataFrame:
        assert plain(prep(make({"x": [np.nan, 1.0]}))) == {"x": [0, 1], "x_mask": [False, True]}


def test_a_nul_in_a_numpy_string():
    assert read_all(tg.read({"b": np.array([b"ab\0cd"]), "u": np.array(["é\0x"])})) == {
        "b": [b"ab\0cd"],
        "u": ["é\0x".encode()],
    }


@pytest.mark.parametrize("form", ["arrow", "memory"])
@pytest.mark.parametrize("values", [["a", None, "b"], [1.5, None, 2.5]])
def test_run_end_encoding(tmp_path, form, values):
    source = tg.read(FORMS[form](tmp_path / "a", {"x": pa.RunEndEncodedArray.from_arrays([3, 4, 6], values)}))
    assert [each["x"] for each in records_of(source)] == np.repeat(
        np.array(values, object), [3, 1, 2]
    ).tolist()
    assert sum(read_all(source, shuffle=True)["x_mask"]) == 5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_tensor_has_its_own_shape_and_order(tmp_path, form, axes):
    tensors = np.arange(72).reshape(3, 2, 3, 4).transpose(axes)
    # As Arrow's specification has it. pyarrow's conversions from and to NumPy disagree with each other here.
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=[each - 1 for each in axes[1:]])
    column = pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(np.arange(72), 24))
    source = tg.read(FORMS[form](tmp_path / "a", {"x": column}))
    assert source.schema["x"].shape == tensors.shape[1:] and read_all(source)["x"] == tensors.tolist()
    assert sorted(read_all(source, shuffle=True, cache=(form == "parquet") or None)["x"]) == tensors.tolist()


def test_spark_s_times_beyond_nanoseconds(tmp_path):
    def written(name, year):
        times = pa.array([datetime.datetime(year, 12, 31), None], pa.timestamp("us"))
        return parquet(
            tmp_path / name, {"t": times}, use_deprecated_int96_timestamps=True, store_schema=False
        )

    near, far = written("a", 2024), written("b", 9999)
    assert tg.read(near).schema["t"].unit == "ns"
    source = tg.read([near, far])
    assert source.schema["t"].unit == "us"
    assert np.array(read_all(source)["t"][::2], "M8[us]").astype("M8[D]").astype(str).tolist() == [
        "2024-12-31",
        "9999-12-31",
    ]


def test_only_an_index_with_a_name_is_a_column(tmp_path):
    frame = pd.DataFrame({"x": [1, 5, 2, 7, 9]}).query("x > 1 and x != 7")
    frame.to_parquet(tmp_path / "a", index=True), frame.rename_axis("id").to_parquet(tmp_path / "b")
    assert list(tg.read(tmp_path / "a").schema) == ["x"] and set(tg.read(tmp_path / "b").schema) == {
        "id",
        "x",
    }


@pytest.mark.parametrize("form", FORMS)
def test_a_late_null_that_no_statistic_shows(tmp_path, form):
    columns = {"x": [*range(12_000), None], "o": [{"a": 1, "b": 1}] * 12_000 + [{"a": None, "b": 1}]}
    options = {"write_statistics": False} if form == "parquet" else {}
    table = pa.table(columns)
    if form == "arrow":
        with pa.ipc.new_file(str(tmp_path / "a"), table.schema) as writer:
            writer.write_table(table)
    source = tg.read(tmp_path / "a" if form == "arrow" else FORMS[form](tmp_path / "a", columns, **options))
    assert {key for key, each in source.schema.items() if each.optional} == {"x", "o.a"}


def test_hive_folders(tmp_path):
    columns = {"x": [1, 2, 3], "year": [2023, 2024, 2024], "label": ["a/b c", "007", None]}
    for kind in "parquet", "csv":
        root = tmp_path / "run=1" / kind
        ds.write_dataset(
            pa.table(columns), root, format=kind, partitioning=["year", "label"], partitioning_flavor="hive"
        )
        expected = pa.table(columns).to_pylist()
        assert records_of(tg.read(root)) == records_of(tg.read(f"{root}/*/*/*")) == expected
        assert list(tg.read(root / "year=2023").schema) == ["x", "label"]
    assert read_all(tg.read(root, schema={"year": tg.Feature("string")}))["year"] == [
        b"2023",
        b"2024",
        b"2024",
    ]


def test_a_file_s_own_column_goes_before_its_folder_s(tmp_path):
    (tmp_path / "x=1").mkdir(), (tmp_path / "x=2").mkdir()
    arrow_stream(tmp_path / "x=1/a", {"x": [9], "y": [0]}), arrow_stream(tmp_path / "x=2/a", {"y": [0]})
    assert sorted(read_all(tg.read(tmp_path), shuffle=True)["x"]) == [2, 9]


@pytest.mark.parametrize("kind", ["parquet", "orc"])
def test_a_pyarrow_dataset(tmp_path, kind):
    table = pa.table({"n": range(40_000), "s": ["a"] * 39_999 + [None]})
    if kind == "orc":
        pytest.importorskip("pyarrow.orc").write_table(table, tmp_path / "a")
    else:
        pq.write_table(table, tmp_path / "a", row_group_size=7000)
    source = tg.read(ds.dataset(tmp_path, format=kind).filter(ds.field("n") >= 100))
    assert source.schema == {"n": tg.Feature("int64"), "s": tg.Feature("string", optional=True)}
    assert source.count() == 39_900 and read_all(source, batch_size=4096)["n"] == list(range(100, 40_000))
    assert "cache=True" in refusal(lambda: read_all(source, shuffle=True))
    assert sorted(read_all(source, batch_size=4096, shuffle=True, cache=True)["n"]) == list(
        range(100, 40_000)
    )


def test_class_names_must_agree(tmp_path):
    def written(name, names):
        described = {
            "info": {"features": {"y": {"_type": "List", "feature": {"_type": "ClassLabel", "names": names}}}}
        }
        table = pa.table({"y": [[0]], "x": [1]}).replace_schema_metadata(
            {"huggingface": json.dumps(described)}
        )
        return parquet(tmp_path / name, table)

    first, more, other = (
        written("a", ["cat", "dog"]),
        written("b", ["cat", "dog", "owl"]),
        written("c", ["dog", "cat"]),
    )
    assert (
        tg.read([first, more]).count()
        == tg.read([first, other], schema={"x": tg.Feature("int64")}).count()
        == 2
    )
    for make in (
        lambda: tg.read([first, other]),
        lambda: tg.mix([tg.read(first).split([1, 0])[0], tg.read(other)]),
    ):
        assert "The ids of `y` stand for `cat`, `dog` in " in refusal(make)


def test_a_range_is_a_list():
    assert read_all(tg.read({"x": [range(2), range(0), [7]]})) == {"x": [[0, 1], [], [7]]}
