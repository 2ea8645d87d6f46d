"""With an index or a cache, a dataset has a length, and start_batch finds its place without reading."""

from functools import partial
from itertools import islice, product

import keras
import numpy as np
import pytest

import tfgraph as tg
from tests.order.test_indexed import NOISE, PREP
from tests.support import INT, INTS, column, compiled, example, plain, pretend_gpu, rows, stock_ops, write
from tfgraph.dataset.cache.framed_rows import FramedRows
from tfgraph.dataset.extent import Extent
from tfgraph.dataset.options import Options
from tfgraph.order import permutation

pytestmark = pytest.mark.filterwarnings("ignore:.*(fill no batch|start_batch=|leaves out)")

REMAINDERS = {
    "short": {},
    "drop": {"drop_remainder": True},
    "carry": {"remainder": "carry"},
    "pad": {"remainder": "pad"},
}


def numbers(tmp_path, count, **options):
    return tg.read(write(tmp_path / "numbers", rows(*range(count))), **options)


def listed_batches(records, size, epochs, remainder):
    """Each as the epoch and the position of its records."""
    streams = [[(epoch, n) for n in range(records)] for epoch in range(epochs)]
    if remainder == "carry":
        streams = [[each for stream in streams for each in stream]]
    batches = [stream[at : at + size] for stream in streams for at in range(0, len(stream), size)]
    return [each for each in batches if len(each) == size or remainder in ("short", "pad")]


@pytest.mark.parametrize("remainder", REMAINDERS)
def test_the_arithmetic_agrees_with_counting(remainder):
    for records, size, epochs in product(range(8), range(1, 6), range(4)):
        batches = listed_batches(records, size, epochs, remainder)
        for start in range(len(batches) + 2):
            options = Options(
                batch_size=size, epochs=epochs, start_batch=start, repeatable=True, **REMAINDERS[remainder]
            )
            extent = Extent(records, size, options)
            assert extent.length == len(batches[start:])
            if 0 < start <= len(batches):
                epoch, last = batches[start - 1][-1]
                found = extent.seek(start)
                assert found.epoch == epoch and found.batches == start
                assert found.position == last + 1 or (remainder == "drop" and last + size >= records)
                assert found.earlier_batches == sum(each[-1][0] < epoch for each in batches)


@pytest.mark.parametrize("remainder", REMAINDERS)
def test_a_repeatable_run_resumes_at_every_batch_and_knows_its_length(tmp_path, remainder):
    options = {
        "batch_size": 3,
        "shuffle": True,
        "seed": 1,
        "epochs": 2,
        "repeatable": True,
        **REMAINDERS[remainder],
    }
    dataset = partial(
        compiled(NOISE, x=INT).dataset,
        numbers(tmp_path, 7 if remainder in ("drop", "carry") else 5),
        **options,
    )
    whole = list(map(plain, dataset()))
    assert len(whole) == 4
    for start in range(1, 6):
        resumed = dataset(start_batch=start)
        assert list(map(plain, resumed)) == list(map(plain, resumed)) == whole[start:]
        assert len(resumed) == len(whole[start:])


@pytest.mark.parametrize("remainder", REMAINDERS)
def test_a_run_of_passes_resumes_at_every_batch(tmp_path, remainder):
    options = {
        "batch_size": 3,
        "shuffle": True,
        "seed": 1,
        "cache": remainder in ("drop", "pad"),
        **REMAINDERS[remainder],
    }
    dataset = partial(
        compiled(NOISE, x=INT).dataset, numbers(tmp_path, 7 if remainder == "drop" else 5), **options
    )
    first = dataset()
    passes = [list(map(plain, first)) for _ in range(5)]
    whole, ends = [batch for each in passes for batch in each], np.cumsum(list(map(len, passes))).tolist()
    for start in range(1, 5):
        resumed, number = dataset(start_batch=start), np.searchsorted(ends, start)
        assert list(map(plain, resumed)) == whole[start : ends[number]]
        assert [list(map(plain, resumed)) for _ in range(2)] == passes[number + 1 : number + 3]
    for start in (2, 5):
        endless = dataset(start_batch=start, epochs=None, repeatable=start == 2)
        assert list(map(plain, islice(endless, len(whole) - start))) == whole[start:]


@pytest.mark.parametrize("shuffle", [0, 300])
def test_a_cache_seeks_in_order_and_within_windows(tmp_path, shuffle):
    options = {
        "batch_size": 700,
        "shuffle": shuffle,
        "seed": 1,
        "epochs": 2,
        "cache": True,
        "remainder": "carry",
        "repeatable": True,
    }
    dataset = partial(PREP.dataset, numbers(tmp_path, 3500), **options)
    whole = column(dataset(), "x")
    assert sorted(whole[:3500]) == sorted(whole[3500:]) == list(range(3500))
    assert column(dataset(start_batch=3), "x") == whole[2100:]
    with stock_ops():
        assert column(dataset(start_batch=7), "x") == whole[4900:]


@pytest.mark.parametrize("options", [{"remainder": "carry"}, {"cache": True}], ids=str)
def test_batch_ten_million_comes_without_what_precedes_it(tmp_path, monkeypatch, options):
    keys, permuted = [], permutation.permuted
    monkeypatch.setattr(
        permutation, "permuted", lambda key, *others: keys.append(key) or permuted(key, *others)
    )
    dataset = partial(
        PREP.dataset, numbers(tmp_path, 1000), batch_size=8, shuffle=True, seed=1, epochs=None, **options
    )
    found = column(islice(dataset(start_batch=10_000_000), 125), "x")
    # 80,000 epochs come before it. A few are read ahead.
    assert sorted(found) == list(range(1000)) and 0 < len(set(keys)) < 50
    assert column(islice(dataset(start_batch=9_999_999), 1, 126), "x") == found


def test_where_there_is_a_length(tmp_path):
    source, odd = numbers(tmp_path, 10), tg.Filter(tg.ByPredicate("x", lambda x: x % 2 == 1))
    skipping = tg.read(source.files, on_error="skip")
    for given, steps, options, length in (
        (source, [], {"shuffle": True, "epochs": 3}, 9),
        (source, [], {"shuffle": True, "epochs": 0}, 0),
        (source, [], {"shuffle": True, "drop_remainder": True, "device": "defer"}, 2),
        (source, [], {"shuffle": True, "remainder": "carry", "epochs": 2}, 5),
        (source, [], {"cache": True, "shuffle": 3, "remainder": "pad"}, 3),
        (source, [odd], {"cache": True}, 2),
        (skipping, [], {"cache": True}, 3),
    ):
        dataset = compiled(*steps, x=INT).dataset(given, batch_size=4, **options)
        assert len(dataset) == len(list(dataset)) == len(list(dataset)) == length


def test_where_there_is_none(tmp_path):
    source = tg.read(write(tmp_path / "a", rows([1], [2, 3], [4])))
    for given, steps, options in (
        (source, [], {"shuffle": 5}),
        (source, [], {"shuffle": True, "epochs": None}),
        (source, [], {"shuffle": True, "seed": 1, "start_batch": 1}),
        (source, [], {"shuffle": True, "remainder": "carry"}),
        (source, [tg.Filter("x")], {"shuffle": True}),
        (tg.read(source.files, on_error="skip"), [], {"shuffle": True}),
        (source, [tg.Pad("x", tg.Buckets([1, 2]))], {"cache": True}),
        (source, [tg.Pack("x", 2)], {"cache": True}),
    ):
        with pytest.raises(TypeError, match="unknown|infinite"):
            len(compiled(*steps).dataset(given, batch_size=2, **options))


def test_the_length_is_kept_on_a_gpu(tmp_path, monkeypatch):
    maps = pretend_gpu(monkeypatch, runs=True)
    source = tg.read(write(tmp_path / "a", rows([1], [2, 3], [4])))
    dataset = compiled(tg.Pad("x")).dataset(source, batch_size=2, shuffle=True, device="auto")
    assert len(dataset) == len(list(dataset)) == 2 and maps


def test_keras_knows_the_steps_and_sees_a_new_order_in_each_epoch(tmp_path):
    class Recording(keras.Model):
        def train_step(self, batch):
            seen.append(batch["x"].numpy().tolist())
            return {}

    seen, model = [], Recording()
    model.compile(run_eagerly=True)
    dataset = PREP.dataset(numbers(tmp_path, 22), batch_size=8, shuffle=True, seed=1)
    assert model.fit(dataset, epochs=3, shuffle=False, verbose=0).params["steps"] == 3
    epochs = np.concatenate(seen).reshape(3, 22)
    assert (np.sort(epochs) == np.arange(22)).all() and len(set(map(tuple, epochs))) == 3


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (tg.Pad(["x", "y"], tg.Buckets([3, 8])), {"shuffle": True}),
        (tg.Pad(["x", "y"], tg.Buckets([3, 8])), {"shuffle": 20, "remainder": "carry"}),
        (tg.Pack(["x", "y"], 12), {"shuffle": True, "remainder": "pad"}),
    ],
    ids=["buckets", "carried buckets", "pack"],
)
def test_from_a_cache_regrouped_batches_resume_by_lengths_alone(tmp_path, monkeypatch, step, options):
    lengths = np.random.default_rng(0).integers(0, 9, (300, 2)).tolist()
    source = tg.read(
        write(tmp_path / "a", [example(x=[n] * x, y=[-n] * y) for n, (x, y) in enumerate(lengths)])
    )
    prep = compiled(tg.Truncate("y", 5), step, x=INTS, y=INTS)
    dataset = partial(
        prep.dataset, source, batch_size=8, seed=1, epochs=2, repeatable=True, cache=True, **options
    )
    whole = list(map(plain, dataset()))
    assert list(map(plain, dataset(start_batch=3))) == whole[3:]
    # Without native ops Python reads the rows, and so can count them.
    with stock_ops():
        resumed, counts, read = dataset(start_batch=len(whole) - 2), [], FramedRows.read
        monkeypatch.setattr(
            FramedRows, "read", lambda self, given: counts.append(len(given)) or read(self, given)
        )
        assert list(map(plain, resumed)) == whole[-2:]
    assert len(counts) == 2 and sum(counts) < 100
