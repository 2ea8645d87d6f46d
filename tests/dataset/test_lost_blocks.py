"""A stand-in for a service loses or repeats blocks. tests/dataset/service_checks.py has real workers."""

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, column, compiled, refusal, rows, write
from tfgraph.dataset import service
from tfgraph.sources import blocks


@pytest.mark.costly
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": 20}, {"shuffle": 2000}, {"num_shards": 2, "shard_index": 1}]
)
@pytest.mark.parametrize("kind", ["files", "dataset"])
def test_any_block_that_is_lost_or_doubled_is_an_error(tmp_path, monkeypatch, kind, options):
    made, sent = [], []

    def distribute(_, stream, __):
        made.extend(map(tuple, stream.dataset))
        spec = stream.dataset.element_spec
        return stream.apply(lambda _: tf.data.Dataset.from_generator(lambda: sent, output_signature=spec))

    monkeypatch.setattr(service, "distribute", distribute)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    source = tf.data.Dataset.from_tensor_slices(rows(*range(90)))
    if kind == "files":
        parts = (rows(*range(71)), ""), ([], ""), (rows(*range(71, 90)), "ZLIB")
        source = tg.read([write(tmp_path / f"{n}", *each) for n, each in enumerate(parts)])

    def make(**more):
        return compiled(x=INT).dataset(source, batch_size=8, **options, **more)

    if kind == "dataset" and "num_shards" in options:
        assert "tg.read" in refusal(lambda: make(service="stand-in"))
        return
    dataset, sent[:] = make(service="stand-in"), made[::-1]
    assert sorted(column(dataset, "x")) == sorted(column(make(), "x")) and len(made) > 3
    for n in 0, len(made) // 2, len(made) - 1:
        for sent[:] in made[:n] + made[n + 1 :], made[:n], made + made[n : n + 1]:
            assert "did not give each record" in refusal(lambda: list(dataset))
