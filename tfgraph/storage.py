"""Paths, whole-file reads and writes, on any file system that TensorFlow or fsspec knows."""

import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

import tensorflow as tf

from tfgraph.errors import DataError, SchemaError, StorageError, printable, quote
from tfgraph.notices import warn
from tfgraph.stores.connection import StorageOptions as StorageOptions
from tfgraph.stores.store import Store, StorePath
from tfgraph.stores.stored_file import MOST_BYTES, StoredFile

PathLike = str | os.PathLike[str]

# One letter before the colon is a Windows drive.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# As in `ftp://user:password@host`, and not `http://host:80/train@16`.
_PASSWORD = re.compile(r"[^/@:\[]*:(?![0-9]*/)[^@]*@")
# Any other scheme that TensorFlow has comes from a plug-in, which would not know of a user's options.
_BUILT_IN = "file", "gs", "ram"

# What a file system raises about a path. A store that fails raises a StorageError, which is none of these.
FILE_ERRORS = (tf.errors.OpError, OSError)

_DRAFT = r"\.[0-9a-f]{12}\.tmp"

# A folder holds these while its contents are being replaced: a note of how far that has got, and the old contents.
JOURNAL, EARLIER = ".tfgraph-unfinished", ".tfgraph-earlier"

# What a folder may hold and still count as empty: a fresh disk's own folder, and what writers keep there.
_NOT_CONTENT = re.compile("|".join([*map(re.escape, ["lost+found", JOURNAL, EARLIER]), rf"\..*{_DRAFT}"]))

# A loader takes a folder with this file for a whole model, even if the variables are not there.
MODEL_FILE = "saved_model.pb"


def reason(error: BaseException) -> str:
    """An exception's message on one line."""
    return printable(" ".join(str(getattr(error, "message", None) or error).split()))


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def store_of(path: str) -> Store | None:
    """None for a path that TensorFlow serves. One that carries no options gets fsspec's own configuration."""
    if isinstance(path, StorePath):
        return path.store
    if not is_remote(path) or path.partition("://")[0] in tf.io.gfile.get_registered_schemes():
        return None
    return Store(None)


def located(path: PathLike, options: StorageOptions | Store = None) -> str:
    """A path from a user, with `~` as the home folder. If it lies in a store, it carries the options."""
    store = options if isinstance(options, Store) else Store(options)
    text = os.path.expanduser(os.fspath(path))
    if not is_remote(text) or (isinstance(text, StorePath) and not store.has_options):
        return text
    scheme, _, rest = text.partition("://")
    if store.has_options and scheme == "gs":
        warn(
            "TensorFlow reads gs:// with its own keys, and not with storage_options=. To use those, write gcs://."
        )
    if not store_of(text) and (scheme in _BUILT_IN or not store.has_options):
        return text
    if not rest.strip("/"):
        raise SchemaError(f"{quote(text)} names no bucket or folder. Add one.")
    if found := _PASSWORD.match(rest):
        shown = f"{scheme}://***@{rest[found.end() :]}"
        raise SchemaError(
            f"{quote(shown)} holds a password, which messages would show. Take it "
            "out, and give it as storage_options= or in fsspec's configuration."
        )
    return StorePath.of(text, store)


def like(path: str, other: str) -> str:
    """`path`, with the options that `other` carries."""
    return StorePath.of(path, other.store) if isinstance(other, StorePath) else path


def absolute(path: str) -> str:
    """A path that outlasts a change of directory."""
    # Not abspath, which cancels `link/..` without following the link.
    return path if is_remote(path) else str(Path(path).absolute())


def resolve(path: PathLike) -> str:
    """A path from a user as an absolute one, with `~` as the home folder."""
    return absolute(located(path))


def join(folder: str, *names: str) -> str:
    """Like `os.path.join`, but a remote path gets `/` on every system."""
    return like((posixpath if is_remote(folder) else os.path).join(folder, *names), folder)


def split(path: str) -> tuple[str, str]:
    """The parent and the last name, ignoring a final separator. A remote parent keeps its `scheme://`."""
    scheme = match[0] if (match := _SCHEME.match(path)) else ""
    rules = posixpath if scheme else os.path
    parent, name = rules.split(path.removeprefix(scheme))
    if not name:
        parent, name = rules.split(parent)
    return like(scheme + parent, path), name


def hidden_sibling(path: str) -> str:
    """A fresh name beside `path` that readers of the folder pass over."""
    folder, name = split(path)
    return join(folder, f".{name}.{uuid.uuid4().hex[:12]}.tmp")


def hidden_siblings(path: str) -> list[str]:
    """Those from `hidden_sibling` that exist."""
    folder, name = split(path)
    return [
        join(folder, each) for each in names_in(folder) if re.fullmatch(re.escape(f".{name}") + _DRAFT, each)
    ]


def exists(path: str) -> bool:
    store = store_of(path)
    return store.entry(path) is not None if store else bool(tf.io.gfile.exists(os.fsencode(path)))


def is_folder(path: str) -> bool:
    if store := store_of(path):
        return (entry := store.entry(path)) is not None and entry.is_folder
    return bool(tf.io.gfile.isdir(path)) if is_remote(path) else os.path.isdir(path)


def make_folders(folder: str) -> None:
    if store := store_of(folder):
        store.make_folders(folder)
    else:
        tf.io.gfile.makedirs(folder)


def rename(old: str, new: str) -> None:
    """It replaces a file at `new`."""
    if store := store_of(old):
        store.rename(old, new)
    else:
        tf.io.gfile.rename(old, new, overwrite=True)


def delete(path: str, ignore_errors: bool = False) -> None:
    """Removes a file or folder. With `ignore_errors`, it goes on past what it cannot remove of a local folder."""
    if store := store_of(path):
        store.delete(path)
    elif not tf.io.gfile.isdir(path) or os.path.islink(path):
        tf.io.gfile.remove(path)
    elif is_remote(path):
        tf.io.gfile.rmtree(path)
    else:
        # TensorFlow's would follow a link, and empty the folder that it points to.
        shutil.rmtree(path, ignore_errors)


def remove(path: str) -> None:
    """Removes a file or folder if it can; for clean-up, where an error would hide the first one."""
    with suppress(*FILE_ERRORS, StorageError):
        delete(path, ignore_errors=True)


def reading(path: str, reads_ahead: bool = True) -> BinaryIO:
    """Opens a file on any file system. Without `reads_ahead`, a store sends little more than is read."""
    store = store_of(path)
    return cast(BinaryIO, StoredFile(store, path, reads_ahead) if store else tf.io.gfile.GFile(path, "rb"))


def read_bytes(path: PathLike) -> bytes:
    try:
        with reading(resolve(path)) as file:
            return file.read()
    except FILE_ERRORS as error:
        raise DataError(f"Cannot read {quote(path)}: {reason(error)}. Check the path.") from None


def appending(path: str) -> BinaryIO:
    """Python's own files report a full disk reliably, so local paths use them."""
    return tf.io.gfile.GFile(path, "ab") if is_remote(path) else open(path, "ab")


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replaces `path` with `data`, or leaves it as it was."""

    def write(target: str) -> None:
        if store := store_of(target):
            store.write(target, data)
        else:
            with tf.io.gfile.GFile(target, "wb") as file:
                file.write(data)

    _replace(path, write)


def copy(old: str, new: str) -> None:
    """Of a file, from the local disk to a store or back. It replaces `new`, or leaves it as it was."""

    def write(target: str) -> None:
        if store := store_of(target):
            store.upload(old, target)
        else:
            try:
                with reading(old) as stored, open(target, "wb") as local:
                    shutil.copyfileobj(stored, local, MOST_BYTES)
            except OSError as error:
                # Only the disk's errors have a number.
                changed = DataError(f"Cannot read {quote(old)}: {reason(error)}. Run again.")
                raise (unstaged(error) if error.errno else changed) from None

    _replace(new, write)


def _replace(path: PathLike, write: Callable[[str], None]) -> None:
    final = resolve(path)
    store = store_of(final)
    # An object appears whole by itself.
    draft = None if store and store.is_flat(final) else hidden_sibling(final)
    try:
        make_folders(split(final)[0])
        write(draft or final)
        if draft:
            rename(draft, final)
    except Exception as error:
        if draft:
            remove(draft)
        if isinstance(error, FILE_ERRORS):
            raise unwritable(os.fspath(path), error) from None
        raise


def check_writable(folder: str) -> None:
    probe = hidden_sibling(join(folder, "probe"))
    write_bytes(probe, b"")
    remove(probe)


def names_in(folder: str) -> list[str]:
    """Every entry, sorted, without the `/` that some file systems put after a folder's name."""
    if store := store_of(folder):
        return sorted(store.listing(folder))
    if not is_remote(folder):
        # TensorFlow's fails on a name that is not UTF-8.
        return sorted(os.listdir(folder or "."))
    return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))


def contents(folder: PathLike) -> list[str]:
    """The names that `replacing` would replace. The folder need not exist."""
    path = resolve(folder)
    if not exists(path):
        return []
    if not is_folder(path):
        raise DataError(f"{quote(folder)} is a file, but a folder is to be written. Choose another path.")
    return [name for name in names_in(path) if not _NOT_CONTENT.fullmatch(name)]


def finished_names_in(folder: str) -> list[str]:
    """`names_in`, for a reader who must not take a part of what a writer meant for the whole."""
    names = names_in(folder)
    if JOURNAL in names:
        raise DataError(
            f"A writer has not finished replacing the files in {quote(folder or '.')}, so some are missing. Wait for "
            "it, or if it was killed, run it again."
        )
    return names


def unwritable(path: str, error: BaseException) -> DataError:
    return DataError(
        f"Cannot write to {quote(path)}: {reason(error)}. Choose a place that exists, is writable and has free space."
    )


def unstaged(error: BaseException) -> DataError:
    return DataError(
        f"Files on their way to or from a store lie in {quote(tempfile.gettempdir())}, which failed: "
        f"{reason(error)}. Set TMPDIR to a folder with room for all of them."
    )
