"""Every private TensorFlow API that tfgraph uses. tests/test_private_tf.py fails when one moves."""

import operator
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, cached_property
from typing import ParamSpec, Protocol, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
from tensorflow.core.framework.function_pb2 import FunctionDefLibrary as FunctionDefLibrary
from tensorflow.core.framework.kernel_def_pb2 import KernelDef as KernelDef
from tensorflow.core.framework.op_def_pb2 import OpDef as OpDef
from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
from tensorflow.core.function.polymorphism import function_type
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel as SavedModel
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.ops import (
    dataset_ops,
    iterator_ops,
    multi_device_iterator_ops,
    structured_function,
)
from tensorflow.python.data.util import structure
from tensorflow.python.eager import context, execute
from tensorflow.python.eager.polymorphic_function import concrete_function
from tensorflow.python.framework import (
    func_graph,
    function_def_to_graph,
    kernels,
    op_def_library,
    op_def_registry,
    ops,
)
from tensorflow.python.ops import gen_dataset_ops

from tfgraph.exits import spare_in_children
from tfgraph.tensors import Nest

ArgDef: TypeAlias = OpDef.ArgDef
Trackable = tf.__internal__.tracking.Trackable

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


# While `trace` runs: whether anything has asked for the graph to be optimized.
_wishes = ContextVar[list[bool]]("wishes")
_CALLS = re.compile("(If|While|Case|Call|Switch)$")
_SINGLE_DEVICE = "experimental_ints_on_device"
_Traced: TypeAlias = concrete_function.ConcreteFunction


def _spare_context() -> None:
    """A child that freed it at its exit would wait for ever for the threads of its pool."""
    if (made := context.context_safe()) is not None:
        spare_in_children(made)


if os.name == "posix":
    os.register_at_fork(before=_spare_context)


def has_started() -> bool:
    """Whether TensorFlow has made its threads, as it does for the first op."""
    return bool(context.context()._initialized)


def op_def(name: str) -> OpDef | None:
    """The registered OpDef, or None."""
    return op_def_registry.get(name)


def kernel_defs(op: str) -> list[KernelDef]:
    return list(kernels.get_registered_kernels_for_op(op).kernel)


def all_kernel_defs() -> list[KernelDef]:
    return list(kernels.get_all_registered_kernels().kernel)


def trace_for_gpu(fn: Callable[..., object], spec: object) -> tuple[_Traced, object]:
    """`fn` as `map_on_gpu` runs it on elements of `spec`, and the spec of its results.

    Tracing ends each result with an Identity, whose int32 kernel would take it to the host and back.
    """
    attributes = {_SINGLE_DEVICE: True}
    traced = structured_function.StructuredFunctionWrapper(
        fn, "map_on_gpu()", input_structure=spec, add_to_graph=False, defun_kwargs=dict(attributes)
    )
    graph = traced.function.graph
    graph.outputs[:] = [each.op.inputs[0] if each.dtype == tf.int32 else each for each in graph.outputs]
    function = _Traced.from_func_graph(graph, traced.function.function_type, attributes)
    return function, traced.output_structure


class GpuMap:
    """The one map that stays on the GPU: `Dataset.map` moves to the CPU without a word.

    It also adds 1 to a counter for each element. It is traced with one counter, and can run with any other.
    """

    def __init__(self, fn: Callable[..., object], spec: object, counter: tf.Tensor) -> None:
        def counting(*parts: object) -> object:
            tf.raw_ops.AssignAddVariableOp(resource=counter, value=tf.ones([], tf.int64))
            return fn(*parts)

        self._function, self._spec = trace_for_gpu(tf.autograph.experimental.do_not_convert(counting), spec)
        self._counter = counter

    def __call__(self, dataset: tf.data.Dataset, counter: tf.Tensor) -> tf.data.Dataset:
        variant = tf.raw_ops.ExperimentalMapDataset(
            input_dataset=dataset._variant_tensor,
            other_arguments=[
                counter if each is self._counter else each for each in self._function.captured_inputs
            ],
            f=self._function,
            **_flat_structure(self._spec),
        )
        return tf.data.experimental.from_variant(variant, self._spec)


def new_counter(device: str) -> tf.Tensor:
    """The handle of an int64 variable. Unlike a `tf.Variable`, it is never mirrored by a strategy."""
    with tf.device(device):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[], shared_name=context.anonymous_name())
        tf.raw_ops.AssignVariableOp(resource=handle, value=tf.constant(0, tf.int64))
    return handle


def read_counter(handle: tf.Tensor) -> int:
    with tf.device(handle.device):
        return int(tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int64))


def worth_optimizing() -> None:
    """Says that what is being traced holds a user's code, which may compute constants anew for each record."""
    _wishes.get([]).append(True)


def trace(
    fn: Callable[..., list[tf.Tensor]], specs: Sequence[tf.TensorSpec], for_tf_data: bool = False
) -> _Traced:
    """As `tf.function` would, without AutoGraph.

    For each new iterator, tf.data optimizes every function that may span devices, which takes longer than tracing it.
    So one that runs on one thread of the CPU gets the attribute that binds a function to a single device.
    """
    token = _wishes.set(wishes := list[bool]())
    try:
        graph = func_graph.func_graph_from_py_func("tfgraph", fn, None, None, signature=list(specs))
    finally:
        _wishes.reset(token)
    # On one thread, an op that calls a function would wait for the pool that it runs in, and could deadlock.
    is_straight = not any(
        _CALLS.search(op.type) or op.type in graph._functions for op in graph.get_operations()
    )
    is_local = all("CPU" in each.device for each in graph.external_captures)
    kind = function_type.from_structured_signature(
        graph.structured_input_signature, graph.structured_outputs, graph.function_captures.capture_types
    )
    attributes = {_SINGLE_DEVICE: True} if for_tf_data and is_straight and is_local else {}
    traced = _Traced.from_func_graph(graph, kind, attributes)
    traced.runs_on_one_thread, traced.is_optimized = (
        is_straight and is_local,
        bool(wishes) and not is_straight,
    )
    return traced


@cache
def _call_attributes(on_one_thread: bool, is_optimized: bool) -> tuple[object, ...]:
    """Optimizing a graph takes longer than tracing it, and tfgraph's own ops on whole blocks gain little by it."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    if not is_optimized:
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return (
        "executor_type",
        "SINGLE_THREADED_EXECUTOR" * on_one_thread,
        "config_proto",
        config.SerializeToString(),
    )


def _as_tensor(value: object, dtype: tf.DType) -> tf.Tensor:
    """It may share an array's memory, which `tf.constant` would copy twice. No op writes to such memory."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return ops.EagerTensor(value, context.context().device_name, dtype.as_datatype_enum)
    return value if isinstance(value, tf.Tensor) else tf.constant(value, dtype)


def call(traced: _Traced, values: Sequence[object], dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
    """On the CPU, without the time that TensorFlow takes to match arguments with a signature."""
    with tf.device("CPU:0"):
        inputs = [_as_tensor(each, dtype) for each, dtype in zip(values, dtypes, strict=True)]
        attributes = _call_attributes(traced.runs_on_one_thread, traced.is_optimized)
        name, count = traced.name.decode(), len(traced.outputs)
        return list(
            execute.execute(name, count, inputs + traced.captured_inputs, attributes, context.context()) or ()
        )


def graph_of(graph: tf.Graph, name: str) -> tf.Graph:
    """The body, with shapes, of a function that `graph` calls."""
    with graph.as_default():
        return function_def_to_graph.function_def_to_graph(graph._functions[name].cached_definition)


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


def as_element(value: Nest) -> tuple[Nest, list[tf.Tensor]]:
    """Its spec, and the tensors that stand for it in a dataset."""
    spec = structure.type_spec_from_value(value)
    return spec, structure.to_tensor_list(spec, value)


def flat_dtypes(spec: Nest) -> list[tf.DType]:
    return list(structure.get_flat_tensor_types(spec))


def _flat_structure(spec: Nest) -> dict[str, object]:
    return {"output_types": flat_dtypes(spec), "output_shapes": structure.get_flat_tensor_shapes(spec)}


def options_of(dataset: tf.data.Dataset) -> tf.data.Options:
    return dataset._options_attr


def with_options(variant: tf.Tensor, spec: Nest, options: tf.data.Options) -> tf.Tensor:
    serialized = options._to_proto().SerializeToString()
    return tf.raw_ops.OptionsDataset(
        input_dataset=variant, serialized_options=serialized, **_flat_structure(spec)
    )


class LazyDataset(dataset_ops.DatasetV2):
    """Its ops are made only when tf.data asks for them."""

    def __init__(self, spec: Nest, options: tf.data.Options) -> None:
        self._spec, self._options_attr, self._graph_attr = spec, options, tf.compat.v1.get_default_graph()

    @abstractmethod
    def variant(self) -> tf.Tensor: ...

    @cached_property
    def _variant_tensor(self) -> tf.Tensor:
        with tf.init_scope(), tf.device("CPU:0"):
            return self.variant()

    def _inputs(self) -> list[tf.data.Dataset]:
        return []

    @property
    def element_spec(self) -> Nest:
        return self._spec

    def __iter__(self) -> tf.data.Iterator:
        return quick_iterator(self) if tf.executing_eagerly() else super().__iter__()


class _QuickIterator(iterator_ops.OwnedIterator):
    """TensorFlow works out an element's structure anew for each one, which can take longer than making it."""

    @cached_property
    def _get_next(self) -> Callable[[], object] | None:
        """None unless every part is a dense tensor, and eager ops run at once."""
        specs = tf.nest.flatten(self.element_spec)
        if context.is_async() or not specs or not all(type(each) is tf.TensorSpec for each in specs):
            return None
        pack = _packer(tf.nest.pack_sequence_as(self.element_spec, list(range(len(specs)))))
        arguments = self._iterator_resource, self._flat_output_types, [None] * len(specs)
        return lambda: pack(gen_dataset_ops.iterator_get_next(*arguments))

    def _next_internal(self) -> object:
        return (
            self._get_next() if context.executing_eagerly() and self._get_next else super()._next_internal()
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


def quick_iterator(dataset: tf.data.Dataset) -> tf.data.Iterator:
    """It gives the same dicts and tuples as TensorFlow's, with a quicker loop in Python."""
    with tf.device(dataset._variant_tensor.device):
        iterator = _QuickIterator(dataset)
    spare_in_children(iterator)
    return iterator


def unsaveable_iterator(dataset: tf.data.Dataset, reason: str) -> tf.data.Iterator:
    """Saving it fails with `reason`. TensorFlow's own error can only name an op's type."""

    def refuse() -> None:
        raise tf.errors.FailedPreconditionError(None, None, reason)

    iterator = quick_iterator(dataset)
    iterator._serialize_to_tensors = refuse
    return iterator


class Cursor(Protocol):
    variant: tf.Tensor  # The dataset of what is still to come when it is made.

    def state(self) -> bytes: ...

    def failure(self) -> Exception | None: ...


class PositionedIterator(_QuickIterator):
    """Its checkpoint is a cursor's state. `cursor_at` takes such a state, or None for a new iteration."""

    def __init__(self, spec: Nest, cursor_at: Callable[[bytes | None], Cursor]) -> None:
        self._cursor_at, self._cursor, self._dataset = cursor_at, cursor_at(None), None
        with tf.device(self._cursor.variant.device):
            super().__init__(
                components=[tf.raw_ops.AnonymousIteratorV3(**_flat_structure(spec))], element_spec=spec
            )
        self._begin()
        spare_in_children(self)

    def _begin(self) -> None:
        with tf.device(self._cursor.variant.device):
            tf.raw_ops.MakeIterator(dataset=self._cursor.variant, iterator=self._iterator_resource)

    def _next_internal(self) -> object:
        try:
            return super()._next_internal()
        except tf.errors.InvalidArgumentError:
            # An error of the user's own dataset keeps its type.
            failure = self._cursor.failure()
            if isinstance(failure, tf.errors.OpError) and not isinstance(
                failure, tf.errors.InvalidArgumentError
            ):
                raise failure from None
            raise

    def _save(self) -> tf.Tensor:
        return tf.ensure_shape(tf.py_function(lambda: self._cursor.state(), [], tf.string), [])

    def _restore(self, state: tf.Tensor) -> object:
        def restore(state: tf.Tensor) -> None:
            self._cursor = self._cursor_at(state.numpy())
            self._begin()

        return tf.py_function(restore, [state], [])

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        # Under TensorFlow's name, the checkpoint of another kind of iterator is refused, and not passed over.
        return {"_STATE": self._save()}

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> object:
        return self._restore(tensors["_STATE"])

    def _copy_trackable_to_cpu(self, copies: dict[object, "PositionedIterator"]) -> None:
        copy = copies.setdefault(self, PositionedIterator(self.element_spec, self._cursor_at))
        copy._restore(self._save())


ITERATORS = iterator_ops.OwnedIterator, multi_device_iterator_ops.OwnedMultiDeviceIterator
