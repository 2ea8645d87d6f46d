"""`tg.mix`."""

import itertools
import random

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import (
    column,
    example,
    native_ops_in,
    needs_native,
    on_both_routes,
    read_all,
    records_of,
    refusal,
    rows,
    write,
)
from tfgraph.order.mixtures import Schedule
from tfgraph.sources import blocks


@pytest.fixture(params=["memory", "tfrecord"])
def sized(request, tmp_path):
    """Sources of these sizes. Source n holds the numbers from 1000 * n on."""

    def source(n, size):
        numbers = list(range(1000 * n, 1000 * n + size))
        data = (
            {"x": np.array(numbers, np.int64)}
            if request.param == "memory"
            else write(tmp_path / f"{n}", rows(*numbers))
        )
        return tg.read(data, schema={"x": tg.Feature("int64")})

    return lambda *sizes: list(itertools.starmap(source, enumerate(sizes)))


def dataset(source, *steps, **options):
    return tg.Pipeline(*steps).compile(source.schema).dataset(source, **{"batch_size": 4} | options)


def values(source, *steps, **options):
    return column(dataset(source, *steps, **options), "x")


@pytest.mark.parametrize("shuffle", [0, 3, True])
def test_an_epoch_ends_when_each_source_has_been_seen_whole(sized, shuffle):
    found = values(tg.mix(sized(2, 5), [1, 1]), shuffle=shuffle, epochs=3)
    assert [each // 1000 for each in found] == [0, 1] * 15
    for start in (0, 10, 20):
        assert set(found[start : start + 10]) == {0, 1, *range(1000, 1005)}


def test_a_weight_of_zero(sized):
    mixture = tg.mix(sized(3, 5), [1, 0], tag="from")
    assert read_all(mixture) == {"x": [0, 1, 2], "from": [0, 0, 0]}
    assert read_all(tg.mix(sized(3, 2), [0, 1], tag="from")) == {"x": [1000, 1001], "from": [1, 1]}


@pytest.mark.parametrize("shuffle", [8, True])
def test_epochs_and_cycles_differ_and_a_resumed_stream_is_the_tail(sized, shuffle):
    mixture, options = tg.mix(sized(8, 24), [1, 1]), {"shuffle": shuffle, "seed": 1, "repeatable": True}
    whole = on_both_routes(lambda: values(mixture, **options, epochs=2))
    cycles = [tuple(whole[start : start + 16 : 2]) for start in range(0, 96, 16)]
    assert len(set(cycles)) == 6 and {tuple(sorted(each)) for each in cycles} == {tuple(range(8))}
    assert whole[1:48:2] != whole[49::2]
    for start in (3, 12, 13, 24):
        assert values(mixture, **options, epochs=2, start_batch=start) == whole[4 * start :]
    again = dataset(mixture, shuffle=shuffle, seed=1)
    assert column(again, "x") + column(again, "x") == whole


def test_without_weights_each_record_comes_once(sized):
    mixture, every = tg.mix(sized(30, 0, 90)), [*range(30), *range(2000, 2090)]
    assert values(mixture) == every and mixture.count() == 120
    for shuffle in (5, True):
        found = values(mixture, shuffle=shuffle)
        assert sorted(found) == every
        assert {sum(each < 1000 for each in found[start : start + 8]) for start in range(0, 120, 8)} == {2}


def test_the_shares_hold_all_along_whatever_is_read_at_once(sized, monkeypatch):
    weights = np.array([0.61, 0.09, 0.3])
    mixture = tg.mix(sized(300, 70, 11), weights, tag="from")
    found = read_all(mixture, shuffle=20, seed=1)
    counts = np.eye(3)[found["from"]].cumsum(0)
    assert np.abs(counts - np.outer(np.arange(1, len(counts) + 1), weights)).max() < 1.5
    assert counts[-1, 1] == 70 and len(counts) == mixture.count()
    assert found["from"] == [each // 1000 for each in found["x"]]
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 7)
    assert read_all(mixture, shuffle=20, seed=1, batch_size=3) == found


def one_by_one(schedule, sizes):
    """The sources of an epoch's records, from every tick of every clock."""
    ticks = [
        ((number + schedule.phases[source]) / schedule.weights[source], source, number)
        for source, size in enumerate(sizes)
        for number in range(2000 * bool(size) if schedule.repeats else size)
    ]
    end = max((time for time, source, number in ticks if number < sizes[source]), default=-1)
    return [source for time, source, _ in sorted(ticks) if time <= end]


@pytest.mark.parametrize("seed", range(60))
def test_a_schedule_gives_the_same_turns_from_any_position_and_any_arrivals(seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 1, 5, 17, 40]) for _ in range(rng.randint(1, 4))]
    weights = [rng.choice([1, 2, 0.3, rng.uniform(0.2, 3)]) for _ in sizes]
    schedule = rng.choice([Schedule.weighted(weights)] * 3 + [Schedule.spread(sizes)])
    expected, most = one_by_one(schedule, sizes), rng.choice([2, 6])
    assert schedule.length(sizes) == len(expected)
    position = rng.choice([0, rng.randint(0, len(expected)), len(expected)])
    progress, found = schedule.begin(position, sizes), []
    while not (turn := schedule.turn(progress, most)).ends_epoch:
        found += turn.sources.tolist()
        progress = progress._replace(given=progress.given + turn.counts)
        source = turn.wanted if rng.random() < 0.8 else rng.randrange(len(sizes))
        if source is not None and not progress.is_spent[source]:
            left = sizes[source] - (progress.received[source] - progress.before_cycle[source])
            progress = schedule.arrived(progress, source, rng.randint(0, left), not left)
    assert found == expected[position:]


def test_a_permuted_mixture_has_a_length_and_can_be_checkpointed(sized, tmp_path):
    batches = dataset(tg.mix(sized(10, 300), [1, 2]), shuffle=True, seed=1, repeatable=True, batch_size=10)
    whole = column(batches, "x")
    assert len(batches) == 45 and len(whole) == 450
    first, second = iter(batches), iter(batches)
    next(first)
    tf.train.Checkpoint(batches=second).restore(tf.train.Checkpoint(batches=first).save(tmp_path / "saved"))
    assert column(second, "x") == whole[10:]


def test_the_shares_count_records_before_a_filter(sized):
    mixture = tg.mix(sized(10, 10), [1, 1])
    assert values(mixture, tg.Filter(tg.ByPredicate("x", lambda x: x > 6))) == [
        x for x in values(mixture) if x > 6
    ]


def test_a_seeded_map_sees_the_same_groups_whatever_is_read_at_once(sized, monkeypatch):
    def noise(batch, seed):
        return {"x": tf.random.stateless_uniform(tf.shape(batch["x"]), seed)}

    steps = tg.Map(noise, seeded=True), tg.Filter(tg.ByPredicate("x", lambda x: x > 0.1))
    mixture = tg.mix(sized(9, 30), [1, 2])
    found = values(mixture, *steps, seed=1, epochs=2)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 5)
    assert values(mixture, *steps, seed=1, epochs=2) == found and len(set(found)) == len(found) > 70


def test_keys_types_and_shapes_are_merged(tmp_path):
    records = tg.read(write(tmp_path / "a", [example(n=1, f=0.5, ids=7, only=b"a")]))
    table = tg.read({"n": np.array([2], np.int8), "f": [0.1], "ids": [[8, 9]], "pair": np.ones((1, 2), bool)})
    mixture = tg.mix([records, table], tag="from")
    assert {key: str(each) for key, each in mixture.schema.items()} == {
        "n": "int64",
        "f": "float64",
        "ids": "int64[?]",
        "only": "string optional",
        "pair": "bool[2] optional",
        "from": "int64",
    }
    assert records_of(mixture) == [
        {"n": 1, "f": 0.5, "ids": [7], "only": "a", "pair": None, "from": 0},
        {"n": 2, "f": 0.1, "ids": [8, 9], "only": None, "pair": [True, True], "from": 1},
    ]
    assert tg.profile(mixture).features["from"].values.max == 1


def test_lists_are_the_same_with_native_and_stock_ops(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    rng = np.random.default_rng(0)

    def table(numbers):
        ids = [None if n % 5 == 0 else [n] * (1 + n % 4) for n in numbers]
        frames = [rng.random((n % 3, 2)).astype(np.float16) for n in numbers]
        return tg.read(
            {"x": list(numbers), "ids": ids, "frames": frames, "words": [["a"] * (n % 2) for n in numbers]}
        )

    sources = table(range(100)), table(range(100, 130))
    by_number = {each["x"]: each for source in sources for each in records_of(source)}
    for made in tg.mix(sources, [0.6, 0.4]), sources[0].split([0.5, 0.5])[0]:
        found = on_both_routes(lambda made=made: records_of(made))
        assert len(found) > 30 and found == [by_number[each["x"]] for each in found]
    assert ("Gather" in native_ops_in(dataset(tg.mix(sources)))) == tg.has_native_ops()


def test_many_columns(sized):
    tables = [tg.read({f"c{n}": [n + more] for n in range(40)}) for more in (0, 100)]
    assert read_all(tg.mix(tables)) == {f"c{n}": [n, n + 100] for n in range(40)}


def test_a_mixture_of_mixtures_and_its_splits(sized):
    first, second, third = sized(40, 10, 100)
    mixture = tg.mix([tg.mix([first, second], [1, 1], tag="inner"), third], [1, 1], tag="outer")
    found = read_all(mixture, shuffle=True, seed=1)
    assert found["outer"] == [0, 1] * 100 and found["inner"][::2][:80] == [0, 1] * 40
    train, valid = (read_all(side) for side in mixture.split([0.5, 0.5]))
    assert not {*train["x"]} & {*valid["x"]} and {*train["x"], *valid["x"]} == set(found["x"])
    assert np.mean(valid["outer"]) == 0.5


@needs_native
def test_plain_tfrecords_are_still_read_in_one_call_and_errors_name_their_file(tmp_path):
    paths = [write(tmp_path / name, rows(*range(100))) for name in "ab"]
    mixture = tg.mix([tg.read(each, sample=2) for each in paths], [1, 1])
    batches = dataset(mixture)
    assert "Fetch" in native_ops_in(batches) and column(batches, "x") == [x // 2 for x in range(200)]
    write(paths[1], rows(*range(50), [1, 2]))
    assert "b`, record 50: `x` has 2 values" in refusal(lambda: column(batches, "x"))
    (tmp_path / "b").write_bytes((tmp_path / "a").read_bytes()[:-1])
    assert "b` is unreadable from record 99" in refusal(lambda: column(batches, "x"))


def test_each_source_raises_or_skips_as_it_was_told(tmp_path):
    lenient, strict = (tg.read({"x": ["1", "no"]}, on_error=each) for each in ("skip", "raise"))
    mixture = tg.mix([lenient, tg.read({"x": ["2"]})])
    for options in {}, {"cache": tmp_path}:
        assert values(mixture, tg.Decode("x", "number"), **options) == [1, 2]
        assert mixture.skipped == lenient.skipped == 1
    message = refusal(lambda: values(tg.mix([lenient, strict]), tg.Decode("x", "number")))
    assert "row 1 (source 1 of the mixture): `x` holds" in message


def test_an_empty_source_cannot_have_a_weight(sized):
    assert "source 0, <Source" in refusal(lambda: values(tg.mix(sized(0, 2), [1, 1])))
    assert values(tg.mix(sized(0, 2), [0, 1])) == values(tg.mix(sized(0, 2))) == [1000, 1001]


def test_a_source_with_nothing_for_a_shard_gets_a_warning(sized):
    with pytest.warns(UserWarning, match="Source 0 of the mixture.* gave no record"):
        assert values(tg.mix(sized(1, 2), [1, 1]), num_shards=2, shard_index=1) == [1001]


def test_mistakes():
    a, b = tg.read({"x": [1], "y": [1]}), tg.read({"x": ["a"]})
    prep = tg.Pipeline().compile(a.schema)
    lacking = tg.mix([a, tg.read({"x": [2]})])
    for run, message in [
        (lambda: tg.mix(a), "a list of sources"),
        (lambda: tg.mix(["a.csv"]), "a list of sources"),
        (lambda: tg.mix([a, a], [1]), "a weight for each of the 2 sources"),
        (lambda: tg.mix([a, a], [0, 0]), "one above 0"),
        (lambda: tg.mix([a, a], [1, float("nan")]), "numbers of 0 or more"),
        (lambda: tg.mix([a, a], tag="x"), "a name that no source has"),
        (lambda: tg.mix([a, b]), "`x` is int64 in source 0, but string in source 1"),
        (lambda: prep.dataset(lacking, batch_size=1), "lacks `y`"),
        (lambda: lacking.split([0.5, 0.5], by="y"), "a feature that every source has"),
        (lambda: prep.dataset(tg.mix([a, a]), batch_size=1, service="grpc://localhost:1"), "tg.convert"),
    ]:
        assert message in refusal(run)
