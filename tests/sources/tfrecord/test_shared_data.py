"""Real public files, read with no schema."""

import numpy as np
import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import SHARED, needs_shared, shared_json
from tfgraph.profiling.hints import hints

pytestmark = needs_shared
FACTS = {name: facts for name, facts in shared_json("data/facts.json").items() if not name.startswith("elwc")}


def real_values(batches, key):
    parts = []
    for batch in batches:
        tensor = batch[key]
        if isinstance(tensor, tf.RaggedTensor):
            parts.append(tensor.flat_values.numpy().ravel())
        else:
            parts.append(
                tensor.numpy()[batch[f"{key}_mask"].numpy() if f"{key}_mask" in batch else ...].ravel()
            )
    return np.concatenate(parts)


@pytest.mark.parametrize("name", FACTS)
def test_facts(name):
    source, facts = tg.read(SHARED / "data" / name), FACTS[name]
    stored = facts["features"] | facts.get("feature_lists", {})
    assert set(source.schema) - {"__key__"} == set(stored)
    assert eval(repr(source.schema), vars(tg) | {"Schema": tg.Schema, "Feature": tg.Feature}) == source.schema
    batches = list(tg.Pipeline().compile(source.schema).dataset(source, batch_size=500))
    assert sum(batch[next(iter(stored))].shape[0] for batch in batches) == facts["records"]
    for key, fact in stored.items():
        values = real_values(batches, key)
        assert len(values) == fact["value_count"]["total"]
        if fact["kind"] == "bytes":
            assert sum(map(len, values)) == fact.get("gunzipped", fact)["byte_length"]["total"]
        else:
            assert np.nansum(values, dtype=np.float64) == pytest.approx(fact["sum"])


@pytest.mark.parametrize(
    ("name", "key"),
    [(name, key) for name in FACTS for key, fact in FACTS[name]["features"].items() if "decoded" in fact],
)
def test_the_suggested_decode_gives_the_facts(name, key):
    source = tg.read(SHARED / "data" / name)
    prep = tg.Pipeline(tg.Select(key), eval(hints(source)[key].step), tg.Pad()).compile(source.schema)
    found = real_values(prep.dataset(source, batch_size=16), key).sum(dtype=np.float64)
    assert found == pytest.approx(FACTS[name]["features"][key]["decoded"]["sum"], rel=1e-5)


def test_images_of_mixed_sizes():
    source = tg.read(SHARED / "data/images")
    prep = tg.Pipeline(tg.Decode("image_raw", "image"), tg.Pad()).compile(source.schema)
    (batch,) = prep.dataset(source, batch_size=7)
    assert (
        batch["image_raw_mask"].numpy().sum(axis=(1, 2)).tolist()
        == (batch["height"] * batch["width"]).numpy().tolist()
    )


@pytest.mark.parametrize(
    "options", [{}, {"on_error": "skip"}, {"schema": {"x": tg.Feature("int64", (None,))}}]
)
def test_another_proto_is_refused(options):
    with pytest.raises(tg.DataError, match="train_elwc.*not a tf.train.Example"):
        tg.read(SHARED / "data/elwc", **options)


def test_packing_fills_the_rows():
    source = tg.read(list((SHARED / "data/wmt").iterdir()))
    prep = tg.Pipeline(tg.Select("inputs"), tg.Truncate("inputs", 256), tg.Pack("inputs", 256)).compile(
        source.schema
    )
    assert (
        np.concatenate([batch["inputs_mask"] for batch in prep.dataset(source, batch_size=64)]).mean() > 0.993
    )
