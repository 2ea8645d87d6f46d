"""Builds the native ops. All else is in pyproject.toml."""

from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Python loads it with ctypes, so one binary serves every release of Python.
ops = Extension(
    "tfgraph.native._ops",
    sorted(glob("tfgraph/native/src/*.cc")),
    depends=[*sorted(glob("tfgraph/native/src/*.h")), "setup.py"],
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-fvisibility=hidden"],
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
    ext_modules=[ops],
    cmdclass={"build_ext": BuildOrRemove},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
