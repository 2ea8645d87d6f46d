"""Servers here listen on all interfaces, so each test runs them in a loopback-only network namespace."""

import json

import numpy as np
import pytest
import tensorflow as tf

from tests.c_server import served_by_c
from tests.support import ISOLATED, ROOT, example, require_namespace, run_python, write


@pytest.fixture(autouse=True, scope="module")
def namespace():
    require_namespace()


def test_the_service(tmp_path):
    assert run_python("-m", "tests.dataset.service_checks", tmp_path, prefix=ISOLATED).stdout.endswith(
        "all checks passed\n"
    )


def test_the_service_example():
    assert "1000 records" in run_python(ROOT / "examples/service.py", prefix=ISOLATED).stdout


LAUNCHER = """
import json, os, subprocess, sys
workers = [subprocess.Popen([sys.executable, *sys.argv[2:]], env=os.environ | each) for each in json.loads(sys.argv[1])]
try:
    sys.exit(max(abs(worker.wait(200)) for worker in workers))
finally:
    for worker in workers:
        worker.kill()
"""


class TensorFlow:
    script = "distributed.py"

    def environment(self, rank, ranks):
        cluster = {"worker": [f"localhost:{20001 + each}" for each in range(ranks)]}
        return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})}

    def weights(self, folder):
        return tf.train.load_variable(f"{folder}/state", "weights/.ATTRIBUTES/VARIABLE_VALUE")


class PyTorch:
    script = "distributed_torch.py"

    def __init__(self):
        self._torch = pytest.importorskip("torch")

    def environment(self, rank, ranks):
        where = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "20001", "GLOO_SOCKET_IFNAME": "lo"}
        return where | {"RANK": str(rank), "WORLD_SIZE": str(ranks)}

    def weights(self, folder):
        return self._torch.load(folder / "state.pt")["model"]["weight"].numpy()[:, 0]


@pytest.mark.parametrize("kind", [TensorFlow, PyTorch])
def test_two_processes_stop_and_one_resumes_with_each_record_once_an_epoch(tmp_path, kind):
    # An epoch is 4 batches of 24 rows. The second process gets none of the last one's 5.
    count, framework = 77, kind()
    path = write(tmp_path / "a", [example(tokens=[n] * (1 + n % 3), label=1) for n in range(count)])

    def visits(ranks, *last_step):
        """Each record has a token of its own, so that token's weight tells how often it was trained on."""
        environments = json.dumps([framework.environment(rank, ranks) for rank in range(ranks)])
        script = ROOT / "examples" / framework.script
        run_python("-c", LAUNCHER, environments, script, path, tmp_path, *last_step, prefix=ISOLATED)
        after = [0.0]
        for _ in range(3):
            after.append(after[-1] + 1 / (1 + np.exp(after[-1])) / 24)
        return np.isclose(framework.weights(tmp_path)[:count, None], after).sum(axis=0).tolist()

    assert visits(2, 5) == [0, count - 24, 24, 0]
    assert visits(1) == [0, 0, count, 0]


@pytest.mark.parametrize("first, then", [(2, 1), (1, 2)])
def test_a_run_on_jax_resumes_on_another_number_of_shards_and_c_serves_it(tmp_path, first, then):
    pytest.importorskip("jax")
    # Two epochs are 7 batches of 24 rows. Each record has a word of its own, and the other class has 12 of them.
    words = [f"word{n}" for n in range(84)]
    path = tmp_path / "a.csv"
    path.write_text("text,kind\n" + "".join(f"{word},{'ab'[n < 12]}\n" for n, word in enumerate(words)))
    for ranks, last_step in [(first, [2]), (then, [])]:
        shared = {"RANKS": str(ranks), "COORDINATOR": "localhost:20001"}
        environments = json.dumps([shared | {"RANK": str(rank)} for rank in range(ranks)])
        script = ROOT / "examples/distributed_jax.py"
        run_python("-c", LAUNCHER, environments, script, path, tmp_path, *last_step, prefix=ISOLATED)
    once = 0.5 / 24
    twice = once + 1 / (1 + np.exp(2 * once)) / 24
    served = served_by_c(tmp_path / "served", "serve_tensors", {"text": words})["output"]
    expected = np.array([[-twice, twice]] * 12 + [[twice, -twice]] * 72)
    # The two visits of a record add up to a little more if both fall in the batch that spans the epochs.
    np.testing.assert_allclose(served, expected, atol=2 * once - twice + 1e-6)
