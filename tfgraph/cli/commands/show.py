import argparse
import textwrap
from collections import Counter

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfgraph import private_tf, storage
from tfgraph.api import load
from tfgraph.cli import display, loading
from tfgraph.errors import DataError, printable, quote
from tfgraph.graph import defs
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.importer import declared_shapes, to_graph_def
from tfgraph.monitor.events import EventWriter
from tfgraph.private_tf import FunctionDef

_WIDTH = 100


def run(args: argparse.Namespace) -> None:
    if storage.is_folder(storage.located(args.path)) or storage.split(args.path)[1] == storage.MODEL_FILE:
        _show_export(args.path, args.nodes, args.logdir)
    elif loading.is_saved(args.path):
        display.say(load(args.path).explain())
    else:
        _show_function(args.path, args.logdir)


def _show_export(path: str, nodes: bool, logdir: str | None) -> None:
    meta_graph = load_export(path)
    show_signatures(meta_graph)
    library = defs.by_name(meta_graph.graph_def.library.function)
    function = _served_function(meta_graph, library)
    if function is None:
        if nodes or logdir:
            raise DataError(
                f"{quote(path)} has no signature that is a function, so there are no nodes to show. "
                "Leave out --nodes and --logdir."
            )
        return
    _show_ops(function, library)
    if nodes:
        _show_nodes(function, library)
    else:
        display.say("\n--nodes lists them.", "dim")
    if logdir:
        _write_graph(function, library, logdir)


def _bodies(function: FunctionDef, library: defs.Library) -> list[FunctionDef]:
    return [function, *defs.reachable(function, library).values()]


def _show_ops(function: FunctionDef, library: defs.Library) -> None:
    ops = Counter(node.op for body in _bodies(function, library) for node in body.node_def)
    display.heading(f"Behind the first signature: {display.counted(ops.total(), 'node')}")
    counts = ", ".join(f"{printable(op)}({count})" for op, count in ops.most_common())
    display.say(textwrap.fill(counts, _WIDTH))


def _show_nodes(function: FunctionDef, library: defs.Library) -> None:
    for body in _bodies(function, library):
        display.heading(f"Nodes of {body.signature.name}")
        display.table(
            ["Node", "Op", "Inputs"], [(node.name, node.op, ", ".join(node.input)) for node in body.node_def]
        )


def _write_graph(function: FunctionDef, library: defs.Library, logdir: str) -> None:
    events = EventWriter(logdir)
    events.write_graph(to_graph_def(function, library, declared_shapes(function))[0])
    events.close()
    display.tensorboard_hint(logdir)


def _show_function(path: str, logdir: str | None) -> None:
    loaded = GraphFunction.load(path)
    function, library = loaded.function_def, defs.by_name(loaded.library.function)
    signature = function.signature
    display.say(f"Function {printable(signature.name)}\n")
    sides = ("input", signature.input_arg), ("output", signature.output_arg)
    display.table(
        ["", "Name", "Type"],
        [(side, arg.name, tf.as_dtype(arg.type).name) for side, args in sides for arg in args],
    )
    _show_nodes(function, library)
    if logdir:
        _write_graph(function, library, logdir)


def load_export(path: str) -> tf.compat.v1.MetaGraphDef:
    """A SavedModel's first MetaGraphDef."""
    file = path if storage.split(path)[1] == storage.MODEL_FILE else storage.join(path, storage.MODEL_FILE)
    try:
        return private_tf.SavedModel.FromString(storage.read_bytes(file)).meta_graphs[0]
    except (DecodeError, IndexError):
        raise DataError(f"{quote(file)} is not a whole SavedModel. Export it again.") from None


def show_signatures(meta_graph: tf.compat.v1.MetaGraphDef) -> None:
    for name, signature in sorted(meta_graph.signature_def.items(), reverse=True):
        if not name.startswith("__"):
            display.heading(f"Signature {name}")
            rows = [
                (side, key, tf.as_dtype(info.dtype).name, tf.TensorShape(info.tensor_shape))
                for side, infos in (("input", signature.inputs), ("output", signature.outputs))
                for key, info in sorted(infos.items())
            ]
            display.table(["", "Name", "Type", "Shape"], rows)


def _served_function(meta_graph: tf.compat.v1.MetaGraphDef, library: defs.Library) -> FunctionDef | None:
    """The function behind the default signature, without the wrappers that only call it."""
    served = [
        each
        for name, each in sorted(meta_graph.signature_def.items(), reverse=True)
        if not name.startswith("__")
    ]
    calls = {defs.producer(info.name) for each in served[:1] for info in each.outputs.values()}
    names = [
        attr.name
        for node in meta_graph.graph_def.node
        if node.name in calls
        for attr in defs.function_attrs(node)
    ]
    if not names:
        return None
    function = library[names[0]]
    while (
        len(callees := list(defs.callees(function, library))) == 1
        and "signature_wrapper" in function.signature.name
    ):
        function = library[callees[0]]
    return function
