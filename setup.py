"""Builds the native ops. All else is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

# Python loads it with ctypes, so one binary serves every release of Python.
ops = Extension(
    "tfgraph.native._ops",
    sorted(glob("tfgraph/native/src/*.cc")),
    depends=sorted(glob("tfgraph/native/src/*.h")),
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-fvisibility=hidden"],
    libraries=["dl"],
    language="c++",
    py_limited_api=True,
    # Without a compiler, the install goes on.
    optional=True,
)

setup(ext_modules=[ops], options={"bdist_wheel": {"py_limited_api": "cp311"}})
