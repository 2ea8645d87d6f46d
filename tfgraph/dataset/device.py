"""The stage that copies compact batches to a GPU and pads them there."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.dataset.delivery import Delivery
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.kernels import ops_without_gpu_kernel, transfers
from tfgraph.graph.traced import no_autograph
from tfgraph.notices import warn
from tfgraph.tensors import ConcreteFunction, Nest

PREFETCH = 4

_NO_CHECKPOINT = (
    "tf.train.Checkpoint cannot hold an iterator that ends on a GPU. Resume with start_batch=, or pass "
    "device=None."
)


class Placement(NamedTuple):
    gpu: str | None  # None is the CPU.
    remark: str = ""  # Why not on a GPU, or what is slow there.

    @property
    def warning(self) -> str:
        return f"On {self.gpu}, {self.remark}." if self.gpu else f"Padding on the CPU, because {self.remark}."


def device_half(delivery: Delivery) -> ConcreteFunction:
    """As it would run on a GPU."""
    return private_tf.trace_for_gpu(no_autograph(delivery.on_device), delivery.compact_spec())[0]


def on_a_gpu(delivery: Delivery, gpu: str) -> Placement:
    """By the kernel registry, which answers without a GPU too."""
    if ragged := [name for name, port in delivery.program.outputs.items() if port.is_ragged]:
        return Placement(None, f"{quote_all(ragged)} stays ragged. Pad it, or leave it out")
    half = device_half(delivery)
    if missing := ops_without_gpu_kernel(half):
        return Placement(
            None, f"{', '.join(missing)} has no GPU kernel. Put that step before the first Pad or Pack"
        )
    large = [each for each in transfers(half.graph) if each.to_host and each.grows_with_the_batch]
    if slow := sorted({f"{each.op}({each.tensor.dtype.name})" for each in large}):
        return Placement(
            gpu,
            f"{', '.join(slow)} works in host memory, so each batch is copied back for it. Compute in int64 or "
            "a float type, and cast last",
        )
    return Placement(gpu)


def place(device: object, delivery: Delivery) -> Placement:
    """Where the device half runs for this `device=`."""
    if device is None:
        return Placement(None)
    if device == "auto" and not tf.config.list_logical_devices("GPU"):
        return Placement(None)
    kind, index = ("GPU", 0) if device == "auto" else find(device)
    if kind == "CPU":
        return Placement(None)
    found = on_a_gpu(delivery, f"{kind}:{index}")
    if found.gpu is None and device != "auto":
        raise SchemaError(
            f'This pipeline cannot finish on {quote(device)}: {found.remark}, or use device="auto".'
        )
    return found


def choose_gpu(device: object, delivery: Delivery) -> str | None:
    """Like `place`, and warns of what a user would not expect."""
    found = place(device, delivery)
    if found.remark:
        warn(found.warning)
    return found.gpu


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


class GpuDataset(private_tf.SameDataset):
    """Gives batches on `gpu` when Python iterates over it, and is the dataset `on_host` for every other use.

    No CPU op can follow the one that pads on a GPU, and TensorFlow adds such ops to distribute a dataset, to
    loop over it in a graph and to map it. This way a script that runs without a GPU runs with one.
    """

    def __init__(
        self, on_host: tf.data.Dataset, compact: tf.data.Dataset, gpu: str, finish: Callable[[Nest], Nest]
    ) -> None:
        super().__init__(on_host, tf.data.experimental.to_variant(on_host))
        self._on_host, self.compact, self._gpu, self._finish = on_host, compact, gpu, finish

    @cached_property
    def _on_gpu(self) -> tf.data.Dataset:
        name = f"/device:{self._gpu}"
        copied = self.compact.prefetch(PREFETCH).apply(tf.data.experimental.copy_to_device(name))
        with tf.device(name):
            # The first prefetch lets the next copy overlap the padding.
            padded = private_tf.map_on_gpu(copied.prefetch(2), no_autograph(self._finish)).prefetch(2)
            return private_tf.delivered(padded, _NO_CHECKPOINT)

    def __iter__(self) -> tf.data.Iterator:
        return iter(self._on_gpu if tf.executing_eagerly() else self._on_host)

    def as_numpy_iterator(self) -> tf.data.NumpyIterator:
        return self._on_host.as_numpy_iterator()

    def _before_the_copy(self, change: Callable[[tf.data.Dataset], tf.data.Dataset]) -> "GpuDataset":
        return GpuDataset(change(self._on_host), change(self.compact), self._gpu, self._finish)

    def take(self, count: int, name: str | None = None) -> "GpuDataset":
        return self._before_the_copy(lambda each: each.take(count, name))

    def skip(self, count: int, name: str | None = None) -> "GpuDataset":
        return self._before_the_copy(lambda each: each.skip(count, name))

    def repeat(self, count: int | None = None, name: str | None = None) -> "GpuDataset":
        return self._before_the_copy(lambda each: each.repeat(count, name))

    def prefetch(self, buffer_size: int, name: str | None = None) -> "GpuDataset":
        return self._before_the_copy(lambda each: each.prefetch(buffer_size, name))
