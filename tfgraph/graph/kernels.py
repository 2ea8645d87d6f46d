"""What of a function can run on a GPU, and what it would copy. It answers on a machine without one, too."""

from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.graph import defs
from tfgraph.graph.gpu_kernels import Kernel, gpu_kernels
from tfgraph.tensors import AnySpec, AnyTensor, ConcreteFunction

# These become function arguments, so they need no kernel of their own.
_STRUCTURAL = frozenset({"Placeholder"})
# Shapes, bounds and seeds hold no more than this.
_SMALL_ELEMENTS = 16


def ops_without_gpu_kernel(concrete: ConcreteFunction) -> list[str]:
    """Describes each op of a traced function that has no GPU kernel for its dtypes."""
    missing = set()
    for node in defs.all_nodes(concrete):
        signature = private_tf.op_def(node.op)
        if signature is None or node.op in _STRUCTURAL:
            continue
        if _kernel_for(node, signature) is None:
            types = [node.attr[attr.name].type for attr in signature.attr if attr.type == "type"]
            missing.add(f"{node.op}({', '.join(tf.as_dtype(each).name for each in types if each)})")
        elif node.op == "Assert":
            missing.add("Assert")  # Its GPU kernel cannot take the message.
    return sorted(missing)


def _kernel_for(node: defs.NodeDef, signature: private_tf.OpDef) -> Kernel | None:
    def types(attr: str) -> set[str]:
        value = defs.attr_value(node, signature, attr)
        return {tf.as_dtype(each).name for each in ([value.type] if value.type else value.list.type)}

    for kernel in gpu_kernels(node.op):
        if all(types(attr).issubset(allowed) for attr, allowed in kernel.types.items()):
            return kernel
    return None


def disguised(tensor: AnyTensor | AnySpec) -> AnyTensor | AnySpec:
    """A dense int32 tensor, or its spec, as uint32. On a GPU, a function passes int32 through host memory."""
    if tensor.dtype != tf.int32 or isinstance(tensor, tf.RaggedTensor | tf.RaggedTensorSpec):
        return tensor
    return (
        tf.TensorSpec(tensor.shape, tf.uint32)
        if isinstance(tensor, tf.TensorSpec)
        else tf.bitcast(tensor, tf.uint32)
    )


def undisguised(tensor: AnyTensor, dtype: tf.DType) -> AnyTensor:
    return tensor if tensor.dtype == dtype else tf.bitcast(tensor, dtype)


class Transfer(NamedTuple):
    """A tensor that lies in one memory and is needed in the other."""

    tensor: tf.Tensor
    to_host: bool
    op: str  # The type of the op whose GPU kernel keeps it in host memory.

    @property
    def grows_with_the_batch(self) -> bool:
        return not self.tensor.shape.is_fully_defined() or self.tensor.shape.num_elements() > _SMALL_ELEMENTS


def transfers(graph: tf.Graph, root: tf.Graph | None = None) -> list[Transfer]:
    """The copies that a function would cause on a GPU, those of the functions that it calls too.

    Many GPU kernels, above all for int32, only pretend: they keep their arguments in host memory. So do the
    int32 arguments and results of a function that another, `root`, calls.
    """

    def at_the_border(tensor: tf.Tensor) -> bool:
        return tensor.dtype == tf.int32 and root is not None

    def lies_on_host(tensor: tf.Tensor) -> bool:
        if tensor.op.type in _STRUCTURAL:
            return at_the_border(tensor)
        return _in_host_memory(tensor.op, outputs=True)[tensor.value_index]

    uses, found = [(each, at_the_border(each), "Return") for each in graph.outputs], {}
    for op in _needed_ops(graph):
        uses += [(*each, op.type) for each in zip(op.inputs, _in_host_memory(op, outputs=False), strict=True)]
        if op.type in defs.CALL_OPS:
            callee = private_tf.graph_of(root or graph, op.get_attr("f").name)
            found.update({each.tensor.ref(): each for each in transfers(callee, root or graph)})
    for tensor, on_host, user in uses:
        # Strings and handles never leave the host, and constants are placed once.
        fixed = tensor.dtype in (tf.string, tf.resource, tf.variant) or tensor.op.type == "Const"
        if not fixed and on_host != lies_on_host(tensor):
            found[tensor.ref()] = Transfer(tensor, on_host, user if on_host else tensor.op.type)
    return list(found.values())


def _needed_ops(graph: tf.Graph) -> Iterator[tf.Operation]:
    pending = list(dict.fromkeys([*(each.op for each in graph.outputs), *graph.control_outputs]))
    seen = set(pending)
    while pending:
        yield (op := pending.pop())
        fresh = [each for each in dict.fromkeys(tensor.op for tensor in op.inputs) if each not in seen]
        seen.update(fresh)
        pending += fresh


def _in_host_memory(op: tf.Operation, outputs: bool) -> list[bool]:
    """For each input or output of the op's GPU kernel."""
    signature, node, tensors = private_tf.op_def(op.type), op.node_def, op.outputs if outputs else op.inputs
    if signature is None or op.type in defs.CALL_OPS:
        return [each.dtype == tf.int32 for each in tensors]
    kernel, found = _kernel_for(node, signature), []
    for arg in signature.output_arg if outputs else signature.input_arg:
        count = 1
        if arg.number_attr or arg.type_list_attr:
            value = defs.attr_value(node, signature, arg.number_attr or arg.type_list_attr)
            count = value.i if arg.number_attr else len(value.list.type)
        found += [kernel is None or arg.name in kernel.on_host] * count
    return found
