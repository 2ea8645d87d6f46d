"""Run by test_scale_out.py, inside a loopback-only namespace."""

import os
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import tfgraph as tg
from examples.service import local_service, start_worker
from tests.support import INT, GraphError, column, compiled, read_all, refusal, rows, write, write_tar
from tests.tokenizer_files import hugging_face_ids, small_bpe
from tfgraph.dataset import service
from tfgraph.sources import blocks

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

    unknown = tf.data.TFRecordDataset(ten.files)
    assert "service.distribute" in refusal(
        lambda: compiled(x=INT).dataset(unknown, batch_size=3, service=address)
    )
    own = tf.data.Dataset.from_tensor_slices(ten.files).flat_map(tf.data.TFRecordDataset)
    own = own.apply(tf.data.experimental.service.distribute("distributed_epoch", address))
    assert sorted(column(compiled(x=INT).dataset(own, batch_size=3), "x")) == list(range(10))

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

    # A byte-level tokenizer.json goes to the workers in stock ops.
    bpe, texts = (
        small_bpe(Path(folder), normalizer={"type": "NFC"}),
        ["the cat<|endoftext|>", "de\u0301ja\u0300 vu"],
    )
    text, tokenize = tg.read(write(f"{folder}/text", rows(*map(str.encode, texts)))), tg.Tokenize("x", bpe)
    assert read_all(text, tokenize, service=address)["x"] == hugging_face_ids(bpe, texts)
    counting = tg.Pipeline(tokenize, tg.Vocabulary("x"))
    assert counting.fit(text, service=address).vocabulary("x") == counting.fit(text).vocabulary("x")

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

    # Shards that take turns in each file, and a shuffle in groups.
    parts = [
        read_all(tg.read(shards[:1]), num_shards=7, shard_index=n, shuffle=2000, service=address)["x"]
        for n in (0, 3)
    ]
    assert list(map(sorted, parts)) == [
        sorted(read_all(tg.read(shards[:1]), num_shards=7, shard_index=n)["x"]) for n in (0, 3)
    ]

    many = tg.read(
        [write(f"{folder}/many-{n}", rows(*range(n * 60_000, (n + 1) * 60_000))) for n in range(4)], sample=4
    )

    def with_a_death(dataset, restart):
        iterator = iter(dataset)
        first = [next(iterator) for _ in range(5)]
        for port in list(workers)[: 2 if restart else 1]:
            workers[port].kill()
            workers[port].wait()
            if restart:
                workers[port] = start_worker(address, port)
        return sorted(column([*first, *iterator], "x"))

    # Workers that are started again have lost what they held, which the client then reads.
    blocks.BLOCK_ROWS = 500
    dataset = compiled(x=INT).dataset(many, batch_size=1000, shuffle=2000, service=address)
    assert with_a_death(dataset, restart=True) == list(range(240_000))
    assert sorted(column(dataset, "x")) == list(range(240_000))

    service._SILENCE_SECONDS = 10
    dataset = compiled(x=INT).dataset(many, batch_size=1000, service=address)
    assert "has sent nothing for 10 seconds" in refusal(lambda: with_a_death(dataset, restart=False))
print("all checks passed")
