"""Expands paths, globs, folders, `name@N` and `{000..009}` into a list of files."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple, Protocol

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import DataError, SchemaError, quote, suggest
from tfgraph.sources.files.round_trips import LOOKUPS, at_once
from tfgraph.stores.connection import DeniedError
from tfgraph.stores.store import Store
from tfgraph.threads import parallel_map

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
# Folders that hold no data, or the drafts of Spark, Beam, TensorFlow Datasets and Hugging Face.
_PASSED_OVER = re.compile(
    r"_temporary|_logs|_spark_metadata|__MACOSX|__pycache__|lost\+found"
    r"|beam-temp-.*|incomplete\.\w+_[0-9.]+|[0-9.]+\.incomplete\w*|[0-9a-f]{16,}\.incomplete"
)
_WILDCARD = re.compile(r"[*?\[]")

# Of an argument that is not a path, a message shows this many characters at most.
_LONGEST_SHOWN = 60

# Fewer names in one folder of a store are looked up singly, since it may hold millions of others.
_WORTH_A_LISTING = 8

DATASETS = tf.data.Dataset, tf.data.Iterator, tf.data.NumpyIterator


class Search(NamedTuple):
    """A folder or a glob that the user gave."""

    pattern: str
    # The folder itself, or the one in which the glob's wildcards begin.
    root: str

    def below(self, path: str) -> list[str]:
        """The names on the way from the root to a file."""
        return [name for name in path.removeprefix(self.root).replace(os.sep, "/").split("/") if name]


class Found(NamedTuple):
    path: str
    # It came from a folder or a glob, under a name that markers and notes have. Its bytes decide.
    maybe_sidecar: bool = False
    # What turned it up. A file that the user named has none.
    search: Search | None = None
    # The glob that its own name had to match.
    glob: str = "*"


class Aside(Protocol):
    """It takes some files out of a search, to hold them in less memory. Its length is how many it has."""

    def __call__(self, paths: Iterable[str], search: Search | None) -> list[str]:
        """The paths that it leaves."""

    def __len__(self) -> int: ...


class _NoAside:
    def __call__(self, paths: Iterable[str], search: Search | None) -> list[str]:
        return list(paths)

    def __len__(self) -> int:
        return 0


def is_ordinary_sidecar(path: str) -> bool:
    return bool(_ORDINARY.fullmatch(storage.split(path)[1]))


def _not_files(given: object) -> SchemaError:
    if isinstance(given, DATASETS):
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


def patterns_in(files: Files) -> list[storage.PathLike]:
    given = [files] if isinstance(files, str | os.PathLike) else files
    # A dataset can be iterated, but that would run it.
    if not isinstance(given, Iterable) or isinstance(given, (bytes, *DATASETS)):
        raise _not_files(files)
    patterns = []
    for pattern in given:
        if not isinstance(pattern, str | os.PathLike):
            raise _not_files(pattern)
        patterns.append(pattern)
    if not patterns:
        raise DataError("The list of files is empty. Give at least one path.")
    return patterns


def expand(files: Files, store: Store | None = None, aside: Aside | None = None) -> list[Found]:
    """All but those that `aside` takes."""
    found: list[Found] = []
    for pattern in patterns_in(files):
        try:
            found += _expand(storage.located(pattern, store), _NoAside() if aside is None else aside)
        except storage.FILE_ERRORS as error:
            raise DataError(
                f"Cannot list {quote(pattern)}: {storage.reason(error)}. Check the path."
            ) from None
    return found


def _expand(pattern: str, aside: Aside) -> list[Found]:
    names, before = [storage.like(name, pattern) for name in _alternatives(pattern)], len(aside)
    # To someone who may only fetch files, a store refuses a name that does not exist.
    with suppress(*[DeniedError] * bool(names)):
        # A name that exists is never a pattern, whatever characters it holds.
        if pattern and storage.is_folder(pattern):
            if (found := _walk(pattern, Search(pattern, pattern), (), aside)) or len(aside) > before:
                return found
            raise DataError(f"The folder {quote(pattern)} holds no file. Check the path.")
        if pattern and storage.exists(pattern):
            return list(map(Found, aside([pattern], None)))
    if names:
        _list_ahead(names)
        return [
            each
            for name, is_file in _look_up(_is_file, names)
            for each in (map(Found, aside([name], None)) if is_file else _expand(name, aside))
        ]
    found = _files_among(
        _glob(pattern), Search(pattern, _root(pattern)), storage.split(pattern)[1], (), aside
    )
    if not found and len(aside) == before:
        folder, name = storage.split(pattern)
        near = storage.names_in(folder) if storage.is_folder(folder or ".") else []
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


def _list_ahead(paths: list[str]) -> None:
    if store := storage.store_of(paths[0]):
        for folder, count in Counter(storage.split(path)[0] for path in paths).items():
            if count >= _WORTH_A_LISTING and not _WILDCARD.search(folder):
                store.list_ahead(folder)


def _is_file(path: str) -> bool:
    return not storage.is_folder(path) and storage.exists(path)


def _look_up(question: Callable[[str], bool], paths: list[str]) -> Iterator[tuple[str, bool]]:
    """Each path with its answer, in order."""
    return parallel_map(lambda path: (path, question(path)), paths, at_once(paths[:1], LOOKUPS))


def _files_among(
    given: Iterable[str], search: Search, glob: str, around: tuple[str, ...], aside: Aside
) -> list[Found]:
    """The files, and those under the folders. `around` are the folders that the walk has entered."""
    found: list[Found] = []
    listed = set(paths := aside(given, search))
    for path, is_folder in _look_up(storage.is_folder, paths):
        if is_folder:
            found += _walk(path, search, around or (search.root,), aside)
        else:
            data_file = _NAMED_AFTER.fullmatch(path)
            named_after = data_file is not None and data_file[1] in listed
            is_spec = path.lower().endswith(".spec")
            found.append(Found(path, is_ordinary_sidecar(path) or is_spec or named_after, search, glob))
    return found


def _walk(folder: str, search: Search, around: tuple[str, ...], aside: Aside) -> list[Found]:
    if _leads_back(folder, around):
        return []
    return _files_among(_within(folder, "*"), search, "*", (*around, folder), aside)


def _within(folder: str, glob: str) -> Iterator[str]:
    start = storage.join(folder, "")
    return (storage.like(start + name, folder) for name in _matches(folder, glob))


def _leads_back(folder: str, around: tuple[str, ...]) -> bool:
    """Whether it is a link to one of those folders, or to one above them."""
    return os.path.islink(folder) and any(
        PurePath(os.path.realpath(each)).is_relative_to(os.path.realpath(folder)) for each in around
    )


def _matches(folder: str, glob: str) -> list[str]:
    """Hidden files and drafts match only a glob that asks for them."""
    names = [name for name in storage.finished_names_in(folder) if fnmatch.fnmatchcase(name, glob)]
    if glob.startswith((".", "_")) or _PASSED_OVER.fullmatch(glob):
        return names
    return [name for name in names if not name.startswith(".") and not _PASSED_OVER.fullmatch(name)]


def _root(pattern: str) -> str:
    parent = storage.split(pattern)[0]
    is_glob = _WILDCARD.search(parent) and parent != pattern and not storage.exists(parent)
    return _root(parent) if is_glob else parent


def _glob(pattern: str) -> list[str]:
    """Unlike `tf.io.gfile.glob`, it takes a folder that exists as it is, brackets and all."""
    if not pattern or storage.exists(pattern):
        return [pattern]
    parent, name = storage.split(pattern)
    if not _WILDCARD.search(pattern) or parent == pattern:
        return []
    above, last = storage.split(parent)
    if last == "**":
        folders = [each for folder in _folders_among(_glob(above)) for each in _tree(folder, ())]
    else:
        folders = _folders_among(_glob(parent))
    return [each for folder in folders for each in _within(folder, name)]


def _folders_among(paths: list[str]) -> list[str]:
    return [
        path for path, is_folder in _look_up(lambda path: storage.is_folder(path or "."), paths) if is_folder
    ]


def _tree(folder: str, around: tuple[str, ...]) -> list[str]:
    """The folder, and those under it at any depth."""
    if _leads_back(folder, around):
        return []
    inner = _folders_among(list(_within(folder, "*")))
    return [folder, *(each for path in inner for each in _tree(path, (*around, folder)))]
