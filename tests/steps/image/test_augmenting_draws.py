"""What the draws of ColorJitter, RandAugment and MixUp depend on, and that they stay."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from saved_models import augmenting
from tests.pictures import encoded, noise
from tests.support import ROOT, example, on_both_routes, plain, write

PER_RECORD = (
    tg.Decode("x", "image"),
    tg.RandomResizedCrop("x", 6),
    tg.ColorJitter("x", 0.4, 0.4, 0.4, 0.1),
    tg.RandAugment("x"),
)
SHUFFLED = {"seed": 3, "shuffle": True, "epochs": 2}


@pytest.fixture
def source(tmp_path):
    """Every record has the same image."""
    return tg.read(write(tmp_path / "a", [example(x=encoded(noise(8, 9, 3)), n=n) for n in range(14)]))


def test_a_record_s_draws_rest_on_the_seed_and_the_epoch_alone(source):
    prep = tg.Pipeline(*PER_RECORD).compile(source.schema)

    def images(**options):
        rows = prep.dataset(source, **{"seed": 3, "epochs": 2} | options).unbatch().as_numpy_iterator()
        return [each["x"].tobytes() for each in sorted(rows, key=lambda row: row["n"])]

    expected = images(batch_size=4)
    assert len(set(expected)) == 28 and not set(expected) & set(images(batch_size=4, seed=4))
    assert images(batch_size=5, shuffle=True) == images(batch_size=1, cache=True) == expected


@pytest.mark.parametrize(
    "options",
    [{}, {"cache": True, "remainder": "carry"}, {"num_shards": 2, "shard_index": 1, "shard_by": "batch"}],
)
def test_they_resume_exactly(source, options, tmp_path):
    mix = tg.MixUp("x", "n", alpha=1, cutmix_alpha=1, num_ids=14)
    prep = tg.Pipeline(*PER_RECORD, mix).compile(source.schema)

    def batches(**more):
        return prep.dataset(
            source, batch_size=2 if "num_shards" in options else 4, **SHUFFLED | options | more
        )

    iterator = iter(batches())
    first = [plain(next(iterator)) for _ in range(2)]
    saved = tf.train.Checkpoint(iterator).save(tmp_path / "position")
    rest = list(map(plain, iterator))
    assert len(rest) > 3 and any(0 < each < 1 for batch in rest for each in np.ravel(batch["n"]))
    assert list(map(plain, batches(start_batch=1))) == first[1:] + rest
    tf.train.Checkpoint(restored := iter(batches())).restore(saved)
    assert list(map(plain, restored)) == rest


def test_saved_steps_keep_their_draws():
    path = ROOT / "saved_models/augmenting-v1.tfgraph"
    found = on_both_routes(lambda: augmenting.draws(tg.load(path)))
    assert found == json.loads(path.with_suffix(".json").read_text())
