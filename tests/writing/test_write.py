"""`tg.convert` from columns, and `prep.write`."""

import os
import warnings

import keras
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import example, read_all, records_of, refusal, write
from tfgraph.writing import output, parquet

FORMATS = pytest.mark.parametrize("format", ["tfrecord", "parquet"])


def compiled(source, *steps):
    return tg.Pipeline(*steps).compile(source.schema)


@pytest.mark.filterwarnings("error::UserWarning")
def test_converting_a_table(tmp_path):
    columns = {
        "flag": [True, False],
        "n": [2**60 + 1, None],
        "f": [0.5, -2.0],
        "text": ["é", ""],
        "ids": [[1, 2], []],
        "grid": [[[1], [], [2, 3]], [[4]]],
    }
    source = tg.read(columns)
    done = tg.convert(source, tmp_path, num_shards=2)
    assert (done.records, len(done.files)) == (2, 2)
    assert records_of(tg.read(tmp_path)) == records_of(source)


def test_converting_only_some_keys_of_a_table(tmp_path):
    source = tg.read({"x": [1, None, 3], "bad": [[None], [1], [2]]})
    assert "`bad` has a null inside a list" in refusal(lambda: tg.convert(source, tmp_path))
    assert os.listdir(tmp_path) == []
    done = tg.convert(source, tmp_path, select="x")
    assert records_of(tg.read(tmp_path)) == [{"x": 1}, {"x": 3}] and done.dropped == 1


def test_converting_refuses_to_leave_out_what_the_sample_missed(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n{"x": 2, "y": 3}\n')
    files = tmp_path / "a.jsonl", write(tmp_path / "b", [example(x=1), example(x=2, z=3)])
    sampled, out = tg.mix([tg.read(each, sample=1) for each in files]).split([1])[0], tmp_path / "out"
    assert "sample missed `y`, `z`" in refusal(lambda: tg.convert(sampled, out))
    assert "sample missed `y`, which" in refusal(lambda: tg.convert(sampled, out, select=tg.ByRegex("[xy]")))
    assert "sample missed `y`, `z`" in refusal(lambda: tg.convert(sampled, out, select=["x", ~tg.ByKey("x")]))
    assert not out.exists() and tg.convert(sampled, out, select="x").records == 4
    tg.convert(tg.read(files[0], sample=None), out, overwrite=True)
    assert records_of(tg.read(out)) == [{"x": 1, "y": None}, {"x": 2, "y": 3}]


@FORMATS
def test_writing_refuses_to_leave_out_what_the_sample_missed(tmp_path, format):
    path = write(tmp_path / "a", [example(x=1), example(x=2, y=3)])
    sampled = tg.read(path, sample=1)

    def written(source, *steps, **options):
        compiled(source, *steps).write(source, tmp_path / "out", format=format, overwrite=True, **options)
        return records_of(tg.read(tmp_path / "out"))[1]

    for steps in [], [tg.Rename({"x": "z"})], [tg.Select(tg.ByRegex("."))]:
        assert "sample missed `y`" in refusal(lambda steps=steps: written(sampled, *steps))
    assert written(tg.read(path, sample=None))["y"] == 3
    assert written(sampled, tg.Select("x")) == written(tg.read(path, schema=sampled.schema)) == {"x": 2}
    assert written(sampled, model=lambda batch: batch["x"] + 1) == {"output": 3}


@pytest.mark.parametrize(
    "values",
    [
        [0.0, 100100037.0],
        [1700000001.5],
        [-122.4194155, np.nan, -122.4194170],
        [0.5, 1e-60],
        [[0.5], [2.0**24 + 1, np.inf]],
    ],
)
def test_float64_that_float32_would_change(tmp_path, values):
    source, out = tg.read({"f": values}), tmp_path / "out"
    assert "round_floats=True" in refusal(lambda: tg.convert(source, out))
    assert "Cast it" in refusal(lambda: compiled(source).write(source, out)) and not out.exists()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        tg.convert(source, out, round_floats=True)
        compiled(source, tg.Cast("f", "float32")).write(source, tmp_path / "cast")
    for folder in out, tmp_path / "cast":
        found = np.hstack([each["f"] for each in records_of(tg.read(folder))])
        np.testing.assert_array_equal(np.float32(found), np.float32(np.hstack(values)))


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=500),
        [1013.2, 1013.3],
        [1 / 3] * 2,
        [500.123456789, 500.1234567, 0.1],
    ],
)
def test_float64_that_float32_only_blurs(tmp_path, values):
    source = tg.read({"f": values})
    with pytest.warns(UserWarning, match="were rounded"):
        compiled(source).write(source, tmp_path, batch_size=2)
    assert np.array_equal(np.float32(read_all(tg.read(tmp_path))["f"]), np.float32(values))


def test_what_a_record_cannot_store(tmp_path):
    with pytest.warns(UserWarning, match="the values of `f` were rounded"):
        tg.convert({"f": [0.1]}, tmp_path / "a")
    for column, message in [
        ([1e300], "holds 1e+300, which a record's float32 cannot"),
        (np.array([2**63], np.uint64), "which a record's int64 cannot"),
        ([[[[1]]]], "two variable axes at most"),
    ]:
        assert message in refusal(lambda column=column: tg.convert({"x": column}, tmp_path / "b"))


@FORMATS
def test_the_evaluation_outputs_are_written_in_order_beside_what_is_kept(tmp_path, monkeypatch, format):
    monkeypatch.setattr(output, "SHARD_BYTES", 500)
    ids = [list(range(n % 7)) for n in range(100)]
    source = tg.read({"id": range(100), "ids": ids, "note": [None, "é"] * 50})
    prep = compiled(
        source,
        tg.Filter(tg.ByPredicate("id", lambda n: n % 10 > 0)),
        tg.Select("ids"),
        tg.Map(lambda batch: {"ids": batch["ids"] + 1}, training_only=True),
        tg.Pad("ids", tg.Buckets([2, 8])),
    )
    done = prep.write(source, tmp_path, keep=["id", "note"], format=format, batch_size=16)
    assert (
        done.records == 90
        and len(done.files) > 2
        and done.files[1].endswith(f"part-00001-of-{len(done.files):05}.{format}")
    )
    assert records_of(tg.read(tmp_path)) == [
        {
            "id": n,
            "note": "é" if n % 2 else None,
            "ids": ids[n] + [0] * (8 - n % 7),
            "ids_mask": [True] * (n % 7) + [False] * (8 - n % 7),
        }
        for n in range(100)
        if n % 10
    ]


@FORMATS
def test_predictions(tmp_path, format):
    source = tg.read({"id": list("abc"), "x": np.arange(6, dtype=np.float32).reshape(3, 2)})
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.5), keras.layers.Dense(2)])
    compiled(source).write(source, tmp_path, model=model, inputs="x", keep="id", format=format, batch_size=2)
    found = read_all(tg.read(tmp_path))
    assert found["id"] == [b"a", b"b", b"c"] and sorted(found) == ["id", "output"]
    np.testing.assert_allclose(found["output"], model(np.arange(6.0).reshape(3, 2)), rtol=1e-5)


@FORMATS
def test_ragged_outputs_feature_lists_and_packed_rows(tmp_path, format):
    records = [example({"x": [1, 2, 3][:n]}, {"steps": [[n], [n, n]]}) for n in (1, 3, 2)]
    source = tg.read(write(tmp_path / "a", records))
    compiled(source).write(source, tmp_path / "b", format=format)
    assert records_of(tg.read(tmp_path / "b")) == records_of(source)
    steps = tg.Select("x"), tg.Pack("x", 3)
    compiled(source, *steps).write(source, tmp_path / "c", format=format)
    assert read_all(tg.read(tmp_path / "c")) == read_all(source, *steps)


@pytest.mark.parametrize(("shard_bytes", "group_bytes"), [(2**20, 2**20), (2**20, 1), (1, 1)])
def test_parquet_has_text_unless_a_later_value_is_none(tmp_path, monkeypatch, shard_bytes, group_bytes):
    monkeypatch.setattr(output, "SHARD_BYTES", shard_bytes)
    monkeypatch.setattr(parquet, "_GROUP_BYTES", group_bytes)
    columns = {"data": [b"a", b"b", b"\xff", b"c"], "f": [0.1] * 4, "text": list("abcé")}
    source = tg.read(columns)
    done = compiled(source).write(source, tmp_path, format="parquet", batch_size=1)
    assert pq.read_table(tmp_path).to_pydict() == columns and len(os.listdir(tmp_path)) == len(done.files)


@FORMATS
def test_no_records_and_a_remote_folder(tmp_path, format):
    source, out = tg.read({"x": [1, 2]}), f"ram://{tmp_path.name}/out"
    compiled(source).write(source, out, format=format)
    assert records_of(tg.read(out)) == records_of(source)
    nothing = compiled(source, tg.Filter(tg.ByKeyValue("x", 3))).write(source, tmp_path, format=format)
    assert nothing.records == tg.read(tmp_path, schema=source.schema).count() == 0


@FORMATS
def test_a_failure_leaves_the_earlier_shards(tmp_path, format):
    good, bad = tg.read({"x": ["1"]}), tg.read({"x": ["2"] * 5000 + ["no"]})
    prep = compiled(good, tg.Decode("x", "number"))
    prep.write(good, tmp_path, format=format)
    assert "overwrite=True" in refusal(lambda: prep.write(good, tmp_path, format=format))
    with pytest.raises(tg.DataError, match="row 5000"):
        prep.write(bad, tmp_path, format=format, overwrite=True)
    assert records_of(tg.read(tmp_path)) == [{"x": 1}] and len(os.listdir(tmp_path)) == 1


def test_mistakes(tmp_path):
    source = tg.read({"x": [[1]], "y": [1]})

    def written(*steps, **options):
        return refusal(lambda: compiled(source, *steps).write(source, tmp_path, **options))

    assert "`z`, which is no stored feature" in written(keep="z")
    assert "`x`, which is also an output" in written(tg.Pad("x"), keep="x")
    assert "no place for `y`" in written(tg.Select("x"), tg.Pack("x", 4), keep="y")
    assert "format must be one of" in written(format="csv")
    assert "no axis for the records" in written(model=lambda batch: tf.reduce_sum(batch["y"]))
    assert "has 2 rows for 1 records" in written(model=lambda batch: tf.tile(batch["y"], [2]))
    assert "Pass tg.read(files)" in refusal(lambda: compiled(source).write("a.csv", tmp_path))
