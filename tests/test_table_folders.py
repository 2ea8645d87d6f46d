"""Folders of tables, and what else lies in them."""

import gzip
import json

import pytest

import tfgraph as tg
from tests.support import read_all, refusal, rows, write
from tests.test_tables import arrow_stream, parquet


def saved_to_disk(folder, values):
    """As Hugging Face's `save_to_disk` lays it out, with what an earlier save and a later `map` leave."""
    folder.mkdir(parents=True)
    arrow_stream(folder / "data-00000-of-00001.arrow", {"x": values})
    for name in "cache-0123.arrow", "data-00001-of-00002.arrow":
        arrow_stream(folder / name, {"x": [-1]})
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": "data-00000-of-00001.arrow"}]})
    )
    (folder / "dataset_info.json").write_text("{}")


@pytest.mark.filterwarnings("error::UserWarning")
def test_folders_that_hugging_face_wrote(tmp_path):
    saved_to_disk(tmp_path / "train", [1, 2, 3])
    saved_to_disk(tmp_path / "test", [4])
    saved_to_disk(tmp_path / "dropped", [5])
    (tmp_path / "dataset_dict.json").write_text(json.dumps({"splits": ["train", "test"]}))
    for source in (
        tg.read(tmp_path / "train"),
        tg.read(tmp_path / "train/*.arrow"),
        tg.read(tmp_path, split="train"),
    ):
        assert sorted(read_all(source, shuffle=True)["x"]) == [1, 2, 3]
    with pytest.warns(UserWarning, match="The splits `test`, `train` are read as one"):
        assert tg.read(tmp_path).count() == 4
    assert "Did you mean `train`?" in refusal(lambda: tg.read(tmp_path, split="trian"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_beside_records_a_table_is_a_sidecar(tmp_path):
    parquet(tmp_path / "index.parquet", {"y": [5]})
    (tmp_path / "labels.csv").write_text("z\n1\n")
    with pytest.warns(UserWarning, match="Passing over .*labels.csv"):
        assert list(tg.read(tmp_path).schema) == ["y"]
    (tmp_path / "more.tsv.gz").write_bytes(gzip.compress(b"z\n1\n"))
    record = write(tmp_path / "a.tfrecord", rows(1))
    assert list(tg.read(tmp_path).schema) == ["x"]
    assert "join the two with tg.mix" in refusal(lambda: tg.read([record, tmp_path / "index.parquet"]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "as Parquet"),
        (b"damaged", "as Parquet"),
        (b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
    ],
)
def test_a_broken_shard_is_never_taken_for_a_sidecar(tmp_path, content, message):
    parquet(tmp_path / "a.parquet", {"x": [1]})
    (tmp_path / "b.parquet").write_bytes(content)
    assert message in refusal(lambda: tg.read(tmp_path))
    source = tg.read(tmp_path, on_error="skip")
    assert (source.count(), source.skipped) == (1, 1)
