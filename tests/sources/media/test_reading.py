"""When the files of a folder are read, and what happens to those that cannot be."""

import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.folders import put
from tests.pictures import encoded, noise
from tests.support import GraphError, column
from tfgraph.cli.main import main

NAMES = [f"{label}/{n:02}.png" for label, count in (("cat", 8), ("dog", 16)) for n in range(count)]


@pytest.fixture
def photos():
    for n, name in enumerate(NAMES):
        put(name, encoded(noise(4, 5, 3, seed=n)))
    return tg.read("root")


def batches(source, *steps, **options):
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, **{"batch_size": 4} | options)


def decoded(source, **options):
    return batches(source, tg.Decode("image", "image"), tg.Resize("image", (2, 2)), **options)


def test_only_what_needs_the_bytes_opens_a_photo(photos, opened_files):
    prep = tg.Pipeline(tg.Decode("image", "image"), tg.Vocabulary("label")).fit(photos)
    train, valid = photos.split([0.75, 0.25], stratify="label")
    assert (prep.vocabulary("label"), tg.read("root").count(), train.count()) == (["dog", "cat"], 24, 18)
    assert sum(each.count() for each in photos.split([0.5, 0.5], by="path")) == 24
    assert not opened_files
    assert Counter(column(decoded(valid), "label")) == {b"cat": 2, b"dog": 4}
    assert len(opened_files) == 6


@pytest.mark.parametrize("shuffle", [True, 8, 0])
def test_a_shard_opens_only_its_own(photos, opened_files, shuffle):
    paths = column(decoded(photos, shuffle=shuffle, num_shards=3, shard_index=1), "path")
    assert sorted(opened_files) == sorted(os.path.abspath(f"root/{each.decode()}") for each in paths)
    assert len(paths) == 8


def test_start_batch_seeks(photos, opened_files):
    rest = column(decoded(photos, shuffle=True, seed=1, start_batch=5), "path")
    assert len(opened_files) == 4
    assert column(decoded(photos, shuffle=True, seed=1), "path")[20:] == rest


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:60]), ": "),
        (lambda path: path.write_bytes(b""), ": `image`"),
        (Path.unlink, " does not exist. Restore it"),
        (lambda path: os.truncate(path, 2**40), " has 1099511627776 bytes, over the limit.*record_bytes"),
        (lambda path: (path.unlink(), os.mkfifo(path)), " is a folder or a device"),
    ],
)
def test_a_broken_photo_is_a_bad_record_with_its_path(photos, spoil, cause):
    skipping = tg.read("root", on_error="skip")
    spoil(Path("root/dog/03.png"))
    with pytest.raises(GraphError, match=f"`root/dog/03.png`{cause}"):
        list(decoded(photos, shuffle=True))
    assert column(decoded(skipping), "path") == [each.encode() for each in NAMES if each != "dog/03.png"]
    assert skipping.skipped == 1


def test_a_photo_outside_the_classes_is_never_trained_on_with_a_made_up_label(photos):
    put("cover.png", encoded(noise(4, 5, 3)))
    prep = tg.Pipeline(tg.Vocabulary("label")).fit(source := tg.read("root"))
    with pytest.raises((GraphError, tg.Error), match="`root/cover.png`: .*`label`"):
        list(prep.dataset(source, batch_size=4, inputs="image", label="label"))


def test_a_folder_that_is_gone_is_never_skipped(photos):
    source = tg.read("root", on_error="skip")
    shutil.rmtree("root")
    with pytest.raises(tg.StorageError, match="root` is gone"):
        source.head()


def test_bytes_stay_whole_in_any_declared_shape():
    put("a.wav", b"RIFF\0\xff\0\0")
    for feature, expected in [
        ((), b"RIFF\0\xff\0\0"),
        ((None,), [b"RIFF\0\xff\0\0"]),
        ((1,), [b"RIFF\0\xff\0\0"]),
    ]:
        assert tg.read("root", schema={"audio": tg.Feature("string", feature)}).head() == [
            {"audio": expected}
        ]


def test_large_files_end_a_block_early():
    put(" ".join(f"{n}.jpg" for n in range(300)))
    for n in range(20):
        os.truncate(f"root/{n}.jpg", 2**22)
    source = tg.read("root")
    sizes = [sum(map(len, each["image"].values)) for _, each in source.as_arrays(source.schema)]
    assert sum(sizes) > 20 * 2**22 and max(sizes) <= 2**24


def test_a_cache_is_reused_until_a_photo_changes(photos, opened_files):
    def cached():
        return column(batches(tg.read("root"), cache="cache"), "image")

    assert cached() == cached() and len(opened_files) == 24
    put("cat/00.png", b"another")
    assert cached()[0] == b"another"


def test_a_checkpoint_is_refused_for_other_photos(photos):
    running = iter(batches(photos, shuffle=True, seed=1))
    next(running)
    saved = tf.train.Checkpoint(batches=running).write("state")
    Path("root/cat/00.png").rename("root/dog/99.png")
    with pytest.raises((GraphError, tg.Error), match="checkpoint"):
        tf.train.Checkpoint(batches=(other := iter(batches(tg.read("root"), shuffle=True, seed=1)))).read(
            saved
        )
        next(other)


def test_workers_read_the_photos_and_name_a_broken_one(photos):
    steps = tg.Pipeline(tg.Decode("image", "image"), tg.Standardize("image"), tg.Vocabulary("label"))
    with ThreadPoolExecutor(2) as pool:
        shared = steps.fit(photos, executor=pool).statistics("image")
        assert shared["mean"] == pytest.approx(steps.fit(photos).statistics("image")["mean"])
        assert tg.profile(photos, executor=pool).records == 24
        written = tg.convert(photos, "out", executor=pool)
        assert tg.read(written.files).head(99) == photos.head(99)
        put("dog/03.png", b"oops")
        with pytest.raises(tg.DataError, match="`root/dog/03.png`: "):
            steps.fit(photos, executor=pool)


def test_a_mixture_with_a_table(photos):
    mixed = tg.mix([tg.read({"image": [b"x"], "label": ["bird"]}), photos])
    assert [each["image"] for each in mixed.head(2)] == [b"x", Path("root/cat/00.png").read_bytes()]
    Path("root/cat/01.png").unlink()
    with pytest.raises(tg.DataError, match="`root/cat/01.png` does not exist"):
        mixed.head()


def test_the_commands(photos, capsys):
    assert main(["inspect", "root"]) == main(["convert", "root", "out"]) == main(["profile", "root"]) == 0
    shown = capsys.readouterr().out
    assert "24 files (photos)" in shown and "tg.Decode('image', 'image')" in shown
    assert tg.read("out").count() == 24
    steps = "tg.Decode('image', 'image'), tg.Resize('image', (2, 2)), tg.Vocabulary('label')"
    Path("steps.py").write_text(f"import tfgraph as tg\npipeline = tg.Pipeline({steps})")
    assert (
        main(["fit", "steps.py", "root", "saved"]) == main(["run", "saved", "root", "--shuffle", "all"]) == 0
    )
    assert "24 records" in capsys.readouterr().out
    Path("root/cat/lost.png").symlink_to("nowhere")
    assert main(["inspect", "--verify", "root"]) == 1
    assert "`root/cat/lost.png` does not exist" in capsys.readouterr().err
