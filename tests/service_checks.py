"""Run by test_scale_out.py, inside a loopback-only namespace."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import tensorflow as tf

import tfgraph as tg
from examples.service import local_service, start_worker
from tests.support import INT, GraphError, column, compiled, read_all, rows, write, write_tar

folder = sys.argv[1]
with local_service() as (address, workers):
    # Fewer files than workers.
    ten = tg.read(write(f"{folder}/ten", rows(*range(10))))
    assert sorted(read_all(ten, batch_size=3, service=address)["x"]) == list(range(10))
    found = read_all(ten, tg.Pack("x", 2), batch_size=5, shuffle=10, epochs=2, service=address)["x"]
    assert sorted(sum(found[:5], [])) == sorted(sum(found[5:], [])) == list(range(10))  # noqa: RUF017
    records = tf.data.Dataset.from_tensor_slices(rows(*range(10)))
    assert sorted(column(compiled(x=INT).dataset(records, batch_size=3, service=address), "x")) == list(
        range(10)
    )

    side = ten.split([0.5, 0.5], by="x")[0]
    assert sorted(read_all(side, service=address)["x"]) == read_all(side)["x"] != list(range(10))

    # Histograms and skip counts reach the client.
    files = (
        write(f"{folder}/a", [*rows(1), b"\xff", *rows(2, 9)]),
        write(f"{folder}/b", rows(3, 4), "ZLIB"),
        write(f"{folder}/c", rows(5, 6)),
    )
    os.truncate(files[2], os.path.getsize(files[2]) - 1)
    source = tg.read(files, on_error="skip")
    with tg.Monitor(f"{folder}/logs") as monitor:
        steps = tg.Histogram("x"), tg.Filter(tg.ByPredicate("x", lambda x: x < 9)), tg.Histogram("x")
        assert sorted(read_all(source, *steps, service=address, monitor=monitor)["x"]) == [1, 2, 3, 4, 5]
    assert (source.skipped, [each.sum for each in monitor.histograms().values()]) == (2, [24, 15])
    with pytest.raises(GraphError, match="c` is unreadable"):
        read_all(tg.read(files[2], sample=1), service=address)

    with pytest.raises(tg.SchemaError, match="cannot run Python"):
        read_all(ten, tg.Filter(tg.BySampleF(list)), service=address)
    with pytest.raises(tg.SchemaError, match="tfgraph convert"):
        read_all(tg.read(write_tar(f"{folder}/tar", [("a.x", b"")])), service=address)

    # Two workers give the same fit in every run, and the one that a local pass gives.
    shards = [
        write(f"{folder}/fit-{n}", rows(*(x * x % 977 for x in range(n, 30_000, 5))), "GZIP" * (n % 2))
        for n in range(5)
    ]
    copies = tg.Copy({"x": "id"}), tg.Copy({"x": "bucket"})
    pipeline = tg.Pipeline(*copies, tg.Standardize("x"), tg.Vocabulary("id"), tg.Bucketize("bucket", 7))
    local, first, second = (pipeline.fit(tg.read(shards), service=each) for each in (None, address, address))
    assert first.statistics("x") == second.statistics("x") == pytest.approx(local.statistics("x"), rel=1e-12)
    assert first.vocabulary("id") == local.vocabulary("id") and first.statistics(
        "bucket"
    ) == local.statistics("bucket")
    found = column(first.dataset(tg.read(shards), batch_size=999, service=address), "id")
    assert sorted(found) == sorted(column(local.dataset(tg.read(shards), batch_size=999), "id"))

    # The epoch waits for a dead worker to come back, and loses what it held. The next epoch is whole.
    many = tg.read(
        [write(f"{folder}/many-{n}", rows(*range(n * 60_000, (n + 1) * 60_000))) for n in range(4)], sample=4
    )
    dataset = compiled(x=INT).dataset(many, batch_size=1000, service=address)
    iterator = iter(dataset)
    seen = column([next(iterator) for _ in range(20)], "x")
    workers[5051].kill()
    with ThreadPoolExecutor() as pool:
        rest = pool.submit(column, iterator, "x")
        assert not wait([rest], timeout=5).done
        workers[5051] = start_worker(address, 5051)
        seen += rest.result()
    print(f"After a worker died, {len(seen)} of 240000 records came.")
    assert len(set(seen)) == len(seen) >= 60_000
    assert sorted(column(dataset, "x")) == list(range(240_000))
print("all checks passed")
