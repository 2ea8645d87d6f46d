"""Static batch sizes that lose no record."""

import warnings

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.dataset.test_batching import KINDS, RECORDS, records_in
from tests.support import INT, INTS, GraphError, column, compiled, example, plain, rows, write
from tfgraph.sources import blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*fill no batch")


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 6)
    return tg.read(write(tmp_path / "a", rows(*RECORDS)))


def numbers(tmp_path, count, **options):
    source = tg.read(write(tmp_path / "numbers", rows(*range(count))), schema={"x": INT})
    return compiled(x=INT).dataset(source, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_pad_fills_the_last_batches_with_empty_rows(source, kind):
    prep = compiled(*KINDS[kind])
    dataset = prep.dataset(source, batch_size=6, remainder="pad", epochs=2)
    batches, short = list(map(plain, dataset)), list(map(plain, prep.dataset(source, batch_size=6, epochs=2)))
    assert {spec.shape[0] for spec in dataset.element_spec.values()} == {6}
    assert any(len(each["x"]) < 6 for each in short)
    for batch, real in zip(batches, short, strict=True):
        count = len(real["x"])
        assert batch.pop("row_mask") == [True] * count + [False] * (6 - count)
        assert batch == {key: each + [[0] * len(each[0])] * (6 - count) for key, each in real.items()}
    deferred = prep.dataset(source, batch_size=6, remainder="pad", epochs=2, device="defer")
    assert [plain(prep.device(each)) for each in deferred] == list(map(plain, dataset))


def test_empty_rows_of_every_layout_and_no_step_sees_them(tmp_path):
    record = example(n=5, s=b"7", raw=b"\1\2", grid=[1, 2], lists={"steps": [[1], [2, 3]]}, some=4, flag=1)
    schema = tg.read(write(tmp_path / "a", [record])).schema
    schema = tg.Schema(
        {**schema, "some": tg.Feature("int64", optional=True), "grid": tg.Feature("int64", (2, None))},
        ["steps"],
    )
    steps = (
        tg.Map(lambda batch: {"rows": tf.fill(tf.shape(batch["n"]), tf.size(batch["n"]))}),
        tg.Decode("raw", "raw", dtype="uint8", shape=(None,)),
        tg.Cast("flag", "bool"),
        tg.Cast("n", "uint16"),
        tg.Pad(["raw", "grid"], pad_value=9, mask=False),
        tg.Map(lambda batch: {"y": tf.cast(batch["n"], tf.int64) + 1}),
        tg.Histogram("y"),
    )
    with tg.Monitor(tmp_path / "logs") as monitor:
        (batch,) = (
            tg.Pipeline(*steps)
            .compile(schema)
            .dataset(tg.read(tmp_path / "a"), batch_size=2, remainder="pad", monitor=monitor)
        )
    assert plain(batch) == {
        "flag": [True, False],
        "grid": [[[1], [2]], [[9], [9]]],
        "n": [5, 0],
        "raw": [[1, 2], [9, 9]],
        "row_mask": [True, False],
        "rows": [1, 0],
        "s": [b"7", b""],
        "some": [4, 0],
        "some_mask": [True, False],
        "steps": [[[1], [2, 3]], []],
        "y": [6, 1],
    }
    assert monitor.histograms()["y/values"].num == 1


def test_the_row_mask_can_be_the_weight(tmp_path):
    (_, (_, _, weight)) = numbers(
        tmp_path, 4, batch_size=3, remainder="pad", inputs="x", label="x", weight="row_mask"
    )
    assert plain(weight) == [True, False, False]
    with pytest.raises(tg.SchemaError, match="`row_mask`, which is taken"):
        compiled(row_mask=INT).dataset(tg.read(tmp_path / "numbers"), batch_size=1, remainder="pad")


@pytest.mark.parametrize("remainder", ["pad", "carry"])
def test_each_bucket_has_one_shape_for_a_budget_of_tokens(source, remainder):
    dataset = compiled(*KINDS["bucketed"]).dataset(
        source, tokens_per_batch=30, rows_multiple_of=2, remainder=remainder, epochs=3
    )
    assert {tuple(batch["x"].shape) for batch in dataset} == {(14, 2), (6, 4), (2, 8)}


def test_rows_multiple_of_for_plain_batches_and_packs(source):
    for kind, shape in (("plain", (4, 8)), ("packed", (4, 12))):
        dataset = compiled(*KINDS[kind]).dataset(
            source, tokens_per_batch=63, rows_multiple_of=4, remainder="pad"
        )
        assert dataset.element_spec["x"].shape == shape


@pytest.mark.parametrize("kind", KINDS)
def test_carry_loses_nothing_over_epochs_and_passes(source, kind):
    prep, options = compiled(*KINDS[kind]), {"batch_size": 4, "remainder": "carry", "shuffle": 9, "seed": 1}
    dataset = prep.dataset(source, **options)
    passes = [plain(batch) for _ in range(4) for batch in dataset]
    assert dataset.element_spec["x"].shape[0] == 4 and {len(batch["x"]) for batch in passes} == {4}
    assert passes == list(map(plain, prep.dataset(source, **options, epochs=None).take(len(passes))))
    found = records_in(passes)
    assert all(3 <= found.count(each) <= 4 for each in RECORDS if kind != "filtered" or len(each) > 2)


def test_what_a_finite_stream_leaves_over_is_counted(tmp_path):
    dataset = numbers(tmp_path, 5, batch_size=4, remainder="carry", epochs=2, repeatable=True)
    for _ in range(2):
        with pytest.warns(
            UserWarning, match="^2 records at the end of the stream fill no batch. They are left out"
        ):
            assert column(dataset, "x") == [0, 1, 2, 3, 4, 0, 1, 2]


def test_carry_fills_a_batch_that_is_larger_than_an_epoch(tmp_path):
    assert (
        column(numbers(tmp_path, 2, batch_size=5, remainder="carry", epochs=None).take(2), "x") == [0, 1] * 5
    )
    with pytest.raises(GraphError, match="An epoch gave no batch"):
        list(numbers(tmp_path, 0, batch_size=5, remainder="carry", epochs=None))


def test_resuming_with_carry(tmp_path):
    dataset = numbers(tmp_path, 5, batch_size=3, remainder="carry", start_batch=2)
    assert [column(dataset, "x") for _ in range(2)] == [[1, 2, 3], [4, 0, 1, 2, 3, 4]]
    running, restored = (
        iter(numbers(tmp_path, 5, batch_size=3, remainder="carry", epochs=None)) for _ in range(2)
    )
    next(running)
    tf.train.Checkpoint(batches=restored).read(tf.train.Checkpoint(batches=running).write(tmp_path / "state"))
    assert [plain(next(restored)["x"]) for _ in range(30)] == [plain(next(running)["x"]) for _ in range(30)]


def test_a_bucket_that_never_fills_is_counted_in_a_warning(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*[[1]] * 9, *[[1, 2, 3]] * 3)))
    prep = compiled(tg.Pad("x", tg.Buckets([2, 4])), x=INTS)
    with pytest.warns(UserWarning, match='leaves out 3 records that never come.*remainder="carry"') as caught:
        assert len(list(prep.dataset(source, batch_size=4, drop_remainder=True, epochs=None).take(8))) == 8
    assert len(caught) == 1
    with pytest.warns(UserWarning, match="leaves out 3 records"):
        assert list(numbers(tmp_path, 3, batch_size=4, drop_remainder=True)) == []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        assert len(list(prep.dataset(source, batch_size=2, drop_remainder=True))) == 5
    assert not [each for each in caught if each.category is UserWarning]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 2, "remainder": "keep"}, "one of `drop`, `carry`, `pad`"),
        ({"batch_size": 2, "remainder": "pad", "drop_remainder": True}, "only one"),
        ({"batch_size": 6, "rows_multiple_of": 4}, "correct batch_size"),
        ({"tokens_per_batch": 31, "rows_multiple_of": 4}, "less than rows_multiple_of=4 rows of 8"),
        ({"batch_size": 2, "features": "x", "inputs": "x"}, "only one"),
        ({"batch_size": 2, "inputs": "y"}, "inputs= names `y`"),
    ],
)
def test_bad_options(source, options, message):
    with pytest.raises(tg.SchemaError, match=message):
        compiled(*KINDS["plain"]).dataset(source, **options)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"label": "x", "weight": "row_mask"}, 'Add remainder="pad"'),
        ({"start_batch": tf.constant(1)}, r"with int\(\)"),
    ],
)
def test_near_misses_name_their_fix(options, fix):
    with pytest.raises(tg.SchemaError, match=fix):
        compiled().dataset(tf.data.Dataset.from_tensor_slices(rows([1])), batch_size=1, **options)
