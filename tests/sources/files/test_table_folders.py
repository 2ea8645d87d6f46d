"""Folders of tables, and what else lies in them."""

import gzip
import json

import pyarrow as pa
import pytest

import tfgraph as tg
from tests.sources.tables.test_tables import arrow_stream, parquet
from tests.support import read_all, records_of, refusal, rows, write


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
    assert "holds the splits `test`, `train`" in refusal(lambda: tg.read(tmp_path))
    assert tg.read(tmp_path, split="all").count() == 4
    assert "Did you mean `train`?" in refusal(lambda: tg.read(tmp_path, split="trian"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_beside_records_a_table_is_a_sidecar(tmp_path):
    parquet(tmp_path / "index.parquet", {"y": [5]})
    (tmp_path / "labels.csv").write_text("z\n1\n")
    with pytest.warns(UserWarning, match="Passing over .*labels.csv"):
        assert list(tg.read(tmp_path).schema) == ["y"]
    (tmp_path / "more.tsv.gz").write_bytes(gzip.compress(b"z\n1\n"))
    record = write(tmp_path / "a.tfrecord", rows(1))
    with pytest.warns(UserWarning, match="index.parquet`, .*labels.csv`, .*more.tsv.gz`: tables, while"):
        assert list(tg.read(tmp_path).schema) == ["x"]
    parquet(tmp_path / "a.parquet", {"y": [5]})
    assert tg.read(tmp_path / "a.*").files == [record]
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


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("pattern", ["", "*.arrow"])
@pytest.mark.parametrize("has_info", [True, False])
def test_the_cache_of_hugging_face(tmp_path, pattern, has_info):
    files = {"c-train-00000-of-00002": 1, "c-train-00001-of-00002": 2, "c-test": 3}
    for name, value in (files | {"cache-0f046c05fc688b4f": -1, "cache-5027a7a2_00000_of_00002": -1}).items():
        arrow_stream(tmp_path / f"{name}.arrow", {"x": [value]})
    arrow_stream(tmp_path / "tmpk3_x9a1b", {"x": [-1]})

    def values(split):
        return [each["x"] for each in records_of(tg.read(tmp_path / pattern, split=split))]

    if has_info:
        splits = {name: {"name": name} for name in ("train", "test", "unsupervised")}
        (tmp_path / "dataset_info.json").write_text(json.dumps({"splits": splits}))
    assert "holds the splits `test`, `train`" in refusal(lambda: values(None))
    assert (values("train"), values("test"), values("all")) == ([1, 2], [3], [3, 1, 2])
    assert tg.read(tmp_path / "cache-0*").count() == 1
    if has_info:
        arrow_stream(tmp_path / "c-unsupervised.arrow", {"x": [4]})
        assert values("unsupervised") == [4]


def test_files_of_one_s_own_may_be_named_cache(tmp_path):
    for name in "cache-1", "disk-1":
        arrow_stream(tmp_path / f"{name}.arrow", {"x": [1]})
    assert tg.read(tmp_path).count() == 2


@pytest.mark.parametrize(
    ("log", "rows_in", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "", "a Delta"),
        ("_delta_log/00000000000000000000.json", "year=1/month=2", "a Delta"),
        ("metadata/00001-0a1b.metadata.json", "data/year=1", "an Iceberg"),
        (".hoodie/hoodie.properties", "year=1", "a Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused(tmp_path, log, rows_in, kind):
    table = tmp_path / "table"
    (table / rows_in).mkdir(parents=True)
    parquet(path := table / rows_in / "a.parquet", {"x": [1]})
    assert tg.read(table).count() == 1
    (table / log).parent.mkdir()
    (table / log).write_text("{}")
    for files in tmp_path, table, table / rows_in, table / rows_in / "*.parquet":
        with pytest.raises(tg.DataError, match=f"table` is {kind} table.*list the files"):
            tg.read(files, on_error="skip")
    assert tg.read([path]).count() == 1


def test_a_table_in_a_compression_that_cannot_be_read(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "b.csv.lz4").write_bytes(pa.compress(b"x\n2\n", "lz4", asbytes=True))
    assert "b.csv.lz4` has a compression" in refusal(lambda: tg.read(tmp_path))
    assert tg.read(tmp_path, on_error="skip").skipped == 1
    (tmp_path / "b.csv").write_text("x\n2\n")
    with pytest.warns(UserWarning, match="Passing over .*b.csv.lz4"):
        assert tg.read(tmp_path).count() == 2
