"""`fit`, `profile`, `write` and `convert` give the same with an executor, whatever their steps."""

import datetime
import threading

import keras
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.executors.alike import converts_alike, fits_alike, profiles_alike, writes_alike
from tests.support import example, needs_text, refusal, write
from tests.tokenizer_files import small_sentencepiece, small_wordpiece
from tfgraph.writing import output

COUNT = 600
COLUMNS = {
    "n": list(range(COUNT)),
    "ids": [list(range(n % 5, n * n % 17)) for n in range(COUNT)],
    "word": [f"w{n * n % 23}" for n in range(COUNT)],
    "digits": ["no" if n % 97 == 50 else str(n) for n in range(COUNT)],
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    pq.write_table(
        pa.table(COLUMNS), path := tmp_path_factory.mktemp("table") / "a.parquet", row_group_size=45
    )
    return tg.read(path)


@pytest.fixture(scope="module")
def records(table, tmp_path_factory):
    return tg.read(tg.convert(table, tmp_path_factory.mktemp("records")).files)


def noise(batch, seed):
    return {"noise": tf.random.stateless_uniform(tf.shape(batch["n"]), seed)}


def in_python(batch):
    return {"n": tf.ensure_shape(tf.numpy_function(lambda n: n - n.min(), [batch["n"]], tf.int64), [None])}


class Odd(tg.PaddingStrategy):
    def padding_size(self, lengths):
        return [tf.reduce_max(lengths[0]) // 2 * 2 + 1]


FILTER = tg.Filter(tg.ByPredicate("n", lambda n: n % 7 > 1))
WRITTEN = {
    "rows alone": [FILTER, tg.Truncate("ids", 3), tg.Pad("ids", tg.FixedLength(3))],
    "widths": [tg.Pad("ids")],
    "widths after a filter": [FILTER, tg.Pad("ids", tg.Buckets([4, 13, 20]))],
    "a strategy": [tg.Select("ids"), tg.Pad("ids", Odd())],
    "draws for batches": [tg.Map(noise, seeded=True)],
    "draws for groups": [tg.Map(noise, seeded=True), FILTER],
    "draws for records": [tg.Map(noise, seeded=True, per_record=True)],
    "python": [tg.Map(in_python)],
    "packed": [tg.Select("ids"), tg.Pack("ids", 32)],
    "joined": [tg.Select("ids"), tg.Chunk("ids", 9, overlap=2, across_records=True)],
    "nothing": [tg.Filter(tg.ByKeyValue("n", -1)), tg.Pad("ids")],
}


@pytest.mark.parametrize("name", WRITTEN)
def test_write(name, table, threads):
    found = writes_alike(tg.Pipeline(*WRITTEN[name]).compile(table.schema), table, threads, batch_size=4)[0]
    assert (found[2] == 0 if name == "nothing" else found[2] > 30) and threads.tasks > 3


@pytest.mark.parametrize("batch_size", [7, 250])
def test_write_from_locations(records, threads, batch_size, monkeypatch):
    monkeypatch.setattr(output, "SHARD_BYTES", 10_000)
    prep = tg.Pipeline(tg.Select("ids"), tg.Pad("ids")).compile(records.schema)
    assert len(writes_alike(prep, records, threads, keep="word", batch_size=batch_size)[0][0]) > 2


def test_skipped_records_are_counted_and_logged_once(records, threads, caplog):
    source = tg.read(records.files, on_error="skip")
    prep = tg.Pipeline(tg.Decode("digits", "number"), tg.Pad("ids")).compile(source.schema)
    found, faults = writes_alike(prep, source, threads, batch_size=16)
    assert (found[2], len(faults)) == (COUNT - 6, 6) and caplog.text.count("Skipped") == 2 * 6
    assert len(fits_alike(tg.Pipeline(*prep._steps, tg.Rescale("digits")), source, threads)[1]) == 6


def test_parquet_is_binary_if_any_part_is_and_times_keep_their_units(tmp_path, threads):
    days = [datetime.date(2020, 1, 1 + n % 28) for n in range(200)]
    columns = {"data": [b"\xff" if n == 100 else b"a" for n in range(200)], "day": days, "text": ["é"] * 200}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=10)
    source = tg.read(tmp_path / "a.parquet")
    prep = tg.Pipeline().compile(source.schema)
    (found,) = writes_alike(prep, source, threads, format="parquet", batch_size=8)[0][0]
    assert found["data"].type == pa.large_binary() and found["text"].type == pa.large_string()
    assert b'"D"' in converts_alike(source, threads)[0][1][0]


def test_rounding_is_judged_by_the_range_of_all_parts(tmp_path, threads):
    def source(name, last):
        pq.write_table(pa.table({"f": [*[-122.4194155] * 2000, last]}), tmp_path / name, row_group_size=100)
        return tg.read(tmp_path / name)

    assert "round_floats=True" in converts_alike(source("near.parquet", -122.419417), threads)[0]
    far = source("far.parquet", 0.0)
    with pytest.warns(UserWarning, match="were rounded"):
        tg.Pipeline().compile(far.schema).write(far, tmp_path / "out", executor=threads)


def test_convert_with_a_selection_in_python(tmp_path, threads):
    source = tg.read(write(tmp_path / "a", [example({"xy"[n % 2]: n}) for n in range(100)]))
    wanted = tg.ByExampleF(lambda example: ["x"])
    assert converts_alike(source, threads, select="x", num_shards=3, compression="gzip")[0][2:] == (50, 50)
    assert converts_alike(source, threads, select=wanted)[0][2:] == (50, 50)


def test_tables_layers_loaded_steps_and_models(table, threads, tmp_path):
    lookup = keras.layers.StringLookup(vocabulary=["w1", "w4"])
    lock = threading.Lock()
    steps = (
        tg.Map(lambda batch: {"word": lookup(batch["word"])}, track=[lookup]),
        tg.Map(lambda batch: {"n": batch["n"] + lock.locked()}, training_only=True),
        tg.Standardize("word"),
        tg.Pad("ids"),
    )
    fits_alike(tg.Pipeline(*steps), table, threads)
    tg.Pipeline(*steps).fit(table).save(tmp_path / "saved")
    prep, ids = tg.load(tmp_path / "saved"), keras.Input((None,), dtype="int64", name="ids")
    embedded = keras.layers.Embedding(20, 2)(ids)
    model = keras.Model(ids, {"z": embedded, "a": embedded[:, :1]})
    assert (
        writes_alike(prep, table, threads, model=model, keep="n", format="parquet", batch_size=16)[0][2]
        == COUNT
    )
    assert writes_alike(prep, table, threads, model=in_python)[0][2] == COUNT


@needs_text
def test_tokenizers_that_have_run_here_reach_a_worker(table, threads, tmp_path):
    small_wordpiece(tmp_path)
    for model in tmp_path / "vocab.txt", tmp_path / "tokenizer.json", small_sentencepiece(tmp_path):
        prep = tg.Pipeline(tg.Select("word"), tg.Tokenize("word", model)).compile(table.schema)
        assert writes_alike(prep, table, threads)[0][2] == COUNT


FITTED = {
    "stored": [tg.Vocabulary("word"), tg.Standardize("n"), tg.Copy({"n": "m"}), tg.Bucketize("m", 5)],
    "lists": [FILTER, tg.Vocabulary("ids"), tg.Tokenize("word"), tg.Vocabulary("word", top_k=3)],
    "in a vector": [
        tg.Lookup("word", {"word": ["w1", "w4"], "size": [1.5, 4.0]}),
        tg.Fill("size", using="median"),
        tg.Clip("n", quantiles=(0.1, 0.9)),
        tg.Vocabulary("word"),
        tg.Vector("x", ["n", "size"], one_hot=["word"]),
        tg.Map(lambda batch: {"last": batch["x"][:, 9]}),
        tg.Rescale("last"),
    ],
    "groups": [tg.Map(noise, seeded=True), tg.Standardize("noise")],
    "joined": [
        tg.Select("ids"),
        tg.Chunk("ids", 9, across_records=True),
        tg.Truncate("ids", 2),
        tg.Vocabulary("ids"),
    ],
}


@pytest.mark.parametrize("records", [None, 333])
@pytest.mark.parametrize("name", FITTED)
def test_fit(name, records, table, threads):
    assert isinstance(fits_alike(tg.Pipeline(*FITTED[name]), table, threads, records=records)[0], dict)


def test_fit_names_the_step_whose_limit_the_parts_pass_together(table, threads):
    found = fits_alike(
        tg.Pipeline(tg.Vocabulary("n")), table, threads, limits=tg.Limits(distinct_values=500)
    )[0]
    assert "Step 1" in found and "distinct_values" in found


def test_clips_whose_rates_cannot_be_compared_are_refused(threads, tmp_path):
    source = tg.read({"clip": [tf.audio.encode_wav([[0.5]], rate).numpy() for rate in (8000, 16000)]})
    pipeline = tg.Pipeline(tg.Decode("clip", "wav"), tg.Rescale("clip"))
    assert "needs sample_rate=" in refusal(lambda: pipeline.fit(source, executor=threads))
    prep = tg.Pipeline(pipeline.steps[0]).compile(source.schema)
    assert "needs sample_rate=" in refusal(lambda: prep.write(source, tmp_path, executor=threads))


@pytest.mark.parametrize("records", [None, 300])
@pytest.mark.parametrize("steps", [None, [FILTER, tg.Vocabulary("word")], WRITTEN["joined"]])
def test_profile(steps, records, table, threads):
    together = None if steps is WRITTEN["joined"] else ["ids", "n"]
    prep = steps and tg.Pipeline(*steps).fit(table)
    found = profiles_alike(table, threads, pipeline=prep, records=records, together=together)[0]
    assert found["records",] > 100


def test_a_profile_of_many_values_keeps_its_bounds(tmp_path, threads):
    values = np.random.default_rng(0).permutation(np.append(np.arange(100_000), [7] * 500))
    pq.write_table(pa.table({"x": values}), tmp_path / "a.parquet", row_group_size=5000)
    found = tg.profile(tmp_path / "a.parquet", executor=threads).features["x"]
    assert found.distinct == pytest.approx(100_000, rel=0.1) and found.top[0][0] == 7
    assert 501 - found.distribution.shortfall <= found.top[0][1] <= 501
    assert found.percentile(50) == pytest.approx(np.median(values), abs=500)
