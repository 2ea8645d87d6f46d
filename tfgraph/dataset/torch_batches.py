"""A dataset's batches as PyTorch tensors.

PyTorch has no read-only tensor, and TensorFlow shares memory freely: a batch may be a slice of a block, a constant or
the user's own array. So only a **fresh** tensor, whose memory was allocated for that batch alone, goes without a copy.
"""

import importlib
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfgraph.dataset.delivery import is_compact
from tfgraph.errors import SchemaError, quote
from tfgraph.tensors import Nest

# Takes a part of a batch, and the addresses that the batch has handed over so far.
_Convert: TypeAlias = Callable[[Any, set[int]], Any]

# These always allocate their results. The first is the prefix of all the native ops.
_ALLOCATING = "Tfgraph", "RaggedTensorToTensor"
# These give their first input's memory, or else new memory.
_PASSING = {"Cast", "EnsureShape", "Identity", "Reshape"}


def fresh_among(outputs: Sequence[tf.Tensor]) -> frozenset[int]:
    """The positions of the fresh ones among a graph's outputs."""

    def is_fresh(tensor: tf.Tensor) -> bool:
        # Another reader could keep the memory, as a variable does.
        if sum(each.type != "Shape" for each in tensor.consumers()) > 1:
            return False
        op = tensor.op
        return is_fresh(op.inputs[0]) if op.type in _PASSING else bool(op.type.startswith(_ALLOCATING))

    return frozenset(position for position, each in enumerate(outputs) if is_fresh(each))


class TorchBatches:
    """As with a `DataLoader`, each loop over it is a new iteration. `next` begins one too, which a loop then finishes.

    `begin` starts an iteration of `dataset` on the host. `fresh` has positions in the flattened element.
    """

    def __init__(
        self, dataset: tf.data.Dataset, begin: Callable[[], Iterator[Nest]], fresh: Collection[int]
    ) -> None:
        self._dataset, self._begin = dataset, begin
        self._convert = _Converters(fresh).of(dataset.element_spec, "")
        self._begun: Iterator[Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        begun, self._begun, convert = self._begun, None, self._convert
        return begun or (convert(batch, set()) for batch in self._begin())

    def __next__(self) -> Any:
        batches = iter(self)
        batch, self._begun = next(batches), batches
        return batch

    def __len__(self) -> int:
        return len(self._dataset)

    def __bool__(self) -> bool:
        return True


class _Converters:
    """Decides once what to do with each part of an element, since a batch may take only 100 microseconds."""

    def __init__(self, fresh: Collection[int]) -> None:
        try:
            self._torch: Any = importlib.import_module("torch")
        except ImportError as error:
            raise SchemaError(
                f"as_torch_iterator needs PyTorch, which cannot be imported: {error}. Run `pip install torch`, or use "
                "as_numpy_iterator."
            ) from None
        self._fresh, self._positions = fresh, itertools.count()

    def of(self, spec: Nest, name: str) -> _Convert:
        if is_compact(spec):
            raise SchemaError(
                'device="defer" gives compact batches, which only a TensorFlow step can finish. For PyTorch, leave '
                "device= out, and move each batch with `.to(device)`."
            )
        if isinstance(spec, Mapping):
            by_key = {key: self.of(spec[key], key) for key in sorted(spec)}
            return lambda batch, seen: {key: by_key[key](each, seen) for key, each in batch.items()}
        if isinstance(spec, tuple):
            parts = [self.of(each, f"{name or 'batch'}[{number}]") for number, each in enumerate(spec)]
            make = getattr(spec, "_make", tuple)
            return lambda batch, seen: make(
                [convert(each, seen) for convert, each in zip(parts, batch, strict=True)]
            )
        return self._of_leaf(spec, quote(name) if name else "The batch", next(self._positions) in self._fresh)

    def _of_leaf(self, spec: tf.TypeSpec, name: str, is_fresh: bool) -> _Convert:
        if isinstance(spec, tf.RaggedTensorSpec):
            if spec.dtype == tf.string:
                return lambda ragged, _: ragged.to_list()
            if spec.ragged_rank == 1:
                return self._jagged
            raise SchemaError(
                f"{name} is ragged on {spec.ragged_rank} axes, and a nested tensor of PyTorch on only one. Pad it, "
                "or leave it out."
            )
        if not isinstance(spec, tf.TensorSpec) or spec.dtype in (tf.variant, tf.resource):
            raise SchemaError(f"{name} is a {spec}, which PyTorch cannot take. Make it a dense tensor.")
        if spec.dtype == tf.string:
            return lambda tensor, _: np.asarray(tensor.numpy(), object).tolist()
        return self._shared if is_fresh else self._copied

    def _shared(self, tensor: tf.Tensor, seen: set[int]) -> Any:
        shared = self._torch.from_dlpack(tf.experimental.dlpack.to_dlpack(tensor))
        # TensorFlow merges equal ops when it runs a graph, so two outputs may still be one.
        if (address := shared.data_ptr()) in seen:
            return self._copied(tensor)
        seen.add(address)
        return shared

    def _copied(self, tensor: tf.Tensor, _: object = None) -> Any:
        """NumPy copies on this thread. PyTorch would wake its own, which then spin on the cores that read."""
        array = np.asarray(tensor.numpy())
        if tensor.dtype is tf.bfloat16:
            return self._torch.from_numpy(array.view(np.int16)).view(self._torch.bfloat16)
        return self._torch.from_numpy(array)

    def _jagged(self, ragged: tf.RaggedTensor, _: object) -> Any:
        lengths = np.diff(ragged.row_splits.numpy()).tolist()
        # Without its longest row, it would be padded to the length of all its rows together.
        return self._torch.nested.nested_tensor_from_jagged(
            self._copied(ragged.values),
            self._copied(ragged.row_splits).long(),
            min_seqlen=min(lengths, default=0),
            max_seqlen=max(lengths, default=0),
        )
