"""The stage that copies compact batches to a GPU and pads them there."""

import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.kernels import ops_without_gpu_kernel
from tfgraph.graph.traced import plain
from tfgraph.plan.rules.code import port_spec
from tfgraph.runtime.view import View

PREFETCH = 4


def gpu_obstacle(view: View, compact_spec: Any) -> str | None:
    """Why the device half cannot run on a GPU, if it cannot."""
    outputs = view.program.outputs
    if ragged := [name for name, port in outputs.items() if isinstance(port_spec(port), tf.RaggedTensorSpec)]:
        return f"{quote_all(ragged)} stays ragged. Pad it, or leave it out"
    half = tf.function(lambda sent: view.on_device(sent), autograph=False).get_concrete_function(compact_spec)
    if missing := ops_without_gpu_kernel(half):
        return f"{', '.join(missing)} has no GPU kernel. Put that step before the first Pad or Pack"
    return None


def choose_gpu(device: Any, view: View, compact_spec: Callable[[], Any]) -> str | None:
    """The GPU that `device` names, or None for the CPU."""
    if device is None:
        return None
    if device == "auto" and not tf.config.list_logical_devices("GPU"):
        return None
    kind, index = ("GPU", 0) if device == "auto" else find(device)
    if kind == "CPU":
        return None
    obstacle = gpu_obstacle(view, compact_spec())
    if obstacle and device != "auto":
        raise SchemaError(
            f'This pipeline cannot finish on {quote(device)}: {obstacle}, or use device="auto".'
        )
    if obstacle:
        warnings.warn(f"Padding on the CPU, because {obstacle}.", stacklevel=4)
    return None if obstacle else f"/device:{kind}:{index}"


def find(name: Any) -> tuple[str, int]:
    present = [each.name.removeprefix("/device:") for each in tf.config.list_logical_devices()]
    text = str(getattr(name, "name", name)).rpartition("device:")[2].lstrip("/").upper()
    text += "" if ":" in text else ":0"
    if text not in present:
        raise SchemaError(
            f'There is no device {quote(name)}. This machine has {quote_all(present)}; or use "auto".'
        )
    kind, _, index = text.partition(":")
    return kind, int(index)


def finish_on_gpu(compact: tf.data.Dataset, view: View, gpu: str, rows: int | None = None) -> tf.data.Dataset:
    copied = compact.prefetch(PREFETCH).apply(tf.data.experimental.copy_to_device(gpu))
    with tf.device(gpu):
        # The first prefetch lets the next copy overlap the padding.
        return private_tf.map_on_gpu(
            copied.prefetch(2), plain(lambda sent: view.on_device(sent, rows))
        ).prefetch(2)
