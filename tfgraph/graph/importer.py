"""Turns a checked FunctionDef into something that TensorFlow can call."""

from collections.abc import Sequence

import tensorflow as tf

from tfgraph.errors import SchemaError, quote
from tfgraph.graph import defs
from tfgraph.graph.defs import GraphDef, Library, NodeDef
from tfgraph.private_tf import FunctionDef
from tfgraph.tensors import ConcreteFunction


def declared_shapes(function: FunctionDef) -> list[tf.TensorShape]:
    """The argument shapes that the function's producer recorded; unknown where it recorded none."""
    shapes = []
    for index in range(len(function.signature.input_arg)):
        attrs = function.arg_attr[index].attr if index in function.arg_attr else {}
        recorded = attrs["_output_shapes"].list.shape if "_output_shapes" in attrs else []
        shapes.append(tf.TensorShape(recorded[0] if recorded else None))
    return shapes


def to_graph_def(
    function: FunctionDef, library: Library, shapes: Sequence[tf.TensorShape]
) -> tuple[GraphDef, list[str]]:
    """The function's body as a graph with placeholders, and the names of its result tensors."""
    graph_def = GraphDef()
    graph_def.versions.producer = tf.version.GRAPH_DEF_VERSION
    graph_def.library.function.extend(defs.reachable(function, library).values())
    tensors = {}
    for arg, shape in zip(function.signature.input_arg, shapes, strict=True):
        placeholder = graph_def.node.add(name=arg.name, op="Placeholder")
        placeholder.attr["dtype"].type = arg.type
        placeholder.attr["shape"].shape.CopyFrom(shape.as_proto())
        tensors[arg.name] = f"{arg.name}:0"
    for node in function.node_def:
        for index, reference in enumerate(defs.outputs_of(node, library)):
            tensors[reference] = f"{node.name}:{index}"
    for node in function.node_def:
        added = graph_def.node.add()
        added.CopyFrom(node)
        data_first = sorted(node.input, key=lambda reference: reference.startswith("^"))
        added.input[:] = [tensors.get(reference, reference) for reference in data_first]
    return graph_def, [tensors[function.ret[arg.name]] for arg in function.signature.output_arg]


def import_function(
    function: FunctionDef, library: Library, shapes: Sequence[tf.TensorShape]
) -> ConcreteFunction:
    """A concrete function with the given argument shapes. It returns a list."""
    graph_def, results = to_graph_def(function, library, shapes)
    for node in graph_def.node:
        _record_result_shapes(node, library)
    effects = sorted(
        {*function.control_ret.values(), *(node.name for node in function.node_def if node.op == "Assert")}
    )
    feeds: list[tf.Tensor] = []
    fetches: list[tf.Tensor | tf.Operation] = []

    def load() -> None:
        tf.graph_util.import_graph_def(graph_def, name="")
        graph = tf.compat.v1.get_default_graph()
        feeds.extend(graph.get_tensor_by_name(f"{arg.name}:0") for arg in function.signature.input_arg)
        # An assert that no result waits for is skipped, eagerly and in a SavedModel.
        with tf.control_dependencies([graph.get_operation_by_name(name) for name in effects]):
            fetches.extend(tf.identity(graph.get_tensor_by_name(name)) for name in results)
            if not results:
                fetches.append(tf.no_op())

    try:
        return tf.compat.v1.wrap_function(load, []).prune(feeds, fetches)
    except (ValueError, tf.errors.OpError) as error:
        raise SchemaError(
            f"TensorFlow rejects the function {quote(function.signature.name)} for the argument shapes "
            f"{', '.join(map(str, shapes))}: {error}"
        ) from None


def _record_result_shapes(node: NodeDef, library: Library) -> None:
    """Shape inference stops at a call, so work out the callee's result shapes and note them."""
    name = node.attr["f"].func.name if node.op in defs.CALL_OPS else node.op
    if name in library and "_output_shapes" not in node.attr:
        callee = import_function(library[name], library, declared_shapes(library[name]))
        node.attr["_output_shapes"].list.shape.extend(result.shape.as_proto() for result in callee.outputs)
