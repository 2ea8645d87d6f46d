"""Folders, globs and shard names."""

import ntpath
import os
import threading
import uuid
from types import SimpleNamespace

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import rows, write
from tfgraph import storage
from tfgraph.sources.files import shard_sets
from tfgraph.sources.files.names import expand


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def touch(folder, names):
    for name in names.split():
        storage.write_bytes(f"{folder}/{name}", b"notes")


def test_folders_and_globs_on_windows(tmp_path, monkeypatch):
    touch("work", "a/x-00000-of-00002 a/_SUCCESS b/y")

    def on_drive_c(function):
        return lambda path: function(os.fsdecode(path).replace("C:", str(tmp_path)).replace("\\", "/"))

    monkeypatch.setattr(tf.io.gfile, "exists", on_drive_c(tf.io.gfile.exists))
    paths = SimpleNamespace(**vars(ntpath) | {"isdir": on_drive_c(os.path.isdir)})
    windows = SimpleNamespace(
        path=paths, fspath=os.fspath, fsencode=os.fsencode, listdir=on_drive_c(os.listdir)
    )
    monkeypatch.setattr(storage, "os", windows)
    everything = [
        (r"C:\work\a\_SUCCESS", True),
        (r"C:\work\a\x-00000-of-00002", False),
        (r"C:\work\b\y", False),
    ]
    for pattern in (r"C:\work", r"C:\work\*", "C:\\w*\\", r"C:\work\?\*"):
        assert [each[:2] for each in expand(pattern)] == everything
    assert shard_sets.missing_shards(expand(r"C:\work")) == [r"C:\work\a\x-00001-of-00002"]
    with pytest.raises(tg.DataError, match="Did you mean `y`"):
        expand(r"C:\work\b\yy")


@pytest.mark.parametrize(
    ("names", "missing"),
    [
        ("x-00000-of-00003 x-00002-of-00003", "x-00001-of-00003"),
        ("x-00000-of-00002.gz y-00001-of-00002.gz", "x-00001-of-00002.gz y-00000-of-00002.gz"),
        ("x-001-of-003.tar x-003-of-003.tar", "x-002-of-003.tar"),
        ("a/x-0-of-2 b/x-0-of-2 b/x-1-of-2", "a/x-1-of-2"),
        ("x-00000-of-00002 x-00001-of-00002.gz x-00000-of-00001 other", ""),
        ("x-00001-of-00002 x-00002-of-00002", ""),
        ("a/x-0-of-2 b/x-1-of-2", ""),
        ("a/x-0-of-3 b/x-2-of-3", "a/x-1-of-3"),
        ("x_0_of_2.csv", "x_1_of_2.csv"),
        ("x-0-of-3-0123456789abcdef.parquet x-2-of-3-fedcba9876543210.parquet", "x-1-of-3.parquet"),
    ],
)
def test_missing_shards(names, missing):
    touch("data", names)
    for pattern in ("data", "data/*"):
        assert shard_sets.missing_shards(expand(pattern)) == [f"data/{name}" for name in missing.split()]


def test_shards_left_out_on_purpose_are_not_missing():
    touch("data", "x-0-of-3 x-1-of-3 x-2-of-3 y-0-of-3")
    for pattern in ("data/x-[01]-of-3", "data/y-0-of-3", "data/{x,y}-0-of-3", "data/y-0-*"):
        assert shard_sets.missing_shards(expand(pattern)) == []


def test_an_absurd_count_of_shards():
    touch("data", f"x-0-of-{'9' * 100}")
    assert len(shard_sets.missing_shards(expand("data"))) == shard_sets.MOST_MISSING


@pytest.mark.parametrize("pattern", ["data", "data/x*"])
def test_a_file_named_after_a_shard_may_be_a_sidecar(pattern):
    touch("data", "x.tfrecord.spec x.tfrecord.meta x.spec")
    write("data/x.tfrecord", rows(1))
    write("data/x.tfrecord.more", rows(2))
    assert [os.path.basename(path) for path in tg.read(pattern).files] == ["x.tfrecord", "x.tfrecord.more"]
    touch("data", "x.tfrecord.gz")
    with pytest.raises(tg.DataError, match="x.tfrecord.gz"):
        tg.read(pattern)


@pytest.mark.parametrize("pattern", ["", "/x-*", "/x@8"])
def test_remote_entries_are_looked_up_side_by_side(monkeypatch, pattern):
    folder, names = f"ram://{uuid.uuid4().hex}/data", [f"x-{n:05}-of-00008" for n in range(8)]
    touch(folder, " ".join(names))
    isdir, together = tf.io.gfile.isdir, threading.Barrier(len(names), timeout=20)

    def slow(path):
        if path.endswith("-of-00008"):
            together.wait()
        return isdir(path)

    monkeypatch.setattr(tf.io.gfile, "isdir", slow)
    assert [each.path for each in expand(folder + pattern)] == [f"{folder}/{name}" for name in names]


def paths(pattern):
    return " ".join(each.path for each in expand(pattern))


def test_two_stars_match_folders_at_any_depth():
    touch("data", "a.csv b/c.csv b/d/e.csv b/d/f.txt .hidden/g.csv _temporary/h.csv")
    os.symlink("..", "data/b/up")
    assert paths("data/**/*.csv") == "data/a.csv data/b/c.csv data/b/d/e.csv"
    assert paths("**/e.csv") == "data/b/d/e.csv"


@pytest.mark.parametrize(
    "draft", ["_temporary", "beam-temp-part-0a1b", "incomplete.X1Y2Z3_1.0.0", "1.0.0.incompleteX1Y2Z3"]
)
def test_a_writer_s_drafts_are_passed_over(draft):
    touch("data", f"b/part-0 {draft}/part-0")
    for pattern in "data", "data/*", "data/*/part-*", "data/b*":
        assert paths(pattern) == "data/b/part-0"
    assert paths(f"data/{draft}") == paths(f"d*/{draft}/*") == f"data/{draft}/part-0"
