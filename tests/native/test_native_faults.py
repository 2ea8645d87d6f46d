"""Damage, files that change and checkpoints, with native ops and without."""

import os
import struct
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    INT,
    column,
    compiled,
    needs_native,
    on_both_routes,
    outcome,
    rows,
    run_python,
    stock_ops,
    write,
)
from tfgraph.order.order import Order
from tfgraph.sources import blocks
from tfgraph.sources.tfrecord import frames

pytestmark = needs_native

PREP = compiled(x=INT)
FRAME = len(rows(1)[0]) + frames.FRAME_BYTES
ORDERS = {"in order": {}, "buffer": {"shuffle": 4, "seed": 1}, "permuted": {"shuffle": True, "seed": 1}}


def damaged(path):
    """Writes three records. Gives their bytes with each cut inside a frame and each byte flipped, by offset."""
    data = Path(write(path, rows(1, 2, 3))).read_bytes()
    cuts = [(at, data[:at]) for at in range(len(data)) if at % FRAME]
    return cuts + [
        (at, data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]) for at in range(len(data))
    ]


@pytest.mark.parametrize("order", ORDERS)
def test_damage_at_every_offset_is_skipped_alike(tmp_path, order):
    versions = damaged(tmp_path / "intact")
    paths = [tmp_path / f"{n:03}" for n in range(len(versions))]
    for path, (_, data) in zip(paths, versions, strict=True):
        path.write_bytes(data)

    def run():
        source = tg.read(paths, schema={"x": INT}, on_error="skip")
        return column(PREP.dataset(source, batch_size=16, **ORDERS[order]), "x"), sorted(
            source.faults.found.values()
        )

    found, faults = on_both_routes(run)
    expected = [x for at, _ in versions for x in (1, 2, 3)[: at // FRAME]]
    assert sorted(found) == sorted(expected) and (found == expected) == (order == "in order")
    assert all(f"{path.name}`" in fault for path, fault in zip(paths, faults, strict=True))


@pytest.mark.parametrize("order", ["in order", "buffer"])
def test_damage_is_the_same_error(tmp_path, order):
    """An error ends its pass, so this takes only some of the offsets."""
    path = tmp_path / "data"

    def run():
        versions, found = damaged(path), []
        dataset = PREP.dataset(tg.read(path), batch_size=2, **ORDERS[order])
        for at, data in versions[order == "buffer" :: 13]:
            path.write_bytes(data)
            found.append((at, outcome(lambda: column(dataset, "x"))))
        return found

    for at, cause in on_both_routes(run):
        assert "data`" in cause and (at < frames.HEADER_BYTES or f"from record {at // FRAME} on" in cause)


def test_damage_at_every_offset_is_the_same_error_in_a_permutation(tmp_path):
    path = tmp_path / "data"

    def run():
        versions, found = damaged(path), []
        source = tg.read(path)
        permuted = replace(source.request(source.schema), order=Order(True))
        for at, data in versions:
            path.write_bytes(data)
            cause = outcome(lambda: source.stream(permuted).count)
            # The index reads no record. Only a dataset does, which is too slow to make for each byte.
            if cause == 3 and at % 11 == 0:
                cause = outcome(lambda: column(PREP.dataset(source, batch_size=2, shuffle=True), "x"))
            found.append((at, cause))
        return found

    for at, cause in on_both_routes(run):
        if cause == 3:
            assert at % FRAME >= frames.HEADER_BYTES and at % 11
        else:
            assert "data`" in cause and (at < frames.HEADER_BYTES or f"from record {at // FRAME} on" in cause)


FORGED = """
import resource, sys
import tfgraph as tg
from tests.support import INT, column, compiled, outcome

def run(path, on_error="raise", **options):
    source = tg.read(path, sample=5, on_error=on_error, limits=tg.Limits(record_bytes=2**33))
    return outcome(lambda: len(column(compiled(x=INT).dataset(source, batch_size=8, **options), "x")))

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

run(sys.argv[1])
before = peak()
for path in sys.argv[2:]:
    print(run(path), run(path, shuffle=True), run(path, "skip", shuffle=9), sep="\\n")
print(peak() - before)
"""


def test_a_forged_length_beyond_the_sample_takes_no_memory(tmp_path):
    intact = Path(write(tmp_path / "intact", rows(*range(100))))
    # One is within the limit, and one would not fit an int64.
    for name, length in ("large", 2**32), ("huge", 2**64 - 1):
        size = struct.pack("<Q", length)
        (tmp_path / name).write_bytes(
            intact.read_bytes() + size + struct.pack("<I", frames.checksum(size)) + bytes(40)
        )
    *lines, grown = run_python(
        "-c", FORGED, intact, tmp_path / "large", tmp_path / "huge"
    ).stdout.splitlines()
    assert all("large` is unreadable from record 100" in each for each in lines[:2])
    assert all("huge`, record 100, claims" in each for each in lines[3:5])
    assert lines[2] == lines[5] == "100" and int(grown) < 2**28


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "change", [lambda path: os.truncate(path, 1000 * FRAME + 5), os.remove], ids=["shrinks", "vanishes"]
)
def test_a_file_that_goes_during_an_epoch(tmp_path, order, change):
    path, count = Path(write(tmp_path / "long", rows(1))), 300_000
    data = path.read_bytes() * count
    for on_error in ("raise", "skip"):
        path.write_bytes(data)
        source = tg.read(path, sample=10, on_error=on_error)
        batches = iter(PREP.dataset(source, batch_size=1024, **ORDERS[order]))
        next(batches)
        change(path)
        found = outcome(lambda batches=batches: column(batches, "x"))
        if on_error == "raise":
            assert "long`" in found and ("changed" in found or change is os.remove)
        else:
            assert set(found) <= {1} and len(found) < count - 1024 and source.skipped == 1


CHECKPOINTED = {
    "in order": ("raise", {}),
    "buffer": ("raise", {"shuffle": 16}),
    "permuted": ("raise", {"shuffle": True}),
    "permuted and skipping": ("skip", {"shuffle": True}),
    "cached": ("raise", {"shuffle": True, "cache": True}),
}


@pytest.mark.parametrize("case", CHECKPOINTED)
def test_a_checkpoint_is_restored_exactly_on_either_route(tmp_path, monkeypatch, case):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    on_error, options = CHECKPOINTED[case]
    paths = [
        write(tmp_path / name, rows(*range(start, start + 150))) for name, start in (("a", 0), ("b", 150))
    ]
    datasets = []
    for route in (nullcontext, stock_ops):
        with route():
            datasets.append(
                [
                    PREP.dataset(
                        tg.read(paths, on_error=on_error),
                        batch_size=7,
                        seed=1,
                        epochs=2,
                        repeatable=True,
                        **options,
                    )
                    for _ in range(2)
                ]
            )
    for (saving, same), (other, _) in (datasets, datasets[::-1]):
        running = iter(saving)
        head = column([next(running) for _ in range(5)], "x")
        state = tf.train.Checkpoint(batches=running).write(tmp_path / "state")
        for restored in iter(same), iter(other):
            tf.train.Checkpoint(batches=restored).read(state)
            assert head + column(restored, "x") == column(saving, "x")
