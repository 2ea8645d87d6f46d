"""tfgraph three ways in one process: as it is, without its native ops, and as its first release was."""

import importlib
import io
import os
import re
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path
from unittest import mock

import tfgraph as tg

FIRST_RELEASE = "624360d"
NATIVE, STOCK, RELEASED = "tfgraph", "stock ops", "0.1"


@cache
def released_package(folder):
    """Unpacks it from this clone's history under a name of its own, which it gives. None without that history."""
    name, root = "tfgraph_first", Path(__file__).parents[1]
    done = subprocess.run(["git", "archive", FIRST_RELEASE, "tfgraph"], cwd=root, capture_output=True)
    if done.returncode:
        print("\nThis clone lacks release 0.1, so nothing is compared with it.")
        return None
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        for member in filter(lambda each: each.name.endswith(".py"), archive):
            path = Path(folder, member.name.replace("tfgraph", name, 1))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(re.sub(rb"\btfgraph\b", name.encode(), archive.extractfile(member).read()))
    # Python would otherwise compile them within a timed start, which an install has done before.
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", Path(folder, name), root / "tfgraph"], check=True
    )
    sys.path.append(folder)
    return name


def without_native_ops():
    """For the datasets that are made in its `with` block."""
    return mock.patch.dict(os.environ, TFGRAPH_NATIVE="0")


def three_ways(bench, make, label=""):
    """What `make` builds with each, by name. It takes the package."""
    made = {NATIVE: make(tg)}
    with without_native_ops():
        made[STOCK] = make(tg)
    if name := released_package(bench.folder):
        made[RELEASED] = make(importlib.import_module(name))
    return {name + label: each for name, each in made.items()}


def against_release(contestants, label=""):
    """The ratio that shows whether stock ops have kept their speed, for `Bench.race`."""
    return [(STOCK + label, RELEASED + label, None)] if RELEASED + label in contestants else []
