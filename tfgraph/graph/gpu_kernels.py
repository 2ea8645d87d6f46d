"""The GPU kernels of each op: from TensorFlow's registry, or from a table where it was built without them.

`make kernel-table` writes the table, from a CUDA build of the newest release.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf

TABLE = resources.files(__package__) / "gpu_kernels.txt"
_HEADER = "# Written by `make kernel-table`. Op, device, arguments in host memory, and the types of each attribute.\n"
# The registry prefers a GPU's own kernel to the one for any device.
_DEVICES = ("GPU", "DEFAULT")


class Kernel(NamedTuple):
    on_host: list[str]  # The arguments that it keeps in host memory.
    types: dict[str, list[str]]  # Those that it takes, for each attribute that it limits.


@cache
def gpu_kernels(op: str) -> list[Kernel]:
    """The preferred come first."""
    lines = _lines(private_tf.kernel_defs(op)) if registry_has_them() else _table().get(op, [])
    return list(map(_parsed, lines))


@cache
def registry_has_them() -> bool:
    return any(each.device_type == "GPU" for each in private_tf.kernel_defs("AddV2"))


def registry_as_table() -> str:
    if not registry_has_them():
        raise RuntimeError(
            "This TensorFlow has no GPU kernels. Use the package `tensorflow`, on x86-64 Linux."
        )
    return _HEADER + "".join(f"{line}\n" for line in _lines(private_tf.all_kernel_defs()))


@cache
def _table() -> dict[str, list[str]]:
    found = defaultdict(list)
    for line in TABLE.read_text().splitlines()[1:]:
        found[line.partition(" ")[0]].append(line)
    return found


def _lines(kernels: Iterable[private_tf.KernelDef]) -> list[str]:
    """As in `Tile GPU host=multiples Tmultiples=int32 T=bool,float32`."""
    merged: dict[tuple[str, int, str], set[str]] = defaultdict(set)
    for kernel in kernels:
        # A kernel with a label runs only for a node that names it.
        if kernel.device_type not in _DEVICES or kernel.label:
            continue
        limits = {
            each.name: {tf.as_dtype(dtype).name for dtype in each.allowed_values.list.type}
            for each in kernel.constraint
            if each.allowed_values.list.type
        }
        # Kernels that differ only in the last attribute share a line.
        names = sorted(limits, reverse=True)
        words = [kernel.op, kernel.device_type, f"host={_joined(kernel.host_memory_arg)}"]
        words += [f"{name}={'' if name == names[-1] else _joined(limits[name])}" for name in names]
        key = kernel.op, _DEVICES.index(kernel.device_type), " ".join(words)
        merged[key].update(limits[names[-1]] if names else ())
    return [key[2] + _joined(last) for key, last in sorted(merged.items())]


def _joined(names: Iterable[str]) -> str:
    return ",".join(sorted(names))


def _parsed(line: str) -> Kernel:
    (_, on_host), *limits = (word.split("=") for word in line.split()[2:])
    return Kernel(on_host.split(",") if on_host else [], {name: listed.split(",") for name, listed in limits})
