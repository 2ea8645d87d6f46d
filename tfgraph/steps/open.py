"""Open."""

import os
import re
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np
import tensorflow as tf

from tfgraph import storage
from tfgraph.columns.checks import checked, no_problem
from tfgraph.columns.column import Column
from tfgraph.compiler.op import ROW_WISE, Columns, Context, Op, Results
from tfgraph.compiler.opening import FOLDER
from tfgraph.compiler.scope import Scope
from tfgraph.compiler.step import register
from tfgraph.errors import SchemaError, StorageError, quote
from tfgraph.graph_errors import NO_RECORD_IS_BAD
from tfgraph.limits import Limits
from tfgraph.sources.faults import OR_SKIP_RECORD
from tfgraph.sources.files.whole_files import Unread, as_stored, contents, with_known_options
from tfgraph.steps._keys import KeyedStep, unpadded_names
from tfgraph.steps.selection._conditions import require_host

# The scheme with the bucket or the host.
_STORE = r"^[A-Za-z][A-Za-z0-9+.-]+://[^/]*"
_FILES_AT_ONCE = 32
_LONGEST_PATH = 4096


@register
@dataclass(frozen=True, repr=False)
class Open(KeyedStep):
    """Replaces each path with the bytes of its file. An export leaves it out, and takes the bytes.

    Args:
        keys: A name, a list of names or a key selection.
        root: The folder at which a relative path starts. By default it is that of the record's table, and for data
            in memory the current one.

    >>> import pathlib, tempfile
    >>> _ = pathlib.Path(folder := tempfile.mkdtemp(), "a.txt").write_text("hello")
    >>> x = tg.Pipeline(tg.Open("x", root=folder)).compile({"x": tg.Feature("string")})({"x": ["a.txt"]})["x"]
    >>> x.shape, x.numpy().tolist()
    (TensorShape([1]), [b'hello'])
    """

    _: KW_ONLY
    root: storage.PathLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.root, str | os.PathLike | None):
            raise SchemaError(f"Open: root takes the path of a folder, not {self.root!r}.")
        self._set("root", None if self.root is None else os.fspath(self.root))
        # A saved step keeps the root as it was written, so a relative one moves with the project.
        self._set("_start", None if self.root is None else str(storage.resolve(self.root)))

    def plan(self, scope: Scope) -> None:
        require_host(scope, "Open")
        start = vars(self)["_start"]
        # A store is reached with the options that the table was read with.
        others = [FOLDER] if start is None or storage.is_remote(start) else []
        for name in unpadded_names(scope, self.keys, "Open"):
            paths = scope[name]
            if paths.feature.dtype != tf.string:
                raise SchemaError(
                    f"{quote(name)} is {paths.feature}, but Open takes paths. Make them in a Map, or declare it a "
                    "string in schema=."
                )
            op = OpenOp(paths.stored_key or name, start)
            scope.update(name, op, *others, stored_key=None, absent_with=(), changed=True)


def _store(path: str) -> str:
    """Empty for a local path."""
    return found[0] if (found := re.match(_STORE, path)) else ""


def _located(path: str, start: str) -> str | Unread:
    """A table must not get to send requests to a host of its choice."""
    if not storage.is_remote(path):
        # A table that was written on Windows has the other separator.
        return storage.join(start, path.replace("\\", "/").lstrip("/" * storage.is_remote(start)))
    if _store(path) != _store(start):
        return Unread(
            f"lies in another store than its table or root. To allow that, pass {quote(_store(path))} as root=."
        )
    return storage.like(path, start)


def _opened(paths: list[str], starts: list[str], key: str, limits: Limits) -> tuple[str, list[bytes]]:
    """The first problem, or else the bytes."""
    if any("\0" in each or len(each) > _LONGEST_PATH for each in paths):
        return (
            f"{quote(key)} holds no path, but seems to hold a file's bytes already. Leave the Open out.",
            [],
        )
    located = list(map(_located, paths, starts))
    if refused := [
        each.about(path) for path, each in zip(paths, located, strict=True) if isinstance(each, Unread)
    ]:
        return f"{quote(key)}: {refused[0]}", []
    whole = [each for each in located if isinstance(each, str)]
    found = contents(whole, limits)
    for number, each in enumerate(found):
        if isinstance(each, Unread) and each.is_absent and not whole[number].isascii():
            (found[number],) = contents([as_stored(whole[number])], limits)
    for path, start, each in zip(whole, starts, found, strict=True):
        if isinstance(each, Unread):
            # Skipping would lose every record.
            if start and not storage.is_folder(start):
                return f"Open finds no folder {quote(start)}. Correct root=. {NO_RECORD_IS_BAD}", []
            fix = f" Correct the path, or give Open the folder at which it starts as root={OR_SKIP_RECORD}."
            return f"{quote(key)}: {each.about(path)}{fix * each.is_absent}", []
    return "", [each for each in found if isinstance(each, bytes)]


@dataclass(frozen=True)
class OpenOp(Op):
    # What an export calls the bytes.
    key: str
    start: str | None
    in_python: bool = True

    # A file may change, so a cache stores its path.
    traits = replace(ROW_WISE, pure=False)
    most_rows = _FILES_AT_ONCE
    reads_files = True

    @property
    def served_as(self) -> str:
        return self.key

    @property
    def without_python(self) -> Op:
        return replace(self, in_python=False)

    def lower(self, inputs: Columns, context: Context) -> Results:
        paths, shape = inputs[0].solid(), context.made.feature.shape
        folders = inputs[1].solid().values if 1 in inputs else tf.fill([context.rows], "")
        folders = folders if paths.present is None else tf.boolean_mask(folders, paths.present)

        def opened(column: Column) -> Column:
            flat, own = tf.reshape(column.values, [-1]), folders
            for splits in column.deepened(len(shape)).splits:
                own = tf.repeat(own, splits[1:] - splits[:-1])
            found = self._by_python(flat, own, context) if self.in_python else self._by_graph(flat, context)
            return replace(
                column,
                values=tf.ensure_shape(tf.reshape(found, tf.shape(column.values)), column.values.shape),
            )

        return [paths.where_present(opened, shape)]

    def _by_python(self, paths: tf.Tensor, folders: tf.Tensor, context: Context) -> tf.Tensor:
        """No op tells a file's size without reading it, or reaches the stores of fsspec."""
        key, limits = context.made.key, context.limits

        def start_of(given: bytes) -> str:
            folder = with_known_options(os.fsdecode(given))
            if self.start is None:
                return folder
            return storage.like(self.start, folder) if _store(self.start) == _store(folder) else self.start

        def read(names: np.ndarray, starts: np.ndarray) -> tuple[bytes, np.ndarray]:
            try:
                problem, found = _opened(
                    list(map(os.fsdecode, names)), list(map(start_of, starts)), key, limits
                )
            except StorageError as error:
                problem, found = f"{error} {NO_RECORD_IS_BAD}", []
            return problem.encode(), np.fromiter(found, object, len(found))

        problem, found = tf.numpy_function(read, [paths, folders], [tf.string, tf.string])
        problem = tf.ensure_shape(problem, [])
        with tf.control_dependencies([no_problem(problem)]):
            return tf.identity(found)

    def _by_graph(self, paths: tf.Tensor, context: Context) -> tf.Tensor:
        start, key = self.start or "", context.made.key
        is_remote = tf.strings.regex_full_match(paths, f"(?s){_STORE}.*")
        is_allowed = ~is_remote
        if store := _store(start):
            is_allowed |= tf.strings.substr(paths, 0, len(store) + 1) == f"{store}/"
        paths = checked(paths, is_allowed, f"{quote(key)} has a path in another store than root=.")
        paths = tf.strings.regex_replace(paths, r"\\", "/")
        is_whole = is_remote if store else is_remote | (tf.strings.substr(paths, 0, 1) == "/")
        whole = tf.where(is_whole, paths, storage.join(start, "") + paths)
        return tf.map_fn(tf.io.read_file, whole, fn_output_signature=tf.TensorSpec([], tf.string))
