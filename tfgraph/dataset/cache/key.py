"""What the steps before a cache compute, as text that changes whenever that does."""

import hashlib
import re
import uuid

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.graph import defs
from tfgraph.graph.traced import VOUCHED
from tfgraph.private_tf import FunctionDef
from tfgraph.tensors import ConcreteFunction

# Stateful ops that bring nothing in from outside the key. That has the graphs which they call, and the contents of
# the variables and tables which they read. A SentencePiece model is an attr of its op.
_COVERED = re.compile(
    "Assert|PrintV2|If|Case|While|StatefulPartitionedCall|ReadVariableOp|ResourceGather(Nd)?|VariableShape"
    "|LookupTable(Find|Size|Export)V2|Sentencepiece.*"
)


def _can_change_unseen(node: defs.NodeDef) -> bool:
    if node.op in defs.PYTHON_OPS:
        return VOUCHED not in node.name
    signature = private_tf.op_def(node.op)
    is_stateful = signature is not None and signature.is_stateful
    return node.op in defs.FILE_OPS or (is_stateful and not _COVERED.fullmatch(node.op))


def _contents(handle: tf.Tensor, traced: ConcreteFunction) -> bytes | None:
    """Of a captured constant, variable or table. Another resource has none to give, nor has a dataset."""
    if handle.dtype == tf.variant:
        return None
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
    """Tracing puts process-wide counts into the token of a Python function, and into the names of arguments."""
    names = {each.name: f"argument {n}" for n, each in enumerate(function.signature.input_arg)}
    for argument in function.signature.input_arg:
        argument.name = names[argument.name]
    function.ClearField("arg_attr")
    for node in function.node_def:
        node.input[:] = [names.get(each, each) for each in node.input]
        if node.op in defs.PYTHON_OPS and VOUCHED in node.name:
            del node.attr["token"]
    for result, reference in list(function.ret.items()):
        function.ret[result] = names.get(reference, reference)


def _graph_name(traced: ConcreteFunction) -> str:
    """It ends in a hash of the graph."""
    main = defs.copy_of(traced.function_def)
    library = defs.by_name(traced.graph.as_graph_def().library.function)
    for function in (main, *library.values()):
        _forget_counters(function)
    return str(defs.content_named(main, library)[0].signature.name)


def steps_key(traced: ConcreteFunction) -> tuple[str, bool]:
    """The text, and whether it is the same for the same steps. If they can change unseen, it never comes again."""
    contents = [_contents(each, traced) for each in traced.captured_inputs]
    digests = [hashlib.sha256(each).hexdigest() for each in contents if each is not None]
    if len(digests) < len(contents) or any(map(_can_change_unseen, defs.all_nodes(traced))):
        return uuid.uuid4().hex, False
    return " ".join([_graph_name(traced), *digests]), True
