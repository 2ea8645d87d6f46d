"""`as_torch_iterator` gives the dataset's batches, and nothing that is done to them shows anywhere else."""

import sys
from collections import namedtuple

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import column, example, needs_native, on_both_routes, plain, pretend_gpu, refusal, write

torch = pytest.importorskip("torch")
PAD, FIXED = tg.Pad("x"), tg.Pad("x", tg.FixedLength(4))


@pytest.fixture
def source(tmp_path):
    return tg.read(write(tmp_path / "a", [example(n=n, x=[n + 1] * (1 + n % 3)) for n in range(40)]))


def dataset_of(source, *steps, **options):
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, **{"batch_size": 4} | options)


def numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]


def test_the_structure_and_the_values(source):
    options = {"features": ["x", "x_mask"], "label": "n", "weight": ["x_mask"]}
    dataset = dataset_of(source, PAD, **options)
    for ours, theirs in zip(dataset.as_torch_iterator(), dataset.as_numpy_iterator(), strict=True):
        tf.nest.assert_same_structure(ours, theirs)
        torch.testing.assert_close(ours, tf.nest.map_structure(torch.tensor, theirs), rtol=0, atol=0)
    pair = namedtuple("Pair", "total word")
    found = next(dataset.map(lambda x, n, _: pair(tf.reduce_sum(n), b"a\0")).as_torch_iterator())
    assert found.total.shape == () and found.total == 6 and found.word == b"a\0"


def test_every_type_whether_copied_or_not(source):
    names = ["bfloat16", "float16", "float32", "float64", "int8", "int16", "int32", "bool"]
    names += ["uint8", "uint16", "uint32", "uint64", "complex64"]
    for name in names:
        cast = tg.Map(lambda batch, name=name: {"x": tf.cast(batch["x"], name)})
        dataset = dataset_of(source, PAD, *[cast] * (name != "complex64"), batch_size=2, inputs="x")
        copied = dataset.map(lambda x, name=name: tf.cast(x, name))
        for each in [copied] if name == "complex64" else [dataset, copied]:
            found = next(each.as_torch_iterator())
            assert found.dtype == getattr(torch, name)
            assert found.tolist() == [[1, 0], [1, 1] if name == "bool" else [2, 2]]


def test_strings_and_ragged_outputs():
    records = {"s": ["é", ""], "words": [["a"], ["b", "c"]], "x": [[1, 2, 3], [4]]}
    batch = next(dataset_of(tg.read(records)).as_torch_iterator())
    assert batch["s"] == ["é".encode(), b""] and batch["words"] == [[b"a"], [b"b", b"c"]]
    assert batch["x"].layout == torch.jagged
    assert batch["x"].to_padded_tensor(0).tolist() == [[1, 2, 3], [4, 0, 0]]


def test_a_shard_of_no_rows():
    source = tg.read({"s": ["a", "b"], "x": [[1, 2], [3]], "y": [[1, 2], [3]]})
    batch = next(dataset_of(source, PAD, num_shards=2, shard_index=1, shard_by="batch").as_torch_iterator())
    assert batch["s"] == [] and batch["x"].shape[0] == batch["x_mask"].shape[0] == batch["y"].size(0) == 0


def test_what_has_no_form_in_pytorch(source, monkeypatch):
    deep = dataset_of(tg.read({"deep": [[[1], [2, 3]], [[4]]]}))
    assert "`deep` is ragged on 2 axes" in refusal(deep.as_torch_iterator)
    sparse = dataset_of(source).map(lambda batch: (batch["n"], batch["x"].to_sparse()))
    assert "`batch[1]` is a SparseTensorSpec" in refusal(sparse.as_torch_iterator)
    prep = tg.Pipeline(PAD).compile(source.schema)
    deferred = prep.dataset(source, batch_size=4, device="defer")
    assert 'device="defer"' in refusal(deferred.take(1).as_torch_iterator)
    assert numbers(deferred.map(prep.device).as_torch_iterator()) == list(range(40))
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in refusal(dataset_of(source).as_torch_iterator)


def test_a_dataset_for_a_gpu_is_padded_on_the_host(source, monkeypatch):
    maps = pretend_gpu(monkeypatch, runs=True)
    dataset = dataset_of(source, PAD, device="auto")
    assert numbers(dataset.as_torch_iterator()) == list(range(40))
    assert numbers(dataset.skip(9).as_torch_iterator()) == list(range(36, 40)) and not maps


@pytest.mark.parametrize(
    "then",
    [lambda d: d, lambda d: d.prefetch(2), lambda d: d.take(2), lambda d: d.map(lambda batch: batch)],
    ids=["itself", "prefetch", "take", "map"],
)
def test_peeks_and_epochs_are_the_dataset_s(source, then):
    ours, theirs = (then(dataset_of(source, PAD, shuffle=True, seed=1, start_batch=1)) for _ in range(2))
    batches, epochs = ours.as_torch_iterator(), [column(theirs, "n") for _ in range(3)]
    assert numbers([next(iter(batches))]) == epochs[0][:4]
    assert [numbers(batches), numbers(batches)] == epochs[:2] and epochs[0] != epochs[1]
    assert numbers([next(batches), next(batches), *batches]) == epochs[2]


def test_the_length(source):
    assert len(dataset_of(source, shuffle=True).as_torch_iterator()) == 10
    unknown = dataset_of(source, tg.Pad("x", tg.Buckets([2, 4]))).as_torch_iterator()
    assert unknown and sorted(numbers(list(unknown))) == list(range(40))
    with pytest.raises(TypeError, match="unknown"):
        len(unknown)


def survives_writing(dataset):
    """Each tensor is right although all before it have been overwritten, and then stays as it was left."""
    expected, kept = [plain(batch) for batch in dataset], []
    for _ in range(2):
        for batch, right in zip(dataset.as_torch_iterator(), expected, strict=True):
            for key, tensor in batch.items():
                assert tensor.tolist() == right[key], key
                kept.append(tensor.fill_(77))
    assert all((each == torch.tensor(77).to(each.dtype)).all() for each in kept)
    return expected


CONSTANT = tf.constant([5, 6, 7, 8])
SHARING = {
    "padded": [PAD],
    "stacked": [FIXED],
    "packed": [tg.Select("x"), tg.Pack("x", 4)],
    "equal ops": [tg.Map(lambda batch: {"y": batch["x"]}), tg.Pad(["x", "y"])],
    "one tensor twice": [PAD, tg.Map(lambda batch: {"y": batch["x"], "z": batch["x"][:, None]})],
    "a constant": [PAD, tg.Map(lambda batch: {"c": CONSTANT[: tf.shape(batch["n"])[0]]})],
}


@pytest.mark.parametrize("name", SHARING)
def test_writing_to_a_batch_changes_no_other_tensor(source, name):
    on_both_routes(lambda: survives_writing(dataset_of(source, *SHARING[name])))
    assert CONSTANT.numpy().tolist() == [5, 6, 7, 8]


def test_writing_changes_no_cache_and_no_array_of_the_user_s(source):
    survives_writing(dataset_of(source, PAD).cache().prefetch(1))
    survives_writing(dataset_of(source, PAD).map(lambda batch: batch | {"x": CONSTANT}).take(3))
    arrays = {"n": np.arange(64), "grid": np.ones((64, 16), np.float32)}
    for options in {}, {"batch_size": 64}, {"cache": True}:
        survives_writing(dataset_of(tg.read(arrays), **options))
    assert arrays["n"].tolist() == list(range(64)) and (arrays["grid"] == 1).all()


@needs_native
def test_padded_lists_are_not_copied(source, monkeypatch):
    def shared(dataset):
        addresses.clear()
        batch = next(dataset.as_torch_iterator())
        return {key for key, each in batch.items() if each.data_ptr() in addresses}

    def noting(capsule):
        addresses.append((tensor := from_dlpack(capsule)).data_ptr())
        return tensor

    addresses, from_dlpack = [], torch.from_dlpack
    monkeypatch.setattr(torch, "from_dlpack", noting)
    for pad in PAD, FIXED:
        dataset = dataset_of(source, pad)
        assert shared(dataset) == shared(dataset.prefetch(1).skip(1).take(2)) >= {"x", "x_mask"}
