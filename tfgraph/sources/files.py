"""Expands paths, globs, folders, `name@N` and `{000..009}` into a list of files."""

import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, suggest
from tfgraph.sources.ahead import LOOKUPS, map_ahead

Files = storage.PathLike | Iterable[storage.PathLike]

# Markers and notes, which are too common to be worth a word.
_ORDINARY = re.compile(
    r"_.*|(readme|licen[sc]e|notice|changelog|thumbs|desktop|.*sums)(\..*)?"
    r"|.*\.(crc|json|md|ya?ml|idx|index|tfindex|md5|sha\d+|log|lock|pbtxt|parquet|arrow|feather)"
    r"|.*\.(csv|tsv|jsonl|ndjson|txt)(\.gz)?",
    re.IGNORECASE,
)
# A shard's name and one more extension, which is not that of a compression.
_NAMED_AFTER = re.compile(
    r"(.*\.(?:tfrecords?|tar)(?:\.gz|\.zz)?)\.(?!(?:gz|gzip|zz|zlib|z|xz|lz|lzma|zstd?|zip|br|snappy)$)[a-z]+",
    re.IGNORECASE,
)
_PASSED_OVER = ("_temporary", "_logs", "__MACOSX", "__pycache__", "lost+found")
_SHARD = re.compile(r"(?P<stem>(?:.*[-_.])?)(?P<index>[0-9]+)-of-(?P<count>[0-9]+)(?P<suffix>(?:\..*)?)")

# A name may claim any number of shards, so the list of absent ones ends here.
MOST_MISSING = 10_000

# Of an argument that is not a path, a message shows this many characters at most.
_LONGEST_SHOWN = 60

_DATASETS = tf.data.Dataset, tf.data.Iterator, tf.data.NumpyIterator


class Found(NamedTuple):
    path: str
    # It came from a folder or a glob, under a name that markers and notes have. Its bytes decide.
    maybe_sidecar: bool = False


class Listed(Found):
    """A file that a folder or a glob turned up, and that nobody named."""


def is_ordinary_sidecar(path: str) -> bool:
    return bool(_ORDINARY.fullmatch(storage.split(path)[1]))


def _not_files(given: object) -> SchemaError:
    if isinstance(given, _DATASETS):
        return SchemaError(
            "Files are needed here, not a tf.data dataset. Pass the paths that it reads, or write its records "
            "to a file with tf.io.TFRecordWriter and pass that."
        )
    shown = repr(given)
    if len(shown) > _LONGEST_SHOWN or not shown.isprintable():
        shown = f"a value of the type {type(given).__name__}"
    return SchemaError(
        f"read takes a path, a glob, a folder or a list of those, not {shown}. Give data in memory as a dict."
    )


def expand(files: Files) -> list[Found]:
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    # A dataset can be iterated, but that would run it.
    if not isinstance(patterns, Iterable) or isinstance(patterns, (bytes, *_DATASETS)):
        raise _not_files(files)
    found: list[Found] = []
    for pattern in patterns:
        if not isinstance(pattern, str | os.PathLike):
            raise _not_files(pattern)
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
        return [
            each
            for name, is_file in _look_up(_is_file, names)
            for each in ([Found(name)] if is_file else _expand(name))
        ]
    found = _files_among(_glob(pattern))
    if not found:
        folder, name = storage.split(pattern)
        near = storage.names_in(folder) if tf.io.gfile.isdir(folder or ".") else []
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
    if match := re.fullmatch(r"(.*)@(\d+)(\.[^/\\]*)?", pattern):
        count = int(match[2])
        return [f"{match[1]}-{number:05}-of-{count:05}{match[3] or ''}" for number in range(count)]
    return []


def _is_file(path: str) -> bool:
    return bool(not tf.io.gfile.isdir(path) and tf.io.gfile.exists(path))


def _look_up(question: Callable[[str], bool], paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each path with its answer, in order."""
    return map_ahead(lambda path: (path, question(path)), paths, LOOKUPS)


def _files_among(paths: list[str], passed_over: tuple[str, ...] = ()) -> list[Found]:
    """The files, and those under the folders."""
    found: list[Found] = []
    listed = set(paths)
    for path, is_folder in _look_up(tf.io.gfile.isdir, paths):
        name = storage.split(path)[1]
        if not is_folder:
            shard = _NAMED_AFTER.fullmatch(path)
            named_after = shard is not None and shard[1] in listed
            is_spec = name.lower().endswith(".spec")
            found.append(Listed(path, is_ordinary_sidecar(path) or is_spec or named_after))
        elif name not in passed_over:
            found += _walk(path)
    return found


def _walk(folder: str) -> list[Found]:
    paths = [storage.join(folder, name) for name in storage.names_in(folder) if not name.startswith(".")]
    return _files_among(paths, _PASSED_OVER)


def _glob(pattern: str) -> list[str]:
    """Unlike `tf.io.gfile.glob`, it takes a folder that exists as it is, brackets and all."""
    if not pattern or tf.io.gfile.exists(pattern):
        return [pattern]
    parent, name = storage.split(pattern)
    if not re.search(r"[*?\[]", pattern) or parent == pattern:
        return []
    return [
        storage.join(folder, each)
        for folder, is_folder in _look_up(lambda path: tf.io.gfile.isdir(path or "."), _glob(parent))
        if is_folder
        for each in storage.names_in(folder)
        if fnmatch.fnmatchcase(each, name) and (name.startswith(".") or not each.startswith("."))
    ]


def missing_shards(found: Iterable[Found]) -> list[str]:
    """The paths that names like `x-00002-of-00016` promise and that do not exist, up to `MOST_MISSING`.

    Only files from a folder or a glob make a promise. Pass the results of `expand` as they are.
    """
    sets: dict[tuple[str, ...], dict[str, re.Match[str]]] = defaultdict(dict)
    for each in found:
        folder, name = storage.split(each.path)
        if isinstance(each, Listed) and (shard := _SHARD.fullmatch(name)) and not each.maybe_sidecar:
            sets[_set_of(shard)].setdefault(folder, shard)
    # A glob may leave shards out on purpose, so what counts is all that their folder holds.
    held: dict[tuple[tuple[str, ...], str], set[int]] = defaultdict(set)
    for folder in {folder for folders in sets.values() for folder in folders}:
        for shard in filter(None, map(_SHARD.fullmatch, storage.names_in(folder))):
            held[_set_of(shard), folder].add(int(shard["index"]))
    missing: list[str] = []
    for key, folders in sets.items():
        together = [index for folder in folders for index in held[key, folder]]
        # One set may be spread over folders, as when each worker writes to its own.
        if len(folders) > 1 and len(set(together)) == len(together) == int(key[1]):
            continue
        for folder, shard in folders.items():
            names = islice(_absent(shard, held[key, folder]), MOST_MISSING - len(missing))
            missing += [storage.join(folder, name) for name in names]
    return missing


def _set_of(shard: re.Match[str]) -> tuple[str, ...]:
    """What the names of one set have in common. A source may mix compressions."""
    return shard["stem"], shard["count"], re.sub(r"\.(gz|zz)$", "", shard["suffix"])


def _absent(shard: re.Match[str], held: set[int]) -> Iterator[str]:
    count = int(shard["count"])
    # Some writers count from 1.
    first = int(count in held and 0 not in held)
    for index in range(first, first + count):
        if index not in held:
            yield f"{shard['stem']}{index:0{len(shard['index'])}}-of-{shard['count']}{shard['suffix']}"
