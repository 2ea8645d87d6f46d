"""Where each iteration begins: after a peek, a loop that broke off, or a checkpoint."""

from itertools import islice

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, GraphError, column, compiled, plain, pretend_gpu, rows, write

pytestmark = pytest.mark.filterwarnings("ignore:.*fill no batch")

STREAMS = {
    "shuffled": {"shuffle": 50, "seed": 1},
    "permuted": {"shuffle": True, "seed": 1},
    "resumed": {"start_batch": 3},
    "carried": {"remainder": "carry"},
}


@pytest.fixture
def make(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(*range(103))))
    return lambda **options: compiled(x=INT).dataset(source, **{"batch_size": 10} | options)


def passes(dataset, count=2):
    return [column(dataset, "x") for _ in range(count)]


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize(
    "derive", [lambda each: each, lambda each: each.map(dict), lambda each: each.prefetch(20)]
)
def test_a_peek_changes_nothing(make, name, derive):
    expected, dataset = passes(make(**STREAMS[name]), 3), derive(make(**STREAMS[name]))
    alive = iter(dataset)
    next(alive)
    found = []
    for count in 0, 1, 4:
        assert len(list(islice(dataset, count))) == count
        found += passes(dataset, 1)
    assert found == expected


@pytest.mark.parametrize(
    "use",
    [
        lambda each: list(islice(each, 5)),
        lambda each: list(islice(each.map(dict), 5)),
        lambda each: list(each.take(2)),
        lambda each: next(iter(each.map(dict).take(1))),
        tf.function(lambda each: each.reduce(0, lambda count, _: count + 1)),
    ],
)
def test_more_than_a_peek_moves_on(make, use):
    dataset = make(shuffle=True, seed=1)
    use(dataset)
    assert passes(dataset, 1) == passes(make(shuffle=True, seed=1))[1:]


def test_the_last_batch_makes_a_pass_although_nobody_asks_past_it(make):
    dataset = make(shuffle=True, seed=1, batch_size=50)
    found = [column(islice(dataset, 3), "x") for _ in range(2)]
    assert found == passes(make(shuffle=True, seed=1, batch_size=50))


def test_each_peek_after_eight_in_a_row_moves_on(make):
    dataset = make(shuffle=True, seed=1)
    for _ in range(20):
        iter(dataset)
    firsts = [plain(next(iter(dataset))["x"]) for _ in range(12)]
    assert firsts == [
        each[:10]
        for each in [*passes(make(shuffle=True, seed=1), 1) * 8, *passes(make(shuffle=True, seed=1), 4)]
    ]


def restored(first, second, tmp_path):
    tf.train.Checkpoint(batches=second).read(tf.train.Checkpoint(batches=first).write(tmp_path / "state"))
    return second


@pytest.mark.parametrize("derive", [lambda each: each, lambda each: each.map(dict)], ids=["own", "derived"])
@pytest.mark.parametrize("name", STREAMS)
def test_a_checkpoint_goes_on_at_every_stage_of_a_run(make, tmp_path, name, derive):
    options = {**STREAMS[name], "epochs": 3, "batch_size": 25}
    whole = list(map(plain, make(**options)))
    running, fresh = iter(derive(make(**options))), derive(make(**options))
    for given in range(len(whole) + 1):
        if given % 2:
            assert list(map(plain, restored(running, iter(fresh), tmp_path))) == whole[given:]
        assert [plain(each) for each in islice(running, 1)] == whole[given : given + 1]


def test_a_checkpoint_holds_a_seed_that_nobody_gave_and_the_later_passes(make, tmp_path):
    first, second = (make(shuffle=50, remainder="carry") for _ in range(2))
    passes(first)
    running = iter(first)
    next(running)
    assert column(restored(running, iter(second), tmp_path), "x") == column(running, "x")
    assert passes(second) == passes(first)


def test_a_checkpoint_counts_the_batches_that_a_graph_took_and_is_small(make, tmp_path):
    running = iter(make(shuffle=50, seed=1, epochs=None))
    step = tf.function(lambda batches: next(batches))
    for _ in range(13):
        step(running)
    assert plain(next(restored(running, iter(make(shuffle=50, epochs=None)), tmp_path))) == plain(
        next(running)
    )
    assert sum(each.stat().st_size for each in tmp_path.glob("state*")) < 1000


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_checkpoint_and_a_peek_on_a_gpu(make, tmp_path, monkeypatch, real):
    if not real:
        pretend_gpu(monkeypatch, runs=True)
    whole, dataset = passes(make(shuffle=50, seed=1)), make(shuffle=50, seed=1, device="auto")
    assert len(list(islice(dataset, 4))) == 4
    running = iter(dataset)
    next(running)
    tf.function(lambda batches: next(batches))(running)
    assert column(restored(running, iter(dataset), tmp_path), "x") == whole[0][20:]
    assert passes(dataset, 1) == whole[1:]


def test_a_checkpoint_of_other_batches_or_of_no_fixed_order_is_refused(make, tmp_path):
    own = tf.data.Dataset.from_tensor_slices(rows(*range(50))).shuffle(9)
    shuffling = compiled(x=INT).dataset(own, batch_size=2)
    for first, second, message in (
        (make(), make(batch_size=5), "arguments of"),
        (shuffling, shuffling, "fixed order"),
    ):
        next(running := iter(first))
        with pytest.raises(GraphError, match=message):
            next(restored(running, iter(second), tmp_path))


def test_an_error_comes_again_and_never_passes_for_the_end(tmp_path):
    source = tg.read(write(tmp_path / "a", rows(1, 300, 2)))
    batches = iter(compiled(tg.Cast("x", "uint8"), x=INT).dataset(source, batch_size=1))
    for _ in range(9):
        with pytest.raises(GraphError, match="record 1: `x` holds 300"):
            next(batches)
