"""Paths, whole-file reads and writes, on any file system that TensorFlow knows."""

import os
import posixpath
import re
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import tensorflow as tf

from tfgraph.errors import DataError, printable, quote

PathLike = str | os.PathLike[str]

# One letter before the colon is a Windows drive.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")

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


def absolute(path: str) -> str:
    """A path that outlasts a change of directory."""
    # Not abspath, which cancels `link/..` without following the link.
    return path if is_remote(path) else str(Path(path).absolute())


def resolve(path: PathLike) -> str:
    """A path from a user as an absolute one, with `~` as the home folder."""
    return absolute(os.path.expanduser(os.fspath(path)))


def join(folder: str, *names: str) -> str:
    """Like `os.path.join`, but a remote path gets `/` on every system."""
    return (posixpath if is_remote(folder) else os.path).join(folder, *names)


def split(path: str) -> tuple[str, str]:
    """The parent and the last name, ignoring a final separator. A remote parent keeps its `scheme://`."""
    scheme = match[0] if (match := _SCHEME.match(path)) else ""
    rules = posixpath if scheme else os.path
    parent, name = rules.split(path.removeprefix(scheme))
    if not name:
        parent, name = rules.split(parent)
    return scheme + parent, name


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


def delete(path: str, ignore_errors: bool = False) -> None:
    """Removes a file or folder. With `ignore_errors`, it goes on past what it cannot remove of a local folder."""
    if not tf.io.gfile.isdir(path) or os.path.islink(path):
        tf.io.gfile.remove(path)
    elif is_remote(path):
        tf.io.gfile.rmtree(path)
    else:
        # TensorFlow's would follow a link, and empty the folder that it points to.
        shutil.rmtree(path, ignore_errors)


def remove(path: str) -> None:
    """Removes a file or folder if it can; for clean-up, where an error would hide the first one."""
    with suppress(tf.errors.OpError):
        delete(path, ignore_errors=True)


def read_bytes(path: PathLike) -> bytes:
    try:
        with tf.io.gfile.GFile(resolve(path), "rb") as file:
            return file.read()
    except tf.errors.OpError as error:
        raise DataError(f"Cannot read {quote(path)}: {reason(error)}. Check the path.") from None


def appending(path: str) -> BinaryIO:
    """Python's own files report a full disk reliably, so local paths use them."""
    return tf.io.gfile.GFile(path, "ab") if is_remote(path) else open(path, "ab")


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replaces `path` with `data`, or leaves it as it was."""
    final = resolve(path)
    draft = hidden_sibling(final)
    try:
        tf.io.gfile.makedirs(split(final)[0])
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(data)
        tf.io.gfile.rename(draft, final, overwrite=True)
    except tf.errors.OpError as error:
        remove(draft)
        raise unwritable(os.fspath(path), error) from None


def names_in(folder: str) -> list[str]:
    """Every entry, sorted, without the `/` that some file systems put after a folder's name."""
    return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder or "."))


def contents(folder: PathLike) -> list[str]:
    """The names that `replacing` would replace. The folder need not exist."""
    path = resolve(folder)
    if not tf.io.gfile.exists(path):
        return []
    if not tf.io.gfile.isdir(path):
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
        f"Cannot write to {quote(path)}: {reason(error)}. Choose a writable place with free space."
    )
