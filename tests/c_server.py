"""Builds examples/serve.c, and sends it requests."""

import json
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import ROOT


@cache
def _folder():
    """It is removed when Python ends."""
    return tempfile.TemporaryDirectory(prefix="tfgraph-serve-")


@cache
def program():
    compiler = next(filter(None, map(shutil.which, ["cc", "gcc", "clang"])), None)
    if compiler is None:
        pytest.skip("there is no C compiler")
    built, wheel = Path(_folder().name, "serve"), tf.sysconfig.get_lib()
    flags = [
        "-Wall",
        "-Wextra",
        "-Werror",
        "-isystem",
        f"{wheel}/include",
        f"-L{wheel}",
        f"-Wl,-rpath,{wheel}",
    ]
    libraries = ["-l:libtensorflow_cc.so.2", "-l:libtensorflow_framework.so.2"]
    done = subprocess.run(
        [compiler, ROOT / "examples/serve.c", "-o", built, *flags, *libraries], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return built


def run(*arguments):
    """With an empty environment, so that no Python can be found."""
    return subprocess.run(
        [program(), *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={"TF_CPP_MIN_LOG_LEVEL": "3"},
        timeout=120,
    )


def served_by_c(folder, signature, inputs):
    """The outputs as lists. Each input is an array or nested lists, of numbers, text or bytes."""
    arguments = []
    with tempfile.TemporaryDirectory() as files:
        for name, values in inputs.items():
            array = np.array(values, object)
            arguments.append(f"{name}:{','.join(map(str, array.shape))}")
            for value in array.flat:
                if isinstance(value, bytes):
                    (file := Path(files, str(len(arguments)))).write_bytes(value)
                    arguments.append(f"{name}@{file}")
                else:
                    arguments.append(f"{name}={int(value) if isinstance(value, bool) else value}")
        done = run(folder, signature, *arguments)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout)
