"""MaskTokens."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from saved_models.make import masking_draws
from tests.support import INTS, ROOT, column, compiled, plain, read_all, records_of, refusal, rows, write

MASK = 3
IDS = [list(range(10, 30 + n)) for n in range(12)]


def masking(key="x", **options):
    return tg.MaskTokens(key, **{"mask_id": MASK, "num_ids": 50} | options)


def restored(ids, labels):
    return [
        [each if label == -100 else label for each, label in zip(*row, strict=True)]
        for row in zip(ids, labels, strict=True)
    ]


@pytest.fixture(scope="module")
def numbered():
    return compiled(masking(rate=0.5), x=INTS, n=tg.Feature("int64")), tg.read({"x": IDS, "n": range(12)})


def by_record(prep, source, **options):
    """Each record's ids and labels, for each time that it comes."""
    found = {}
    for batch in map(plain, prep.dataset(source, **{"batch_size": 4} | options)):
        for n, *row in zip(batch["n"], batch["x"], batch["labels"], strict=True):
            found.setdefault(n, []).append(row)
    return found


def test_the_shares_are_bert_s():
    source = tg.read({"x": [[20, 7] * 500] * 200})
    found = read_all(source, masking(keep=[7, 8, 49, 70]), seed=0)
    ids, labels = np.array(found["x"]), np.array(found["labels"])
    assert restored(found["x"], found["labels"]) == [[20, 7] * 500] * 200
    assert (labels[:, 1::2] == -100).all()
    chosen = labels[:, ::2] == 20
    assert chosen.mean() == pytest.approx(0.15, abs=0.005)
    # No record or position is favoured.
    assert chosen.mean(0).std() == pytest.approx((0.15 * 0.85 / 200) ** 0.5, rel=0.15)
    assert chosen.mean(1).std() == pytest.approx((0.15 * 0.85 / 500) ** 0.5, rel=0.2)
    shares = np.bincount(ids[:, ::2][chosen], minlength=50) / chosen.sum()
    assert shares[MASK] == pytest.approx(0.8, abs=0.015) and shares[20] == pytest.approx(0.1, abs=0.015)
    assert set(np.flatnonzero(shares)) == set(range(1, 49)) - {7, 8}
    assert np.delete(shares, [0, MASK, 7, 8, 20, 49]) == pytest.approx(0.1 / 45, rel=0.6)


def test_a_rate_of_zero_and_no_ids():
    prep = compiled(masking(rate=0))
    assert plain(prep({"x": [[5, 6], []]})) == {"x": [[5, 6], []], "labels": [[-100, -100], []]}
    assert plain(prep({"x": [[]]})) == {"x": [[]], "labels": [[]]}


def test_the_draws_depend_on_the_seed_the_epoch_and_the_record_alone(numbered):
    found = by_record(*numbered, seed=1, epochs=2)
    assert all(first != second for first, second in found.values())
    assert by_record(*numbered, seed=2, epochs=2) != found
    assert by_record(*numbered, seed=1, epochs=2, batch_size=5, shuffle=True) == found
    assert by_record(*numbered, seed=1, epochs=2, cache=True, shuffle=True) == found
    shard = by_record(*numbered, seed=1, epochs=2, num_shards=2, shard_index=1)
    assert len(shard) == 6 and shard.items() <= found.items()
    resumed = by_record(*numbered, seed=1, epochs=2, start_batch=4)
    assert resumed == {n: found[n][1:] for n in range(4, 12)}


def test_evaluation_and_write_mask_alike_every_time(numbered, tmp_path):
    prep, source = numbered
    found = by_record(prep, source, training=False)
    assert all(MASK in ids for ((ids, _),) in found.values())
    again = by_record(prep, source, training=False, seed=5, epochs=2, shuffle=True, cache=True, batch_size=5)
    assert again == {n: each * 2 for n, each in found.items()}
    assert by_record(prep, source, training=False, num_shards=3, shard_index=2).items() <= found.items()
    prep.write(source, tmp_path / "out", format="parquet")
    written = records_of(tg.read(tmp_path / "out"))
    assert {each["n"]: [[list(each["x"]), list(each["labels"])]] for each in written} == found


def test_records_of_one_text_get_their_own_masks_in_evaluation(tmp_path):
    source = tg.read(write(tmp_path / "data", rows(*[IDS[0]] * 6)))
    found = read_all(source, masking(rate=0.5), tg.Pad(), training=False, batch_size=2)
    assert len(set(map(tuple, found["labels"]))) == 6


def test_a_saved_evaluation_keeps_its_masks(tmp_path):
    prep = compiled(tg.Filter("x", training_only=True), masking()).for_evaluation()
    prep.save(tmp_path / "saved")
    assert plain(tg.load(tmp_path / "saved")({"x": IDS})) == plain(prep({"x": IDS}))


def test_the_draws_never_change():
    found = masking_draws(tg.load(ROOT / "saved_models/masking-v1.tfgraph"))
    assert found == json.loads((ROOT / "saved_models/masking-v1.json").read_text())


def test_a_model_in_write_gets_the_ids_as_they_are(tmp_path):
    prep = compiled(masking(rate=1), tg.Pad())
    prep.write(tg.read({"x": IDS[:1]}), tmp_path / "out", model=lambda batch: batch["x"], format="parquet")
    assert [list(each["output"]) for each in records_of(tg.read(tmp_path / "out"))] == IDS[:1]


def test_an_export_masks_nothing(tmp_path):
    compiled(masking(rate=1), tg.Pad(["x", "labels"])).export(tmp_path / "served")
    answer = tf.saved_model.load(tmp_path / "served").signatures["serving_default"](tf.constant(rows(IDS[0])))
    assert (plain(answer["x"]), plain(answer["labels"])) == (IDS[:1], [[-100] * 20])


@pytest.mark.parametrize(
    ("step", "labels"),
    [
        (tg.Pad(), [[-100, 10, 11, -100], [-100, 12, -100, -100]]),
        (tg.Pack(["x", "labels"], 8, ids="seq"), [[-100, 10, 11, -100, -100, 12, -100, -100]]),
        (tg.Truncate(["x", "labels"], 3), [[-100, 10, -100], [-100, 12, -100]]),
    ],
    ids=repr,
)
def test_neither_padding_nor_what_concat_added_is_chosen(step, labels):
    prep = compiled(tg.Concat("x", [1, "x", 2]), masking(rate=1), step)
    assert plain(prep({"x": [[10, 11], [12]]}))["labels"] == labels


@pytest.mark.parametrize("across_records", [False, True])
def test_each_chunk_has_draws_of_its_own_in_each_epoch(across_records):
    steps = tg.Concat("x", ["x", 2]), tg.Chunk("x", 40, across_records=across_records), masking(rate=0.5)
    found = read_all(tg.read({"x": [[9] * 79] * 3}), *steps, seed=0, epochs=2, cache=True)
    assert len(set(map(tuple, found["labels"]))) == 12
    assert {each for row in found["labels"] for each in row} == {9, -100}


def test_a_constant_that_a_later_step_has_numbered_anew_is_not_kept():
    steps = tg.Concat("x", ["x", 1]), tg.Vocabulary("x", values=[5, 1]), masking(rate=1)
    assert plain(compiled(*steps)({"x": [[5]]}))["labels"] == [[1, 2]]


def test_a_fixed_shape_a_narrow_type_and_an_absent_value_stay():
    found = compiled(masking(rate=1), x=tg.Feature("int32", (2,), optional=True))({"x": [[5, 6], None]})
    assert (found["x"].dtype, found["x"].shape, plain(found["x"])[1]) == (tf.int32, [2, 2], [0, 0])
    assert plain(found["labels"]) == [[5, 6], [-100, -100]]


def test_a_vocabulary_says_which_ids_there_are():
    source = tg.read({"x": ["a b c " * 200]})
    steps = tg.Tokenize("x"), tg.Vocabulary("x", reserved=5, oov_buckets=0)
    prep = tg.Pipeline(*steps, masking(num_ids=None, rate=1)).fit(source)
    assert set(column(prep.dataset(source, batch_size=1), "x")[0]) == {MASK, 5, 6, 7}
    assert prep.num_ids("x") == prep.num_ids("labels") == 8
    assert tg.Pipeline(*steps, masking(num_ids=None, mask_id=8)).fit(source).num_ids("x") == 9
    assert "reserved=7" in refusal(lambda: tg.Pipeline(*steps, masking(mask_id=6)).fit(source))


def test_a_preview_shows_the_first_epoch_s_draws(numbered):
    prep, source = numbered
    shown = str(prep.preview(source, 1, seed=1))
    labels = by_record(prep, source, seed=1)[0][0][1]
    assert "Random" in shown and ", ".join(map(str, labels[4:12])) in shown


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: masking(rate=15), "share from 0 to 1"),
        (lambda: masking(keep=101), "list of ids"),
        (lambda: masking(keep=["[CLS]"]), "whole number"),
        (lambda: masking(mask_id=None), "whole number"),
        (lambda: masking(["x"]), "one name"),
        (lambda: compiled(masking(num_ids=None)), "Give num_ids="),
        (lambda: compiled(masking(keep=range(50))), "no random one"),
        (lambda: compiled(masking(labels="x")), "already"),
        (lambda: compiled(tg.Pad(), masking()), "put MaskTokens before it"),
        (lambda: compiled(masking(), tg.Cache()), "put Cache before it"),
        (lambda: compiled(masking(), tg.Concat("x", [1, "x"])), "no longer line up"),
        (lambda: compiled(masking(), x=tg.Feature("string")), "Tokenize or a Vocabulary"),
        (lambda: compiled(masking(num_ids=300), x=tg.Feature("uint8", (None,))), "cannot hold the id 299"),
    ],
)
def test_mistakes(run, message):
    assert message in refusal(run)
