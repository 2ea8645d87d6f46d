"""Files that change under a source, and paths that keep their meaning."""

import os
from pathlib import Path

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import GraphError, column, read_all, rows, write, write_tar
from tfgraph.order.ids import first_id
from tfgraph.sources.files import versions
from tfgraph.sources.tfrecord.reader import TFRecordReader


def dataset_of(source, **options):
    return tg.Pipeline().compile(source.schema).dataset(source, **{"batch_size": 64} | options)


def rewrite_within_the_second(path, writer, contents, nanoseconds):
    """Writes in place and at the same size, and dates the file so long after the version before."""
    before = os.stat(path)
    writer(path, contents)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + nanoseconds))
    assert os.stat(path).st_size == before.st_size


def replace(path):
    os.replace(write(f"{path}.new", rows(7, 8, 9)), path)


def cut(path):
    """After the first record."""
    os.truncate(path, len(rows(1)[0]) + 16)


def once_an_epoch_reaches(monkeypatch, file, change):
    """Calls `change` just before that file is first read, which read-ahead would make a race."""
    blocks, pending = TFRecordReader.blocks, [change]

    def hooked(self, first, wanted):
        if first == first_id(file) and wanted.features and pending:
            pending.pop()()
        return blocks(self, first, wanted)

    monkeypatch.setattr(TFRecordReader, "blocks", hooked)


# A coarse clock gives both versions the same time.
@pytest.mark.parametrize("nanoseconds", [0, 1000])
def test_a_cache_sees_a_rewrite_at_the_same_size(tmp_path, nanoseconds):
    path, cache = write(tmp_path / "a", rows(1, 2)), tmp_path / "cache"
    source = tg.read(path)
    assert read_all(source, cache=cache) == {"x": [1, 2]}
    rewrite_within_the_second(path, write, rows(3, 4), nanoseconds)
    assert read_all(source, cache=cache) == {"x": [3, 4]}
    assert read_all(tg.read(path), cache=cache) == {"x": [3, 4]}
    assert len(list(cache.iterdir())) == 2


def test_a_cache_sees_a_rewrite_far_from_both_ends(tmp_path):
    filler = b"-" * 2 * versions.END_BYTES
    path, cache = write(tmp_path / "a", rows(filler, b"old", filler)), tmp_path / "cache"
    assert read_all(tg.read(path), cache=cache)["x"][1] == b"old"
    rewrite_within_the_second(path, write, rows(filler, b"new", filler), 1000)
    assert read_all(tg.read(path), cache=cache)["x"][1] == b"new"


def test_a_cache_sees_a_remote_rewrite(tmp_path):
    path, cache = write(f"ram://{tmp_path.name}/a", rows(1, 2)), tmp_path / "cache"
    source = tg.read(path)
    assert read_all(source, cache=cache) == {"x": [1, 2]}
    tf.io.gfile.remove(path)
    write(path, rows(3, 4))
    assert read_all(source, cache=cache) == {"x": [3, 4]}


@pytest.mark.parametrize("nanoseconds", [0, 1000])
def test_a_tar_rewritten_at_the_same_size_is_an_error(tmp_path, nanoseconds):
    path = write_tar(tmp_path / "shard", [("a.txt", b"1"), ("b.txt", b"2" * 600)])
    source, skipping = tg.read(path), tg.read(path, on_error="skip")
    rewrite_within_the_second(path, write_tar, [("c.txt", b"3" * 600), ("d.txt", b"4")], nanoseconds)
    with pytest.raises(GraphError, match="shard`: it has changed.*Call tg.read again"):
        next(iter(dataset_of(source, batch_size=1)))
    assert read_all(skipping, epochs=2)["txt"] == [] and skipping.skipped == 1
    assert read_all(tg.read(path))["txt"] == [b"3" * 600, b"4"]


@pytest.mark.parametrize("change", [replace, cut])
def test_a_change_while_a_loop_runs(tmp_path, change):
    path = Path(write(tmp_path / "long", rows(1)))
    # Far more than is read ahead.
    path.write_bytes(path.read_bytes() * 500_000)
    batches = iter(dataset_of(tg.read(path, sample=10), batch_size=1024))
    next(batches)
    change(path)
    with pytest.raises(GraphError, match="long` changed during a pass"):
        list(batches)


@pytest.mark.parametrize(
    ("change", "reached", "options"),
    [(replace, 0, {}), (cut, 0, {}), (cut, 1, {}), (replace, 1, {"shuffle": 4, "seed": 1})],
)
def test_a_change_during_an_epoch_names_the_file(tmp_path, monkeypatch, change, reached, options):
    paths = [write(tmp_path / name, rows(1, 2, 3)) for name in ("first", "second", "third")]
    once_an_epoch_reaches(monkeypatch, reached, lambda: change(paths[1]))
    with pytest.raises(GraphError, match="second` changed during a pass.*Start the pass again"):
        read_all(tg.read(paths), **options)


@pytest.mark.parametrize(("change", "after"), [(replace, [7, 8, 9]), (cut, [1])])
def test_a_change_counts_once_when_skipping(tmp_path, monkeypatch, caplog, change, after):
    paths = [write(tmp_path / name, rows(1, 2, 3)) for name in ("first", "second", "third")]
    source = tg.read(paths, on_error="skip")
    once_an_epoch_reaches(monkeypatch, 0, lambda: change(paths[1]))
    assert read_all(source, epochs=2)["x"] == [1, 2, 3, 1, 2, 3, 1, 2, 3, *after, 1, 2, 3]
    assert source.skipped == 1 and caplog.text.count("second` changed during a pass") == 1


def test_a_change_during_a_convert(tmp_path):
    path = write(tmp_path / "source", rows(1, 2, 3))
    with pytest.raises(tg.DataError, match="source` changed during a pass"):
        tg.convert(path, tmp_path / "out", progress=lambda _: replace(path))
    assert not (tmp_path / "out").exists()


def test_a_rewrite_between_passes_is_read_whole(tmp_path):
    path = write(tmp_path / "a", rows(1, 2, 3))
    source = tg.read(path)
    dataset = dataset_of(source)
    assert column(dataset, "x") == [1, 2, 3]
    for values in [4, 5, 6], [*range(100)], [7]:
        write(path, rows(*values))
        assert column(dataset, "x") == values
    write(path, rows(8, 9), "GZIP")
    if tg.has_native_ops():
        with pytest.raises(GraphError, match="a` is no longer a plain TFRecord file. Call tg.read again"):
            list(dataset)
        dataset = dataset_of(tg.read(path))
    assert column(dataset, "x") == [8, 9]
    assert source.skipped == 0


def test_a_new_mode_or_link_is_no_change(tmp_path, monkeypatch):
    path = write(tmp_path / "a", rows(1, 2, 3))
    once_an_epoch_reaches(monkeypatch, 0, lambda: (os.chmod(path, 0o400), os.link(path, tmp_path / "b")))
    assert read_all(tg.read(path)) == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    "make",
    [lambda path, x: write(path, rows(x)), lambda path, x: write_tar(path, [("a.x", x)])],
    ids=["tfrecord", "tar"],
)
def test_a_source_outlasts_a_change_of_directory(tmp_path, monkeypatch, make):
    for name in ("first", "other"):
        (tmp_path / name).mkdir()
        make(tmp_path / name / "train", name.encode())
    monkeypatch.chdir(tmp_path / "first")
    source = tg.read("train")
    monkeypatch.chdir(tmp_path / "other")
    assert source.files == ["train"]
    assert read_all(source)["x"] == read_all(source, cache="cache")["x"] == [b"first"]
    assert read_all(tg.read("train"), cache="cache")["x"] == [b"other"]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(work)
    write(home / "a", rows(1, 2))
    assert read_all(tg.read("~/a"), cache="~/c") == {"x": [1, 2]}
    assert tg.convert("~/a", "~/o").files == [str(each) for each in (home / "o").iterdir()]
    assert [each.suffix for each in (home / "c").iterdir()] == [".tfgraph-cache"]
    assert list(work.iterdir()) == []
