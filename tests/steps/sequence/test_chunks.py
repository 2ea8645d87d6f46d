"""Chunk loses and doubles nothing, however the records are read."""

from itertools import count, islice

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.docs.test_architecture import Draw
from tests.support import INT, INTS, column, compiled, example, plain, refusal, rows, write
from tfgraph.sources import blocks

LENGTHS = np.random.default_rng(0).integers(0, 30, 120).tolist()
_items = count()
RECORDS = [list(islice(_items, length)) for length in LENGTHS]
ITEMS = list(range(sum(LENGTHS)))


def chunks(items, length, overlap=0):
    found = [items[:length]]
    while found[-1][-1:] != items[-1:]:
        start = len(found) * (length - overlap)
        found.append(items[start : start + length])
    return found


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    paths = [
        write(tmp_path / f"part{n}", rows(*RECORDS[start : start + 40]))
        for n, start in enumerate([0, 40, 80])
    ]
    return tg.read(paths, schema={"x": INTS})


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize(("length", "overlap"), [(4, 1), (4, 3), (1, 0), (5, 0), (9, 8)])
def test_each_length(length, overlap, across):
    prep = compiled(tg.Chunk("x", length, overlap=overlap, across_records=across))
    for size in range(1, 12):
        assert plain(prep({"x": [ITEMS[:size]]}))["x"] == chunks(ITEMS[:size], length, overlap)
    assert plain(prep({"x": [[]]}))["x"] == ([] if across else [[]])


def test_the_last_chunk_and_an_overlap_that_never_moves_on():
    assert plain(compiled(tg.Chunk("x", 4, overlap=1))({"x": [list(range(7))]}))["x"] == [
        [0, 1, 2, 3],
        [3, 4, 5, 6],
    ]
    assert "never move on" in refusal(lambda: tg.Chunk("x", 4, overlap=4))


def test_other_features_are_repeated_within_a_limit():
    steps, schema = tg.Pipeline(tg.Chunk(["x", "y"], 2)), {"x": INTS, "y": INTS, "text": tg.Feature("string")}
    batch = {"x": [[1, 2, 3], [4]], "y": [[5, 6, 7], [8]], "text": ["abcdef", "g"]}
    assert plain(steps.compile(schema)(batch)) == {
        "x": [[1, 2], [3], [4]],
        "y": [[5, 6], [7], [8]],
        "text": [b"abcdef", b"abcdef", b"g"],
    }
    limited = steps.compile(schema, limits=tg.Limits(batch_elements=12))
    assert "repeat `text` to 13 elements" in refusal(lambda: limited(batch))


@pytest.mark.parametrize("across", [False, True])
def test_unequal_lengths_are_a_bad_record(across, tmp_path):
    path = write(
        tmp_path / "a", [example(x=[1, 2], y=[3, 4]), example(x=[5], y=[6, 7]), example(x=[8], y=[9])]
    )
    prep = compiled(tg.Chunk(["x", "y"], 3, across_records=across), x=INTS, y=INTS)
    message = refusal(lambda: list(prep.dataset(tg.read(path), batch_size=2)))
    assert "record 1" in message and "the lengths [1 2]" in message
    found = column(prep.dataset(tg.read(path, on_error="skip"), batch_size=2), "y")
    assert found == ([[3, 4, 9]] if across else [[3, 4], [9]])


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize(("length", "overlap"), [(16, 5), (500, 0), (5000, 2000)])
def test_reads_and_epochs_do_not_show(length, overlap, cache, source):
    prep = compiled(tg.Chunk("x", length, overlap=overlap, across_records=True))
    assert (
        column(prep.dataset(source, batch_size=3, epochs=2, cache=cache), "x")
        == chunks(ITEMS, length, overlap) * 2
    )


@pytest.mark.parametrize("across", [False, True])
@pytest.mark.parametrize(
    "options", [{"shuffle": 20}, {"shuffle": True}, {"shuffle": True, "cache": True}], ids=str
)
def test_shards_epochs_and_a_resume(options, across, source):
    prep, found = compiled(tg.Chunk("x", 8, across_records=across)), []
    options = {"batch_size": 5, "seed": 3, "epochs": 2, "repeatable": True, "num_shards": 2, **options}
    for shard in range(2):
        whole = [plain(each)["x"] for each in prep.dataset(source, shard_index=shard, **options)]
        found += [item for batch in whole for row in batch for item in row]
    assert sorted(found) == sorted(ITEMS * 2)
    for start in 3, len(whole) - 4:
        resumed = prep.dataset(source, shard_index=1, start_batch=start, **options)
        assert [plain(each)["x"] for each in resumed] == whole[start:]
    assert (resumed.cardinality() == 4) == ("cache" in options)


def test_a_checkpoint_holds_the_items_that_wait(source, tmp_path):
    dataset = compiled(tg.Chunk("x", 50, across_records=True)).dataset(source, batch_size=2)
    first, second = iter(dataset), iter(dataset)
    head = column(islice(first, 3), "x")
    tf.train.Checkpoint(at=second).read(tf.train.Checkpoint(at=first).write(str(tmp_path / "at")))
    assert head + column(second, "x") == chunks(ITEMS, 50)


@pytest.mark.parametrize("cache", [None, True])
def test_steps_after_the_join(cache, source):
    steps = tg.Chunk("x", 100, across_records=True), tg.Cache(), tg.Filter(tg.ByLength("x", min=100))
    prep = compiled(
        *steps, tg.Chunk("x", 33, across_records=True), tg.Shift("x", "y", by=-1), tg.Pack(["x", "y"], 33)
    )
    batches = list(prep.dataset(source, batch_size=4, cache=cache))
    found = sorted(
        row for each in batches for row in tf.ragged.boolean_mask(each["x"], each["x_mask"]).to_list()
    )
    assert found == chunks(ITEMS[: len(ITEMS) // 100 * 100], 33)


@pytest.mark.parametrize("across", [False, True])
def test_each_chunk_has_its_own_draws_whatever_is_read_at_once(across, source, monkeypatch):
    def noise(batch, seed):
        return {"noise": tf.random.stateless_uniform([batch["x"].nrows()], seed, dtype=tf.float64)}

    steps = tg.Chunk("x", 8, across_records=across), Draw("draw"), tg.Map(noise, seeded=True)
    prep = compiled(*steps, tg.Filter(tg.ByLength("x", min=1)))
    first = list(map(plain, prep.dataset(source, batch_size=9, seed=1)))
    drawn = [each for batch in first for each in batch["draw"] + batch["noise"]]
    assert len(set(drawn)) == len(drawn) > 400
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 4096)
    assert list(map(plain, prep.dataset(source, batch_size=9, seed=1))) == first


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("across", [False, True])
def test_a_monitor_counts_each_record_once(across, cache, source, tmp_path):
    lengths = tg.Histogram("x", of="lengths")
    steps = lengths, tg.Truncate("x", 20), tg.Chunk("x", 8, across_records=across), lengths, tg.Pad()
    with tg.Monitor(tmp_path / "logs") as monitor:
        found = column(compiled(*steps).dataset(source, batch_size=4, monitor=monitor, cache=cache), "x")
    before, after = (monitor.histograms()[tag] for tag in ("x/lengths", "x/lengths_2"))
    assert (before.num, before.sum) == (len(LENGTHS), len(ITEMS))
    assert (after.num, after.sum) == (len(found), sum(min(each, 20) for each in LENGTHS))


def test_fitting_after_a_chunk():
    steps = tg.Tokenize("x"), tg.Chunk("x", 2, across_records=True), tg.Vocabulary("x")
    assert tg.Pipeline(*steps).fit(tg.read({"x": ["c b b", "a b a"]})).vocabulary("x") == ["b", "a", "c"]


def test_refusals(tmp_path):
    joining = tg.Chunk("x", 4, across_records=True)
    assert "no place for `label`" in refusal(lambda: compiled(joining, x=INTS, label=INT))
    assert list(compiled(joining, tg.Select("x"), x=INTS, label=INT).output_spec) == ["x"]
    assert "cannot follow a Pad" in refusal(lambda: compiled(tg.Pad(), joining))
    assert "Truncate in its place" in refusal(
        lambda: compiled(tg.Chunk("x", 4), tg.Pad()).export(tmp_path / "m")
    )
    assert "Batch first" in refusal(lambda: compiled(tg.Chunk("x", 4))(example(x=[1])))
