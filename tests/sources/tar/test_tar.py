import gzip
import tarfile

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import GraphError, example, read_all, rows, write, write_tar


def test_keys_and_features(tmp_path):
    members = [
        ("v1.2/a.left.PNG", b"1"),
        ("v1.2/._a.left.PNG", b"junk"),
        ("v1.2/a.txt.gz", gzip.compress(b"text\0")),
    ]
    assert read_all(tg.read(write_tar(tmp_path / "a", members))) == {
        "__key__": [b"v1.2/a"],
        "left.png": [b"1"],
        "txt.gz": [b"text\0"],
    }


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_members_need_not_be_adjacent(tmp_path, mode):
    members = [("a.txt", b"A"), ("b.txt", b"B"), ("b.cls", b"2"), ("a.cls", b"1")]
    found = read_all(tg.read(write_tar(tmp_path / "a", members, mode)), tg.Decode("cls", "number"))
    assert found == {"__key__": [b"a", b"b"], "cls": [1, 2], "txt": [b"A", b"B"]}


def test_a_repeated_member(tmp_path):
    shards = [write_tar(tmp_path / name, [("0.txt", b"x")]) for name in "ab"]
    assert read_all(tg.read(shards))["txt"] == [b"x", b"x"]
    twice = write_tar(tmp_path / "twice", [("0.txt", b"x"), ("0.txt", b"y"), ("1.txt", b"z")])
    with pytest.raises(tg.DataError, match="twice`.*`0.txt` occurs twice"):
        tg.read(twice)
    source = tg.read(twice, on_error="skip")
    assert (read_all(source)["txt"], source.skipped) == ([b"z"], 1)


def test_two_image_types_in_one_feature(tmp_path):
    image = tf.fill([2, 3, 3], tf.constant(9, tf.uint8))
    members = [("a.jpg", tf.io.encode_jpeg(image).numpy()), ("b.png", tf.io.encode_png(image[:1]).numpy())]
    steps = tg.Rename({"jpg": "image", "png": "image"}), tg.Decode("image", "image"), tg.Pad()
    assert read_all(tg.read(write_tar(tmp_path / "a", members)), *steps)["image_mask"] == [
        [[1] * 3] * 2,
        [[1] * 3, [0] * 3],
    ]


def test_links_and_joined_archives(tmp_path):
    first, second = (tmp_path / write_tar(tmp_path / name, [(f"{name}.txt", name.encode())]) for name in "ab")
    with tarfile.open(second, "a") as archive:
        link = tarfile.TarInfo("c.txt")
        link.type, link.linkname = tarfile.LNKTYPE, "b.txt"
        archive.addfile(link)
    (tmp_path / "both").write_bytes(first.read_bytes() + second.read_bytes())
    assert read_all(tg.read(tmp_path / "both"))["txt"] == [b"a", b"b", b"b"]


def test_a_bad_gzip_member(tmp_path):
    path = write_tar(tmp_path / "shard", [("a.txt.gz", gzip.compress(b"text")[:-3])])
    with pytest.raises(GraphError, match="shard`: the member `a.txt.gz` is not valid gzip"):
        read_all(tg.read(path))


def test_resume(tmp_path):
    source = tg.read(write_tar(tmp_path / "a", [(f"{n}.cls", b"%d" % n) for n in range(9)]))
    options = {"batch_size": 2, "shuffle": 4, "seed": 1, "epochs": 2}
    assert read_all(source, **options, start_batch=3)["cls"] == read_all(source, **options)["cls"][6:]


def test_convert(tmp_path):
    path = write_tar(
        tmp_path / "a", [(f"{n}.{suffix}", b"%d" % n) for n in range(7) for suffix in ("cls", "txt")]
    )
    done = tg.convert(path, tmp_path / "out", select="cls", num_shards=3, compression="gzip")
    assert [read_all(tg.read(each)) for each in done.files] == [
        {"cls": [b"0", b"3", b"6"]},
        {"cls": [b"1", b"4"]},
        {"cls": [b"2", b"5"]},
    ]
    with pytest.raises(tg.DataError, match="--overwrite"):
        tg.convert(path, tmp_path / "out")
    done = tg.convert(path, tmp_path / "out", select=tg.ByKeyValue("cls", "2"), overwrite=True)
    assert (done.records, done.dropped, len(list((tmp_path / "out").iterdir()))) == (1, 6, 1)


def test_convert_keeps_feature_lists(tmp_path):
    path = write(tmp_path / "a", [example(n=1, lists={"x": [1, 2], "y": [3]})])
    tg.convert(path, tmp_path / "out", select=["n", "x"])
    assert read_all(tg.read(tmp_path / "out")) == {"n": [1], "x": [[1, 2]]}


def test_an_interrupted_convert_leaves_nothing(tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    path = write(tmp_path / "a", rows(1, 2))
    with pytest.raises(KeyboardInterrupt):
        tg.convert(path, tmp_path / "out", progress=interrupt)
    assert [each.name for each in tmp_path.iterdir()] == ["a"]


def test_a_shard_that_changes_after_it_is_indexed(tmp_path):
    source = tg.read(write_tar(tmp_path / "shard", [("a.txt", b"old")]))
    write_tar(tmp_path / "shard", [("b.txt", b"new" * 5000)])
    with pytest.raises(GraphError, match="shard`: it has changed"):
        read_all(source)
    with pytest.raises(tg.DataError, match="shard`: it has changed.*tg.read again"):
        read_all(source, cache=tmp_path / "cache")
