"""Finds the faults in a FunctionDef that TensorFlow would report late, vaguely or not at all."""

import graphlib

import tensorflow as tf

from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.graph import defs
from tfgraph.graph.defs import Library, NodeDef
from tfgraph.private_tf import FunctionDef


def check_function(function: FunctionDef, library: Library) -> None:
    """Checks a function and all that it calls."""
    used = defs.reachable(function, library)
    for body in (function, *used.values()):
        try:
            _check_body(body, library)
        except SchemaError as error:
            raise SchemaError(f"Function {quote(body.signature.name)}: {error}") from None
    _refuse_cycle({name: set(defs.callees(body, library)) for name, body in used.items()}, "functions")


def _refuse_cycle(edges: dict[str, set[str]], what: str) -> None:
    try:
        graphlib.TopologicalSorter(edges).prepare()
    except graphlib.CycleError as error:
        raise SchemaError(
            f"The {what} {quote_all(error.args[1][1:])} form a cycle. Break it; a loop needs a While node."
        ) from None


def _type_name(dtype: int) -> str:
    try:
        return str(tf.as_dtype(dtype).name)
    except TypeError:
        return "an unset type"


def _check_body(function: FunctionDef, library: Library) -> None:
    signature = function.signature
    if not signature.name:
        raise SchemaError("It has no name. Set signature.name.")
    for arg in (*signature.input_arg, *signature.output_arg):
        if not arg.type or arg.number_attr:
            raise SchemaError(
                f"The argument {quote(arg.name)} takes its type from an attr, and TensorFlow cannot "
                "import such a function. Give it one concrete type."
            )
    tensors = {arg.name: arg.type for arg in signature.input_arg}
    names: set[str] = set()
    for name in [arg.name for arg in signature.input_arg] + [node.name for node in function.node_def]:
        if name in names:
            raise SchemaError(f"Two nodes or arguments are named {quote(name)}. Rename one.")
        names.add(name)
    for node in function.node_def:
        _check_op(node, library)
        tensors.update(defs.outputs_of(node, library))
    for node in function.node_def:
        _check_inputs(node, library, tensors, names)
    _refuse_cycle({node.name: set(map(defs.producer, node.input)) for node in function.node_def}, "nodes")
    for arg in signature.output_arg:
        _check_reference(f"The output {quote(arg.name)}", function.ret.get(arg.name, ""), arg.type, tensors)
    for name in sorted({*signature.control_output, *function.control_ret}):
        target = function.control_ret.get(name, "")
        if target not in names:
            raise SchemaError(
                f"The control output {quote(name)} names the missing node {quote(target)}. "
                + suggest(target, names)
            )


def _check_op(node: NodeDef, library: Library) -> None:
    if not defs.is_known(node.op, library):
        raise SchemaError(
            f"Node {quote(node.name)} uses {quote(node.op)}, which is neither a registered op nor a "
            "library function. Correct the name, load its op library, or pass the function in library=."
        )
    for attr in defs.function_attrs(node):
        if not defs.is_known(attr.name, library):
            raise SchemaError(
                f"Node {quote(node.name)} calls the function {quote(attr.name)}, which the library "
                "lacks. Pass it in library=."
            )
    signature = defs.signature_of(node.op, library)
    for attr in signature.attr:
        value = defs.attr_value(node, signature, attr.name)
        allowed = attr.allowed_values.list.type
        if attr.type == "type" and allowed and value.type not in allowed:
            raise SchemaError(
                f"Node {quote(node.name)} has the type {_type_name(value.type)} for {attr.name}, but "
                f"{node.op} takes {quote_all(map(_type_name, allowed))}. Add a Cast."
            )


def _check_inputs(node: NodeDef, library: Library, tensors: dict[str, int], names: set[str]) -> None:
    signature = defs.signature_of(node.op, library)
    expected = defs.ports(node, signature, signature.input_arg)
    data = [reference for reference in node.input if not reference.startswith("^")]
    if len(data) != len(expected):
        raise SchemaError(
            f"Node {quote(node.name)} has {len(data)} inputs, but {node.op} takes {len(expected)}: "
            f"{quote_all(port.arg for port in expected)}. Give it those."
        )
    for reference, port in zip(data, expected, strict=True):
        _check_reference(f"Node {quote(node.name)}", reference, port.dtype, tensors)
    for reference in node.input:
        if reference.startswith("^") and reference[1:] not in names:
            raise SchemaError(
                f"Node {quote(node.name)} waits for the missing node {quote(reference[1:])}. "
                + suggest(reference[1:], names)
            )


def _check_reference(reader: str, reference: str, dtype: int, tensors: dict[str, int]) -> None:
    if reference not in tensors:
        raise SchemaError(
            f"{reader} reads {quote(reference)}, which does not exist. A reference is an argument or "
            f"node:output_name:index. {suggest(reference, tensors)}"
        )
    if tensors[reference] != dtype:
        raise SchemaError(
            f"{reader} needs {_type_name(dtype)}, but {quote(reference)} is "
            f"{_type_name(tensors[reference])}. Add a Cast, or correct the type."
        )
