"""The stage that copies compact batches to a GPU and pads them there."""

import warnings
from collections.abc import Callable

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.dataset.delivery import Delivery
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.kernels import ops_without_gpu_kernel
from tfgraph.graph.traced import plain
from tfgraph.tensors import Nest

PREFETCH = 4


def gpu_obstacle(delivery: Delivery, compact_spec: Nest) -> str | None:
    """Why the device half cannot run on a GPU, if it cannot."""
    outputs = delivery.program.outputs
    if ragged := [name for name, port in outputs.items() if port.is_ragged]:
        return f"{quote_all(ragged)} stays ragged. Pad it, or leave it out"
    half = tf.function(lambda sent: delivery.on_device(sent), autograph=False).get_concrete_function(
        compact_spec
    )
    if missing := ops_without_gpu_kernel(half):
        return f"{', '.join(missing)} has no GPU kernel. Put that step before the first Pad or Pack"
    return None


def choose_gpu(device: object, delivery: Delivery, compact_spec: Callable[[], Nest]) -> str | None:
    """The GPU that `device` names, or None for the CPU."""
    if device is None:
        return None
    if device == "auto" and not tf.config.list_logical_devices("GPU"):
        return None
    kind, index = ("GPU", 0) if device == "auto" else find(device)
    if kind == "CPU":
        return None
    obstacle = gpu_obstacle(delivery, compact_spec())
    if obstacle and device != "auto":
        raise SchemaError(
            f'This pipeline cannot finish on {quote(device)}: {obstacle}, or use device="auto".'
        )
    if obstacle:
        warnings.warn(f"Padding on the CPU, because {obstacle}.", stacklevel=4)
    return None if obstacle else f"/device:{kind}:{index}"


def find(name: object) -> tuple[str, int]:
    present = [each.name.removeprefix("/device:") for each in tf.config.list_logical_devices()]
    text = str(getattr(name, "name", name)).rpartition("device:")[2].lstrip("/").upper()
    text += "" if ":" in text else ":0"
    if text not in present:
        raise SchemaError(
            f'There is no device {quote(name)}. This machine has {quote_all(present)}; or use "auto".'
        )
    kind, _, index = text.partition(":")
    return kind, int(index)


def finish_on_gpu(
    compact: tf.data.Dataset, delivery: Delivery, gpu: str, rows: int | None = None
) -> tf.data.Dataset:
    copied = compact.prefetch(PREFETCH).apply(tf.data.experimental.copy_to_device(gpu))
    with tf.device(gpu):
        # The first prefetch lets the next copy overlap the padding.
        return private_tf.map_on_gpu(
            copied.prefetch(2), plain(lambda sent: delivery.on_device(sent, rows))
        ).prefetch(2)
