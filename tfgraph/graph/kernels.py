"""Asks TensorFlow's kernel registry what can run on a GPU. It answers on a machine without one, too."""

from functools import cache

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.graph import defs
from tfgraph.tensors import ConcreteFunction

# These become function arguments, so they need no kernel of their own.
_STRUCTURAL = frozenset({"Placeholder"})


def ops_without_gpu_kernel(concrete: ConcreteFunction) -> list[str]:
    """Describes each op of a traced function that has no GPU kernel for its dtypes."""
    missing = set()
    for node in defs.all_nodes(concrete):
        signature = private_tf.op_def(node.op)
        if signature is None or node.op in _STRUCTURAL:
            continue
        if not any(_accepts(kernel, node, signature) for kernel in _gpu_kernels(node.op)):
            types = [node.attr[attr.name].type for attr in signature.attr if attr.type == "type"]
            missing.add(f"{node.op}({', '.join(tf.as_dtype(each).name for each in types if each)})")
        elif node.op == "Assert":
            missing.add("Assert")  # Its GPU kernel cannot take the message.
    return sorted(missing)


@cache
def _gpu_kernels(op: str) -> list[private_tf.KernelDef]:
    return [kernel for kernel in private_tf.kernel_defs(op) if kernel.device_type in ("GPU", "DEFAULT")]


def _accepts(kernel: private_tf.KernelDef, node: defs.NodeDef, signature: private_tf.OpDef) -> bool:
    for constraint in kernel.constraint:
        value = defs.attr_value(node, signature, constraint.name)
        allowed = constraint.allowed_values.list.type
        if allowed and any(
            dtype not in allowed for dtype in ([value.type] if value.type else value.list.type)
        ):
            return False
    return True
