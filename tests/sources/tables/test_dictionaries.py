"""Repeated strings travel as a dictionary, which must show in no result."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import exact, native_ops_in, on_both_routes, plain, read_all, refusal
from tfgraph.columns.column import Column
from tfgraph.columns.dictionary import Dictionary
from tfgraph.sources.tables import decoder
from tfgraph.sources.tables.conform import conformed
from tfgraph.sources.tables.rows import row_sizes, taken


@pytest.fixture
def files(tmp_path):
    """Each file, and each row group of the Parquet one, has a dictionary of its own."""
    draw = np.random.default_rng(0).choice
    first = [*draw(["a", "b", None, ""], 60), *draw(["c", "b"], 60)]
    pq.write_table(pa.table({"n": range(120), "s": first}), tmp_path / "a", row_group_size=50)
    # It has an unused entry, a null one and one that comes twice.
    second = pa.DictionaryArray.from_arrays(
        draw([1, 2, 3, 4], 80).astype(np.int8), ["z", "d", None, "a", "d"]
    )
    table = pa.table({"n": range(120, 200), "s": second})
    with pa.ipc.new_file(str(tmp_path / "b"), table.schema) as writer:
        writer.write_table(table, 30)
    pq.write_table(pa.table({"n": range(200, 210)}), tmp_path / "c")
    return [tmp_path / name for name in "abc"]


def in_both_forms(run, monkeypatch, may_expand=False):
    made = []
    monkeypatch.setattr(decoder, "Dictionary", lambda *parts: made.append(parts) or Dictionary(*parts))
    found = run()
    assert made or may_expand
    made.clear()
    monkeypatch.setattr("tfgraph.sources.tables.infer._Sample._count_repeats", lambda *_: None)
    assert run() == found and not made
    return found


STEPS = (
    tg.Filter(lambda batch: batch["n"] % 3 > 0),
    *(tg.Copy({"s": key}) for key in ("filled", "known", "hashed")),
    tg.Fill("filled", "b"),
    tg.Vocabulary("filled", values=["a", "b"]),
    tg.Vocabulary("known", values=["b", "d", ""], oov_buckets=3),
    tg.Hash("hashed", 100),
    tg.Hash(["s", "n"], 100, into="crossed"),
)


@pytest.mark.parametrize("way", ["in order", "buffer", "permuted", "cached", "split", "mixed"])
def test_results_are_those_of_plain_strings(files, monkeypatch, way):
    def run():
        source = tg.read(files[1] if way == "permuted" else files)
        prep = tg.Pipeline(*STEPS).compile(source.schema)
        if way == "split":
            source = source.split([0.5, 0.5], by="s")[1]
        if way == "mixed":
            source = tg.mix([source, tg.read(files[0])])
        shuffle = {"buffer": 20, "permuted": True}.get(way, 0)
        batches = prep.dataset(source, batch_size=16, shuffle=shuffle, seed=1, cache=way == "cached")
        return list(map(plain, batches))

    assert in_both_forms(run, monkeypatch, may_expand=way == "mixed")


def test_fit_counts_as_it_does_plain_strings(files, monkeypatch):
    def run():
        steps = tg.Copy({"s": "filled"}), tg.Fill("filled", "c"), tg.Vocabulary(["s", "filled"])
        prep = tg.Pipeline(*steps).fit(tg.read(files))
        return prep.vocabulary("s"), prep.vocabulary("filled")

    own, filled = in_both_forms(run, monkeypatch)
    assert sorted(own) == ["", "a", "b", "c", "d"] and filled[0] == "c" != own[0]


def test_an_unused_entry_is_neither_counted_nor_unknown():
    source = tg.read({"s": ["b", "a", None, "gone"] * 5 + ["b"], "n": [1, 1, 1, 0] * 5 + [1]})
    prep = tg.Pipeline(tg.Filter(lambda batch: batch["n"] > 0), tg.Vocabulary("s", oov_buckets=0)).fit(source)
    assert prep.vocabulary("s") == ["b", "a"]
    assert plain(next(iter(prep.dataset(source, batch_size=3))))["s"] == [1, 2, 0]
    message = refusal(lambda: read_all(source, tg.Vocabulary("s", values=["a", "b"], oov_buckets=0)))
    assert "row 3" in message and "gone" in message


def test_rows_that_are_carried_on_keep_only_their_own_entries():
    column = Dictionary(
        tf.constant(["a", "b", ""]), Column(tf.constant([0, 2, 1]), (), tf.constant([1, 0, 1]) > 0)
    )
    joined = column.between(1, 3).followed_by(replace(column, entries=tf.constant(["c", "d", ""])))
    assert b"a" not in joined.entries.numpy()
    assert joined.solid().values.numpy().tolist() == [b"", b"b", b"c", b"", b"d"]
    assert joined.solid().present.numpy().tolist() == [False, True, True, False, True]


def test_a_conformed_dictionary_is_measured_whole_and_taken_without_unused_entries():
    source = tg.read({"s": ["a" * 2**16, "b", "b"]})
    (piece,) = source.readers[0].pieces(source.schema)
    table = conformed(piece, source.schema, 0, {"s"})[0]
    assert row_sizes(table).tolist() == [16 + 2**16, 17, 17]
    assert taken(table, np.array([2, 1]))["s"].chunk(0).dictionary.to_pylist() == [b"b"]


@pytest.mark.parametrize("gaps", [False, True])
def test_columns_have_the_same_bits_with_and_without_native_ops(gaps):
    rng = np.random.default_rng(0)
    odd = np.append(rng.normal(3, 1e3, 996), [np.nan, np.inf, -0.0, 1e-40])
    columns = {"wide": odd, "narrow": odd.astype(np.float32), "whole": rng.integers(-(2**62), 2**62, 1000)}
    columns |= dict.fromkeys(["word", "hashed"], rng.choice(["a", "", "b"], 1000))
    source = tg.read(
        pa.table({key: pa.array(each, mask=rng.random(1000) < 0.1 * gaps) for key, each in columns.items()})
    )
    steps = (
        tg.Standardize(["wide", "narrow", "whole"]),
        tg.Fill("narrow", 7),
        tg.Vocabulary("word"),
        tg.Hash("hashed", 9),
    )
    prep = tg.Pipeline(*steps).fit(source)
    on_both_routes(lambda: list(map(exact, prep.dataset(source, batch_size=300))))
    if tg.has_native_ops():
        assert native_ops_in(prep.dataset(source, batch_size=300)) == {"Standardize", "Fill", "Take"}


def test_parquet_shows_repeats_that_lie_beyond_the_sample(tmp_path):
    names = [f"a long name {n:05}" for n in range(5000)]
    pq.write_table(pa.table({"again": names[:100] * 50, "once": names}), tmp_path / "a")
    source = tg.read(tmp_path / "a", sample=100)
    assert source._found.repeated == {"again"} and read_all(source)["again"][-1] == names[99].encode()
