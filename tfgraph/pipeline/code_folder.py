"""The graphs of users' functions, with their tables and variables, as the files of one SavedModel."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from tfgraph import private_tf, storage
from tfgraph.errors import SchemaError
from tfgraph.exits import TemporaryFolder, spare_in_children
from tfgraph.graph.defs import PYTHON_OPS, python_ops
from tfgraph.serving.export import resources_of
from tfgraph.tensors import ConcreteFunction

_PREFIX = "code/"

NO_PYTHON = (
    "A saved preprocessor cannot hold Python, which a ByExampleF, BySampleF, Map or Call here needs. "
    "Use ByKeyValue, ByPredicate and TensorFlow ops. If only training needs it, save prep.for_evaluation()."
)


def to_parts(graphs: Sequence[ConcreteFunction], tracked: Sequence[object]) -> dict[str, bytes]:
    if not graphs:
        return {}
    if any(map(python_ops, graphs)):
        raise SchemaError(NO_PYTHON)
    root = tf.Module()
    root.resources = resources_of(list(tracked), {str(number): each for number, each in enumerate(graphs)})
    for number, each in enumerate(graphs):
        setattr(root, f"graph_{number}", each)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(root, folder, signatures={})
        files = sorted(each for each in Path(folder).rglob("*") if each.is_file())
        return {_PREFIX + each.relative_to(folder).as_posix(): each.read_bytes() for each in files}


class LoadedCode:
    def __init__(self, parts: Mapping[str, bytes]) -> None:
        for meta_graph in private_tf.SavedModel.FromString(parts[_PREFIX + storage.MODEL_FILE]).meta_graphs:
            bodies = [
                meta_graph.graph_def.node,
                *(each.node_def for each in meta_graph.graph_def.library.function),
            ]
            if any(node.op in PYTHON_OPS for nodes in bodies for node in nodes):
                raise ValueError("a graph calls Python")
        # A later export copies the files of tables from here, so it lasts as long as this does.
        self._folder = TemporaryFolder("tfgraph-code-")
        root = Path(self._folder.path).resolve()
        for name in (each for each in parts if each.startswith(_PREFIX)):
            path = (root / name.removeprefix(_PREFIX)).resolve()
            if not path.is_relative_to(root):
                raise ValueError("a part lies outside its folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(parts[name])
        self._root = tf.saved_model.load(str(root))
        spare_in_children(self._root)

    @property
    def resources(self) -> list[object]:
        return list(self._root.resources)

    def graph(self, number: int) -> ConcreteFunction:
        return getattr(self._root, f"graph_{int(number)}")
