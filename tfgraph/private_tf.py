"""Every private TensorFlow API that tfgraph uses. tests/test_private_tf.py fails when one moves."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import function_pb2, tensor_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.experimental.ops import prefetching_ops
from tensorflow.python.data.ops import map_op
from tensorflow.python.framework import kernels, op_def_registry
from tensorflow.python.lib.io import _pywrap_record_io

FunctionDef: Any = function_pb2.FunctionDef
FunctionDefLibrary: Any = function_pb2.FunctionDefLibrary
SavedModel: Any = saved_model_pb2.SavedModel
Trackable: Any = tf.__internal__.tracking.Trackable
TensorProto: Any = tensor_pb2.TensorProto


def op_def(name: str) -> Any:
    """The registered OpDef, or None."""
    return op_def_registry.get(name)


def kernel_defs(op: str) -> list[Any]:
    return list(kernels.get_registered_kernels_for_op(op).kernel)


def map_on_gpu(dataset: tf.data.Dataset, fn: Callable[..., Any]) -> tf.data.Dataset:
    """The one map that stays on the GPU: `Dataset.map` moves to the CPU without a word."""
    return dataset.apply(prefetching_ops.map_on_gpu(fn))


def map_one_thread_each(dataset: tf.data.Dataset, fn: Callable[..., Any], calls: int) -> tf.data.Dataset:
    """An ordered parallel map that runs each call on one thread, instead of scheduling op by op."""
    mapped = map_op._ParallelMapDataset(
        dataset, fn, calls, deterministic=True, use_inter_op_parallelism=False, preserve_cardinality=True
    )
    # On one thread, an op that calls a function waits for the pool that it runs in, and can deadlock.
    graph = mapped._map_func.function.graph
    if functions_of(graph) or any(op.type == "Switch" for op in graph.get_operations()):
        return dataset.map(fn, num_parallel_calls=calls, deterministic=True)
    return mapped


def functions_of(graph: tf.Graph) -> dict[str, Any]:
    """The FunctionDefs that a graph calls, without serializing the graph."""
    return {name: function.cached_definition for name, function in graph._functions.items()}


def record_iterator(path: str, compression: str) -> Any:
    """Iterates over a TFRecord file from Python and checks its checksums."""
    return _pywrap_record_io.RecordIterator(path, compression)


def with_autograph(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Converts a user's function, although the code that calls it is not converted."""
    enabled = ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)
    return autograph.convert(recursive=True, conversion_ctx=enabled)(fn)
