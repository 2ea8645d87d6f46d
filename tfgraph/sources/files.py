"""Expands paths, globs, folders, `name@N` and `{000..009}` into a list of files."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, suggest

Files = storage.PathLike | Iterable[storage.PathLike]

_SIDECAR = re.compile(
    r"_.*|(readme|licen[sc]e|notice|changelog|thumbs|desktop|.*sums)(\..*)?"
    r"|.*\.(crc|json|jsonl|md|txt|ya?ml|idx|index|tfindex|md5|sha\d+|log|lock|csv|pbtxt|parquet)",
    re.IGNORECASE,
)


class Found(NamedTuple):
    path: str
    # It came from a folder or a glob, under a name that markers and notes have. Its bytes decide.
    maybe_sidecar: bool = False


def expand(files: Files) -> list[Found]:
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    if not isinstance(patterns, Iterable) or isinstance(patterns, bytes):
        raise SchemaError(f"read takes a path, a glob, a folder or a list of those, not {files!r}.")
    found: list[Found] = []
    for pattern in patterns:
        if not isinstance(pattern, str | os.PathLike):
            raise SchemaError(f"read takes paths, not {pattern!r}.")
        try:
            found += _expand(os.path.expanduser(os.fspath(pattern)))
        except tf.errors.OpError as error:
            raise DataError(
                f"Cannot list {quote(pattern)}: {storage.reason(error)}. Check the path."
            ) from None
    if not found:
        raise DataError("The list of files is empty. Give at least one path.")
    return found


def _expand(pattern: str) -> list[Found]:
    # A name that exists is never a pattern, whatever characters it holds.
    if pattern and tf.io.gfile.isdir(pattern):
        if found := _walk(pattern):
            return found
        raise DataError(f"The folder {quote(pattern)} holds no file. Check the path.")
    if pattern and tf.io.gfile.exists(pattern):
        return [Found(pattern)]
    if names := _alternatives(pattern):
        return [each for name in names for each in _expand(name)]
    found = []
    for path in _glob(pattern):
        sidecar = bool(_SIDECAR.fullmatch(posixpath.basename(path)))
        found += _walk(path) if tf.io.gfile.isdir(path) else [Found(path, sidecar)]
    if not found:
        folder, name = posixpath.split(pattern)
        near = _names(folder) if tf.io.gfile.isdir(folder or ".") else []
        hint = suggest(name, near) if near else "Check the path."
        raise DataError(f"No file matches {quote(pattern)}. {hint}")
    return found


def _alternatives(pattern: str) -> list[str]:
    if match := re.fullmatch(r"(.*?)\{(\d+)\.\.(\d+)\}(.*)", pattern):
        before, first, last, after = match.groups()
        width = len(first) if first.startswith("0") else 1
        return [f"{before}{number:0{width}}{after}" for number in range(int(first), int(last) + 1)]
    if match := re.fullmatch(r"(.*?)\{([^{}]*,[^{}]*)\}(.*)", pattern):
        return [match[1] + choice + match[3] for choice in match[2].split(",")]
    if match := re.fullmatch(r"(.*)@(\d+)(\.[^/]*)?", pattern):
        count = int(match[2])
        return [f"{match[1]}-{number:05}-of-{count:05}{match[3] or ''}" for number in range(count)]
    return []


def _names(folder: str) -> list[str]:
    return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder or "."))


def _walk(folder: str) -> list[Found]:
    found = []
    for name in _names(folder):
        path = posixpath.join(folder, name)
        if name.startswith("."):
            continue
        if not tf.io.gfile.isdir(path):
            found.append(Found(path, bool(_SIDECAR.fullmatch(name))))
        elif name not in ("_temporary", "_logs", "__MACOSX", "__pycache__"):
            found += _walk(path)
    return found


def _glob(pattern: str) -> list[str]:
    """Unlike `tf.io.gfile.glob`, it takes a folder that exists as it is, brackets and all."""
    if not pattern or tf.io.gfile.exists(pattern):
        return [pattern]
    parent, name = posixpath.split(pattern.rstrip("/"))
    if not re.search(r"[*?\[]", pattern) or parent == pattern:
        return []
    return [
        posixpath.join(folder, each)
        for folder in _glob(parent)
        if tf.io.gfile.isdir(folder or ".")
        for each in _names(folder)
        if fnmatch.fnmatchcase(each, name) and (name.startswith(".") or not each.startswith("."))
    ]
