"""A folder gives each of its records once, or an error."""

import os
from pathlib import Path

import pytest

import tfgraph as tg
from tests.folders import SUFFIXES, files_of, lay_out
from tests.support import refusal, rows, write
from tfgraph.cli.main import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_missing_shard_in_every_format(suffix):
    lay_out("x-0-of-3 x-2-of-3", suffix)
    assert f"`root/x-1-of-3{suffix}`. Restore" in refusal(lambda: tg.read("root"))
    assert tg.read("root", on_error="skip").skipped == 1


@pytest.mark.parametrize("suffix", [each for each in SUFFIXES if each not in ("", ".tfrecord")])
def test_a_shard_of_no_bytes(suffix):
    lay_out("x-0-of-2", suffix)
    Path(f"root/x-1-of-2{suffix}").touch()
    for files in "root", f"root/x-{{0..1}}-of-2{suffix}":
        assert f"x-1-of-2{suffix}`" in refusal(lambda files=files: tg.read(files))
    source = tg.read("root", on_error="skip")
    assert (source.count(), source.skipped) == (tg.read(f"root/x-0-of-2{suffix}").count(), 1)


@pytest.mark.parametrize("kind", [".tfrecord.gz", ".tar", ".parquet"])
def test_a_shard_of_no_bytes_and_no_suffix(kind):
    lay_out("x", kind)
    os.rename(f"root/x{kind}", "root/x-0-of-2")
    Path("root/x-1-of-2").touch()
    assert "`root/x-1-of-2`" in refusal(lambda: tg.read("root"))
    assert main(["inspect", "--verify", "root"]) == 1


def test_files_that_are_rightly_empty():
    tg.convert(write("a", rows(1)), "out", num_shards=3)
    assert [os.path.getsize(each) > 0 for each in tg.read("out").files] == [True, False, False]
    lay_out("part-00000-c000.json")
    Path("root/part-00001-c000.json").touch()
    assert tg.read("root").count() == 2


@pytest.mark.parametrize("suffix", ["", ".tar", ".parquet"])
def test_shards_of_an_earlier_run(suffix):
    lay_out("x-0-of-2 x-1-of-2 x-0-of-3 x-1-of-3 x-2-of-3", suffix)
    message = refusal(lambda: tg.read("root", on_error="skip"))
    assert "two sets of shards" in message and "`root/*-of-3*`" in message
    assert files_of("root/*-of-3*", suffix) == "x-0-of-3 x-1-of-3 x-2-of-3"


@pytest.mark.parametrize(
    "names",
    [
        "a.csv a.csv.gz",
        "a a.gz",
        "a.tar a.tar.gz",
        "a.csv a.jsonl",
        "a.arrow a.parquet",
        "x-0-of-1.tfrecord x-0-of-1.tfrecord.gz",
        "x-0-of-1-0123456789abcdef.parquet x-0-of-1-fedcba9876543210.parquet",
    ],
)
def test_two_copies_of_a_file(names):
    lay_out(names)
    assert "seem to hold the same records" in refusal(lambda: tg.read("root", on_error="skip"))
    assert files_of([f"root/{name}" for name in names.split()]) == names


@pytest.mark.parametrize("suffix", [".tfrecord", ".csv"])
@pytest.mark.parametrize("files", ["root", "root/*"])
def test_a_link_beside_its_target(files, suffix):
    lay_out("m v2/a", suffix)
    lay_out("far", suffix, root="elsewhere")
    for link, target in {"latest": "v2", "v2/loop": ".", "v2/up": "../..", "x": "../elsewhere"}.items():
        os.symlink(target, f"root/{link}")
    os.symlink(f"m{suffix}", f"root/a{suffix}")
    assert files_of(files, suffix) == "m v2/a x/far"
    os.link(f"root/v2/a{suffix}", f"root/z{suffix}")
    assert len(tg.read(files).files) == 3


def test_equal_shards_that_are_stored_once():
    lay_out("a.csv", root="blobs")
    Path("root").mkdir()
    for number in range(2):
        os.symlink("../blobs/a.csv", f"root/x-{number}-of-2.csv")
    assert files_of(["root", "root/x*"]) == "x-0-of-2.csv x-1-of-2.csv"


def test_globs_that_overlap():
    lay_out("a1 a2 b1", ".csv")
    assert files_of(["root/*1.csv", "root/a*", "./root"], ".csv") == "a1 b1 a2"
    assert files_of(["root/*", "root/a1.csv"], ".csv") == "a2 b1 a1"
    assert files_of(["root/a1.csv", "root/a1.csv"], ".csv") == "a1 a1"
