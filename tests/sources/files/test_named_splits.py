"""Folders that hold a training set beside a test set."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.folders import SUFFIXES, files_of, lay_out
from tests.support import SHARED, needs_shared, refusal, rows, write
from tfgraph.cli.main import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("files", ["root", "root/*"])
def test_train_beside_test_in_every_format(files, suffix):
    lay_out("train test", suffix)
    message = refusal(lambda: tg.read(files, on_error="skip"))
    assert "holds the splits `test`, `train`" in message and 'split="all"' in message and len(message) < 300
    assert files_of(files, suffix, split="train") == "train"
    assert files_of(files, suffix, split="all") == "test train"
    assert files_of([f"root/train{suffix}", f"root/test{suffix}"], suffix) == "train test"


@pytest.mark.parametrize("suffix", [".tfrecord", ".parquet"])
@pytest.mark.parametrize(
    "splits",
    [
        {"train": "x_train", "test": "x_test"},
        {"train": "Train2017", "validation": "Val2017"},
        {"train": "training", "test": "eval"},
        {"training": "ptb.train", "val": "ptb.dev", "testing": "ptb.test"},
        {"test": "test", "eval": "eval", "dev": "dev", "valid": "valid"},
        {"train": "train", "train_val": "train_val"},
        {"train": "train/a train/more/b", "test": "test/deep/er/a"},
        {"train": "train/a train/test_1", "test": "test/train"},
        {"train": "Split-train/a", "eval": "Split-eval/a"},
        {"train": "split=train/a", "extra": "split=extra/a"},
        {"train": "train", "holdout": "holdout"},
        {"train": "day=1/set=train/a day=2/set=train/a", "test": "day=1/set=test/a"},
        {"train": "train_1/a train_2/a", "test": "test_1/a"},
        {"train": "train_test_split/train", "test": "train_test_split/test"},
        {"train": "test_data/train/a", "test": "test_data/test/a"},
        {"train_sft": "train_sft-00000-of-00001", "train_gen": "train_gen-00000-of-00001"},
        {"train": "train_sft-00000-of-00001", "test": "test_sft-00000-of-00001"},
        {"train": "train-00000-of-00001", "train_extra": "train_extra-00000-of-00001"},
        {"train": "train-00000-of-00001-0123456789abcdef", "unsupervised": "unsupervised-00000-of-00001"},
        {"train": "c4-train.00000-of-00001", "validation": "c4-validation.00000-of-00001"},
        {"en": "data/en-00000-of-00001", "fr": "data/fr-00000-of-00001"},
    ],
    ids=lambda splits: " ".join(splits.values()),
)
def test_the_names_of_splits(splits, suffix):
    lay_out(" ".join(splits.values()), suffix)
    assert "holds the splits" in refusal(lambda: tg.read("root"))
    assert {split: files_of("root", suffix, split=split) for split in splits} == splits


@pytest.mark.parametrize(
    "names",
    [
        "contest latest strain trainer",
        "train-0 train-1 training-2",
        "blood_test urine",
        "train/a_test train/b_val",
        "day1-00000-of-00001 day2-00000-of-00001",
        "is_test=no/is_train=yes/a is_train=no/a",
        "2023/train 2024/train",
    ],
)
def test_ordinary_folders_are_read_whole(names):
    lay_out(names, ".csv")
    assert files_of("root", ".csv") == files_of("root", ".csv", split="all") == names


def test_only_the_names_below_the_folder_count():
    lay_out("train/a train/b test/a", ".csv", root="dev/test")
    assert len(tg.read("dev/test", split="train").files) == 2
    assert len(tg.read("dev/test/train").files) == len(tg.read("dev/test/train", split="train").files) == 2
    assert len(tg.read(["dev/test/train", "dev/test/test/*"]).files) == 3
    assert len(tg.read("dev/test/{train,test}").files) == 3
    for files in "dev/test", "dev/test/*/*.csv", "dev/test/**/a.csv":
        assert "holds the splits `test`, `train`" in refusal(lambda files=files: tg.read(files))


def test_sidecars_make_no_split():
    lay_out("train_sft-00000-of-00001.tfrecord train_stats.json logs/train.txt eval_results.json")
    assert files_of() == files_of(split="train") == "train_sft-00000-of-00001.tfrecord"


def test_splits_in_two_formats():
    lay_out("train.csv test.parquet")
    assert "holds the splits" in refusal(lambda: tg.read("root"))
    assert files_of(split="train") == "train.csv"


def test_a_file_in_no_split_gets_a_word():
    lay_out("train.csv test.csv sample_submission.csv README.txt")
    Path("root/latest.csv").symlink_to("train.csv")
    with pytest.warns(UserWarning, match="Passing over `root/sample_submission.csv`: in no split"):
        assert files_of(split="train") == "train.csv"
    named = ["root/t*", "root/sample_submission.csv"]
    assert files_of(named, split="train") == "train.csv sample_submission.csv"


def test_mistakes():
    lay_out("train_sft-00000-of-00001 train_gen-00000-of-00001 folds/0/test folds/1/test plain/a", ".csv")
    assert "any of the splits `train_gen`, `train_sft`" in refusal(lambda: tg.read("root", split="train"))
    assert len(tg.read("root/train_*", split="all").files) == 2
    assert "Did you mean `train_sft`?" in refusal(lambda: tg.read("root", split="train_stf"))
    assert "no named splits" in refusal(lambda: tg.read("root/plain", split="train"))
    assert "each hold a split `test`" in refusal(lambda: tg.read("root/folds", split="test"))
    assert len(tg.read(["root/folds/0", "root/folds/1"], split="test").files) == 2


def test_all_splits_of_data_in_memory():
    class Dataset(list):
        """As much of Hugging Face's as `read` uses."""

        def with_format(self, _):
            return pa.table({"x": list(self)})

    both = {"train": Dataset([1, 2]), "test": Dataset([3])}
    assert tg.read(both, split="all").head() == [{"x": 1}, {"x": 2}, {"x": 3}]
    assert tg.read({"x": [1]}, split="all").count() == 1


def test_a_remote_folder(tmp_path):
    folder = f"ram://{tmp_path.name}"
    for name in "train", "test":
        tf.io.gfile.makedirs(f"{folder}/{name}")
        write(f"{folder}/{name}/a", rows(1))
    assert "holds the splits" in refusal(lambda: tg.read(folder))
    assert tg.read([folder, f"{folder}/*/a"], split="test").files == [f"{folder}/test/a"]


@pytest.mark.parametrize("command", ["inspect", "inspect --verify", "profile"])
def test_the_commands(command, capsys):
    lay_out("train-0 train-1 test-0", ".tfrecord")
    assert main([*command.split(), "root"]) == 2
    assert "--split" in capsys.readouterr().err
    for split, records in ("train", 4), ("all", 6):
        assert main([*command.split(), "root", "--split", split]) == 0
        assert f"{records} records" in capsys.readouterr().out


@needs_shared
def test_real_shards_of_tensor2tensor():
    (shard,) = (SHARED / "data/wmt").iterdir()
    Path("root").mkdir()
    shutil.copy(shard, "root")
    shutil.copy(shard, "root/translate_ende_wmt32k-dev-00000-of-00001")
    assert "holds the splits `dev`, `train`" in refusal(lambda: tg.read("root"))
    assert files_of(split="validation") == "translate_ende_wmt32k-dev-00000-of-00001"
    assert "and 509 more" in refusal(lambda: tg.read("root", split="train"))
    assert tg.read("root", split="train", on_error="skip").skipped == 511
