import argparse
import posixpath

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfgraph import private_tf, storage
from tfgraph.cli import display
from tfgraph.errors import DataError, quote
from tfgraph.graph import defs
from tfgraph.graph.function import GraphFunction
from tfgraph.graph.importer import declared_shapes, to_graph_def
from tfgraph.monitor.events import EventWriter
from tfgraph.private_tf import FunctionDef

_MODEL_FILE = "saved_model.pb"


def run(args: argparse.Namespace) -> None:
    is_export = tf.io.gfile.isdir(args.path) or posixpath.basename(args.path) == _MODEL_FILE
    function, library = _show_export(args.path) if is_export else _show_function(args.path)
    for each in (function, *defs.reachable(function, library).values()):
        display.heading(f"Nodes of {each.signature.name}")
        display.table(
            ["Node", "Op", "Inputs"], [(node.name, node.op, ", ".join(node.input)) for node in each.node_def]
        )
    if args.logdir:
        events = EventWriter(args.logdir)
        events.write_graph(to_graph_def(function, library, declared_shapes(function))[0])
        events.close()
        display.tensorboard_hint(args.logdir)


def _show_function(path: str) -> tuple[FunctionDef, defs.Library]:
    loaded = GraphFunction.load(path)
    signature = loaded.function_def.signature
    display.say(f"Function {signature.name}\n")
    sides = ("input", signature.input_arg), ("output", signature.output_arg)
    display.table(
        ["", "Name", "Type"],
        [(side, arg.name, tf.as_dtype(arg.type).name) for side, args in sides for arg in args],
    )
    return loaded.function_def, defs.by_name(loaded.library.function)


def load_export(path: str) -> tf.compat.v1.MetaGraphDef:
    """A SavedModel's first MetaGraphDef."""
    file = path if posixpath.basename(path) == _MODEL_FILE else posixpath.join(path, _MODEL_FILE)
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


def _show_export(path: str) -> tuple[FunctionDef, defs.Library]:
    """Returns the function behind the default signature, without the wrappers that only call it."""
    meta_graph = load_export(path)
    show_signatures(meta_graph)
    library = defs.by_name(meta_graph.graph_def.library.function)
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
        raise DataError(f"{quote(path)} has no signature that is a function, so there are no nodes to show.")
    function = library[names[0]]
    while (
        len(callees := list(defs.callees(function, library))) == 1
        and "signature_wrapper" in function.signature.name
    ):
        function = library[callees[0]]
    return function, library
