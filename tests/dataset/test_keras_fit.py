"""Keras's `fit` loses and repeats no batch, on any back end. keras_checks.py does the training."""

import json
from importlib.util import find_spec

import pytest

from tests.support import run_python


@pytest.mark.parametrize("backend", ["tensorflow", "mirrored", "jax", "torch"])
def test_each_epoch_gets_its_batches(tmp_path, monkeypatch, backend):
    name = backend.replace("mirrored", "tensorflow")
    if not find_spec(name):
        pytest.skip(f"{name} is not installed")
    monkeypatch.setenv("KERAS_BACKEND", name)
    found = json.loads(
        run_python("-m", "tests.dataset.keras_checks", tmp_path, backend).stdout.splitlines()[-1]
    )
    assert {case: each["fit"] for case, each in found.items()} == {
        case: each["loop"] for case, each in found.items()
    }
    rows = {case: [count for count, _ in each["fit"]] for case, each in found.items()}
    assert (
        rows["resumed"] == [200, 1000, 1000, 1000]
        and rows["three left"][0] == 300
        and rows["one left"][0] == 100
    )
    assert max(rows["packed"]) > rows["packed"][0] and rows["carried"] == [640, 1280, 640, 1280]
