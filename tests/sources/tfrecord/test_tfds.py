"""Folders as TensorFlow Datasets writes them."""

import json

import pytest

import tfgraph as tg
from tests.support import example, read_all, refusal, write


def tensor(*sizes, **more):
    return {"pythonClassName": "Tensor", "tensor": {"shape": {"dimensions": list(map(str, sizes))}, **more}}


def sequence(feature, length=-1):
    return {"sequence": {"feature": feature, "length": str(length)}}


def of(**features):
    return {"pythonClassName": "FeaturesDict", "featuresDict": {"features": features}}


STATED = of(
    grid=tensor(2, 2),
    frames=tensor(-1, 2),
    packed=tensor(3, 3, encoding="zlib"),
    label={"classLabel": {"numClasses": "2"}},
    image={"image": {"shape": {"dimensions": ["4", "4", "3"]}}},
    objects=sequence(of(box={"boundingBox": {}}, id=tensor())),
    nested=sequence(sequence(tensor())),
    audio={"audio": {"shape": {"dimensions": ["-1"]}, "encoding": "NONE"}},
)
RECORD = {
    "grid": [1, 2, 3, 4],
    "frames": [0.5] * 6,
    "packed": b"z",
    "label": 1,
    "image": b"png",
    "objects/box": [0.0, 0.0, 1.0, 1.0],
    "objects/id": 7,
    "nested/ragged_flat_values": [1, 2],
    "nested/ragged_row_lengths_0": 2,
    "audio": [1, 2, 3],
}


def dataset_in(folder, features=STATED):
    folder.mkdir(parents=True)
    counts = {"train": [2, 1], "train_extra": [5], "test": [1]}
    splits = [{"name": name, "shardLengths": list(map(str, each))} for name, each in counts.items()]
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": splits}))
    (folder / "features.json").write_text(json.dumps(features))
    (folder / "label.labels.txt").write_text("a\nb\n")
    for name, each in counts.items():
        for index, count in enumerate(each):
            write(folder / f"toy-{name}.tfrecord-{index:05}-of-{len(each):05}", [example(RECORD)] * count)
    return folder


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_split_with_its_shapes(tmp_path):
    dataset_in(tmp_path / "toy/1.0.0")
    source = tg.read(tmp_path / "toy", split="train")
    assert source.count() == 3
    assert {key: each.shape for key, each in source.schema.items() if each.shape} == {
        "grid": (2, 2),
        "frames": (None, 2),
        "objects/box": (None, 4),
        "objects/id": (None,),
        "nested/ragged_flat_values": (None,),
        "nested/ragged_row_lengths_0": (None,),
        "audio": (None,),
    }
    assert read_all(source)["grid"][0] == [[1, 2], [3, 4]]


def test_the_features_of_older_releases(tmp_path):
    def node(name, content):
        return {"type": f"tensorflow_datasets.core.features.feature.{name}", "content": content}

    objects = node(
        "Sequence", {"feature": node("FeaturesDict", {"box": node("BBoxFeature", {})}), "length": None}
    )
    stated = node("FeaturesDict", {"frames": node("Tensor", {"shape": [None, 2]}), "objects": objects})
    schema = tg.read(dataset_in(tmp_path / "toy", stated), split="test").schema
    assert (schema["frames"].shape, schema["objects/box"].shape) == ((None, 2), (None, 4))


@pytest.mark.parametrize("pattern", ["", "*.tfrecord*"])
def test_all_splits_are_read_only_on_request(tmp_path, pattern):
    files = dataset_in(tmp_path / "toy") / pattern
    assert "holds the splits `test`, `train`, `train_extra`" in refusal(lambda: tg.read(files))
    assert tg.read(files, split="train").count() == 3
    source = tg.read(files, split="all")
    assert source.count() == 9 and source.schema["grid"].shape == (2, 2)


def test_a_features_file_of_another_tool(tmp_path):
    write(tmp_path / "train.tfrecord", [example(x=1)])
    (tmp_path / "features.json").write_text('["x"]')
    assert tg.read(tmp_path, split="train").count() == 1


def test_mistakes(tmp_path):
    first, second = (dataset_in(tmp_path / name) for name in ("1.0.0", "2.0.0"))
    assert "each hold a split `train`" in refusal(lambda: tg.read(tmp_path, split="train"))
    assert "each hold a split" in refusal(lambda: tg.read(tmp_path, split="all"))
    assert tg.read([first, second], split="train").count() == 6
    assert "call source.split" in refusal(lambda: tg.read(first, split="train[:80%]"))
    (first / "features.json").write_text("{")
    assert "features.json` is not as TensorFlow Datasets" in refusal(lambda: tg.read(first, split="train"))
    (second / "toy-train.tfrecord-00001-of-00002").unlink()
    assert "Shards are missing" in refusal(lambda: tg.read(second, split="train"))
    assert tg.read(second, split="test").count() == 1
