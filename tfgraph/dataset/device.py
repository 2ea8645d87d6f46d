"""The stage that copies compact batches to a GPU and pads them there."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.dataset.batch_dataset import BatchDataset, Cursor, Transformable
from tfgraph.dataset.delivery import Delivery
from tfgraph.dataset.iteration import Iteration
from tfgraph.errors import SchemaError, quote, quote_all
from tfgraph.graph.kernels import ops_without_gpu_kernel, transfers
from tfgraph.graph.traced import no_autograph
from tfgraph.notices import warn
from tfgraph.tensors import ConcreteFunction, Nest

_NO_CHECKPOINT = (
    "tf.train.Checkpoint can hold an iterator that ends on a GPU only if it is the dataset's own, with no `take`, "
    "`skip` or `repeat`. Use epochs= and start_batch= for those, or pass device=None."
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


def _devices_of_variables(half: ConcreteFunction) -> set[str]:
    return {
        each.device.rpartition("device:")[2] for each in half.captured_inputs if each.dtype == tf.resource
    }


def on_a_gpu(delivery: Delivery, gpu: str) -> Placement:
    """By the kernel registry, which answers without a GPU too."""
    if ragged := [name for name, port in delivery.program.outputs.items() if port.is_ragged]:
        return Placement(None, f"{quote_all(ragged)} stays ragged. Pad it, or leave it out")
    half = device_half(delivery)
    if missing := ops_without_gpu_kernel(half):
        return Placement(
            None, f"{', '.join(missing)} has no GPU kernel. Put that step before the first Pad or Pack"
        )
    if elsewhere := _devices_of_variables(half) - {gpu}:
        # TensorFlow places the op that maps on a GPU wherever the variables of its function lie.
        return Placement(
            None,
            f"a step reads a variable that is on {', '.join(sorted(elsewhere))}. Make the variable on {gpu}, or put "
            "that step before the first Pad or Pack",
        )
    large = [each for each in transfers(half.graph) if each.to_host and each.grows_with_the_batch]
    if slow := sorted({f"{each.op}({each.tensor.dtype.name})" for each in large}):
        return Placement(
            gpu,
            f"{', '.join(slow)} works in host memory, so each batch is copied back for it. Compute in int64 or "
            "a float type, and cast last",
        )
    return Placement(gpu)


def placement(device: object, delivery: Delivery) -> Placement:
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
    """Like `placement`, and warns of what a user would not expect."""
    found = placement(device, delivery)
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


class Copier:
    """Copies compact batches to `gpu`, where `finish` pads them."""

    def __init__(self, gpu: str, finish: Callable[[Nest], Nest]) -> None:
        self.device, self._finish = f"/device:{gpu}", finish
        self._map: private_tf.GpuMap | None = None

    def __call__(self, compact: tf.data.Dataset, counter: tf.Tensor) -> tf.data.Dataset:
        """It adds 1 to `counter` for each batch that it gives."""
        copied = compact.apply(tf.data.experimental.copy_to_device(self.device))
        with tf.device(self.device):
            self._map = self._map or private_tf.GpuMap(
                no_autograph(self._finish), compact.element_spec, counter
            )
            # The next copies overlap the padding.
            return self._map(copied.prefetch(2), counter)


class GpuDataset(Transformable):
    """Gives batches on a GPU when Python iterates over it, and is the dataset `on_host` for every other use.

    No CPU op can follow the one that pads on a GPU, and TensorFlow adds such ops to distribute a dataset, to
    loop over it in a graph and to map it. This way a script that runs without a GPU runs with one.
    """

    def __init__(self, on_host: Transformable, compact: Transformable, copier: Copier) -> None:
        super().__init__(
            on_host.element_spec, private_tf.options_of(on_host), on_host.driver, on_host.most_batches
        )
        self._on_host, self.compact, self._copier = on_host, compact, copier

    def variant(self) -> tf.Tensor:
        return tf.data.experimental.to_variant(self._on_host)

    def known_length(self) -> tf.Tensor:
        return self._on_host.known_length()

    def _batches_of(self, iteration: Iteration, counter: tf.Tensor) -> tf.Tensor:
        assert isinstance(self.compact, BatchDataset)
        compact = tf.data.experimental.from_variant(
            self.compact.batches_of(iteration), self.compact.element_spec
        )
        return tf.data.experimental.to_variant(self._copier(compact, counter))

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return iter(self._on_host)
        device = self._copier.device
        if isinstance(self.compact, BatchDataset):
            return private_tf.PositionedIterator(
                self.element_spec, partial(Cursor, self.compact.driver, self._batches_of, device)
            )
        return private_tf.unsaveable_iterator(
            self._copier(self.compact, private_tf.new_counter(device)), _NO_CHECKPOINT
        )

    def as_numpy_iterator(self) -> tf.data.NumpyIterator:
        return self._on_host.as_numpy_iterator()

    def take(self, count: int, name: str | None = None) -> "GpuDataset":
        return GpuDataset(self._on_host.take(count, name), self.compact.take(count, name), self._copier)

    def transformed(self, name: str, /, *arguments: object, **keywords: object) -> tf.data.Dataset:
        if name not in ("skip", "repeat", "prefetch"):
            return super().transformed(name, *arguments, **keywords)
        on_host, compact = (
            each.transformed(name, *arguments, **keywords) for each in (self._on_host, self.compact)
        )
        return GpuDataset(on_host, compact, self._copier)
