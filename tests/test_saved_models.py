"""The fixtures in saved_models/ are loaded as stored, and what tfgraph makes today can take their place."""

import base64
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from saved_models import streams
from saved_models.make import EXPORTS, pad_function, photo_draws, table_batches
from tests.support import ROOT, needs_text, plain

FIXTURES = ROOT / "saved_models"


def tensor(stored):
    values = (
        list(map(base64.b64decode, stored["values"])) if stored["dtype"] == "string" else stored["values"]
    )
    return tf.constant(np.array(values, object).reshape(stored["shape"]).tolist(), stored["dtype"])


def recorded(name):
    calls = json.loads((FIXTURES / f"{name}.json").read_text())
    return {
        call: [{key: tensor(each) for key, each in side.items()} for side in sides]
        for call, sides in calls.items()
    }


@pytest.mark.parametrize("name", ["tokens", "frames", "classifier", "nested", "photos"])
def test_exports(name):
    model = tf.saved_model.load(FIXTURES / name)
    assert sorted(recorded(name)) == sorted(model.signatures)
    for signature, (request, answer) in recorded(name).items():
        assert plain(model.signatures[signature](**request)) == plain(answer)


def interface(signature):
    sides = signature.structured_input_signature[1], signature.structured_outputs
    return [{key: (each.dtype, each.shape.as_list()) for key, each in side.items()} for side in sides]


@pytest.mark.parametrize("make", EXPORTS)
def test_a_fresh_export_serves_the_old_clients(make, tmp_path):
    make(tmp_path / "model")
    old, fresh = tf.saved_model.load(FIXTURES / make.__name__), tf.saved_model.load(tmp_path / "model")
    calls = recorded(make.__name__)
    assert {"serve_tensors", "serving_default"} <= set(old.signatures)
    for name in old.signatures:
        request, answer = calls[name]
        assert interface(fresh.signatures[name]) == interface(old.signatures[name])
        assert plain(fresh.signatures[name](**request)) == plain(answer)


def test_a_fresh_function_serves_the_old_callers():
    def arguments(function):
        signature = function.function_def.signature
        return [
            [(arg.name, arg.type) for arg in side] for side in (signature.input_arg, signature.output_arg)
        ]

    fresh, (request, answer) = pad_function(), recorded("pad")["call"]
    assert arguments(fresh) == arguments(tg.GraphFunction.load(FIXTURES / "pad.pb"))
    assert list(map(plain, fresh(request["examples"]))) == list(plain(answer).values())


@pytest.mark.parametrize("name", ["pad.pb", "pad.pbtxt"])
def test_function_files(name):
    request, answer = recorded("pad")["call"]
    assert list(map(plain, tg.GraphFunction.load(FIXTURES / name)(request["examples"]))) == list(
        plain(answer).values()
    )


def test_a_preprocessor():
    prep = tg.load(FIXTURES / "preprocessor-v1.tfgraph")
    assert plain(prep({"n": [6, -1, 0], "word": ["b", "a", "a"], "ids": [[7, 8, 9], [], [5]]})) == {
        "n": [2, -1],
        "unit": [1.5, 0],
        "bucket": [1, 0],
        "word": [1, 2],
        "looked_up": [2, 1],
        "cross": [281, 600],
        "ids": [[7, 8], [5, -1]],
        "ids_mask": [[True, True], [True, False]],
    }


def test_a_preprocessor_with_times():
    prep = tg.load(FIXTURES / "preprocessor-v2.tfgraph")
    assert prep.schema == {"t": tg.Feature("int64", unit="us"), "day": tg.Feature("int64", unit="D")}
    batch = {"t": np.array([1], "M8[s]"), "day": np.array([86_400], "M8[s]")}
    assert plain(prep(batch)) == {"t": [1_000_000], "scaled": [0.25], "day": [1]}


def test_a_preprocessor_with_the_steps_for_tables():
    prep, wanted = (
        tg.load(FIXTURES / "tables-v1.tfgraph"),
        json.loads((FIXTURES / "tables-v1.json").read_text()),
    )
    for found, own in zip(table_batches(prep), wanted, strict=True):
        for key in own:
            np.testing.assert_allclose(found[key], own[key], rtol=1e-6, atol=1e-6)
    assert prep.invert("sold", wanted[1]["sold"][:3], by=["s0", "s1", "s2"]) == pytest.approx([0.5, 2.5, 4.5])


@needs_text
def test_a_preprocessor_with_tokenizers():
    prep = tg.load(FIXTURES / "tokenizers-v1.tfgraph")
    assert plain(prep({"text": ["the Cat playing", "x"], "extra": [[7], [1, 2]]})) == {
        "text": [b"the Cat playing"] * 2,
        "words": [[b"the", b"cat", b"playing"]] * 2,
        "json": [[98, 99, 100, 101]] * 2,
        "model": [[3, 6, 12, 11, 3, 0, 4, 3, 0, 14, 39, 0, 24, 15, 23]] * 2,
        "ids": [[2, 98, 99], [99, 100, 7]],
        "next": [[98, 99, 100], [100, 7, -100]],
        "part": [[0, 0, 0], [0, 0, 1]],
    }


def test_a_preprocessor_with_a_chat():
    batch, answer = json.loads((FIXTURES / "chat-v1.json").read_text())
    assert plain(tg.load(FIXTURES / "chat-v1.tfgraph")(batch)) == answer


def test_saved_image_steps_keep_their_draws():
    found = photo_draws(tg.load(FIXTURES / "photos-v1.tfgraph"))
    assert found == json.loads((FIXTURES / "draws-v1.json").read_text())


@pytest.mark.parametrize(("version", "commonest"), [(1, []), (2, [(0, 4), (1, 3)])])
def test_a_profile(version, commonest):
    found = tg.Profile.load(FIXTURES / f"profile-v{version}.json")
    assert found.features["ids"].top[:2] == commonest
    assert (found.records, found.features["ids"].lengths, found.features["ids"].values.max) == (
        4,
        {1: 1, 2: 2, 7: 1},
        6,
    )
    assert found.features["steps"].step_lengths == {1: 4, 2: 4}


@pytest.mark.parametrize("name", streams.ORDERS)
def test_the_order_is_kept(name, tmp_path):
    assert streams.order(name, tmp_path) == json.loads((FIXTURES / "order-v1.json").read_text())[name]


@pytest.mark.parametrize("name", streams.CHUNKS)
def test_the_order_of_chunks_is_kept(name, tmp_path):
    assert streams.order(name, tmp_path) == json.loads((FIXTURES / "order-chunks-v1.json").read_text())[name]


@pytest.mark.parametrize("name", streams.SOURCES)
def test_the_order_of_tables_splits_and_mixtures_is_kept(name, tmp_path):
    assert (
        streams.source_order(name, tmp_path)
        == json.loads((FIXTURES / "order-sources-v1.json").read_text())[name]
    )


@pytest.mark.parametrize("name", streams.SERIES)
def test_the_order_of_windows_and_of_splits_by_values_is_kept(name, tmp_path):
    kept = json.loads((FIXTURES / "order-series-v1.json").read_text())
    assert streams.source_order(name, tmp_path) == kept[name]


def test_a_schema():
    features = {
        "ids": tg.Feature("int64", (None,)),
        "é": tg.Feature("float64", optional=True),
        "steps": tg.Feature("string", (None, 2)),
    }
    assert tg.Schema.load(FIXTURES / "schema-v1.json") == tg.Schema(features, ["steps"])
    features["t"] = tg.Feature("int64", unit="us")
    assert tg.Schema.load(FIXTURES / "schema-v2.json") == tg.Schema(features, ["steps"])


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_written_times(format):
    source = tg.read(
        FIXTURES / "times-v1" / format, schema=dict.fromkeys(["t", "day"], tg.Feature("int64", unit="s"))
    )
    assert source.head() == [{"t": 0, "day": 86_400}, {"t": 4, "day": 172_800}]


@pytest.mark.parametrize(("version", "rebuilt"), [(1, True), (2, False)])
def test_a_stored_cache_is_read_or_rebuilt(version, rebuilt, tmp_path, caplog):
    source = tg.read(streams.write(tmp_path / "small", range(6)))
    prep = tg.Pipeline(tg.Truncate("x", 2), tg.Pad()).compile(streams.SCHEMA)
    prep.dataset(source, batch_size=2, cache=tmp_path / "cache")
    # Its name depends on where the data lies, so it takes the place of a fresh one.
    shutil.copy(FIXTURES / f"cache-v{version}.tfgraph-cache", next((tmp_path / "cache").iterdir()))
    found = list(map(plain, prep.dataset(source, batch_size=2, cache=tmp_path / "cache")))
    assert found == list(map(plain, prep.dataset(source, batch_size=2)))
    assert ("being rebuilt" in caplog.text) == rebuilt


def test_a_stored_cache_of_fixed_rows_is_read(tmp_path, caplog):
    streams.small_table(cache=tmp_path)
    shutil.copy(FIXTURES / "cache-v3.tfgraph-cache", next(tmp_path.iterdir()))
    assert list(map(plain, streams.small_table(cache=tmp_path))) == list(map(plain, streams.small_table()))
    assert "being rebuilt" not in caplog.text


def test_an_older_checkpoint_of_an_iterator_is_refused(tmp_path):
    checkpoint = tf.train.Checkpoint(batches=iter(streams.small(tmp_path, epochs=None)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="ITERATOR_STATE; expected dtype string"):
        checkpoint.read(str(FIXTURES / "iterator-0.1"))


def test_a_position_that_was_saved(tmp_path):
    options = {"epochs": 3, "shuffle": 4, "seed": 1}
    restored = iter(streams.small(tmp_path, **options))
    tf.train.Checkpoint(batches=restored).read(str(FIXTURES / "iterator-v1")).assert_consumed()
    assert list(map(plain, restored)) == list(map(plain, streams.small(tmp_path, **options)))[4:]
