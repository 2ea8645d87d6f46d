"""With `shard_by="batch"`, the shards' batches side by side are those of one unsharded dataset."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.pictures import encoded, noise
from tests.support import column, example, plain, refusal, write
from tfgraph.sources import blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*fill no batch")
COUNT = 103
PAD, FIXED = tg.Pad("x"), tg.Pad("x", tg.FixedLength(8))
CROP = tg.Map(
    lambda record, seed: {"draw": tf.random.stateless_uniform([], seed)}, per_record=True, seeded=True
)
NOISE = tg.Map(
    lambda batch, seed: {"draw": tf.random.stateless_uniform(tf.shape(batch["n"]), seed)}, seeded=True
)
STEPS = {
    "lazy": [PAD],
    "stacked": [FIXED],
    "slices": [tg.Select("n")],
    "draws for each record": [CROP, PAD],
    "filter": [tg.Filter(tg.ByLength("x", min=3)), FIXED],
    "filter by a batch's draws": [NOISE, tg.Filter(tg.ByPredicate("draw", lambda draw: draw < 0.7)), PAD],
    "buckets": [tg.Pad("x", tg.Buckets([2, 4, 8]))],
    "pack": [tg.Select("x"), tg.Pack("x", 8)],
    "chunks": [tg.Select("x"), tg.Chunk("x", 4, across_records=True), PAD],
}
OPTIONS = [
    {},
    {"shuffle": True, "remainder": "carry"},
    {"shuffle": 16, "remainder": "pad"},
    {"shuffle": True, "cache": True, "remainder": "drop"},
    {"shuffle": 4, "cache": True, "remainder": "carry", "start_batch": 3},
]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    return tg.read(write(tmp_path / "a", [example(n=n, x=[n + 1] * (1 + n * n % 7)) for n in range(COUNT)]))


def records(batch):
    """Without any padding, whose width each shard may choose for itself."""
    found = plain(batch)
    if "x" in found:
        found["x"] = [list(filter(None, each)) for each in found["x"]]
    kept = found.get("row_mask") or [True] * len(next(iter(found.values())))
    return [
        [found[key][row] for key in ("n", "x", "draw") if key in found]
        for row, is_real in enumerate(kept)
        if is_real
    ]


def check(dataset, shards, size="batch_size", rows=4):
    whole = list(map(records, dataset(**{size: rows * shards})))
    parts = [
        list(dataset(**{size: rows}, num_shards=shards, shard_index=n, shard_by="batch"))
        for n in range(shards)
    ]
    assert (
        whole
        and [[row for own in each for row in records(own)] for each in zip(*parts, strict=True)] == whole
    )
    return parts


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("name", STEPS)
def test_the_shards_side_by_side(source, name, options):
    prep = tg.Pipeline(*STEPS[name]).compile(source.schema)
    parts = check(partial(prep.dataset, source, seed=1, epochs=2, repeatable=True, **options), 3)
    sizes = [[len(next(iter(batch.values()))) for batch in each] for each in parts]
    assert all(a >= b >= c and (b == 0 or a == 4) for a, b, c in zip(*sizes, strict=True))
    assert "remainder" not in options or set(np.ravel(sizes)) == {4}


@pytest.mark.parametrize("remainder", [None, "pad"])
def test_a_budget_of_tokens(source, remainder):
    dataset = partial(
        tg.Pipeline(*STEPS["buckets"]).compile(source.schema).dataset, source, remainder=remainder
    )
    assert (
        max(batch["x"].numpy().size for each in check(dataset, 4, "tokens_per_batch", 16) for batch in each)
        == 16
    )
    with pytest.warns(UserWarning, match="multiple of 8"):
        dataset(tokens_per_batch=20, num_shards=2, shard_index=0, shard_by="batch")


@pytest.mark.parametrize("weights", [None, [1, 3]])
def test_a_mixture_and_more_shards_than_records(source, weights):
    small = tg.read({"n": [200, 201, 202], "x": [[7]] * 3})
    mixture = tg.mix([source.split([0.3, 0.7])[0], tg.mix([small, small], weights and [2, 1])], weights)
    prep = tg.Pipeline(CROP, PAD).compile(mixture.schema)
    check(partial(prep.dataset, mixture, shuffle=True, seed=2, start_batch=1), 3)
    check(partial(prep.dataset, small, shuffle=True, seed=2), 5, rows=1)


def test_resuming_on_another_number_of_shards(source, tmp_path):
    dataset = partial(
        tg.Pipeline(PAD).compile(source.schema).dataset, source, shuffle=True, seed=1, shard_by="batch"
    )
    before = [iter(dataset(batch_size=8, num_shards=2, shard_index=n)) for n in range(2)]
    seen = [n for each in before for _ in range(5) for n in plain(next(each)["n"])]
    after = [column(dataset(batch_size=4, num_shards=4, shard_index=n, start_batch=5), "n") for n in range(4)]
    assert sorted(seen + [n for each in after for n in each]) == list(range(COUNT))
    restored = iter(last := dataset(batch_size=4, num_shards=4, shard_index=3))
    tf.train.Checkpoint(batches=restored).read(
        tf.train.Checkpoint(batches=before[0]).write(tmp_path / "state")
    )
    assert column(restored, "n") == after[3] and len(last) == 7


def test_a_shard_reads_only_its_own_records_and_all_share_a_cache(source, tmp_path):
    class Counting:
        def __len__(self):
            return COUNT

        def __getitem__(self, index):
            asked.append(index)
            return {"n": index}

    asked, options = [], {"batch_size": 4, "shuffle": True, "seed": 1, "num_shards": 8, "shard_by": "batch"}
    counting = tg.read(Counting())
    for each in counting, tg.mix([counting]):
        asked.clear()
        found = column(tg.Pipeline().compile(each.schema).dataset(each, shard_index=5, **options), "n")
        assert len(found) == 12 and set(asked) == set(found)
    for index in 0, 1:
        tg.Pipeline(PAD).compile(source.schema).dataset(
            source, shard_index=index, cache=tmp_path / "cache", **options
        )
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_shards_draw_other_noise_for_their_batches(source):
    prep = tg.Pipeline(NOISE).compile(source.schema)
    shards = [
        prep.dataset(source, batch_size=4, seed=1, num_shards=2, shard_index=n, shard_by="batch")
        for n in (0, 1)
    ]
    assert len({draw for each in shards for draw in column(each, "draw")}) == COUNT


@pytest.mark.parametrize("name", ["lazy", "stacked", "slices", "filter", "buckets", "pack"])
def test_deferred_batches_and_monitors_with_shards_of_no_rows(source, tmp_path, name):
    counted = tg.Histogram("n" if name == "slices" else "x")
    prep = tg.Pipeline(*STEPS[name][:-1], counted, STEPS[name][-1]).compile(source.schema)
    deferred = check(
        lambda **options: map(prep.device, prep.dataset(source, device="defer", **options)), 3, rows=32
    )
    assert not records(deferred[-1][-1])
    monitors = []

    def monitored(**options):
        monitors.append(tg.Monitor(tmp_path / str(len(monitors)), every=2))
        return prep.dataset(source, monitor=monitors[-1], **options)

    check(monitored, 3, rows=32)
    whole, *parts = (sum(each.num for each in monitor.histograms().values()) for monitor in monitors)
    assert sum(parts) == whole > 0


@pytest.mark.parametrize(("on_error", "cache"), [("raise", None), ("skip", None), ("skip", True)])
def test_images_and_skipped_records(tmp_path, on_error, cache):
    pictures = [encoded(noise(9 + n, 12, 3, seed=n), "JPEG") for n in range(13)]
    pictures[5:5] = [b"no image"] * (on_error == "skip")
    source = tg.read(write(tmp_path / "a", [example(image=each) for each in pictures]), on_error=on_error)
    decoding = [tg.Decode("image", "image"), *[tg.Cache()] * bool(cache)]
    prep = tg.Pipeline(*decoding, tg.RandomResizedCrop("image", 4), tg.RandomFlip("image")).compile(
        source.schema
    )
    dataset = partial(prep.dataset, source, shuffle=True, seed=1, cache=cache)
    parts = [list(dataset(batch_size=2, num_shards=3, shard_index=n, shard_by="batch")) for n in range(3)]
    found = [row for each in zip(*parts, strict=True) for row in column(each, "image")]
    assert found == column(dataset(batch_size=6), "image") and len(found) == 13
    assert parts[2][-1]["image"].shape == [0, 4, 4, 3]


def test_keras_is_refused_only_where_a_shard_may_be_empty(source):
    def may_be_empty(**options):
        prep = tg.Pipeline(PAD).compile(source.schema)
        shard = {"shuffle": True, "seed": 1, "num_shards": 3, "shard_index": 2, "shard_by": "batch"}
        dataset = prep.dataset(source, **shard | options)
        return dataset.driver.may_leave_a_shard_empty(), not all(map(records, dataset))

    assert {may_be_empty(batch_size=rows) for rows in (1, 7, 35, 51, 52)} == {(True, True), (False, False)}
    assert may_be_empty(batch_size=1, remainder="drop") == (False, False)


def test_tf_distribute_does_not_shard_a_shard_again(source):
    prep, policies = tg.Pipeline(PAD).compile(source.schema), tf.data.experimental.AutoShardPolicy
    for shards, by, policy in (
        (1, "batch", policies.DATA),
        (2, "batch", policies.OFF),
        (2, "record", policies.OFF),
    ):
        dataset = prep.dataset(source, batch_size=4, num_shards=shards, shard_index=0, shard_by=by)
        assert dataset.prefetch(1).take(9).options().experimental_distribute.auto_shard_policy == policy


def test_keras_may_not_shard_a_shard_again(source):
    from keras.src.trainers.data_adapters.tf_dataset_adapter import TFDatasetAdapter

    prep = tg.Pipeline(FIXED).compile(source.schema)
    shard = prep.dataset(
        source, batch_size=4, num_shards=2, shard_index=0, shard_by="batch", remainder="drop"
    )
    two_processes = SimpleNamespace(
        auto_shard_dataset=True, num_processes=2, num_model_replicas=2, num_data_shards=2, data_shard_id=0
    )
    assert "auto_shard_dataset=False" in refusal(lambda: TFDatasetAdapter(shard, distribution=two_processes))
    assert column(shard.shard(6, 1), "n") == [8, 9, 10, 11, 56, 57, 58, 59]


def test_whatever_would_give_the_shards_other_streams_is_refused(source):
    def dataset(steps, given=source, **options):
        prep = tg.Pipeline(*steps).compile(source.schema)
        return refusal(
            lambda: prep.dataset(
                given, batch_size=4, num_shards=2, shard_index=0, shard_by="batch", **options
            )
        )

    assert "the same seed=" in dataset([], shuffle=True)
    assert "the same seed=" in dataset(STEPS["filter by a batch's draws"])
    unseeded = tg.Map(lambda batch: {"draw": tf.random.uniform(tf.shape(batch["n"]))})
    assert "seeded=True" in dataset([unseeded, *STEPS["filter by a batch's draws"][1:]])
    assert "order is random" in dataset([], tf.data.TFRecordDataset(source.files).shuffle(9))
    assert "no fixed order" in dataset([], service="grpc://localhost:1")
