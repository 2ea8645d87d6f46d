"""s3:// against MinIO, with made-up keys. `test_s3.py` runs this file where there is no network but loopback."""

import gc
import itertools
import json
import multiprocessing
import os
import re
import subprocess
import time
import traceback
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import s3fs

import tfgraph as tg
from tests.stores.formats import COUNT, FORMATS, encoded, numbers
from tests.stores.proxy import Proxy
from tests.support import ROOT, read_all, refusal
from tfgraph import storage
from tfgraph.cli.main import main
from tfgraph.stores import connection

ALL = list(range(COUNT))


class Server:
    def __init__(self, folder, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self.options = {"key": f"made-up-{port}", "secret": uuid.uuid4().hex, "endpoint_url": self.url}
        settings = {"ROOT_USER": self.options["key"], "ROOT_PASSWORD": self.options["secret"]}
        settings |= {"BROWSER": "off", "UPDATE": "off", "CI_CD": "on"}
        self.process = subprocess.Popen(
            [os.environ["MINIO_PROGRAM"], "server", "--quiet", "--address", f"127.0.0.1:{port}", folder],
            env={"HOME": str(folder.parent), "PATH": os.environ["PATH"]}
            | {f"MINIO_{name}": each for name, each in settings.items()},
        )
        self.system = s3fs.S3FileSystem(**self.options, use_listings_cache=False, skip_instance_cache=True)

    def wait(self):
        for _ in range(600):
            with suppress(OSError):
                urllib.request.urlopen(f"{self.url}/minio/health/cluster", timeout=5).close()
                return self.system.mkdir("data")
            time.sleep(0.05)
        raise TimeoutError("MinIO did not start")

    def put(self, path, data):
        self.system.pipe_file(path, data)
        return path

    def held(self, folder):
        return {name: self.system.cat_file(name) for name in self.system.find(folder)}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "run these through test_s3.py"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if re.match("AWS_|FSSPEC_|.*_proxy$", name, re.IGNORECASE)]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        # With fewer tries in the layers below, the tests are quick, and meet tfgraph's own.
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        patch.setattr(s3fs.S3FileSystem, "retries", 1)
        patch.setattr(connection, "PAUSES", (0, 0, 0))
        both = [Server(tmp_path_factory.mktemp("minio") / "disk", port) for port in (9000, 9100)]
        try:
            for each in both:
                each.wait()
            yield both
        finally:
            for each in both:
                each.process.kill()
                each.process.wait()


@pytest.fixture
def server(servers):
    return servers[0]


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        proxy.given = {"storage_options": server.options | {"endpoint_url": proxy.url}}
        yield proxy
        proxy.shutdown()


@pytest.fixture
def folder():
    return f"s3://data/{uuid.uuid4().hex}"


def in_turn(*faults):
    """For the reads beyond a file's first 64 KiB."""
    left = itertools.cycle(faults)
    return lambda request: next(left) if request.stop > 2**16 else None


@pytest.mark.parametrize("form", FORMATS)
def test_a_cut_connection_is_retried_or_named(server, proxy, folder, form):
    path = server.put(f"{folder}/a.{form}", encoded(form))
    source = tg.read(folder, sample=5, on_error="skip", **proxy.given)
    proxy.fault = in_turn("cut", None, "reset", 503, None)
    assert numbers(source) == ALL
    proxy.fault = in_turn("cut")
    with pytest.raises(tg.StorageError, match=f"Cannot read `{path}`: .* Trying again did not help"):
        numbers(source)
    proxy.fault = in_turn(None)
    assert numbers(source) == ALL and source.skipped == 0


def test_a_server_that_goes_away_between_files_loses_no_records_in_silence(server, proxy, folder):
    for n in range(3):
        server.put(f"{folder}/{n}.tfrecord", encoded("tfrecord", n, 1, 5))
    source = tg.read(folder, on_error="skip", **proxy.given)
    for fault in "drop", 500, 403:
        proxy.fault = lambda request, fault=fault: fault if request.path.endswith("1.tfrecord") else None
        assert f"Cannot read `{folder}/1.tfrecord`" in refusal(lambda: read_all(source))
    assert source.skipped == 0


@pytest.mark.parametrize("form", ["tfrecord", "parquet", "csv"])
def test_the_etag_shows_a_replacement_of_the_same_size(server, proxy, folder, form):
    path, other = server.put(f"{folder}/a.{form}", encoded(form)), encoded(form, COUNT)
    assert len(other) == len(encoded(form))
    source = tg.read(path, sample=5, on_error="skip", **proxy.given)

    def replace():
        server.put(path, other)

    proxy.fault = lambda request: replace() if request.stop > 2**16 else None
    assert set(numbers(source)) < set(ALL) and source.skipped == 1
    assert numbers(tg.read(path, **proxy.given)) == [COUNT + n for n in ALL]


def test_listings_are_fresh_and_spare_the_lookups(server, proxy, folder):
    names = [f"{folder}/train/x-{n:05}-of-00012.csv" for n in range(12)]
    for n, name in enumerate(names):
        server.put(name, encoded("csv", n, 1, 5))
    # Other tools mark folders so.
    for marker in "/train/", "/empty/":
        server.system.call_s3("put_object", Bucket="data", Key=folder.removeprefix("s3://data/") + marker)
    for pattern in "", "/train/x@12.csv", "/**/x-*":
        proxy.requests.clear()
        opened = tg.sources.read.open_files(
            folder + pattern, False, None, None, proxy.given["storage_options"]
        )
        assert [each.path for each in opened.data_files] == names
        assert [each.method for each in proxy.requests if "-of-00012" in each.path] == ["GET"] * 12
    server.put(f"{folder}/test/a.csv", encoded("csv", 99, 1, 5))
    assert numbers(tg.read(folder, split="test", **proxy.given)) == [99]
    server.system.rm_file(names[3])
    assert "x-00003-of-00012.csv" in refusal(lambda: tg.read(folder, split="train", **proxy.given))


def test_parquet_fetches_only_the_needed_columns(server, proxy, folder):
    data = encoded("parquet", width=10_000)
    source = tg.read(server.put(f"{folder}/a.parquet", data), **proxy.given)
    proxy.requests.clear()
    assert len(read_all(source, tg.Select("x"))["x"]) == COUNT
    assert 0 < sum(each.stop - each.start for each in proxy.requests) < len(data) / 10


def test_two_servers_with_one_bucket_name(servers, folder):
    for n, each in enumerate(servers):
        each.put(f"{folder}/a.csv", encoded("csv", n, 1, 5))
    sources = [tg.read(folder, storage_options=each.options) for each in servers]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(numbers, sources * 8)) == [[0], [1]] * 8
    cached = {"cache": f"{folder}-cache", "storage_options": servers[1].options}
    assert [read_all(each, **cached)["x"] for each in sources] == [[b"n000000"], [b"n000001"]]
    assert [len(each.held(f"{folder}-cache")) for each in servers] == [0, 2]


def test_a_forked_child_reads_and_leaves_its_parent_s_connections_alone(server, folder):
    path = storage.located(server.put(f"{folder}/a", data := encoded("csv")), server.options)
    assert storage.read_bytes(path) == data

    def read():
        assert storage.read_bytes(path) == data
        gc.collect()

    for _ in range(2):
        child = multiprocessing.get_context("fork").Process(target=read, daemon=True)
        child.start()
        child.join(30)
        began = time.monotonic()
        read()
        assert child.exitcode == 0 and time.monotonic() - began < 10


def test_wrong_keys_and_addresses_are_named_without_the_keys(server, folder):
    path = server.put(f"{folder}/a.csv", b"x\n1\n")
    for changed, fix in (
        ({"secret": "not-the-secret"}, "Give keys"),
        ({"key": "not-the-key"}, "Give keys"),
        ({"key": None, "secret": None}, "Unable to locate credentials. Give keys"),
        ({"key": "broken\nkey-id"}, "Check the"),
        ({"endpoint_url": "http://127.0.0.1:1"}, "Check the network"),
        ({"colour": "blue"}, "what fsspec takes as storage_options="),
    ):
        options = server.options | changed
        with pytest.raises(tg.StorageError, match=fix) as caught:
            tg.read(path, storage_options=options)
        shown = "".join(traceback.format_exception(caught.value))
        assert not [each for each in (options["key"], options["secret"]) if each and each in shown]
    given = {"storage_options": server.options}
    assert "No file matches" in refusal(lambda: tg.read("s3://absent/a.csv", **given))
    assert "bucket does not exist" in refusal(lambda: tg.convert(path, "s3://absent/out", **given))
    assert not server.system.exists("absent")


def test_writers_replace_a_folder_whole_or_leave_it(server, proxy, folder):
    options = {"num_shards": 3, "overwrite": True, **proxy.given}
    tg.convert({"x": [1, 2, 3]}, folder, **options)
    earlier = server.held(folder)
    assert len(earlier) == 3
    # First an upload fails, and then a copy into place. Putting the earlier shard back is the fifth such request.
    for target in "/new/part-00001", f"{folder[4:]}/part-00001":
        tries = itertools.count()
        proxy.fault = lambda request, target=target, tries=tries: (
            500 if request.method == "PUT" and target in request.path and next(tries) < 4 else None
        )
        assert "Cannot write to" in refusal(lambda: tg.convert({"x": [4, 5, 6]}, folder, **options))
        assert server.held(folder) == earlier

    def gone_while_landing(request):
        if request.method == "DELETE" and "/new/" in request.path:
            proxy.fault = lambda _: "drop"

    proxy.fault = gone_while_landing
    assert "Trying again" in refusal(lambda: tg.convert({"x": [4, 5, 6]}, folder, **options))
    proxy.fault = in_turn(None)
    assert "has not finished" in refusal(lambda: tg.read(folder, **proxy.given))
    source = tg.read({"x": [7]})
    tg.Pipeline().compile(source.schema).write(
        source, folder, format="parquet", overwrite=True, **proxy.given
    )
    assert read_all(tg.read(folder, **proxy.given)) == {"x": [7]} and len(server.held(folder)) == 1


def test_a_bucket_itself_takes_shards_and_an_export_replaces_another(server, folder):
    given = {"storage_options": server.options}
    server.system.mkdir("whole")
    tg.convert({"x": [1]}, "s3://whole", **given)
    source = tg.read("s3://whole/", **given)
    assert read_all(source) == {"x": [1]}
    for _ in range(2):
        tg.Pipeline().compile(source.schema).export(folder, **given)
    names = {name.removeprefix(folder[5:]) for name in server.held(folder)}
    assert names >= {"/saved_model.pb", "/variables/variables.index"} and "/." not in "".join(names)


def test_public_files_over_s3_and_http(server, proxy):
    server.system.mkdir("public")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::public/*",
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    server.system.call_s3("put_bucket_policy", Bucket="public", Policy=policy)
    for n in range(2):
        server.put(f"s3://public/{n}.tar", encoded("tar", n * COUNT))
    anonymous = {"anon": True, "endpoint_url": server.url}
    assert numbers(tg.read("s3://public/0.tar", storage_options=anonymous)) == ALL
    source = tg.read(proxy.url + "/public/{0..1}.tar", on_error="skip")
    proxy.fault = in_turn("cut", None)
    assert numbers(source) == list(range(2 * COUNT))
    for fault in "drop", 503:
        proxy.fault = lambda request, fault=fault: fault
        assert "Trying again" in refusal(lambda: numbers(source))
    assert source.skipped == 0


def test_the_manual_and_the_commands_with_keys_from_the_environment(server, monkeypatch, capsys):
    for name, option in (
        ("ACCESS_KEY_ID", "key"),
        ("SECRET_ACCESS_KEY", "secret"),
        ("ENDPOINT_URL", "endpoint_url"),
    ):
        monkeypatch.setenv(f"AWS_{name}", server.options[option])
    s3fs.S3FileSystem.clear_instance_cache()
    server.system.mkdir("reviews")
    server.put("s3://reviews/raw/train.csv", b"stars\n5\n1\n")
    (code,) = re.findall(r"```python3\n(.*?)```", (ROOT / "docs/reading.md").read_text(), re.DOTALL)
    exec(code, names := {"tg": tg})
    assert sorted(next(iter(names["batches"]))["stars"].numpy()) == [1, 5]
    assert main(["inspect", "s3://reviews/records", "--verify"]) == 0 and "stars" in capsys.readouterr().out


def test_photos_a_coco_file_and_a_manifest(server, proxy, folder, tmp_path):
    photos = {f"{label}/{n}.jpg": b"%d" % n * 30_000 * n for label in ("cat", "dog") for n in range(5)}
    for name, data in photos.items():
        server.put(f"{folder}/photos/train/{name}", data)
    server.put(f"{folder}/photos/test/cat/0.jpg", b"other")
    server.put(f"{folder}/photos/train/metadata.csv", b"file_name,age\ncat/1.jpg,3\n")
    server.put(f"{folder}/list.csv", b"image,n\nphotos/train/dog/4.jpg,0\n")
    server.put(f"{folder}/coco.json", json.dumps({"images": [{"id": 0, "file_name": "dog/4.jpg"}]}).encode())
    asked = []
    proxy.fault = lambda request: asked.append(request.path)
    source = tg.read(f"{folder}/photos", split="train", on_error="skip", **proxy.given)
    assert tg.Pipeline(tg.Vocabulary("label")).fit(source).vocabulary("label") == ["cat", "dog"]
    before = source.fingerprint()
    assert asked and not [each for each in asked if each.endswith(".jpg")]
    found = read_all(source, shuffle=True, cache=tmp_path)
    assert dict(zip(found["path"], found["image"], strict=True)) == {
        f"train/{name}".encode(): data for name, data in photos.items()
    }
    coco = tg.read(f"{folder}/coco.json", format="coco", root=f"{folder}/photos/train", **proxy.given)
    manifest = tg.read(f"{folder}/list.csv", **proxy.given)
    assert (
        read_all(coco)["image"]
        == read_all(manifest, tg.Open("image"), cache=True)["image"]
        == [photos["dog/4.jpg"]]
    )
    server.put(f"{folder}/photos/train/cat/1.jpg", b"2" * 30_000)
    assert source.fingerprint() != before
    proxy.fault = lambda request: 500 if request.path.endswith("4.jpg") else None
    assert "Trying again did not help" in refusal(lambda: read_all(source))
    skipping = tg.read(f"{folder}/list.csv", on_error="skip", **proxy.given)
    assert "Trying again did not help" in refusal(lambda: read_all(skipping, tg.Open("image")))
    assert source.skipped == skipping.skipped == 0
    proxy.fault = lambda request: None
    server.system.rm_file(f"{folder}/photos/train/cat/1.jpg")
    assert len(read_all(source)["image"]) == 9 and source.skipped == 1
