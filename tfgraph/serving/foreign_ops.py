"""Warns of the ops in an export that plain TensorFlow cannot load, or that reach outside it."""

import sys
from collections.abc import Iterable
from types import ModuleType

import tensorflow as tf

from tfgraph import private_tf
from tfgraph.errors import quote_all
from tfgraph.graph.defs import FILE_OPS, all_nodes
from tfgraph.notices import warn
from tfgraph.tensors import ConcreteFunction


def _packages_with(ops: set[str]) -> list[str]:
    """`tf.load_op_library` makes a module with an attribute for each op, and the op's package keeps that module."""
    modules = {name: vars(each) for name, each in list(sys.modules.items()) if type(each) is ModuleType}
    attributes = {op.replace(">", "_") for op in ops}
    libraries = {id(sys.modules[name]) for name, members in modules.items() if attributes & members.keys()}
    return sorted(
        {
            name.partition(".")[0]
            for name, members in modules.items()
            if libraries & set(map(id, members.values()))
        }
    )


def warn_of_foreign_ops(signatures: Iterable[ConcreteFunction]) -> None:
    used = {node.op for each in signatures for node in all_nodes(each)}
    if used & FILE_OPS:
        warn(
            "The export opens files on the server, which a request may be able to name. Export a pipeline that starts "
            "from the files' bytes."
        )
    # What has no definition is a call of the export's own functions.
    if foreign := {op for op in used if not hasattr(tf.raw_ops, op) and private_tf.op_def(op)}:
        imports = [f"import {name}" for name in _packages_with(foreign)]
        how = f"run {quote_all(imports)}" if imports else "import the library that registers them"
        warn(
            f"The export holds {quote_all(sorted(foreign))}, from outside TensorFlow. A loader must {how} first, and a "
            "server must be built with those ops."
        )
