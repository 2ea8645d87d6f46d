"""Keras models export and write on every back end. back_end_checks.py is the user's script."""

from importlib.util import find_spec

import pytest

from tests.c_server import served_by_c
from tests.support import ROOT, run_python
from tfgraph.cli.docstrings import find_docstrings, write_table


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_readme_and_a_user_s_own_models(backend, tmp_path, monkeypatch):
    if not find_spec(backend):
        pytest.skip(f"{backend} is not installed")
    for name in ("demo", "temporary"):
        (tmp_path / name).mkdir()
    write_table(str(tmp_path / "demo/docstrings.csv"), find_docstrings())
    monkeypatch.setenv("KERAS_BACKEND", backend)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "torch"))
    done = run_python(ROOT / "tests/serving/back_end_checks.py", tmp_path)
    assert "from outside TensorFlow" not in done.stderr and "custom gradient" not in done.stderr
    assert (tmp_path / "runs").read_text().split() == ["__main__", "helpers"]
    # Python keeps what AutoGraph has compiled in `__pycache__`.
    assert {each.name for each in (tmp_path / "temporary").iterdir()} <= {"__pycache__"}
    answer = served_by_c(tmp_path / "demo/served", "serve_tensors", {"text": ["Base class for all errors."]})
    assert answer["output"][0][1] > 0.5
