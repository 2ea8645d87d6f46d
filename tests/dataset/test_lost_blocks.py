"""A stand-in for a service loses or repeats blocks. tests/dataset/service_checks.py has real workers."""

import pytest
import tensorflow as tf

import tfgraph as tg
from tests.support import INT, column, compiled, refusal, rows, write
from tfgraph.dataset import service
from tfgraph.sources import blocks


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": 20}, {"shuffle": 2000}, {"num_shards": 2, "shard_index": 1}]
)
@pytest.mark.parametrize("kind", ["files", "dataset"])
def test_the_client_reads_a_lost_block_of_files_and_any_other_is_an_error(
    tmp_path, monkeypatch, kind, options
):
    made, sent = [], []

    def distribute(_, dataset):
        made.extend(dataset)
        return tf.data.Dataset.from_generator(lambda: sent, output_signature=dataset.element_spec)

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
    expected = sorted(column(make(), "x"))
    assert sorted(column(dataset, "x")) == expected and len(made) > 3
    for n in 0, len(made) // 2, len(made) - 1:
        for sent[:] in made[:n] + made[n + 1 :], made[:n]:
            if kind == "files":
                assert sorted(column(dataset, "x")) == expected
            else:
                assert "did not give each record" in refusal(lambda: list(dataset))
    sent[:] = made + made[:1]
    assert "did not give each record" in refusal(lambda: list(dataset))
