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
# Later ones refuse NumPy 1, although their metadata does not say so.
PYARROW_FOR_NUMPY_1 = "pyarrow>=19,<26"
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


def version_of(package: str, folders: Sequence[str]) -> str | None:
    return next(
        (each.version for each in importlib.metadata.distributions(name=package, path=[*folders])), None
    )


def tensorflow_packages(folders: Sequence[str]) -> list[Package]:
    """More than one means that they have written over each other's files."""
    return [Package(name, version) for name in _PACKAGES if (version := version_of(name, folders))]


def matching_text(version: str) -> str:
    """The tensorflow-text whose ops load in this version of TensorFlow."""
    return "tensorflow-text=={}.{}.*".format(*release_of(version))


def text_fix(version: str) -> str:
    """How to get tensorflow-text for this version of TensorFlow. Its requirement would double a tensorflow-cpu."""
    names = [each.name for each in tensorflow_packages(sys.path)]
    if names == ["tensorflow-cpu"] and release_of(version) == (2, 19):
        return (
            "No release of it loads in tensorflow-cpu 2.19. Move to the next with: "
            f"pip install 'tensorflow-cpu==2.20.*' && pip install --no-deps '{matching_text('2.20')}'"
        )
    return f"Install it with: pip install --no-deps '{matching_text(version)}'"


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
