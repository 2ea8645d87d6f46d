"""Writers that are killed, or that meet a second writer.

A kill leaves the files as they are at that moment. So a copy of them, made at each rename or removal, stands for one.
"""

import os
import shutil
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import compiled, records_of, refusal, rows, write
from tests.test_storage import MODEL, fill, held
from tfgraph import storage
from tfgraph.replacing import replacing
from tfgraph.writing import output

OLD, NEW = list(range(6)), list(range(10, 16))


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"ram://{uuid.uuid4().hex}"


def states_during(run, folder):
    """What the folder holds before each rename and removal of `run`, and at its end."""
    states = []

    def note():
        if (state := held(folder) if tf.io.gfile.exists(folder) else {}) not in states:
            states.append(state)

    with pytest.MonkeyPatch.context() as patch:
        for module, name in (
            *((tf.io.gfile, each) for each in ("rename", "remove", "rmtree")),
            (shutil, "rmtree"),
        ):
            real = getattr(module, name)
            patch.setattr(module, name, lambda *args, real=real, **more: note() or real(*args, **more))
        run()
    note()
    return states


def restored(state, root):
    folder = storage.join(root, uuid.uuid4().hex)
    for name, data in state.items():
        storage.write_bytes(storage.join(folder, name), data)
    return folder


def visible(folder):
    return {name: data for name, data in held(folder).items() if name[0] != "."}


def give_up(folder):
    with pytest.raises(KeyboardInterrupt), replacing(folder, lambda present: None):
        raise KeyboardInterrupt


def test_the_next_writer_undoes_a_killed_one_though_it_is_killed_too(root):
    old, new = dict.fromkeys(MODEL, b"old"), dict.fromkeys([*MODEL[1:], "more"], b"new")
    fill(folder := storage.join(root, "out"), b"old")
    states = states_during(lambda: fill(folder, b"new", list(new)), folder)
    assert sum(storage.JOURNAL in each for each in states) > 8
    for state in states:
        first = restored(state, root)
        for again in states_during(lambda first=first: give_up(first), first):
            second = restored(again, root)
            assert storage.JOURNAL in again or visible(second) in (old, new)
            give_up(second)
            assert visible(second) == (old if storage.JOURNAL in state else visible(first))
            assert not tf.io.gfile.exists(storage.join(second, storage.JOURNAL))


def converting(values, out, **options):
    return tg.convert(tg.read({"x": values}), out, num_shards=3, **options)


def writing(format):
    def run(values, out, **options):
        source = tg.read({"x": values})
        return tg.Pipeline().compile(source.schema).write(source, out, format=format, batch_size=2, **options)

    return run


@pytest.fixture(
    params=[converting, writing("tfrecord"), writing("parquet")], ids=["convert", "tfrecord", "parquet"]
)
def writer(request, monkeypatch):
    monkeypatch.setattr(output, "SHARD_BYTES", 1)
    return request.param


def values_in(files, **options):
    return sorted(each["x"] for each in records_of(tg.read(files, **options)))


@pytest.mark.parametrize("earlier", [True, False])
def test_killed_shards_are_whole_or_refused_and_the_next_run_recovers(root, writer, earlier):
    out = storage.join(root, "out")
    writer(OLD, out) if earlier else tf.io.gfile.makedirs(out)
    states = states_during(lambda: writer(NEW, out, overwrite=earlier), out)
    unfinished = [each for each in states if storage.JOURNAL in each]
    assert len(unfinished) > 3
    for state in states:
        folder = restored(state, root)
        if state in unfinished:
            for files in folder, storage.join(folder, "part-*"):
                message = refusal(lambda files=files: tg.read(files, on_error="skip"))
                assert "has not finished" in message
        elif earlier or storage.contents(folder):
            assert values_in(folder) in (OLD, NEW)
    folder = restored(unfinished[-2], root)
    writer(NEW, folder, overwrite=earlier)
    assert values_in(folder) == NEW
    assert not [name for name in held(folder) if name.startswith((".tfgraph-draft", storage.EARLIER))]


def width_in(folder):
    return tf.saved_model.load(folder).signatures["serving_default"](tf.constant(rows([1])))["x"].shape[1]


def test_a_killed_export_is_whole_or_does_not_load_and_the_next_run_recovers(tmp_path):
    old, new = (compiled(tg.Pad("x", tg.FixedLength(width))) for width in (2, 3))
    old.export(out := str(tmp_path / "out"))
    before = visible(out)
    folders = [restored(each, str(tmp_path)) for each in states_during(lambda: new.export(out), out)]
    broken = [each for each in folders if visible(each) not in (before, visible(out))]
    assert broken and not any(map(tf.saved_model.contains_saved_model, broken))
    new.export(folder := next(each for each in broken if storage.contents(each)))
    assert width_in(folder) == 3


def test_a_killed_save_leaves_the_old_file_or_the_new(tmp_path):
    prep = compiled(tg.Pad("x", tg.FixedLength(2)))
    for number, saved in enumerate(
        [prep, prep.graph_function, tg.read({"x": [1]}).schema, tg.profile({"x": [1]})]
    ):
        storage.write_bytes(path := tmp_path / f"{number}/file.pb", b"")
        states = states_during(lambda path=path, saved=saved: saved.save(path), str(path.parent))
        assert [each["file.pb"] == b"" for each in states] == [True, False]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_lock_of_a_killed_writer_ends_with_it(tmp_path):
    fill(folder := str(tmp_path / "out"), b"old")
    if not (child := os.fork()):
        try:
            rename = tf.io.gfile.rename
            tf.io.gfile.rename = lambda old, new, **options: (
                os.kill(os.getpid(), signal.SIGKILL)
                if new == f"{folder}/variables"
                else rename(old, new, **options)
            )
            fill(folder, b"new")
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL and storage.JOURNAL in os.listdir(folder)
    give_up(folder)
    assert held(folder) == dict.fromkeys(MODEL, b"old")


def test_the_draft_of_a_killed_writer_of_a_new_folder_is_removed(tmp_path):
    for name in "out", "other":
        storage.write_bytes(storage.join(storage.hidden_sibling(str(tmp_path / name)), "new/data"), b"")
    fill(str(tmp_path / "out"), b"new")
    assert sorted(name[:6] for name in os.listdir(tmp_path)) == [".other", "out"]


@pytest.mark.parametrize("start", ["new", "empty", "filled"])
def test_of_two_writers_of_shards_the_later_one_fails(root, writer, start):
    out, done = storage.join(root, "out"), []
    if start != "new":
        writer([1], out) if start == "filled" else tf.io.gfile.makedirs(out)

    def rival(_):
        done[:] = done or [writer(NEW, out, overwrite=True)]

    assert "Another writer" in refusal(lambda: writer(OLD, out, overwrite=start == "filled", progress=rival))
    assert values_in(out) == NEW and storage.names_in(root) == ["out"] and len(held(out)) == 3


def test_of_two_exports_the_later_one_fails(tmp_path, monkeypatch):
    save = tf.saved_model.save

    def after_a_rival(*arguments):
        monkeypatch.undo()
        compiled(tg.Pad("x", tg.FixedLength(3))).export(tmp_path / "out")
        save(*arguments)

    monkeypatch.setattr(tf.saved_model, "save", after_a_rival)
    assert "Another writer" in refusal(lambda: compiled(tg.Pad("x")).export(tmp_path / "out"))
    assert width_in(str(tmp_path / "out")) == 3 and os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("earlier", [True, False])
def test_one_of_several_writers_that_end_at_once_succeeds(tmp_path, earlier):
    def run(folder, barrier, data):
        with replacing(folder, lambda present: None) as draft:
            for name in MODEL:
                storage.write_bytes(storage.join(draft, name), data)
            barrier.wait()
        return data

    for round in range(30):
        folder, barrier = str(tmp_path / str(round)), threading.Barrier(3)
        if earlier:
            fill(folder, b"old")
        with ThreadPoolExecutor(3) as pool:
            runs = [pool.submit(run, folder, barrier, data) for data in (b"a", b"b", b"c")]
        (winner,) = [each.result() for each in runs if "Another writer" not in str(each.exception())]
        assert held(folder) == dict.fromkeys(MODEL, winner)


def test_a_writer_that_starts_during_the_renames_of_another_fails(tmp_path, monkeypatch):
    fill(folder := str(tmp_path / "out"), b"old")
    rename, messages = tf.io.gfile.rename, []

    def with_a_rival(*args, **options):
        rename(*args, **options)
        if storage.JOURNAL in os.listdir(folder):
            messages.append(refusal(lambda: fill(folder, b"rival")))

    monkeypatch.setattr(tf.io.gfile, "rename", with_a_rival)
    fill(folder, b"new")
    assert len(messages) > 8 and all("Another writer" in each for each in messages)
    assert held(folder) == dict.fromkeys(MODEL, b"new")


def test_a_file_that_arrives_meanwhile_is_kept(tmp_path):
    data, notes = write(tmp_path / "data", rows(1)), tmp_path / "out/notes"
    notes.parent.mkdir()
    assert "Another writer" in refusal(
        lambda: tg.convert(data, notes.parent, progress=lambda _: notes.touch())
    )
    assert os.listdir(notes.parent) == ["notes"]
