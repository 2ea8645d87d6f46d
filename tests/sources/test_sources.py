import gzip
import os

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, INTS, GraphError, example, read_all, rows, write


def test_inference(tmp_path):
    records = [
        example(one=1, maybe=[], three=[1, 2, 3], x=[], never=[]),
        example(one=1, maybe=0.5, three=[4, 5, 6], x=[1, 2]),
        example(one=1, three=[7, 8, 9]),
    ]
    source = tg.read(write(tmp_path / "a", records))
    assert dict(source.schema) == {
        "one": INT,
        "maybe": tg.Feature("float32", optional=True),
        "three": tg.Feature("int64", (3,)),
        "x": INTS,
        "never": tg.Feature("string", optional=True),
    }
    assert read_all(source)["x"] == [[], [1, 2], []]


def test_a_later_shard_gives_the_type(tmp_path):
    write(tmp_path / "a", rows([], [], []))
    write(tmp_path / "b", rows([0.5, 1.5]))
    assert read_all(tg.read(tmp_path, sample=2))["x"] == [[], [], [], [0.5, 1.5]]


def test_an_empty_list_of_another_type_has_no_values(tmp_path):
    path = write(tmp_path / "a", rows([1, 2], tf.train.Feature(bytes_list={}), [3]))
    assert read_all(tg.read(path))["x"] == [[1, 2], [], [3]]


def test_two_types_for_one_key(tmp_path):
    path = write(tmp_path / "mixed", rows(1, 2, b"three"))
    with pytest.raises(tg.DataError, match="`x` is int64 in .*mixed.* and string in .*record 2"):
        tg.read(path)
    with pytest.raises(GraphError, match="mixed`, record 2: `x` holds string, but the schema has int64"):
        read_all(tg.read(path, sample=1))
    source = tg.read(path, on_error="skip")
    assert (read_all(source, epochs=2)["x"], source.skipped) == ([1, 2, 1, 2], 1)


def test_a_wrong_size_names_the_file_and_both_sizes(tmp_path):
    source = tg.read(
        write(tmp_path / "sized", rows([1] * 4, [1] * 5)), schema={"x": tg.Feature("int64", (4,))}
    )
    with pytest.raises(GraphError, match="sized`, record 1: `x` has 5 values.* needs 4"):
        read_all(source)


def test_an_optional_scalar_with_two_values(tmp_path):
    schema = dict.fromkeys("xy", tg.Feature("int64", optional=True))
    path = write(tmp_path / "a", [example(y=1), example(x=[2, 3]), example(x=4, y=5)])
    with pytest.raises(GraphError, match="a`, record 1: `x` has 2 values"):
        read_all(tg.read(path, schema=schema))
    found = read_all(tg.read(path, schema=schema, on_error="skip"))
    assert found == {"x": [0, 4], "x_mask": [False, True], "y": [1, 5], "y_mask": [True, True]}


def test_sequence_examples(tmp_path):
    records = [
        example(x=7, lists={"x": [1, 2], "pairs": [[1, 2], [3, 4]], "ragged": [[4], [5, 6]]}),
        example(x=8, lists={"pairs": [[5, 6]], "ragged": []}),
    ]
    path = write(tmp_path / "a", records)
    source = tg.read(path)
    assert {key: each.shape for key, each in source.schema.items()} == {
        "x": (),
        "x_steps": (None,),
        "pairs": (None, 2),
        "ragged": (None, None),
    }
    assert read_all(source) == {
        "x": [7, 8],
        "x_steps": [[1, 2], []],
        "pairs": [[[1, 2], [3, 4]], [[5, 6]]],
        "ragged": [[[4], [5, 6]], []],
    }
    with pytest.raises(tg.SchemaError, match="`pairs` as feature lists"):
        tg.read(path, schema={"pairs": INTS})


def test_compression_comes_from_the_bytes(tmp_path):
    for compression in ("", "GZIP", "ZLIB"):
        write(tmp_path / f"[{compression}] é.tfrecord", rows(1, 2, 3), compression)
        write(tmp_path / f"empty {compression}", [], compression)
    source = tg.read(tmp_path)
    assert (read_all(source)["x"], source.skipped) == ([1, 2, 3] * 3, 0)
    assert len(tg.read(tmp_path / "[GZIP] é.tfrecord").files) == 1


def test_joined_gzip_members(tmp_path):
    data = (tmp_path / write(tmp_path / "plain", rows(1, 2))).read_bytes()
    (tmp_path / "joined").write_bytes(gzip.compress(data) * 2)
    assert read_all(tg.read(tmp_path / "joined"), epochs=2)["x"] == [1, 2] * 4


def test_a_length_that_looks_like_gzip(tmp_path):
    record = next(each for size in range(35_500, 35_700) if len(each := example(x=bytes(size))) == 0x8B1F)
    assert rows(*read_all(tg.read(write(tmp_path / "a", [record])))["x"]) == [record]


@pytest.mark.parametrize(
    "pattern", ["", "d-*", "d@2", "d-{00000..00001}-of-00002", "d-0000{0,1}-of-00002", "../*/d-*"]
)
def test_forms_of_files(tmp_path, pattern):
    folder = tmp_path / "run [1]"
    folder.mkdir()
    paths = [write(folder / f"d-0000{index}-of-00002", rows(index)) for index in range(2)]
    assert [os.path.normpath(each) for each in tg.read(f"{folder}/{pattern}").files] == paths


def test_markers_and_sidecars_are_passed_over(tmp_path):
    write(tmp_path / "part-0", rows(1, 2))
    for name, text in {
        "_SUCCESS": "",
        ".part-0.crc": "crc",
        "dataset_info.json": "{}",
        "README.md": "Notes",
    }.items():
        (tmp_path / name).write_text(text)
    source = tg.read(tmp_path)
    assert (read_all(source)["x"], source.skipped, len(source.files)) == ([1, 2], 0, 1)


def test_a_remote_file_system(tmp_path):
    folder = f"ram://{tmp_path.name}"
    write(f"{folder}/data/a", rows([1, 2], [3]), "GZIP")
    write(f"{folder}/data/b", rows([4]))
    for files in (f"{folder}/data", f"{folder}/data/*"):
        assert read_all(tg.read(files), cache=f"{folder}/cache")["x"] == [[1, 2], [3], [4]]
    tg.convert(f"{folder}/data", f"{folder}/out")
    assert read_all(tg.read(f"{folder}/out"))["x"] == [[1, 2], [3], [4]]


def test_an_empty_file(tmp_path):
    path = write(tmp_path / "a", [])
    assert tg.read(path).schema == {}
    assert read_all(tg.read(path, schema={"x": INT})) == {"x": []}
    with pytest.raises(GraphError, match="An epoch gave no batch"):
        read_all(tg.read(path, schema={"x": INT}), epochs=None)


def test_no_such_file_and_no_tfrecord(tmp_path):
    (tmp_path / "train.csv").write_text("a,b\n1,2\n")
    with pytest.raises(tg.DataError, match="No file matches .*trian.csv`. Did you mean `train.csv`"):
        tg.read(tmp_path / "trian.csv")
    with pytest.raises(tg.DataError, match="train.out` is not a TFRecord"):
        tg.read((tmp_path / "train.csv").rename(tmp_path / "train.out"))
