"""Servers here listen on all interfaces, so each test runs them in a loopback-only network namespace."""

import pytest

from tests.support import ISOLATED, ROOT, require_namespace, rows, run_python, write


@pytest.fixture(autouse=True, scope="module")
def namespace():
    require_namespace()


def test_the_service(tmp_path):
    assert run_python("-m", "tests.dataset.service_checks", tmp_path, prefix=ISOLATED).stdout.endswith(
        "all checks passed\n"
    )


def test_the_service_example():
    assert "1000 records" in run_python(ROOT / "examples/service.py", prefix=ISOLATED).stdout


TWO_WORKERS = """
import json, os, subprocess, sys
cluster = {"worker": ["localhost:20001", "localhost:20002"]}
configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in range(2)]
workers = [subprocess.Popen([sys.executable, *sys.argv[1:]], env=os.environ | {"TF_CONFIG": each}) for each in configs]
try:
    sys.exit(max(abs(worker.wait(120)) for worker in workers))
finally:
    for worker in workers:
        worker.kill()
"""


def test_two_workers_finish_on_unequal_shards(tmp_path):
    # Files of like size go whole to one worker each: 30 short records, and 11 long ones.
    files = write(tmp_path / "a", rows(*[[3]] * 30)), write(tmp_path / "b", rows(*[[3] * 57] * 11))
    first, second = run_python(
        "-c", TWO_WORKERS, ROOT / "examples/distributed.py", *files, prefix=ISOLATED
    ).stdout.splitlines()
    assert first == second and "Trained on 41 records" in first
