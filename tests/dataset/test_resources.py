"""What datasets cost in memory, threads and work, where that once grew with the data."""

import gc
import gzip
import struct
import threading
import time
import weakref

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, column, compiled, example, on_both_routes, refusal, rows, run_python, write
from tfgraph.graph.calling import Function
from tfgraph.sources.tfrecord import frames


def is_freed(references):
    """Threads that read ahead may need a moment to end."""
    for _ in range(100):
        gc.collect()
        if not any(each() for each in references):
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"cache": True}, {"shuffle": 9, "epochs": None}], ids=str
)
@pytest.mark.parametrize("steps", [[], [tg.Cast("x", "int32")]], ids=["lazy", "in blocks"])
def test_a_source_and_its_index_go_with_their_last_iterator(tmp_path, options, steps):
    path, prep = write(tmp_path / "a", rows(*range(5000))), compiled(*steps, x=INT)

    def used_and_dropped():
        source = tg.read(path)
        dataset = prep.dataset(source, batch_size=8, **options)
        for each in dataset, dataset.map(dict):
            next(iter(each))
        return [weakref.ref(each) for each in (source.readers[0], dataset.driver._feed.stream)]

    assert on_both_routes(lambda: is_freed(used_and_dropped()))
    assert is_freed([lambda: any(each.name.startswith("tfgraph") for each in threading.enumerate())])


def test_a_dataset_that_only_tensorflow_holds_still_runs(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(1, 2, 3)))
    nested = tf.data.Dataset.from_tensor_slices(
        [compiled(x=INT).dataset(source, batch_size=2) for _ in range(2)]
    )
    gc.collect()
    assert column(nested.flat_map(lambda each: each), "x") == [1, 2, 3] * 2


def test_ten_thousand_small_files_run_within_six_gigabytes_of_addresses(tmp_path):
    data = b"".join(frames.frame(each, frames.checksum(each)) for each in rows(1, 2, 3))
    for number in range(10_000):
        (tmp_path / f"{number}.tfrecord").write_bytes(data)
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (6 * 2**30, 6 * 2**30))
import tensorflow as tf
tf.config.set_visible_devices([], "GPU")
import tfgraph as tg
source = tg.read({str(tmp_path)!r})
prep = tg.Pipeline().compile(source.schema)
print([sum(len(each["x"]) for each in prep.dataset(source, batch_size=256, shuffle=n)) for n in (0, 1000, True)])
"""
    with pytest.MonkeyPatch.context() as patch:
        # Each of the allocator's arenas reserves addresses, and by default there are eight for each core.
        patch.setenv("MALLOC_ARENA_MAX", "16")
        assert run_python("-c", script).stdout == "[30000, 30000, 30000]\n"


@pytest.mark.parametrize("length", [2**33, 2**62])
@pytest.mark.parametrize("kind", ["plain", "gzip", "remote"])
def test_a_forged_length_with_a_valid_checksum_is_an_error(tmp_path, kind, length):
    good = b"".join(frames.frame(each, frames.checksum(each)) for each in rows(*range(50)))
    header = struct.pack("<Q", length)
    data = good + header + struct.pack("<I", frames.checksum(header)) + good
    path = f"ram://{tmp_path.name}/forged" if kind == "remote" else str(tmp_path / "forged")
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(gzip.compress(data) if kind == "gzip" else data)

    def run():
        prep, skipping = compiled(x=INT), tg.read(path, sample=1, on_error="skip")
        message = refusal(lambda: list(prep.dataset(tg.read(path, sample=1), batch_size=8)))
        return message, column(prep.dataset(skipping, batch_size=8), "x"), skipping.skipped

    message, kept, skipped = on_both_routes(run)
    assert f"forged`, record 50, claims {length} bytes" in message and (kept, skipped) == (list(range(50)), 1)


@pytest.mark.parametrize(
    "bad", [b"\xff", example(x=b"text"), example(x=[1, 2])], ids=["garbage", "type", "size"]
)
def test_skipping_tries_each_bad_record_once(tmp_path, monkeypatch, bad):
    """`make bench ARGS=skipping` has the time."""
    records = [bad if n % 41 == 7 else example(x=n) for n in range(4000)]
    source, calls, call = (
        tg.read(write(tmp_path / "a", records), schema={"x": INT}, on_error="skip"),
        [],
        Function.__call__,
    )
    monkeypatch.setattr(Function, "__call__", lambda *given: calls.append(1) or call(*given))
    assert column(compiled(x=INT).dataset(source, batch_size=64), "x") == [
        n for n in range(4000) if n % 41 != 7
    ]
    assert source.skipped == 98 and len(calls) < 120


def test_an_iterator_is_never_collected_by_a_thread_that_it_waits_for():
    script = """
import gc, threading
import tfgraph as tg
arrived, dropped, collected = (threading.Event() for _ in range(3))
class Numbers:
    def __len__(self):
        return 10**6
    def __getitem__(self, index):
        if index == 3000:
            arrived.set()
            dropped.wait()
            gc.collect()
            collected.set()
        return {"x": index}
source = tg.read(Numbers(), sample=10)
cycle = [iter(tg.Pipeline().compile(source.schema).dataset(source, batch_size=8))]
cycle.append(cycle)
gc.disable()
threading.Timer(3, dropped.set).start()
# How far one batch makes it read ahead depends on the threads' timing.
next(cycle[0])
while not arrived.wait(0.01):
    next(cycle[0])
del cycle
dropped.set()
print(collected.wait(20))
"""
    assert run_python("-c", script, timeout=60).stdout == "True\n"


def test_a_collection_on_one_of_the_threads_disturbs_no_tuple_that_another_is_building():
    script = """
import gc, sys, threading
from tfgraph.dataset import closing
from tfgraph.threads import THREAD_NAME
closing.guard()
sys.setswitchinterval(1e-5)
def collect():
    for _ in range(3000):
        young = [[] for _ in range(300)]
        gc.collect(0)
thread = threading.Thread(target=collect, name=THREAD_NAME)
thread.start()
sizes = set()
while thread.is_alive():
    sizes.add(len(tuple(each for each in range(200))))
print(sizes)
"""
    assert run_python("-c", script, timeout=200).stdout == "{200}\n"
