"""What `read` says of the files that it finds or misses, what it costs to open them, and its refusals."""

import threading
from collections import Counter
from pathlib import Path

import pytest
import tensorflow as tf
from tensorflow.core.protobuf import struct_pb2

import tfgraph as tg
from tests.support import SHARED, column, needs_shared, pretend_gpu, read_all, rows, write, write_tar
from tfgraph.cli.main import main

# A notice that a test does not expect fails it.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ARRAY_RECORD = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f" + bytes(56)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    return Path("data")


@pytest.fixture
def gap(data):
    for index in (0, 2):
        write(data / f"x-{index:05}-of-00003", rows(index))
    (data / "x-00001-of-00003.json").write_text("{}")


def is_short(error):
    return "\n" not in str(error.value) and len(str(error.value)) < 300


@pytest.mark.parametrize("files", ["data", "data/x-*"])
def test_a_missing_shard_is_named(gap, files):
    with pytest.raises(tg.DataError, match="missing.*: `data/x-00001-of-00003`. Restore.*skip") as error:
        tg.read(files)
    assert is_short(error)
    source = tg.read(files, on_error="skip")
    assert (read_all(source, cache=True)["x"], source.skipped) == ([0, 2], 1)
    assert tg.mix([source, tg.read(files, on_error="skip")]).skipped == 2


def test_shards_left_out_on_purpose_are_not_missing(gap):
    assert len(tg.read(["data/x-00000-of-00003", "data/x-00002-of-00003"]).files) == 2
    write("data/x-00001-of-00003", rows(1))
    assert len(tg.read("data/x-0000[02]-*").files) == 2


def test_verify_reports_a_missing_shard(gap, capsys):
    assert main(["inspect", "--verify", "data"]) == 1
    shown = capsys.readouterr().out
    assert "data/x-00001-of-00003" in shown and "Verified 2 files: 1 missing shard." in shown
    assert main(["inspect", "--verify", "--skip-errors", "data"]) == 0
    write("data/x-00001-of-00003", rows(1))
    assert main(["inspect", "--verify", "data"]) == 0
    assert "Verified 3 files: no damage." in capsys.readouterr().out


@pytest.mark.parametrize("files", ["data", "data/x*"])
@pytest.mark.parametrize(
    ("name", "contents", "word"),
    [
        ("x.tfrecord.spec", b'{"label": "int64"}', "not TFRecord or tar"),
        ("x.array_record-00000-of-00002", ARRAY_RECORD, "ArrayRecord"),
    ],
    ids=["spec", "array_record"],
)
def test_a_word_on_what_is_passed_over(data, files, name, contents, word):
    path = write(data / "x.tfrecord", rows(1, 2))
    (data / name).write_bytes(contents)
    with pytest.warns(UserWarning, match=f"Passing over `data/{name}`: {word}") as caught:
        source = tg.read(files)
    assert [each.filename for each in caught] == [__file__]
    assert source.files == [path] and source.skipped == 0
    assert tg.read("data/*.tfrecord").files == [path]


@pytest.mark.parametrize("files", ["data", "data/x*"])
def test_the_spec_of_tf_agents_is_passed_over(data, files):
    path = write(data / "x.tfrecord", rows(1, 2))
    spec = struct_pb2.StructuredValue(dict_value={"fields": {"x": {"tensor_spec_value": {"name": "x"}}}})
    write(f"{path}.spec", [spec.SerializeToString()])
    assert tg.read(files).files == [path]
    write(f"{path}.spec", rows(3))
    assert tg.read(files).count() == 3


def test_ordinary_sidecars_get_no_word_and_strangers_are_refused(data):
    path = write(data / "x.tfrecord", rows(1, 2))
    (data / "_SUCCESS").touch()
    (data / "info.json").write_text("{}")
    assert tg.read(data).files == [path]
    (data / "y.tfrecord").write_text("not records")
    with pytest.raises(tg.DataError, match="y.tfrecord` is not a TFRecord"):
        tg.read(data)


def test_array_records_that_are_named_or_alone_are_refused(data):
    (data / "a").write_bytes(ARRAY_RECORD)
    for files in (data, [write("x", rows(1)), data / "a"]):
        with pytest.raises(tg.DataError, match="a` is an ArrayRecord.*ArrayRecordDataSource"):
            tg.read(files)


def test_a_tar_s_metadata_is_passed_over(data):
    names = ["__meta__/info.json", "a.txt", "./__meta__/more.json", "deep/__b__/c.txt"]
    source = tg.read(write_tar(data / "shard", [(name, b"1") for name in names]))
    assert read_all(source) == {"__key__": [b"a", b"deep/__b__/c"], "txt": [b"1", b"1"]}


@pytest.fixture(scope="module")
def remote():
    folder = "ram://many-shards"
    tf.io.gfile.makedirs(folder)
    yield folder, [write(f"{folder}/x-{n:05}-of-01024", rows(n)) for n in range(1024)]
    tf.io.gfile.rmtree(folder)


def test_remote_shards_are_opened_in_parallel(remote, monkeypatch):
    folder, paths = remote
    read, opens, met = tf.io.gfile.GFile.read, Counter(), Counter()
    # Two shards wait for each other, once when their kind is found and once when the schema is.
    pair = threading.Barrier(2, timeout=60)

    def waiting(file, size=-1):
        if file.tell() == 0:
            opens[file.name] += 1
            if file.name in paths[500:502]:
                pair.wait()
                met[file.name] += 1
        return read(file, size)

    monkeypatch.setattr(tf.io.gfile.GFile, "read", waiting)
    assert tg.read(folder).files == paths
    # The first few also show how large records are.
    assert opens == Counter(paths * 2 + paths[:4]) and met == dict.fromkeys(paths[500:502], 2)


def test_an_epoch_opens_each_remote_file_once(remote, monkeypatch):
    folder, paths = remote
    source = tg.read(folder, schema={"x": tg.Feature("int64")})
    dataset = tg.Pipeline().compile(source.schema).dataset(source, batch_size=256, epochs=2)
    read, opens, sizes = tf.io.gfile.GFile.read, Counter(), set()

    def counted(file, size=-1):
        opens[file.name] += file.tell() == 0
        sizes.add(size)
        return read(file, size)

    monkeypatch.setattr(tf.io.gfile.GFile, "read", counted)
    assert column(dataset, "x") == [*range(1024)] * 2
    assert opens == dict.fromkeys(paths, 2) and min(sizes) >= 2**16


@pytest.mark.parametrize(
    "use",
    [
        tg.read,
        lambda given: tg.read([given]),
        tg.profile,
        lambda given: tg.compare(given, "a"),
        lambda given: tg.convert(given, "out", overwrite=True),
    ],
    ids=["read", "list", "profile", "compare", "convert"],
)
def test_a_dataset_in_place_of_files(data, use):
    dataset = tf.data.TFRecordDataset(write("a", rows(1, 2)))
    for given in (dataset, dataset.repeat(), iter(dataset), dataset.repeat().as_numpy_iterator()):
        with pytest.raises(tg.SchemaError, match="not a tf.data dataset. Pass the paths") as error:
            use(given)
        assert is_short(error)
    use("a")
    use(write("copy", dataset.as_numpy_iterator()))


@pytest.fixture
def tar(data):
    source = tg.read(write_tar(data / "shard", [(f"{n}.x", b"%d" % n) for n in range(4)]))
    return source, tg.Pipeline(tg.Select("x")).compile(source.schema)


def test_a_dataset_of_a_tar_works_under_a_strategy_and_in_a_function(tar, monkeypatch):
    source, _ = tar
    decode = tg.Decode("x", "raw", dtype="uint8", shape=(None,))
    prep = tg.Pipeline(tg.Select("x"), decode, tg.Pad("x")).compile(source.schema)
    expected = [[each] for each in b"0123"]
    on_host = prep.dataset(source, batch_size=2)
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    assert column(strategy.experimental_distribute_dataset(on_host), "x") == expected

    @tf.function
    def count(dataset):
        batches = 0
        for _ in dataset:
            batches += 1
        return batches

    maps = pretend_gpu(monkeypatch, runs=True)
    on_gpu = prep.dataset(source, batch_size=2, device="auto")
    assert column(on_gpu, "x") == expected and maps
    assert column(on_gpu.take(1), "x") == expected[:2]
    assert count(on_host) == count(on_gpu) == 2


@needs_shared
@pytest.mark.parametrize("options", [{}, {"schema": {"x": tg.Feature("int64", (None,))}}])
def test_no_advice_to_skip_when_already_skipping(options):
    with pytest.raises(tg.DataError, match="train_elwc.*another proto, convert it") as error:
        tg.read(SHARED / "data/elwc", on_error="skip", **options)
    assert is_short(error) and "skip" not in str(error.value)
