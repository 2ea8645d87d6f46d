"""Which files of a folder are records, and with which path, label and split."""

import os
import unicodedata
from pathlib import Path

import pytest

import tfgraph as tg
from tests.folders import files_of, lay_out, put
from tests.pictures import encoded, noise
from tests.support import write
from tfgraph import storage
from tfgraph.sources.media import listing

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
STRING = tg.Feature("string")


def labelled(files="root", **options):
    return " ".join(f"{each['path']}={each.get('label')}" for each in tg.read(files, **options).head(99))


def test_a_record_has_the_bytes_the_path_and_the_label():
    put("dog/b.JPG cat/a.jpeg cat/c.Png")
    source = tg.read("root")
    assert source.schema == dict.fromkeys(["image", "path", "label"], STRING)
    names = ["cat/a.jpeg", "cat/c.Png", "dog/b.JPG"]
    assert source.head() == [{"image": each, "path": each, "label": each[:3]} for each in names]
    assert source.files == [f"root/{each}" for each in names]
    assert "3 files" in repr(source) and "3 files" in source._repr_html_()


def test_clips_and_a_folder_without_classes():
    put("a.WAV b.flac c.mp3 d.ogg")
    assert tg.read("root").head(1) == [{"audio": "a.WAV", "path": "a.WAV"}]
    assert tg.read("root").count() == 4


@pytest.mark.parametrize(
    "files",
    [
        "root/",
        "./root/*",
        "root/*/*.jpg",
        "root/**/*.jpg",
        "root/{cat,dog}",
        ["root/cat", "root/dog"],
        ["root/cat/a.jpg", Path("root/dog/b.jpg")],
        ["root", "root/cat/*.jpg"],
        lambda: sorted(Path("root").absolute().glob("*/*")),
        lambda: iter(["root/cat", "root/dog"]),
    ],
)
def test_every_way_to_name_them_gives_the_same(files):
    put("cat/a.jpg dog/b.jpg dog/._b.jpg dog/Thumbs.db dog/.DS_Store")
    assert labelled(files() if callable(files) else files) == "cat/a.jpg=cat dog/b.jpg=dog"


def test_the_current_folder_and_a_later_change_of_it(monkeypatch):
    put("cat/a.jpg dog/b.jpg")
    monkeypatch.chdir("root")
    sources = [tg.read(each) for each in (".", "*/*.jpg", ["cat", "dog"], "../root")]
    monkeypatch.chdir("/")
    for source in sources:
        assert [each["image"] for each in source.head()] == ["cat/a.jpg", "dog/b.jpg"]


@pytest.mark.parametrize(
    ("names", "split", "labels"),
    [
        ("bus/a train/b", None, "bus train"),
        ("bus/a bullet_train/b test_tube/c train/d", None, "bullet_train bus test_tube train"),
        ("freight_train/a steam_train/b", None, "freight_train steam_train"),
        ("cat/a", None, "cat"),
        ("cat/siamese/a cat/b dog/pug/c", None, "cat cat dog"),
        ("flowers/rose/a flowers/tulip/b", None, "rose tulip"),
        ("a cat/b", None, "None cat"),
        ("test cat/a", None, "None cat"),
        ("train/cat/a train/dog/b", None, "cat dog"),
        ("train/bus/a train/train/b test/train/c", "train", "bus train"),
        ("train/bus/a train/train/b test/train/c", "test", "train"),
        ("train/bus/a train/train/b Val/bus/c", "all", "bus bus train"),
        ("train/n1/images/a train/n2/images/b val/n1/images/c", "validation", "n1"),
        ("train/cat/a train/dog/b test/c", "test", "None"),
        ("seg_train/seg_train/sea/a seg_test/seg_test/sky/b", "train", "sea"),
        ("train2017/a val2017/b", "val", "None"),
        ("data/train/a data/test/b", "train", "None"),
        ("test_data/train/cat/a test_data/test/dog/b", "test", "dog"),
        ("cat/train/a cat/test/b dog/train/c dog/test/d", "train", "cat dog"),
        ("split=extra/cat/a split=more/dog/b", "more", "dog"),
        ("train_1 train_2 test_1", "train", "None None"),
    ],
)
def test_labels_and_splits(names, split, labels):
    put(" ".join(f"{each}.jpg" for each in names.split()))
    assert " ".join(str(each.get("label")) for each in tg.read("root", split=split).head(9)) == labels


@pytest.mark.parametrize(
    "names",
    [
        "train/cat/a.jpg test/cat/b.jpg",
        "train/a.wav test/b.wav unlabelled/c.wav more/d.wav other/e.wav",
        "train-clean-100/1/a.flac test-other/2/b.flac",
        "cat/train/a.png cat/test/b.png",
        "train_1.jpg test_1.jpg",
    ],
)
def test_several_splits_are_an_error_until_one_is_named(names):
    put(names)
    with pytest.raises(tg.SchemaError, match="`root` holds the splits `test`, `train`.*split="):
        tg.read("root")
    with pytest.raises(tg.SchemaError, match="there is no split `trian`. Did you mean `train`"):
        tg.read("root", split="trian")
    assert tg.read("root", split="all").count() == len(names.split())


def test_splits_that_are_listed_or_lacking_or_doubled():
    put("train/cat/a.jpg test/dog/b.jpg extra/c.jpg")
    assert labelled(["root/train", "root/test"]) == "train/cat/a.jpg=cat test/dog/b.jpg=dog"
    assert labelled("root/train", split="train") == "cat/a.jpg=cat"
    with pytest.warns(UserWarning, match="`root/extra/c.jpg`: in no split"):
        assert labelled(split="train") == "train/cat/a.jpg=cat"
    with pytest.raises(tg.SchemaError, match="no named splits"):
        tg.read("root/extra", split="train")
    put("1/train/cat/a.jpg 1/test/cat/b.jpg 2/train/cat/b.jpg 2/test/cat/a.jpg", root="folds")
    with pytest.raises(tg.DataError, match="folds/1`, `.*folds/2` each hold a split `train`"):
        tg.read("folds", split="train")


def test_strays_are_passed_over_in_silence():
    put("cat/a.jpg cat/b.jpg dog/c.jpg cat/a.txt cat/b.txt dog/c.jpg.json labels/c.txt dog/c.xml")
    put(
        "README.md LICENSE.txt .DS_Store cat/Thumbs.db cat/desktop.ini cat/._a.jpg __MACOSX/cat/a.jpg .git/a.png"
    )
    assert labelled() == "cat/a.jpg=cat cat/b.jpg=cat dog/c.jpg=dog"
    put("corpus.txt")
    with pytest.warns(UserWarning, match="Passing over `root/corpus.txt`: not photos"):
        assert labelled() == "cat/a.jpg=cat cat/b.jpg=cat dog/c.jpg=dog"


def test_no_photo_is_lost_in_silence():
    put("a.jpg b.HEIC c.tiff film.mov")
    put("download d.jpg_large", encoded(noise(4, 4, 3), "JPEG"))
    put("voice.wav")
    with pytest.warns(UserWarning) as heard:
        source = tg.read("root")
    assert sorted(source.files) == [
        f"root/{each}" for each in ("a.jpg", "b.HEIC", "c.tiff", "d.jpg_large", "download")
    ]
    passed_over, undecoded = (str(each.message) for each in heard)
    assert "`root/film.mov`: not photos; `root/voice.wav`: clips" in passed_over
    assert "Decode does not read the kind of `root/b.HEIC`, `root/c.tiff`" in undecoded


def test_as_many_photos_as_clips():
    put("a.png a.wav")
    with pytest.raises(tg.SchemaError, match='as many photos as clips.*format="audio"'):
        tg.read("root")
    assert labelled(format="audio") == "a.wav=None"
    with pytest.raises(tg.DataError, match="holds no clips"):
        tg.read("root/*.png", format="audio")


@pytest.mark.parametrize(
    "name", ["a.csv", "a.parquet", "a.jsonl", "a.csv.gz", "a.txt", "a.json", "metadata.csv"]
)
def test_a_table_stays_the_data_beside_stray_pictures(name):
    lay_out(name)
    put("plot.png docs/logo.jpg")
    with pytest.warns(UserWarning, match="Passing over .*plot.png"):
        assert files_of() == name


@pytest.mark.parametrize("name", ["a.tfrecord", "part-0", "a.tar"])
def test_records_stay_the_data_and_format_takes_the_photos(name):
    lay_out(name)
    put("1.png 2.png 3.png")
    with pytest.raises(tg.DataError, match='1.png` is not a TFRecord.*format="image"'):
        tg.read("root")
    assert tg.read("root", format="image").count() == 3


def test_data_is_not_taken_for_a_note_on_its_plot_or_for_a_photo():
    lay_out("sales.json")
    put("sales.png")
    with pytest.warns(UserWarning, match="sales.png"):
        assert files_of() == "sales.json"
    # This length starts as JPEG XL does.
    put("a.png", root="other")
    write("other/part", [bytes(0x0AFF)])
    with pytest.raises(tg.DataError, match="a.png` is not a TFRecord"):
        tg.read("other")


@pytest.mark.parametrize("start", ["ram://photos", "memory://photos", "file://{}/photos"])
def test_other_file_systems(start, tmp_path):
    start = start.format(tmp_path)
    for name in "cat/a.jpg", "dog/b.jpg":
        storage.write_bytes(f"{start}/{name}", name.encode())
    for files in start, f"{start}/*/*.jpg", [f"{start}/cat/a.jpg", f"{start}/dog/b.jpg"]:
        assert labelled(files) == "cat/a.jpg=cat dog/b.jpg=dog"
        assert tg.read(files).head(1)[0]["image"] == "cat/a.jpg"
    with pytest.raises(tg.DataError, match="a.jpg` has 9 bytes, over the limit of 8"):
        tg.read(start, limits=tg.Limits(record_bytes=8)).head()


def test_a_manifest_stays_the_data_and_the_warning_names_the_way_to_its_photos():
    lay_out("labels.csv")
    put("1.png 2.png 3.png")
    with pytest.warns(UserWarning, match='format="image"'):
        assert files_of() == "labels.csv"
    assert files_of(format="image") == "1.png 2.png 3.png"


def test_links_give_each_file_once():
    put("cat/a.jpg")
    put("b.jpg", root="elsewhere")
    for link, target in {
        "alias": "cat",
        "cat/again.jpg": "a.jpg",
        "cat/up": "..",
        "dog": "../elsewhere",
    }.items():
        Path("root", link).symlink_to(target)
    assert labelled() == "cat/a.jpg=cat dog/b.jpg=dog"
    assert tg.read(["root/cat/a.jpg"] * 2).count() == 2
    # As in the Hub's cache, where equal photos are one file.
    Path("hub").mkdir()
    for name in "1.jpg", "2.jpg":
        Path("hub", name).symlink_to("../elsewhere/b.jpg")
    assert tg.read("hub").count() == 2


def test_odd_names():
    put("caf\udce9/\udcff.jpg 猫/[1].jpg album.jpg/a.jpg")
    assert {each["label"] for each in tg.read("root").head()} == {b"caf\xe9", "猫".encode(), b"album.jpg"}
    assert all(each["image"] == each["path"] for each in tg.read("root").head())


def test_each_folder_is_listed_once_and_a_long_listing_shows_a_bar(monkeypatch, capsys):
    put("cat/a.jpg cat/b.jpg dog/c.jpg")
    listed, listdir = [], os.listdir
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    tg.read("root")
    assert not capsys.readouterr().err
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    monkeypatch.setattr(listing, "WORTH_A_BAR", 2)
    source = tg.read("root")
    assert "3 files" in capsys.readouterr().err
    assert (
        len(list(tg.Pipeline().compile(source.schema).dataset(source, batch_size=3, shuffle=True, epochs=2)))
        == 2
    )
    assert [each for each in listed if "root" in str(each)] == ["root", "root/cat", "root/dog"]


def test_options_for_tables_are_refused():
    put("a.jpg")
    with pytest.raises(tg.SchemaError, match="delimiter= is for CSV"):
        tg.read("root", delimiter=";")
    with pytest.raises(tg.SchemaError, match='root= is for format="coco"'):
        tg.read("root", root="root")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,age,note\ndog/b.jpg,7,\ncat/a.jpg,3,shy\n"),
        ("Metadata.CSV", "\ufeffFile_Name;age;note\r\ndog\\b.jpg;7;\r\n\r\n./cat/a.jpg;3;shy\r\n"),
        (
            "metadata.jsonl",
            '{"file_name": "dog/b.jpg", "age": 7}\n{"file_name": "cat/a.jpg", "age": 3, "note": "shy"}',
        ),
    ],
)
def test_metadata_adds_columns(name, text):
    put("cat/a.jpg dog/b.jpg")
    put(name, text)
    source = tg.read("root")
    assert source.head() == [
        {"image": "cat/a.jpg", "path": "cat/a.jpg", "label": "cat", "age": 3, "note": "shy"},
        {"image": "dog/b.jpg", "path": "dog/b.jpg", "label": "dog", "age": 7, "note": None},
    ]
    assert (source.schema["age"], source.schema["note"].optional) == (tg.Feature("int64"), True)
    assert tg.read("root", schema=source.schema).head() == source.head()


def test_each_split_has_its_metadata_with_lists_and_its_own_label():
    accented = unicodedata.normalize("NFD", "é.jpg")
    put(f"train/x/a.jpg train/x/{accented} train/x/c.jpg test/x/a.jpg")
    row = '{"file_name": "x/%s.jpg", "label": %d, "path": "old", "objects": {"bbox": %s}}\n'
    put("train/metadata.jsonl", row % ("a", 1, "[[1, 2, 3, 4.5]]") + row % ("é", 2, "[]"))
    put("test/metadata.jsonl", row % ("a", 3, "[]"))
    found = tg.read("root", split="train").head()
    assert [each["label"] for each in found] == [1, None, 2]
    assert found[0]["objects.bbox"] == [[1, 2, 3, 4.5]] and not found[2]["objects.bbox"]
    assert (found[0]["path"], found[0]["metadata.path"]) == ("train/x/a.jpg", "old")
    assert [each["label"] for each in tg.read("root", split="all").head()] == [3, 1, None, 2]


def test_metadata_for_all_splits_and_a_declared_type():
    put("train/a.jpg test/b.jpg")
    put("metadata.csv", "file_name,code\ntrain/a.jpg,10\ntest/b.jpg,20\n")
    assert tg.read("root", split="test", schema={"code": STRING}).head() == [{"code": "20"}]


def test_faults_of_metadata():
    put("a.jpg b.jpg c.jpg")
    put("metadata.csv", "file_name,age\na.jpg,1\ngone.jpg,2\n")
    with pytest.raises(tg.DataError, match="metadata.csv`, line 3 names `gone.jpg`, which is no file"):
        tg.read("root")
    source = tg.read("root", on_error="skip")
    assert [each["age"] for each in source.head()] == [1, None, None] and source.skipped == 1
    put("metadata.csv", "file_name,age\na.jpg,1\na.jpg,2\n")
    with pytest.raises(tg.DataError, match="line 2 and .*line 3 both describe `root/a.jpg`.*Open"):
        tg.read("root", on_error="skip")
    put("metadata.csv", "name,age\na.jpg,1\n")
    with pytest.raises(tg.DataError, match="no column `file_name`"):
        tg.read("root")
    assert tg.read("root/*.jpg").count() == 3
