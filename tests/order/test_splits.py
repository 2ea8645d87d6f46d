"""`source.split`."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import column, example, on_both_routes, read_all, refusal, rows, write


def values(source, *steps, **options):
    return read_all(source, *steps, **{"batch_size": 1024} | options)["x"]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    return tg.read(
        [write(folder / f"{n}", [example(x=x, user=x % 50) for x in range(n, n + 1000)]) for n in (0, 1000)]
    )


def test_negative_ids():
    ids = [*range(-5000, 5000), -(2**63)]
    train, valid = map(values, tg.read({"x": ids}).split([0.8, 0.2], by="x"))
    assert sorted(train + valid) == sorted(ids)
    assert sum(each < 0 for each in valid) == pytest.approx(1000, rel=0.1)
    assert len(valid) == pytest.approx(2000, rel=0.07)


@pytest.mark.parametrize("shuffle", [True, 30])
def test_no_id_changes_side_over_epochs_or_as_the_data_grows(shuffle):
    before = [
        values(side, shuffle=shuffle, epochs=3)
        for side in tg.read({"x": range(100)}).split([0.7, 0.3], by="x")
    ]
    after = map(values, tg.read({"x": range(119, -1, -1)}).split([0.7, 0.3], by="x"))
    for earlier, later in zip(before, after, strict=True):
        assert sorted(earlier) == sorted([each for each in later if each < 100] * 3)


def test_the_side_of_a_value_does_not_depend_on_its_type():
    def side(ids):
        return values(tg.read({"id": ids, "x": range(60)}).split([0.5, 0.5], by="id")[0])

    numbers = np.arange(-30, 30)
    assert side(numbers) == side(numbers.astype(np.int8)) == side(numbers * 1.0) == side(numbers.astype(str))
    assert 15 < len(side(numbers + 0.5)) < 45


def test_records_that_lack_the_value_stay_together():
    sides = tg.read({"id": [None] * 20 + [*range(20)], "x": range(40)}).split([0.5, 0.5], by="id")
    assert sorted(sum(each < 20 for each in values(side)) for side in sides) == [0, 20]


@pytest.mark.parametrize("by", [None, "user"])
def test_a_side_is_the_same_however_it_is_read(records, by):
    sides = records.split([0.5, 0.3, 0.2], by=by, seed=3)
    found = [on_both_routes(lambda side=side: values(side)) for side in sides]
    assert sorted(np.concatenate(found)) == list(range(2000)) and [each.count() for each in sides] == list(
        map(len, found)
    )
    side = sides[1]
    for options in {"shuffle": True}, {"shuffle": 100}, {"cache": True}:
        assert sorted(on_both_routes(lambda options=options: values(side, seed=1, **options))) == found[1]
    shards = [values(side, shuffle=True, num_shards=3, shard_index=index) for index in range(3)]
    assert sorted(np.concatenate(shards)) == found[1]
    assert values(side, tg.Select("x")) == values(side, tg.Pad("user")) == found[1]
    if by:
        assert sum(len({x % 50 for x in each}) for each in found) == 50


def test_a_permuted_side_has_a_length_and_seeks(records):
    side = records.split([0.8, 0.2], by="user")[1]
    prep, options = (
        tg.Pipeline().compile(side.schema),
        {"batch_size": 10, "shuffle": True, "seed": 1, "repeatable": True},
    )
    whole = prep.dataset(side, **options, epochs=2)
    assert len(whole) == side.count() // 5
    start = len(whole) - 7
    assert column(prep.dataset(side, **options, epochs=2, start_batch=start), "x") == column(whole, "x")[-70:]


def test_seeds_and_later_splits_draw_anew(records):
    half = records.split([0.5, 0.5])[0]
    assert len(set(values(half)) & set(values(records.split([0.5, 0.5], seed=1)[0]))) == pytest.approx(
        500, rel=0.15
    )
    quarters = list(map(values, half.split([0.5, 0.5])))
    assert sorted(quarters[0] + quarters[1]) == values(half) and len(quarters[1]) == pytest.approx(
        500, rel=0.15
    )


def test_each_side_has_a_cache_of_its_own(records, tmp_path):
    for side in records.split([0.5, 0.5]):
        assert values(side, cache=tmp_path) == values(side)


def test_steps_never_see_the_other_side():
    source = tg.read({"x": range(200)})
    side = source.split([0.5, 0.5])[0]
    own = tf.constant(values(side), tf.int64)

    def checked(batch):
        tf.debugging.assert_equal(tf.reduce_any(batch["x"][:, None] == own, 1), True)
        return {"x": batch["x"] + 1}

    assert len(values(side, tg.Map(checked), tg.Filter(tg.ByPredicate("x", lambda x: x > 0)))) == len(own)


def test_damage_is_met_on_every_side(tmp_path):
    path = tmp_path / "a"
    write(path, rows(*range(50)))
    path.write_bytes(path.read_bytes()[:-3])
    for side in tg.read(path, sample=5, schema={"x": tg.Feature("int64")}).split([0.5, 0.5]):
        assert "a` is unreadable from record 49" in refusal(lambda side=side: values(side))


@pytest.mark.parametrize(
    ("fractions", "by", "message"),
    [
        (0.8, None, r"a list of numbers of 0 or more, such as \[0.8, 0.2\]"),
        ([1.2, -0.2], None, "0 or more"),
        ([80, 20], None, "add up to 100"),
        ([0.5, 0.5], "usr", "Did you mean `user`"),
        ([0.5, 0.5], "ids", "a feature with one value"),
    ],
)
def test_mistakes(fractions, by, message):
    with pytest.raises(tg.SchemaError, match=message):
        tg.read({"user": [1], "ids": [[1, 2]]}).split(fractions, by=by)


def flags(form, tmp_path):
    data = {"flag": [0, 1] * 20, "x": range(40)}
    if form == "records":
        return tg.read(write(tmp_path / "a", [example(flag=x % 2, x=x) for x in range(40)]))
    return (
        tg.mix([tg.read(data)] * 2, [1, 2] if form == "weighted" else None)
        if form != "table"
        else tg.read(data)
    )


@pytest.mark.parametrize("form", ["table", "records", "mixture", "weighted"])
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"shuffle": 10}, {"cache": True}, {"epochs": None}]
)
def test_an_empty_side_is_an_error_however_it_is_read(tmp_path, form, options):
    valid = flags(form, tmp_path).split([0.8, 0.2], by="flag")[1]
    assert "got no record, since every value of `flag` fell on another side" in refusal(
        lambda: values(valid, **options)
    )


def test_only_the_empty_side_is_refused_and_the_fixes_work(tmp_path):
    source = flags("table", tmp_path)
    train, valid = source.split([0.8, 0.2], by="flag")
    assert (train.count(), valid.count()) == (40, 0)
    for use in (
        lambda: tg.convert(valid, tmp_path / "out"),
        valid.head,
        lambda: tg.Pipeline(tg.Standardize("x")).fit(valid),
        lambda: values(tg.mix([train, valid])),
    ):
        assert "About 20% of" in refusal(use)
    assert source.split([0.8, 0.2], by="x")[1].count() and source.split([1, 0], by="flag")[1].head() == []


def test_too_few_records_for_a_side(tmp_path):
    side = tg.read(write(tmp_path / "a", rows(1, 2))).split([0.999, 0.001])[1]
    assert "there are too few" in on_both_routes(lambda: refusal(lambda: values(side)))


def test_a_side_may_begin_late_or_be_empty_in_one_shard_or_source():
    groups = [0] * 5000 + [*range(1, 10)]
    source = tg.read({"g": groups, "x": range(5009)})
    side = source.split([0.8, 0.2], by="g")[1]
    own = values(side)
    assert own and min(own) >= 5000
    assert values(side, num_shards=100, shard_index=50) == []
    lopsided = [tg.read({"g": [0], "x": [-1]}), source]
    assert values(tg.mix(lopsided).split([0.8, 0.2], by="g")[1]) == own
    assert "cannot have its share" in refusal(
        lambda: values(tg.mix(lopsided, [1, 1]).split([0.8, 0.2], by="g")[1])
    )
