"""Reading FunctionDefs: their arguments, references and the functions that they call."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias, TypeVar

import tensorflow as tf
from google.protobuf.message import Message

from tfgraph import private_tf
from tfgraph.errors import SchemaError, quote, suggest
from tfgraph.graph.attrs import AttrValue
from tfgraph.private_tf import ArgDef, FunctionDef, OpDef
from tfgraph.tensors import ConcreteFunction

GraphDef: TypeAlias = tf.compat.v1.GraphDef
NodeDef: TypeAlias = tf.compat.v1.NodeDef

# The functions that nodes may call, by name.
Library: TypeAlias = Mapping[str, FunctionDef]

_Proto = TypeVar("_Proto", bound=Message)

CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
FILE_OPS = frozenset({"ReadFile", "MatchingFiles"})


class Port(NamedTuple):
    """One tensor that goes into or comes out of a node."""

    arg: str
    position: int
    dtype: int


def by_name(functions: Iterable[FunctionDef]) -> dict[str, FunctionDef]:
    return {function.signature.name: function for function in functions}


def copy_of(message: _Proto) -> _Proto:
    duplicate = type(message)()
    duplicate.CopyFrom(message)
    return duplicate


def is_known(op: str, library: Library) -> bool:
    return op in library or private_tf.op_def(op) is not None


def signature_of(op: str, library: Library) -> OpDef:
    """The OpDef of a stock op or of a library function."""
    signature = library[op].signature if op in library else private_tf.op_def(op)
    if signature is None:
        raise SchemaError(f"The op {quote(op)} is unknown. {suggest(op, dir(tf.raw_ops))}")
    return signature


def attr_value(node: NodeDef, signature: OpDef, name: str) -> AttrValue:
    if name in node.attr:
        return node.attr[name]
    for attr in signature.attr:
        if attr.name == name and attr.HasField("default_value"):
            return attr.default_value
    raise SchemaError(f"Node {quote(node.name)} ({node.op}) lacks the attr {quote(name)}. Set it.")


def ports(node: NodeDef, signature: OpDef, args: Iterable[ArgDef]) -> list[Port]:
    """Expands a signature's input or output args, some of which are lists, for one node."""
    found: list[Port] = []
    for arg in args:
        if arg.type_list_attr:
            dtypes = list(attr_value(node, signature, arg.type_list_attr).list.type)
        else:
            dtype = attr_value(node, signature, arg.type_attr).type if arg.type_attr else arg.type
            dtypes = [dtype] * (attr_value(node, signature, arg.number_attr).i if arg.number_attr else 1)
        found.extend(Port(arg.name, position, dtype) for position, dtype in enumerate(dtypes))
    return found


def outputs_of(node: NodeDef, library: Library) -> dict[str, int]:
    """The references to a node's outputs, in order, with their dtypes."""
    signature = signature_of(node.op, library)
    return {
        f"{node.name}:{port.arg}:{port.position}": port.dtype
        for port in ports(node, signature, signature.output_arg)
    }


def producer(reference: str) -> str:
    """The node or argument that a data or control reference names."""
    return reference.lstrip("^").partition(":")[0]


def function_attrs(node: NodeDef) -> Iterator[tf.compat.v1.NameAttrList]:
    for key in sorted(node.attr):
        value = node.attr[key]
        if value.HasField("func"):
            yield value.func
        yield from value.list.func


def callees(function: FunctionDef, library: Library) -> Iterator[str]:
    for node in function.node_def:
        if node.op in library:
            yield node.op
        yield from (attr.name for attr in function_attrs(node) if attr.name in library)


def reachable(function: FunctionDef, library: Library) -> dict[str, FunctionDef]:
    """The library functions that `function` calls, directly or not."""
    found: dict[str, FunctionDef] = {}
    pending = [function]
    while pending:
        for name in callees(pending.pop(), library):
            if name not in found:
                found[name] = library[name]
                pending.append(library[name])
    return found


def used_arguments(name: str, library: Library) -> set[int]:
    """The positions of the arguments that a function reads, and does not just hand to one that ignores them."""
    function = library[name]
    read = set(function.ret.values())
    for node in function.node_def:
        used = (
            used_arguments(node.attr["f"].func.name, library)
            if node.op in CALL_OPS
            else range(len(node.input))
        )
        read.update(node.input[position] for position in used)
    return {position for position, arg in enumerate(function.signature.input_arg) if arg.name in read}


def all_nodes(concrete: ConcreteFunction) -> Iterator[NodeDef]:
    """Every NodeDef of a traced function, those of nested functions too."""
    return nodes_in(concrete.graph.as_graph_def())


def nodes_in(graph_def: GraphDef) -> Iterator[NodeDef]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def python_ops(concrete: ConcreteFunction) -> list[str]:
    return [node.name for node in all_nodes(concrete) if node.op in PYTHON_OPS]


def content_named(function: FunctionDef, library: Library) -> tuple[FunctionDef, dict[str, FunctionDef]]:
    """Renames a function and its callees after their content, since names are global to the process."""
    done: dict[str, FunctionDef] = {}

    def renamed(original: FunctionDef) -> FunctionDef:
        result = copy_of(original)
        for node in result.node_def:
            if node.op in library:
                node.op = callee(node.op)
            for attr in function_attrs(node):
                if attr.name in library:
                    attr.name = callee(attr.name)
        # Tracing numbers its functions by a process-wide counter, which says nothing of the content.
        stem = result.signature.name = re.sub(r"(_\d+|_h[0-9a-f]{16})+$", "", original.signature.name)
        digest = hashlib.sha256(result.SerializeToString(deterministic=True)).hexdigest()
        result.signature.name = f"{stem}_h{digest[:16]}"
        return result

    def callee(name: str) -> str:
        if name not in done:
            done[name] = renamed(library[name])
        return str(done[name].signature.name)

    return renamed(function), by_name(done.values())
