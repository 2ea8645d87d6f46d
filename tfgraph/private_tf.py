"""Every private TensorFlow API that tfgraph uses. tests/test_private_tf.py fails when one moves."""

import gc
import operator
from collections.abc import Callable
from functools import cached_property
from typing import ParamSpec, TypeAlias, TypeVar

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary as FunctionDefLibrary
from tensorflow.core.framework.kernel_def_pb2 import KernelDef as KernelDef
from tensorflow.core.framework.op_def_pb2 import OpDef as OpDef
from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModel
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.ops import (
    dataset_ops,
    iterator_ops,
    map_op,
    multi_device_iterator_ops,
    structured_function,
)
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import concrete_function
from tensorflow.python.framework import function_def_to_graph, kernels, op_def_library, op_def_registry
from tensorflow.python.ops import gen_dataset_ops

from tfgraph.exits import spare_in_children
from tfgraph.tensors import Nest

ArgDef: TypeAlias = OpDef.ArgDef
Trackable = tf.__internal__.tracking.Trackable

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


_Traced: TypeAlias = concrete_function.ConcreteFunction


def op_def(name: str) -> OpDef | None:
    """The registered OpDef, or None."""
    return op_def_registry.get(name)


def kernel_defs(op: str) -> list[KernelDef]:
    return list(kernels.get_registered_kernels_for_op(op).kernel)


def all_kernel_defs() -> list[KernelDef]:
    return list(kernels.get_all_registered_kernels().kernel)


SameDataset: TypeAlias = dataset_ops.UnaryUnchangedStructureDataset


def trace_for_gpu(fn: Callable[..., object], spec: object) -> tuple[_Traced, object]:
    """`fn` as `map_on_gpu` runs it on elements of `spec`, and the spec of its results.

    Tracing ends each result with an Identity, whose int32 kernel would take it to the host and back.
    """
    attributes = {"experimental_ints_on_device": True}
    traced = structured_function.StructuredFunctionWrapper(
        fn, "map_on_gpu()", input_structure=spec, add_to_graph=False, defun_kwargs=dict(attributes)
    )
    graph = traced.function.graph
    graph.outputs[:] = [each.op.inputs[0] if each.dtype == tf.int32 else each for each in graph.outputs]
    function = _Traced.from_func_graph(graph, traced.function.function_type, attributes)
    return function, traced.output_structure


class _MapOnGpu(dataset_ops.UnaryDataset):
    def __init__(self, dataset: tf.data.Dataset, fn: Callable[..., object]) -> None:
        self._function, self._spec = trace_for_gpu(fn, dataset.element_spec)
        variant = tf.raw_ops.ExperimentalMapDataset(
            input_dataset=dataset._variant_tensor,
            other_arguments=self._function.captured_inputs,
            f=self._function,
            **self._flat_structure,
        )
        super().__init__(dataset, variant)

    @property
    def element_spec(self) -> object:
        return self._spec


def map_on_gpu(dataset: tf.data.Dataset, fn: Callable[..., object]) -> tf.data.Dataset:
    """The one map that stays on the GPU: `Dataset.map` moves to the CPU without a word."""
    return _MapOnGpu(dataset, fn)


def graph_of(graph: tf.Graph, name: str) -> tf.Graph:
    """The body, with shapes, of a function that `graph` calls."""
    with graph.as_default():
        return function_def_to_graph.function_def_to_graph(graph._functions[name].cached_definition)


def map_one_thread_each(dataset: tf.data.Dataset, fn: Callable[..., object], calls: int) -> tf.data.Dataset:
    """An ordered parallel map that runs each call on one thread, instead of scheduling op by op."""
    mapped = map_op._ParallelMapDataset(
        dataset, fn, calls, deterministic=True, use_inter_op_parallelism=False, preserve_cardinality=True
    )
    # On one thread, an op that calls a function waits for the pool that it runs in, and can deadlock.
    graph = mapped._map_func.function.graph
    if functions_of(graph) or any(op.type == "Switch" for op in graph.get_operations()):
        return dataset.map(fn, num_parallel_calls=calls, deterministic=True)
    return mapped


def functions_of(graph: tf.Graph) -> dict[str, FunctionDef]:
    """The FunctionDefs that a graph calls, without serializing the graph."""
    return {name: function.cached_definition for name, function in graph._functions.items()}


def dataset_graph(dataset: tf.data.Dataset) -> tf.compat.v1.GraphDef:
    """Also of one that calls Python."""
    ignore = tf.data.experimental.ExternalStatePolicy.IGNORE
    return tf.compat.v1.GraphDef.FromString(
        dataset._as_serialized_graph(external_state_policy=ignore).numpy()
    )


def add_op(name: str, /, **arguments: object) -> list[tf.Tensor]:
    """Adds an op that has no function in `tf.raw_ops` to the graph being traced. Gives all its outputs."""
    return list(op_def_library._apply_op_helper(name, **arguments)[2].outputs)


def with_autograph(fn: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Converts a user's function, although the code that calls it is not converted."""
    enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    return autograph.convert(recursive=True, conversion_ctx=enabled)(fn)


def map_inline(dataset: tf.data.Dataset, fn: Callable[..., object]) -> tf.data.Dataset:
    """A map that runs on its caller's thread, several times cheaper for small ops. `fn` may call no function."""
    return map_op._MapDataset(dataset, fn, use_inter_op_parallelism=False, preserve_cardinality=True)


class _QuickIterator(iterator_ops.OwnedIterator):
    """TensorFlow works out an element's structure anew for each one, which can take longer than making it."""

    @cached_property
    def _plain_shapes(self) -> list[list[int | None] | None] | None:
        """None unless every part is a dense tensor."""
        specs = tf.nest.flatten(self.element_spec)
        if not all(type(each) is tf.TensorSpec for each in specs):
            return None
        return [None if each.shape.rank is None else each.shape.as_list() for each in specs]

    @cached_property
    def _pack(self) -> Callable[[list[tf.Tensor]], object]:
        return _packer(tf.nest.pack_sequence_as(self.element_spec, list(range(len(self._flat_output_types)))))

    def _next_internal(self) -> object:
        if not tf.executing_eagerly() or not self._plain_shapes:
            return super()._next_internal()
        with context.execution_mode(context.SYNC):
            return self._pack(
                gen_dataset_ops.iterator_get_next(
                    self._iterator_resource, self._flat_output_types, self._plain_shapes
                )
            )


def _packer(positions: int | tuple[Nest, ...] | dict[str, Nest]) -> Callable[[list[tf.Tensor]], object]:
    """Puts tensors where their positions stand in this structure."""
    if isinstance(positions, dict):
        by_key = {key: _packer(each) for key, each in positions.items()}
        return lambda tensors: {key: pack(tensors) for key, pack in by_key.items()}
    if isinstance(positions, tuple):
        parts = list(map(_packer, positions))
        return lambda tensors: tuple(pack(tensors) for pack in parts)
    return operator.itemgetter(positions)


class _Delivered(dataset_ops.UnaryUnchangedStructureDataset):
    def __init__(self, dataset: tf.data.Dataset, unsaveable: str | None) -> None:
        self._input_dataset, self._unsaveable = dataset, unsaveable
        super().__init__(dataset, dataset._variant_tensor)

    def __iter__(self) -> tf.data.Iterator:
        if not tf.executing_eagerly():
            return super().__iter__()
        with tf.device(self._variant_tensor.device):
            iterator = _QuickIterator(self)
        spare_in_children(iterator)

        def refuse() -> None:
            raise tf.errors.FailedPreconditionError(None, None, self._unsaveable)

        if self._unsaveable:
            iterator._serialize_to_tensors = refuse
        return iterator


def delivered(dataset: tf.data.Dataset, unsaveable: str | None = None) -> tf.data.Dataset:
    """The same dicts and tuples, with a quicker loop in Python.

    Saving one of its iterators fails with the reason `unsaveable`. TensorFlow's can only name an op's type.
    """
    return _Delivered(dataset, unsaveable)


def close_iterators() -> None:
    """Stops the threads of every iterator that is still open. None of them can be used afterwards."""
    kinds = iterator_ops.OwnedIterator, multi_device_iterator_ops.OwnedMultiDeviceIterator
    for each in gc.get_objects():
        if issubclass(type(each), kinds):
            vars(each).clear()
