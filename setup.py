"""Chooses the requirements, and builds the native ops. All else is in pyproject.toml."""

import os
import runpy
import site
from glob import glob
from pathlib import Path
from types import SimpleNamespace

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

releases = SimpleNamespace(**runpy.run_path("tfgraph/releases.py"))
RANGE = releases.RANGE


def target_folders():
    """Those of the environment that is being installed into, or none if it cannot be seen."""
    # pip builds with that environment's Python, and only trims sys.path. Other tools make one of their own.
    if "PIP_BUILD_TRACKER" not in os.environ:
        return []
    return ([site.getusersitepackages()] if site.ENABLE_USER_SITE else []) + site.getsitepackages()


def tensorflow_requirements(folders):
    """What a plain install needs of TensorFlow, and what the extra `text` does.

    Metadata cannot say "tensorflow or tensorflow-cpu", and pip would write one over the other. So TensorFlow is
    required only where it is known to be missing. tensorflow-text requires `tensorflow` of its own release.
    """
    match releases.tensorflow_packages(folders):
        case [] if folders:
            return [f"tensorflow{RANGE}"], [f"tensorflow-text{RANGE}"]
        case [("tensorflow", version)] if releases.OLDEST <= releases.release_of(version) <= releases.NEWEST:
            return [], [releases.matching_text(version)]
    return [], []


def pyarrow_requirement(folders):
    numpy = releases.version_of("numpy", folders)
    return releases.PYARROW_FOR_NUMPY_1 if numpy and releases.release_of(numpy) < (2, 0) else "pyarrow>=19"


tensorflow, tensorflow_text = tensorflow_requirements(target_folders())
pyarrow = pyarrow_requirement(target_folders())
# No lower bound is above that of the oldest TensorFlow, so that pip keeps what is there.
required = [
    *tensorflow,
    "protobuf>=3.20.3",
    "numpy>=1.26",
    "google-crc32c>=1.5",
    pyarrow,
    "rich>=13",
    "isal>=1.6",
    "cloudpickle>=3",
]
# openpyxl guards against XML bombs only where it finds defusedxml.
excel = ["openpyxl>=3.1", "defusedxml"]
audio = "soundfile>=0.12"
# An older jinja2 lets a chat template leave its sandbox.
tokenizers, jinja = "tokenizers>=0.20,<2", "jinja2>=3.1.6"
tensorboard = "tensorboard>=2.19"
s3 = ["fsspec>=2025.9", "s3fs>=2025.9"]
test = [
    "pytest>=8",
    "pytest-xdist",
    "pytest-timeout",
    "hypothesis",
    "pillow",
    "pandas",
    "polars",
    *excel,
    audio,
    "soxr",
    "sentencepiece>=0.2.2",
]
# Keras's other back ends, a cluster, and a source and augmentations that the tests use.
peers = [
    "jax",
    "torch==2.13.0",
    "dask[distributed]",
    "array_record; sys_platform == 'linux'",
    "albumentations",
]
linters = ["ruff", "mypy", "types-protobuf", "import-linter"]
rivals = [
    "polars",
    "scikit-learn",
    "torch==2.13.0",
    "transformers",
    "datasets",
    "grain",
    "webdataset",
    "nvidia-dali-cuda120; sys_platform == 'linux'",
]
extras = {
    "tensorflow": [f"tensorflow{RANGE}"],
    "gpu": [f"tensorflow[and-cuda]{RANGE}"],
    "text": [*tensorflow_text, tokenizers, jinja],
    "excel": excel,
    "audio": [audio],
    "tensorboard": [tensorboard],
    "s3": s3,
    "test": [*test, tensorboard, tokenizers, jinja, *s3],
    "dev": [*test, *linters, *peers, "build", *tensorflow_text, tensorboard, tokenizers, jinja, *s3],
    "docs": ["mkdocs>=1.6,<2", "mkdocstrings[python]>=1", "ruff"],
    "bench": [*tensorflow_text, *rivals, audio, "soxr", "matplotlib"],
}

# Python loads it with ctypes, so one binary serves every release of Python.
ops = Extension(
    "tfgraph.native._ops",
    sorted(glob("tfgraph/native/src/*.cc")),
    depends=[*sorted(glob("tfgraph/native/src/*.h")), "setup.py"],
    # A fused multiply-add would round otherwise than TensorFlow's resizing does.
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=off"],
    libraries=["dl"],
    language="c++",
    py_limited_api=True,
    # Without a compiler, the install goes on.
    optional=True,
)


class BuildOrRemove(build_ext):
    """Where compiling fails, a binary from earlier sources must not stand in for the new one."""

    has_failed = False

    def build_extension(self, ext):
        try:
            super().build_extension(ext)
        except Exception:
            self.has_failed = True
            self.remove_binary()
            raise

    def run(self):
        super().run()
        # Only now does the path name an editable install's copy, beside the sources.
        if self.has_failed:
            self.remove_binary()

    def remove_binary(self):
        Path(self.get_ext_fullpath(ops.name)).unlink(missing_ok=True)


setup(
    install_requires=required,
    extras_require=extras,
    ext_modules=[ops],
    cmdclass={"build_ext": BuildOrRemove},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
