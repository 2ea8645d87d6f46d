import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import column, exact, example, on_both_routes, read_all, rows, run_python, write
from tfgraph import storage
from tfgraph.dataset.cache import filling as caching
from tfgraph.sources import blocks


@pytest.fixture
def fills(monkeypatch):
    """Lists the times that a cache is filled."""
    calls, fill = [], caching.Cache._fill
    monkeypatch.setattr(caching.Cache, "_fill", lambda *arguments: calls.append(fill(*arguments)))
    return calls


def test_every_layout_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 2)
    numbers = [0, 255, 256, -1, 70_000, -(2**63), 2**63 - 1]
    records = [
        example(n=n, f=[0.5] * (i % 2), s=[b"", b"a\0"][: i % 3], lists={"steps": [[n] * i, [1]][: i % 3]})
        for i, n in enumerate(numbers)
    ]
    source = tg.read(write(tmp_path / "a", records))
    assert read_all(source, batch_size=3, cache=tmp_path / "cache") == read_all(source)
    assert sorted(
        read_all(source, batch_size=3, cache=tmp_path / "cache", shuffle=4, epochs=2)["n"]
    ) == sorted(numbers * 2)


def test_every_type_comes_back_bit_for_bit_on_both_routes(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 2)
    late = [0, 1, 255, 256, -1, 70_000, 2**31, -(2**63), 2**63 - 1]
    records = [
        example(
            {f"wide{k}": n // (k + 1) for k in range(17)}
            | {f"text{k}": b"t" * (i * k % 3) for k in range(16)},
            lists={"words": [[b"", b"a\0"][: i % 3], [b"b"]][: i % 4], "steps": [[n] * i, [], [1]][: i % 4]},
            late=[n] * (i % 3),
            pair=[n, 1] * (i % 2),
            maybe=[b"yes"] * (i % 2),
            half=[0.1 * i, -0.0][: i % 3],
            brain=0.1 * i,
            flags=[0, 1, 1][: i % 4],
            unsigned=[n % 2**63] * 2,
            small=[i * 30] * (i % 2),
            raw=bytes(range(4 * (i % 3))),
            grid=[n, 2] * (i % 3),
        )
        for i, n in enumerate(late)
    ]
    path = write(tmp_path / "a", records)
    declared = {"pair": tg.Feature("int64", (2,), optional=True), "grid": tg.Feature("int64", (2, None))}
    schema = tg.Schema({**tg.read(path).schema, **declared}, ["words", "steps"])
    types = {"half": "float16", "brain": "bfloat16", "flags": "bool", "unsigned": "uint64", "small": "uint16"}
    steps = (
        *(tg.Cast(*each) for each in types.items()),
        tg.Decode("raw", "raw", dtype="int16", shape=(None, 2)),
    )
    prep = tg.Pipeline(*steps).compile(schema)

    def run(**options):
        return list(map(exact, prep.dataset(tg.read(path, schema=schema), batch_size=4, **options)))

    assert on_both_routes(lambda: run(cache=tmp_path / "cache")) == run()
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_a_cache_of_no_columns_keeps_the_count(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(1, 2, 3)))
    prep = tg.Pipeline().compile(source.schema)
    options = {"batch_size": 2, "remainder": "pad", "features": "row_mask", "cache": True, "shuffle": True}
    assert on_both_routes(lambda: column(prep.dataset(source, **options), "row_mask")) == [
        True,
        True,
        True,
        False,
    ]


TEMPORARY = """
import sys, tempfile, pathlib
import tfgraph as tg
from tests.support import read_all
tempfile.tempdir = sys.argv[2]
print(read_all(tg.read(sys.argv[1]), cache=True), len(list(pathlib.Path(sys.argv[2]).rglob("*.tfgraph-cache"))))
"""


def test_a_temporary_cache_goes_with_the_process(tmp_path):
    (tmp_path / "temp").mkdir()
    done = run_python("-c", TEMPORARY, write(tmp_path / "a", rows(1, 2)), tmp_path / "temp")
    assert done.stdout == "{'x': [1, 2]} 1\n" and not list((tmp_path / "temp").glob("tfgraph*"))


def test_it_is_narrow(tmp_path):
    read_all(tg.read(write(tmp_path / "a", rows(*[[30_000] * 100] * 100))), cache=tmp_path / "cache")
    assert 20_000 <= sum(each.stat().st_size for each in (tmp_path / "cache").iterdir()) < 24_000


def test_what_the_key_covers(tmp_path, fills):
    path, options = write(tmp_path / "a", rows([1, 2, 3], [4])), {"cache": tmp_path / "cache"}

    def run(*steps, **more):
        return read_all(tg.read(path), *steps, **options, **more)["x"], len(fills)

    assert run(tg.Truncate("x", 2)) == ([[1, 2], [4]], 1)
    assert run(tg.Truncate("x", 2), tg.Map(lambda batch: {"x": batch["x"] + 1}), tg.Pad(), batch_size=1) == (
        [[2, 3], [5]],
        1,
    )
    assert run(tg.Truncate("x", 1)) == ([[1], [4]], 2)
    assert run(num_shards=2, shard_index=0) == ([[1, 2, 3]], 3)
    for least, count in ((0, 4), (1, 5), (1, 5)):
        assert run(tg.Filter(tg.ByPredicate("x", lambda x, least=least: x.row_lengths() > least))) == (
            [[1, 2, 3], [4]][: 2 - least],
            count,
        )
    write(path, rows([7, 8, 9], [4]))
    assert run(tg.Truncate("x", 2)) == ([[7, 8], [4]], 6)


def test_a_predicate_that_reads_a_variable_is_not_cached(tmp_path):
    source, least = tg.read(write(tmp_path / "a", rows(1, 2))), tf.Variable(0, dtype=tf.int64)
    step = tg.Filter(tg.ByPredicate("x", lambda x: x > least))
    assert read_all(source, step, cache=tmp_path / "cache")["x"] == [1, 2]
    least.assign(1)
    assert read_all(source, step, cache=tmp_path / "cache")["x"] == [2]


def test_a_map_before_a_filter_is_not_cached(tmp_path):
    source, offset = tg.read(write(tmp_path / "a", rows(1, 2))), tf.Variable(0, dtype=tf.int64)
    steps = tg.Map(lambda batch: {"x": batch["x"] + offset}), tg.Filter(tg.ByKeyValue("x", 2), invert=True)
    dataset = (
        tg.Pipeline(*steps).compile(source.schema).dataset(source, batch_size=2, cache=tmp_path / "cache")
    )
    assert column(dataset, "x") == [1]
    offset.assign(5)
    assert column(dataset, "x") == [6, 7]


def test_histograms_and_packing_follow_the_cache(tmp_path):
    source = tg.read(write(tmp_path / "a", rows([1, 2, 3], [], [4])))
    steps = (
        tg.Truncate("x", 2),
        tg.Histogram("x", of="lengths"),
        tg.Filter("x"),
        tg.Pack("x", 4, pad_value=-1),
    )
    for _ in range(2):
        with tg.Monitor(tmp_path / "logs") as monitor:
            assert read_all(source, *steps, cache=tmp_path / "cache", monitor=monitor)["x"] == [[1, 2, 4, -1]]
        assert (monitor.histograms()["x/lengths"].num, monitor.histograms()["x/lengths"].sum) == (3, 3)


def test_a_damaged_cache_is_rebuilt(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(1, 2, 3)))
    read_all(source, cache=tmp_path / "cache")
    (file,) = (tmp_path / "cache").iterdir()
    data = file.read_bytes()
    for broken in (data[:-1], b"\7" + data[1:], data.replace(b'"rows": 3', b'"rows": 2'), b""):
        assert broken != data
        file.write_bytes(broken)
        assert read_all(source, cache=tmp_path / "cache")["x"] == [1, 2, 3]
        assert file.read_bytes() == data


def test_damage_while_reading_is_an_error(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(1, 2, 3)))
    dataset = tg.Pipeline().compile(source.schema).dataset(source, batch_size=2, cache=tmp_path / "cache")
    (file,) = (tmp_path / "cache").iterdir()
    data = file.read_bytes()
    for broken in (
        b"",
        data[:12] + b"\7" + data[13:],
        Path(write(tmp_path / "other", [b"\1\2\4"])).read_bytes(),
    ):
        file.write_bytes(broken)
        with pytest.raises(tf.errors.OpError, match="changed while it was being read|corrupted record"):
            list(dataset)


def test_only_a_complete_pass_is_published(tmp_path, monkeypatch):
    path = write(tmp_path / "a", rows(1, 2, 3))
    with monkeypatch.context() as patch, pytest.raises(tg.DataError, match=os.strerror(errno.ENOSPC)):
        patch.setattr(storage, "appending", lambda *_: open("/dev/full", "wb"))  # noqa: SIM115
        read_all(tg.read(path), cache=tmp_path / "cache")
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises(tg.DataError, match="unreadable from record 2"):
        read_all(tg.read(path, sample=1), cache=tmp_path / "cache")
    assert not list((tmp_path / "cache").iterdir())
    for _ in range(2):
        source = tg.read(path, on_error="skip")
        assert (read_all(source, cache=tmp_path / "cache")["x"], source.skipped) == ([1, 2], 1)


def test_concurrent_writers(tmp_path):
    path = write(tmp_path / "a", rows(*range(3000)))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: read_all(tg.read(path), cache=tmp_path / "cache")["x"], range(3)))
    assert found == [list(range(3000))] * 3
    assert len(list((tmp_path / "cache").iterdir())) == 1
