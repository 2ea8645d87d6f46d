"""What an install asks for beside each TensorFlow, and what is said when something is missing or does not fit."""

import io
import runpy
import site
import sys

import pytest
import setuptools
import tensorflow as tf
from PIL import Image

import tfgraph as tg
from tests.support import ROOT, GraphError, compiled, rows, run_python
from tfgraph import releases
from tfgraph.text.base import from_extra

ANY = "tensorflow>=2.19,<2.23"


def record(folder, *packages):
    """As pip records them."""
    for each in packages:
        name, version = each.split()
        (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")


@pytest.fixture
def requirements(tmp_path, monkeypatch):
    """What setup.py gives when pip runs it in an environment with these packages."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("PIP_BUILD_TRACKER", str(tmp_path))
    monkeypatch.setattr(site, "ENABLE_USER_SITE", False)
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path)])
    monkeypatch.setattr(setuptools, "setup", (given := {}).update)

    def run(*packages):
        record(tmp_path, *packages)
        runpy.run_path("setup.py")
        extras = given["extras_require"]
        return given["install_requires"] + extras["text"] + extras["tensorboard"]

    return run


def of_tensorflow(requirements):
    return [each for each in requirements if each.startswith("tensorflow")]


@pytest.mark.parametrize(
    ("packages", "wanted"),
    [
        ([], [ANY, "tensorflow-text>=2.19,<2.23"]),
        (["tensorflow 2.19.1"], ["tensorflow-text==2.19.*"]),
        (["tensorflow 2.22.0rc1"], ["tensorflow-text==2.22.*"]),
        (["tensorflow 2.18.0"], []),
        (["tensorflow-cpu 2.21.0"], []),
        (["tf-nightly 2.22.0.dev1"], []),
    ],
)
def test_pip_is_asked_only_for_what_leaves_tensorflow_alone(packages, wanted, requirements):
    assert of_tensorflow(requirements(*packages)) == wanted


def test_a_wheel_for_any_environment_asks_for_no_tensorflow(requirements, monkeypatch):
    monkeypatch.delenv("PIP_BUILD_TRACKER")
    assert of_tensorflow(requirements()) == []


@pytest.mark.parametrize(("numpy", "wanted"), [("1.26.4", "pyarrow>=19,<26"), ("2.0.0", "pyarrow>=19")])
def test_pyarrow_fits_numpy(numpy, wanted, requirements):
    assert wanted in requirements(f"numpy {numpy}")


@pytest.mark.parametrize(
    ("module", "packages", "says"),
    [
        (None, [], f"there is none that imports. Install it with: pip install '{ANY}'"),
        (
            "__version__ = '2.18.1'",
            ["tensorflow-cpu 2.18.1"],
            "this is 2.18.1. Install it with: pip install 'tensorflow-cpu>=2.19,<2.23'",
        ),
        ("", ["tensorflow-cpu 2.20.0"], "pip uninstall -y tensorflow-cpu && pip install 'tensorflow-cpu>="),
    ],
)
def test_without_a_tensorflow_that_fits(module, packages, says, tmp_path):
    record(tmp_path, *packages)
    if module is not None:
        (tmp_path / "tensorflow.py").write_text(module)
    # -S hides all that is installed.
    library = run_python("-S", "-c", "import tfgraph; tfgraph.read", cwd=tmp_path, check=False)
    assert "ImportError: tfgraph needs TensorFlow 2.19 to 2.22" in library.stderr and says in library.stderr
    command = run_python("-S", "-m", "tfgraph", "demo", cwd=tmp_path, check=False)
    assert (
        command.returncode == 2
        and command.stderr.startswith("Error: tfgraph needs")
        and says in command.stderr
    )


def test_a_later_tensorflow_is_a_warning(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "2.30.0")
    with pytest.warns(UserWarning, match="tested on TensorFlow 2.19 to 2.22, and this is 2.30.0"):
        assert releases.tensorflow_problem() is None


@pytest.mark.parametrize(
    ("packages", "says"),
    [
        (["tensorflow-cpu 2.21.0"], "cannot be imported.*: pip install --no-deps 'tensorflow-text==2.21.*'$"),
        (
            ["tensorflow 2.19.1", "tensorflow-text 2.22.0"],
            "but 2.22.0 is installed.*'tensorflow-text==2.19.*'$",
        ),
        (["tensorflow-cpu 2.19.1"], "No release.*'tensorflow-cpu==2.20.*'tensorflow-text==2.20.*'$"),
    ],
)
def test_the_fix_for_tensorflow_text(packages, says, tmp_path, monkeypatch):
    record(tmp_path, *packages)
    with monkeypatch.context() as patch, pytest.raises(tg.SchemaError, match=says):
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setattr(tf, "__version__", packages[0].split()[1])
        patch.setitem(sys.modules, "tensorflow_text", None)
        from_extra("tensorflow_text")


def test_no_public_name_loads_an_optional_library():
    script = """
import sys
optional = set(
    "tokenizers jinja2 openpyxl fsspec s3fs soundfile tensorflow_text dask distributed torch jax polars".split()
)
import tfgraph as tg
assert not optional & sys.modules.keys(), optional & sys.modules.keys()
# TensorFlow itself imports some of them where they are installed, which would hide an import of tfgraph's.
sys.modules.update(dict.fromkeys(optional))
import tensorflow
for name in optional:
    del sys.modules[name]
public = [getattr(tg, name) for name in tg.__all__]
assert tg.Tokenize in public and not optional & sys.modules.keys(), optional & sys.modules.keys()
"""
    run_python("-c", script)


def test_the_fix_for_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setattr("numpy.__version__", "1.26.4")
    with pytest.raises(tg.Error, match="Tables need pyarrow.*pip install 'pyarrow>=19,<26'"):
        runpy.run_module("tfgraph.sources.tables.__init__")


def test_webp_where_tensorflow_has_no_decoder(monkeypatch):
    monkeypatch.delattr(tf.raw_ops, "DecodeWebP", raising=False)
    Image.new("RGB", (3, 2)).save(file := io.BytesIO(), "WEBP")
    prep = compiled(tg.Decode("x", "image"), x=tg.Feature("string"))
    with pytest.raises(GraphError, match="`x` holds a WebP image, which TensorFlow .* Upgrade to 2.20"):
        prep(rows(file.getvalue()))
