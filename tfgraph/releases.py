"""The releases of TensorFlow that tfgraph runs on, and the commands that mend an install.

setup.py runs this file too, so it imports nothing of tfgraph.
"""

import importlib
import importlib.metadata
import re
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

Release: TypeAlias = tuple[int, int]

OLDEST, NEWEST = (2, 19), (2, 22)
RANGE = f">={OLDEST[0]}.{OLDEST[1]},<{NEWEST[0]}.{NEWEST[1] + 1}"
_IN_WORDS = f"TensorFlow {OLDEST[0]}.{OLDEST[1]} to {NEWEST[0]}.{NEWEST[1]}"
# Each holds the module `tensorflow`, and pip takes none for another.
_PACKAGES = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-rocm",
    "tensorflow-intel",
    "tensorflow-aarch64",
    "tf-nightly",
    "tf-nightly-cpu",
)


class Package(NamedTuple):
    name: str
    version: str


def release_of(version: str) -> Release:
    major, minor = re.findall(r"\d+", version)[:2]
    return int(major), int(minor)


def tensorflow_packages(folders: Sequence[str]) -> list[Package]:
    """More than one means that they have written over each other's files."""
    found = {name: next(iter(importlib.metadata.distributions(name=name, path=[*folders])), None) for name in _PACKAGES}
    return [Package(name, each.version) for name, each in found.items() if each]


def matching_text(version: str) -> str:
    """The tensorflow-text whose ops load in this version of TensorFlow."""
    return "tensorflow-text=={}.{}.*".format(*release_of(version))


def tensorflow_problem() -> str | None:
    """Why tfgraph cannot run here, with the fix. It imports TensorFlow."""
    try:
        # Removing one of two such packages leaves an empty folder, which imports.
        version = getattr(importlib.import_module("tensorflow"), "__version__", None)
    except ModuleNotFoundError as error:
        if error.name != "tensorflow":
            raise
        version = None
    if version and release_of(version) >= OLDEST:
        if release_of(version) > NEWEST:
            _warn_once(f"tfgraph is tested on {_IN_WORDS}, and this is {version}. If it fails: {_install()}")
        return None
    state = f"this is {version}" if version else "there is none that imports"
    return f"tfgraph needs {_IN_WORDS}, and {state}. Install it with: {_install(version is None)}"


def _install(again: bool = False) -> str:
    names = [each.name for each in tensorflow_packages(sys.path)]
    command = f"pip install '{names[0] if names else 'tensorflow'}{RANGE}'"
    # pip would take what it has on record for a whole install.
    return f"pip uninstall -y {' '.join(names)} && {command}" if len(names) > (0 if again else 1) else command


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=4)
