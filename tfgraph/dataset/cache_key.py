"""What the steps before a cache compute, as text that changes whenever that does."""

import hashlib
import uuid

import tensorflow as tf

from tfgraph.graph import defs
from tfgraph.graph.traced import VOUCHED
from tfgraph.private_tf import FunctionDef
from tfgraph.tensors import ConcreteFunction

_THIS_PROCESS = uuid.uuid4().hex


def _can_change_unseen(node: defs.NodeDef) -> bool:
    return node.op in defs.FILE_OPS or (node.op in defs.PYTHON_OPS and VOUCHED not in node.name)


def _contents(handle: tf.Tensor, traced: ConcreteFunction) -> bytes | None:
    """Of a captured constant, variable or table. Another resource has none to give."""
    if handle.dtype != tf.resource:
        return bytes(tf.io.serialize_tensor(handle).numpy())
    for variable in traced.variables:
        if variable.handle is handle:
            return bytes(tf.io.serialize_tensor(variable).numpy())
    finds = (node for node in defs.all_nodes(traced) if node.op == "LookupTableFindV2")
    for types in sorted({(node.attr["Tin"].type, node.attr["Tout"].type) for node in finds}):
        try:
            keys, values = tf.raw_ops.LookupTableExportV2(
                table_handle=handle, Tkeys=types[0], Tvalues=types[1]
            )
        except tf.errors.OpError:
            continue
        # A table gives its entries in any order.
        return repr(sorted(zip(keys.numpy().tolist(), values.numpy().tolist(), strict=True))).encode()
    return None


def _forget_counters(function: FunctionDef) -> None:
    """Tracing puts process-wide counts into the token of a Python function, and into a loop's unused arguments."""
    for node in function.node_def:
        if node.op in defs.PYTHON_OPS and VOUCHED in node.name:
            del node.attr["token"]
    for position, argument in enumerate(function.signature.input_arg):
        if "___redundant_placeholder" in argument.name:
            argument.name = f"unused {position}"


def _graph_name(traced: ConcreteFunction) -> str:
    """It ends in a hash of the graph."""
    main = defs.copy_of(traced.function_def)
    library = defs.by_name(traced.graph.as_graph_def().library.function)
    for function in (main, *library.values()):
        _forget_counters(function)
    return str(defs.content_named(main, library)[0].signature.name)


def steps_key(traced: ConcreteFunction) -> tuple[str, bool]:
    """The text, and whether another process would find the same for the same steps."""
    contents = [_contents(each, traced) for each in traced.captured_inputs]
    lasts = None not in contents and not any(map(_can_change_unseen, defs.all_nodes(traced)))
    digests = [hashlib.sha256(each or uuid.uuid4().bytes).hexdigest() for each in contents]
    return " ".join([_graph_name(traced), *digests, "" if lasts else _THIS_PROCESS]), lasts
