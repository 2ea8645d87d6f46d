"""Makes a NodeDef from an op, its inputs and Python attrs, and infers the type attrs."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.graph import defs
from tfgraph.graph.attrs import to_attr
from tfgraph.graph.defs import Library, NodeDef
from tfgraph.private_tf import OpDef

# A reference, or several for an argument that is a list.
Input: TypeAlias = str | Sequence[str]


def make_node(
    name: str,
    op: str,
    inputs: Sequence[Input],
    attrs: Mapping[str, object],
    library: Library,
    dtype_of: Callable[[str, str], int],
) -> NodeDef:
    who = f"Node {quote(name)}"
    if not defs.is_known(op, library):
        raise SchemaError(f"{who} uses the unknown op {quote(op)}. {suggest(op, dir(tf.raw_ops))}")
    signature = defs.signature_of(op, library)
    listed: list[Input] = [inputs] if isinstance(inputs, str) else list(inputs)
    waits = [each for each in listed if isinstance(each, str) and each.startswith("^")]
    groups = _group([each for each in listed if each not in waits], signature, who)
    node = NodeDef(name=name, op=op)
    for arg, group in zip(signature.input_arg, groups, strict=True):
        dtypes = [dtype_of(reference, who) for reference in group]
        node.input.extend(group)
        if arg.type_list_attr:
            node.attr[arg.type_list_attr].CopyFrom(to_attr(dtypes, "list(type)"))
        if arg.number_attr:
            node.attr[arg.number_attr].i = len(group)
        if arg.type_attr and dtypes and arg.type_attr not in node.attr:
            node.attr[arg.type_attr].type = dtypes[0]
    node.input.extend(waits)
    kinds = {attr.name: attr.type for attr in signature.attr}
    for key, value in attrs.items():
        if key not in kinds and not key.startswith("_"):
            raise SchemaError(f"{who}: {op} has no attr {quote(key)}. {suggest(key, kinds)}")
        try:
            if op == "Const" and key == "value" and "dtype" in attrs:
                value = tf.make_tensor_proto(value, tf.as_dtype(attrs["dtype"]))
            node.attr[key].CopyFrom(to_attr(value, kinds.get(key)))
        except (TypeError, ValueError) as error:
            raise SchemaError(
                f"{who}: the attr {quote(key)} takes a {kinds.get(key, 'proto value')}, not {value!r} ({error})."
            ) from None
    if op == "Const" and "value" in node.attr:
        node.attr["dtype"].type = node.attr["value"].tensor.dtype
    return node


def _group(data: list[Input], signature: OpDef, who: str) -> list[list[str]]:
    """One list of references for each argument. An op's only list argument may be given flat."""
    args = signature.input_arg
    lists = [index for index, arg in enumerate(args) if arg.number_attr or arg.type_list_attr]
    flat = [each for each in data if isinstance(each, str)]
    if len(lists) == 1 and len(flat) == len(data) >= len(args) - 1:
        start, stop = lists[0], lists[0] + len(data) - len(args) + 1
        data = [*flat[:start], flat[start:stop], *flat[stop:]]
    if len(data) != len(args):
        raise SchemaError(
            f"{who} has {len(data)} inputs, but {signature.name} takes {len(args)}: "
            f"{quote_all(arg.name for arg in args)}. Give it those."
        )
    return [
        [each] if isinstance(each, str) or not isinstance(each, Sequence) else list(each) for each in data
    ]
