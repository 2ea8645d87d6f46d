"""Cuts at every offset and flipped bytes: the whole data, an error that names the file, or a counted fault."""

import gzip
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, GraphError, compiled, example, read_all, rows, run_python, write, write_tar
from tfgraph.graph_errors import python_errors

VALUES = [b"first", b"second", b"third"]
SCHEMA = {"x": tg.Feature("string"), "y": tg.Feature("string")}


def intact(kind, folder):
    if kind in ("", "GZIP", "ZLIB"):
        return Path(write(folder / "intact", [example(x=each, y=each) for each in VALUES], kind)).read_bytes()
    members = [(f"{n}.{key}", each) for n, each in enumerate(VALUES) for key in "xy"]
    data = Path(write_tar(folder / "intact", members)).read_bytes()[: 14 * 512]
    return gzip.compress(data, mtime=0) if kind == "tgz" else data


def damaged(kind, data):
    """Leaves out what the format cannot show: a cut between records, and a plain tar's payload."""
    unseen = set(np.cumsum([len(example(x=each, y=each)) + 16 for each in VALUES])) if kind == "" else set()
    cuts = [data[:size] for size in range(1, len(data)) if size not in unseen]
    rng = np.random.default_rng(0)
    places = [
        place for place in range(len(data)) if kind != "tar" or (place // 512 % 2 == 0 and place % 13 == 0)
    ]
    return cuts + [
        data[:place] + bytes([data[place] ^ 1 << rng.integers(8)]) + data[place + 1 :] for place in places
    ]


@pytest.mark.parametrize("kind", ["", "GZIP", "ZLIB", "tar", "tgz"])
def test_every_cut_and_flip(kind, tmp_path):
    """The files share one dataset. Each must give a prefix of its records, and a fault unless it gave all."""
    paths = []
    for number, data in enumerate(damaged(kind, intact(kind, tmp_path))):
        paths.append(tmp_path / f"damaged-{number}")
        paths[-1].write_bytes(data)
    marker = write(tmp_path / "marker", [example(x=b"end", y=b"end")])
    source = tg.read([each for path in paths for each in (path, marker)], schema=SCHEMA, on_error="skip")
    found = read_all(source, batch_size=4096)
    assert found["x"] == found["y"]
    outcomes = b",".join(found["x"]).split(b"end")[:-1]
    faults = {source.files[origin >> 40]: message for origin, message in source.faults.found.items()}
    assert source.skipped == len(faults) > len(paths) / 2
    for path, outcome in zip(paths, outcomes, strict=True):
        values = [each for each in outcome.split(b",") if each]
        assert values == VALUES[: len(values)], path
        assert values == VALUES or f"{path}`" in faults[str(path)]


@pytest.mark.parametrize("kind", ["", "GZIP", "ZLIB", "tar", "tgz"])
def test_damage_is_an_error_by_default(kind, tmp_path):
    variants, prep = damaged(kind, intact(kind, tmp_path)), compiled(**SCHEMA)
    errors = 0
    for number, data in enumerate(variants[:: len(variants) // 4]):
        path = tmp_path / f"damaged-{number}"
        path.write_bytes(data)
        try:
            with python_errors():
                (batch,) = prep.dataset(tg.read(path, schema=SCHEMA), batch_size=8)
            assert batch["x"].numpy().tolist() == VALUES
        except tg.DataError as error:
            assert path.name in str(error)
            errors += 1
    assert errors >= 2


@pytest.mark.parametrize("options", [{}, {"shuffle": 4}, {"num_shards": 2, "shard_index": 0}])
def test_one_cut_file_among_good_ones(tmp_path, options):
    a, b = write(tmp_path / "A", rows(1, 2, 3)), write(tmp_path / "B", rows(4, 5))
    os.truncate(a, os.path.getsize(a) - 3)
    with pytest.raises(tg.DataError, match="A` is unreadable from record 2"):
        tg.read([a, b])
    with pytest.raises(GraphError, match="A` is unreadable from record 2"):
        read_all(tg.read([a, b], sample=1), **options)
    source = tg.read([a, b], on_error="skip")
    found = [
        read_all(source, **options | {"shard_index": index})["x"]
        for index in range(options.get("num_shards", 1))
    ]
    assert (sorted(each for part in found for each in part), source.skipped) == ([1, 2, 4, 5], 1)


def test_a_file_that_vanishes(tmp_path):
    a, b = write(tmp_path / "A", rows(1)), write(tmp_path / "B", rows(2))
    strict, lenient = tg.read([a, b]), tg.read([a, b], on_error="skip")
    os.remove(a)
    with pytest.raises(GraphError, match="A` is unreadable"):
        read_all(strict)
    assert (read_all(lenient)["x"], lenient.skipped) == ([2], 1)


def test_skipping_keeps_the_rest_of_a_batch(tmp_path):
    def check(batch):
        tf.debugging.assert_none_equal(batch["x"], tf.constant(7, tf.int64))
        return {"x": batch["x"] + 0}

    records = [*rows(1, 2), b"\xff junk", *rows(300, 3, [4, 4], 7, 5)]
    source = tg.read(write(tmp_path / "a", records), schema={"x": INT}, on_error="skip")
    assert (
        read_all(source, tg.Map(check), tg.Cast("x", "uint8"), batch_size=2, epochs=2)["x"]
        == [1, 2, 3, 5] * 2
    )
    assert source.skipped == 4


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 * (crc & 1))
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def forge(path):
    length = struct.pack("<Q", 2**40)
    with open(write(path, rows(1, 2)), "ab") as file:
        file.write(length + masked_crc(length) + b"body")
    return str(path)


def test_a_forged_length(tmp_path):
    with pytest.raises(tg.DataError, match="forged`, record 2, claims 1099511627776 bytes.*record_bytes"):
        tg.read(forge(tmp_path / "forged"))
    source = tg.read(tmp_path / "forged", on_error="skip")
    assert (read_all(source)["x"], source.skipped) == ([1, 2], 1)


def test_limits_are_adjustable(tmp_path):
    path = write(tmp_path / "a", [example(x=b"a"), example(x=bytes(100), y=1)])
    with pytest.raises(GraphError, match="record 1: it has 1.. bytes, over the limit of 50"):
        read_all(tg.read(path, sample=1, limits=tg.Limits(record_bytes=50)))
    with pytest.raises(tg.DataError, match="number of keys over the limit of 1"):
        tg.read(path, limits=tg.Limits(features=1))


def test_the_guess_at_record_sizes_drops_no_record(tmp_path):
    path = write(tmp_path / "a", rows(b"a", bytes(100), b"b"))
    source = tg.read(path, sample=1, on_error="skip", limits=tg.Limits(record_bytes=50))
    assert (read_all(source)["x"], source.skipped) == ([b"a", b"b"], 1)


BOMBS = """
import resource, sys, time
import tensorflow as tf, tfgraph as tg
from tests.support import *

folder = sys.argv[1]
read_all(tg.read(write(f"{folder}/warm", rows(1))))
resource.setrlimit(resource.RLIMIT_DATA, (int(open("/proc/self/statm").read().split()[5]) * 4096 + 2**31,) * 2)
for attempt, limit in [
    (lambda: tg.read(f"{folder}/forged"), "record_bytes"),
    (lambda: read_all(tg.read(f"{folder}/member")), "member_bytes"),
    (lambda: read_all(tg.read(f"{folder}/image"), tg.Decode("x", "image")), "image_pixels"),
    (lambda: read_all(tg.read(f"{folder}/long"), tg.Pad(), batch_size=4096), "batch_elements"),
    (lambda: tg.read(f"{folder}/keys"), "features"),
]:
    try:
        attempt()
    except (tg.Error, tf.errors.InvalidArgumentError) as error:
        assert f"Limits({limit}=" in str(error), error
        print(limit)
"""


def test_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    forge(tmp_path / "forged")
    write_tar(tmp_path / "member", [("a.txt.gz", gzip.compress(bytes(2**24)) * 512)])
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    write(
        tmp_path / "image",
        rows(b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))),
    )
    write(tmp_path / "long", rows([1] * 10**6, *[[1]] * 4095))
    write(tmp_path / "keys", [example({f"{n}/{i}": 1 for i in range(1000)}) for n in range(60)])
    assert len(run_python("-c", BOMBS, tmp_path, timeout=120).stdout.split()) == 5


def test_an_unforeseen_error_in_the_reader_is_not_swallowed(tmp_path, monkeypatch):
    source = tg.read(write_tar(tmp_path / "a", [("a.x", b"1")]), on_error="skip")
    assert source.typical_record_bytes < 10
    monkeypatch.setattr(source.readers[0], "headers", lambda: 1 / 0)
    with pytest.raises(tf.errors.UnknownError, match="ZeroDivisionError"):
        read_all(source)
