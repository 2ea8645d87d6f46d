"""Schemes that come from fsspec, on a file system in memory. `s3_checks.py` has a real server."""

import copy
import itertools
import json
import pickle
import tempfile
import traceback
import uuid

import fsspec
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.stores.formats import COUNT, FORMATS, encoded, numbers
from tests.stores.vault import Vault, VaultFileSystem
from tests.support import (
    INT,
    ISOLATED,
    column,
    compiled,
    plain,
    read_all,
    records_of,
    refusal,
    require_namespace,
    rows,
    run_python,
)
from tfgraph import storage
from tfgraph.cli.main import main
from tfgraph.dataset.cache import filling
from tfgraph.stores import connection
from tfgraph.writing import output

ALL = list(range(COUNT))


@pytest.fixture
def vault(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0, 0, 0))
    return Vault()


def read(vault, files, **options):
    return tg.read(files, storage_options=vault.options, **options)


def failing(times=10**9, error=ConnectionResetError("the line is down")):  # noqa: B008
    """For `Vault.before`: the reads beyond a file's first 64 KiB fail."""
    count = itertools.count()

    def before(name, path, start=0, end=0):
        if end > 2**16 and next(count) < times:
            raise error

    return before


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_is_read_whole_though_requests_fail_or_come_short(vault, form):
    path = vault.put(f"vault://b/a.{form}", encoded(form))
    count = itertools.count()
    vault.before, vault.sent = (
        failing(2),
        lambda data: data[: len(data) // 2] if next(count) % 3 == 1 else data,
    )
    assert numbers(read(vault, path, sample=5)) == ALL
    assert next(count) > 3


@pytest.mark.parametrize("fault", ["down", "short", "denied"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_lasting_failure_is_named_and_never_skipped(vault, form, fault):
    source = read(vault, path := vault.put(f"vault://b/a.{form}", encoded(form)), sample=5, on_error="skip")
    if fault == "short":
        vault.sent = lambda data: data[:-1] if len(data) != 2**16 else data
    else:
        vault.before = (
            failing() if fault == "down" else failing(error=PermissionError("the token has expired"))
        )
    cause = {"down": "the line is down", "short": "bytes came where", "denied": "has expired. Give keys"}[
        fault
    ]
    for run in lambda: numbers(source), lambda: numbers(read(vault, path, on_error="skip")):
        with pytest.raises(tg.StorageError, match=f"Cannot read `{path}`: .*{cause}"):
            run()
    vault.before, vault.sent = failing(0), bytes
    assert numbers(source) == ALL and source.skipped == 0


def test_a_failure_stops_a_dataset_and_leaves_no_short_cache(vault, tmp_path):
    source = read(vault, vault.put("vault://b/a.tfrecord", encoded("tfrecord")), on_error="skip")
    vault.before = failing()
    for cache in None, tmp_path:
        assert "the line is down" in refusal(lambda cache=cache: read_all(source, cache=cache))
    vault.before = failing(0)
    assert len(read_all(source, cache=tmp_path)["x"]) == COUNT


@pytest.mark.parametrize("form", FORMATS)
def test_a_file_that_is_replaced_during_a_read_is_not_mixed(vault, form):
    source = read(vault, path := vault.put(f"vault://b/a.{form}", encoded(form)), sample=5, on_error="skip")
    once = itertools.count()
    vault.before = lambda *_, start=0, end=0: (
        end > 2**16 and not next(once) and vault.put(path, encoded(form, COUNT))
    )
    assert set(numbers(source)) < set(ALL)
    assert source.skipped == 1 and "changed" in next(iter(source.faults.found.values()))


@pytest.mark.parametrize("size", [3, 2**16 - 1, 2**16, 2**16 + 1])
@pytest.mark.parametrize("change", [-1, 1])
def test_a_file_that_changes_before_its_first_request_is_not_cut(vault, size, change):
    path = storage.located(vault.put("vault://b/a", bytes(size)), vault.options)
    with storage.reading(path) as file, pytest.raises(OSError, match="was replaced"):
        vault.put(path, bytes(size + change))
        file.read()


@pytest.mark.parametrize(
    "pattern",
    ["", "/train", "/train/", "/*/x-*", "/**/*.tfrecord", "/train/x@12.tfrecord", "/t*/x@12.tfrecord"],
)
def test_one_listing_and_one_request_for_each_file_open_a_folder(vault, pattern):
    for n in range(12):
        vault.put(f"vault://b/d/train/x-{n:05}-of-00012.tfrecord", encoded("tfrecord", n, 1, 5))
    vault.put("vault://b/d/train/_SUCCESS", b"")
    opened = tg.sources.read.open_files(f"vault://b/d{pattern}", False, None, None, vault.options)
    about_shards = [name for name, path, _ in vault.requests if "-of-00012" in path and "*" not in path]
    assert len(opened.data_files) == 12 and about_shards == ["cat_file"] * 12
    assert [name for name, path, _ in vault.requests if path.endswith("train")].count("ls") == 1
    assert numbers(read(vault, f"vault://b/d{pattern}")) == list(range(12))


def test_splits_sidecars_and_lost_shards(vault):
    for name, first in ("train/a.csv", 0), ("train/b[1].csv", 1), ("test/a.csv", 2):
        vault.put(f"vault://b/d/{name}", encoded("csv", first, 1, 5))
    assert numbers(read(vault, "vault://b/d", split="train")) == [0, 1]
    assert numbers(read(vault, "vault://b/d/{test,train}/a.csv")) == [2, 0]
    assert "Did you mean `a.csv`" in refusal(lambda: read(vault, "vault://b/d/test/c.csv"))
    vault.put("vault://b/d/test/c.csv", encoded("csv", 3, 1, 5))
    assert numbers(read(vault, "vault://b/d", split="test")) == [2, 3]
    vault.put("vault://b/e/x-00000-of-00002", encoded("tfrecord", 0, 1, 5))
    assert "x-00001-of-00002" in refusal(lambda: read(vault, "vault://b/e"))
    for name in "new", "old":
        vault.put(f"vault://b/hub/train/{name}.arrow", encoded("arrow", len(name), 1, 5))
    vault.put(
        "vault://b/hub/train/state.json", json.dumps({"_data_files": [{"filename": "new.arrow"}]}).encode()
    )
    assert read(vault, "vault://b/hub").files == ["vault://b/hub/train/new.arrow"]
    vault.put("vault://b/delta/a.parquet", encoded("parquet", 0, 1, 5))
    vault.put("vault://b/delta/_delta_log/0.json", b"{}")
    assert "is a Delta table" in refusal(lambda: read(vault, "vault://b/delta"))


def test_keys_that_reach_only_one_folder(vault):
    vault.put("vault://b/data/a.parquet", encoded("parquet", 0, 2, 5))

    def before(name, path, **_):
        if not path.startswith("vault://b/data") or (name == "info" and path[7:] not in vault.files):
            raise PermissionError("Forbidden")

    vault.before = before
    assert numbers(read(vault, "vault://b/data")) == [0, 1]
    assert "No file matches" in refusal(lambda: read(vault, "vault://b/data/b.parquet"))
    assert "Forbidden. Give keys" in refusal(lambda: read(vault, "vault://b/other"))


def test_keys_that_may_fetch_files_but_not_list_them(vault):
    tg.convert({"x": range(8)}, "vault://b/d", num_shards=8, storage_options=vault.options)

    def before(name, path, **_):
        if name == "ls" or path[7:] not in vault.files:
            raise PermissionError("Forbidden")

    vault.before = before
    assert values(vault, "vault://b/d/part@8.tfrecord") == list(range(8))
    for pattern in "part@9.tfrecord", "part-*":
        assert "Forbidden. Give keys" in refusal(
            lambda pattern=pattern: read(vault, f"vault://b/d/{pattern}")
        )


def test_an_empty_object_does_not_hide_the_folder_of_its_name(vault, monkeypatch):
    """MinIO cannot hold both, so this answers as Amazon's S3 does."""
    vault.put("vault://b/d/e/a.csv", encoded("csv", 7, 1, 5))
    marker, ls, info = {"name": "/b/d/e", "type": "file", "size": 0}, VaultFileSystem.ls, VaultFileSystem.info
    monkeypatch.setattr(
        VaultFileSystem,
        "ls",
        lambda self, path, **more: ls(self, path, **more) + [marker] * path.endswith("/d"),
    )
    monkeypatch.setattr(
        VaultFileSystem, "info", lambda self, path: marker if path.endswith("/e") else info(self, path)
    )
    assert numbers(read(vault, "vault://b/d")) == numbers(read(vault, "vault://b/d/e")) == [7]


def test_parquet_fetches_only_the_needed_columns(vault):
    data = encoded("parquet", width=10_000)
    source = read(vault, vault.put("vault://b/a.parquet", data))
    vault.requests.clear()
    assert len(read_all(source, tg.Select("x"))["x"]) == COUNT
    assert 0 < sum(span["end"] - span["start"] for *_, span in vault.requests if span) < len(data) / 10


@pytest.mark.parametrize("form", ["tfrecord", "tar"])
def test_a_long_read_takes_few_requests(vault, form):
    source = read(vault, vault.put(f"vault://b/a.{form}", encoded(form, 0, 40, 100_000)), sample=1)
    vault.requests.clear()
    assert source.count() == 40 and 0 < sum(bool(span) for *_, span in vault.requests) <= 4


def test_two_stores_with_the_same_paths_stay_apart(vault, tmp_path):
    vaults, path = (vault, Vault()), "vault://b/d/part-00000-of-00001.tfrecord"
    sources = [read(each, each.put(path, encoded("tfrecord", n, 1, 5))) for n, each in enumerate(vaults)]
    vault.options["login"]["secret"] = "changed afterwards"
    assert sorted(numbers(tg.mix(sources))) == [0, 1]
    assert [read_all(each, cache=tmp_path)["x"] for each in sources] == [[b"n000000"], [b"n000001"]]
    assert numbers(pickle.loads(pickle.dumps(sources[1]))) == numbers(copy.deepcopy(sources[1])) == [1]
    into_second = {"overwrite": True, "storage_options": vaults[1].options}
    assert "holds the files being read" in refusal(
        lambda: tg.convert(sources[1], "vault://b/d/", **into_second)
    )
    tg.convert(sources[0], "vault://b/d", **into_second)
    assert numbers(sources[1]) == [0]


def test_no_key_is_shown_or_stored(vault, tmp_path):
    given = {"storage_options": vault.options}
    source = read(vault, vault.put("vault://b/a.csv", b"x\n1\n3\n"))
    prep = tg.Pipeline(tg.Standardize("x")).fit(source)
    dataset = prep.dataset(source, batch_size=2, cache="vault://b/cache", **given)
    prep.save("vault://b/prep", **given)
    prep.export("vault://b/model", **given)
    source.schema.save("vault://b/schema.json", **given)
    written = prep.write(source, "vault://b/out", **given)
    shown = [source, source._repr_html_(), source.data_files, source.fingerprint(), dataset, written, prep]
    shown += [
        tg.profile(source).to_dict(),
        pickle.dumps([source.files, written, prep]),
        vault.held("vault://b"),
    ]
    vault.before = failing(error=OSError(f"{vault.secret} at https://me:{vault.secret[::-1]}@host"))
    vault.put("vault://b/long.csv", encoded("csv"))
    for options in vault.options, {"login": {"secret": vault.secret + "!"}}, [vault.secret]:
        with pytest.raises(tg.Error) as caught:
            tg.read("vault://b/long.csv", storage_options=options)
        shown += traceback.format_exception(caught.value)
    shown.append(refusal(lambda: tg.read(f"vault://me:{vault.secret}@b/a.csv")))
    assert "`vault://***@b/a.csv` holds a password" in shown[-1]
    assert vault.secret not in repr(shown) and vault.secret[::-1] not in repr(shown)

    assert tg.Schema.load("vault://b/schema.json", **given) == source.schema
    assert column(tg.load("vault://b/prep", **given).dataset(source, batch_size=2), "x") == [-1, 1]
    for name, data in vault.held("vault://b/model").items():
        storage.write_bytes(tmp_path / name, data)
    served = tf.saved_model.load(tmp_path).signatures["serve_tensors"]
    assert plain(served(x=tf.constant([3], tf.int64))) == {"x": [1]}


def test_a_cache_in_a_store_serves_other_processes(vault, tmp_path, monkeypatch, caplog):
    source = read(vault, path := vault.put("vault://b/a.tfrecord", encoded("tfrecord")), sample=1)

    def run(folder="vault://b/cache"):
        """As a new process would. Gives whether it read the source."""
        monkeypatch.setattr(filling, "_temporary", lambda _, own=filling.TemporaryFolder("cache"): own)  # noqa: B008
        vault.requests.clear()
        found = read_all(source, cache=folder, shuffle=True, storage_options=vault.options)["x"]
        assert found != sorted(found) == [b"n%06d" % n for n in ALL]
        return any(each == path and span.get("start") for _, each, span in vault.requests)

    assert run() and not run()
    ((name, data),) = vault.held("vault://b/cache").items()
    vault.put(f"vault://b/cache/{name}", b"!" + data[1:])
    assert run() and f"`vault://b/cache/{name}` is damaged" in caplog.text
    assert vault.held("vault://b/cache") == {name: data}
    vault.before = failing()
    assert f"`vault://b/cache/{name}`: the line is down" in refusal(run)

    def read_only(name, *_, **__):
        if name == "pipe_file":
            raise PermissionError("Forbidden")

    vault.before = read_only
    assert "Cannot write to `vault://b/other" in refusal(lambda: run("vault://b/other"))
    assert not any(span.get("start") for *_, span in vault.requests)


def values(vault, folder):
    return sorted(each["x"] for each in records_of(read(vault, folder)))


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_write_replaces_shards_and_leaves_no_draft(vault, format, monkeypatch, tmp_path):
    monkeypatch.setattr(output, "SHARD_BYTES", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for numbers_ in [1, 2, 3], [4, 5]:
        written = compiled(x=INT).write(
            tg.read({"x": numbers_}),
            "vault://b/out",
            format=format,
            batch_size=1,
            overwrite=True,
            storage_options=vault.options,
        )
        assert values(vault, "vault://b/out") == numbers_
        assert sorted(f"vault://b/{name}" for name in vault.held("vault://b")) == written.files
    assert not list(tmp_path.glob("tfgraph-draft-*"))


def test_a_writer_that_loses_its_store_at_any_request_leaves_the_old_the_new_or_a_refusal(vault):
    old, new, seen = tg.read({"x": [1, 2]}), tg.read({"x": [3, 4]}), []
    convert = lambda source: tg.convert(  # noqa: E731
        source, "vault://b/out", num_shards=2, overwrite=True, storage_options=vault.options
    )
    convert(old)
    states = []
    vault.before = lambda *_, **__: (
        vault.held("vault://b") in states or states.append(vault.held("vault://b"))
    )
    convert(new)
    for state in states:
        vault = Vault()
        for name, data in state.items():
            vault.put(f"vault://b/{name}", data)
        if f"out/{storage.JOURNAL}" in state:
            assert "has not finished" in refusal(lambda vault=vault: values(vault, "vault://b/out"))
            seen.append(None)
        else:
            seen.append(values(vault, "vault://b/out"))
        convert(old)
        assert values(vault, "vault://b/out") == [1, 2]
        assert not [name for name in vault.held("vault://b/out") if name.startswith(".tfgraph")]
    assert [each for each, _ in itertools.groupby(seen)] == [[1, 2], None, [3, 4]]


@pytest.mark.parametrize("failed", ["put_file", "cp_file"])
def test_a_writer_that_fails_leaves_the_folder_as_it_was(vault, failed):
    options = {"num_shards": 6, "overwrite": True, "storage_options": vault.options}
    tg.convert({"x": range(6)}, "vault://b/out", **options)
    earlier, count = vault.held("vault://b"), itertools.count()

    def before(name, path, **_):
        if name == failed and "part-00003" in path and "draft" in path and next(count) < 4:
            raise TimeoutError

    vault.before = before
    with pytest.raises(tg.StorageError, match="Cannot write to `vault://b/out/.*TimeoutError"):
        tg.convert({"x": range(10, 16)}, "vault://b/out", **options)
    assert vault.held("vault://b") == earlier


def test_of_two_writers_the_first_to_finish_wins(vault):
    def convert(value, progress=None):
        tg.convert({"x": [value]}, "vault://b/out", progress=progress, storage_options=vault.options)

    assert "Another writer" in refusal(lambda: convert(1, lambda _: convert(2)))
    assert values(vault, "vault://b/out") == [2] and len(vault.held("vault://b")) == 1


def test_other_paths_and_the_commands_take_fsspec_s_configuration(vault, monkeypatch, capsys):
    monkeypatch.setitem(fsspec.config.conf, "vault", vault.options)
    vault.put("vault://b/words.txt", b"a\nb\n")
    prep = compiled(tg.Vocabulary("x", values="vault://b/words.txt"), x=tg.Feature("string"))
    first, second = plain(prep(rows(b"a", b"b")))["x"]
    assert second == first + 1
    prep.save("vault://b/prep.tfgraph")
    vault.put("vault://b/a.csv", b"x\na\nb\n")
    for command in (
        "convert vault://b/a.csv vault://b/out",
        "inspect vault://b/out --verify --out vault://b/schema.json",
        "profile vault://b/out --out vault://b/profile.json",
        "compare vault://b/profile.json vault://b/out",
        "run vault://b/prep.tfgraph vault://b/out --cache vault://b/cache",
        "export vault://b/prep.tfgraph vault://b/model",
        "show vault://b/model",
    ):
        assert main(command.split()) == 0, capsys.readouterr().err
    assert tg.Profile.load("vault://b/profile.json").records == 2 and vault.held("vault://b/cache")


def test_fsspec_s_own_file_system_needs_no_options():
    folder = f"memory://{uuid.uuid4().hex}"
    tg.convert({"x": [1, 2]}, folder, compression="gzip")
    assert read_all(tg.read(folder)) == {"x": [1, 2]}


def test_what_cannot_use_a_store_says_so(vault):
    source = read(vault, vault.put("vault://b/a.tfrecord", encoded("tfrecord", 0, 1, 5)))
    assert "Give a local folder" in refusal(lambda: tg.Monitor("vault://b/logs"))
    assert "leave service= out" in refusal(lambda: read_all(source, service="grpc://localhost:1"))
    assert "Add cache=True" in refusal(lambda: read_all(source, shuffle=True))
    assert "only for the folder in cache=" in refusal(lambda: read_all(source, storage_options=vault.options))
    assert "names no bucket" in refusal(lambda: tg.read("vault://"))
    assert "knows the scheme `s4`" in refusal(lambda: tg.read("s4://b/a"))
    assert "keyword argument 'colour'" in refusal(
        lambda: tg.read("vault://b/a", storage_options={"colour": 1})
    )


def test_tensorflow_keeps_its_own_schemes(vault):
    for path in "ram://a/b", "file:///a", "a":
        assert storage.store_of(storage.located(path, vault.options)) is None
    with pytest.warns(UserWarning, match="write gcs://"):
        assert storage.store_of(storage.located("gs://a/b", vault.options)) is None


def test_tfgraph_imports_without_fsspec_and_names_what_to_install():
    require_namespace()
    script = """
import sys
sys.modules["fsspec"] = sys.modules["s3fs"] = None
import tfgraph as tg
for path in "memory://b/a", "s3://b/a", "s3://b/a":
    try:
        tg.read(path)
    except tg.StorageError as error:
        assert "the extra `s3`" in str(error), error
        print(str(error).rpartition(": ")[2])
    if path.startswith("s3"):
        del sys.modules["fsspec"]
"""
    assert run_python("-c", script, prefix=ISOLATED).stdout.splitlines() == [
        "pip install fsspec",
        *["pip install fsspec s3fs"] * 2,
    ]
