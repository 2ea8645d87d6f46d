"""Paths, whole-file reads and all-or-nothing writes, on any file system that TensorFlow knows."""

import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import tensorflow as tf

from tfgraph.errors import DataError, printable, quote

PathLike = str | os.PathLike[str]

# One letter before the colon is a Windows drive.
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")

# What a folder may hold and still count as empty: a fresh disk's own folder, and drafts from `hidden_sibling`.
_NOT_CONTENT = re.compile(r"lost\+found|\..*\.[0-9a-f]{12}\.tmp")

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


def remove(path: str) -> None:
    """Removes a file or folder if it can; for clean-up, where an error would hide the first one."""
    with suppress(tf.errors.OpError):
        if not tf.io.gfile.isdir(path):
            tf.io.gfile.remove(path)
        elif is_remote(path):
            tf.io.gfile.rmtree(path)
        else:
            # TensorFlow's would follow a link, and empty the folder that it points to.
            shutil.rmtree(path, ignore_errors=True)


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


@contextmanager
def replacing(folder: PathLike) -> Iterator[str]:
    """Gives a hidden folder to fill, whose contents then become those of `folder`.

    A failure leaves `folder` as it was.
    """
    final = resolve(folder)
    final = final if is_remote(final) else os.path.realpath(final)
    try:
        # A folder that exists is filled from within and never renamed: it may be a mount point or
        # someone's working directory, and its parent may be read-only.
        draft = hidden_sibling(join(final, "draft") if tf.io.gfile.exists(final) else final)
        try:
            tf.io.gfile.makedirs(draft)
            yield draft
            (_exchange if tf.io.gfile.exists(final) else _create)(final, draft)
        finally:
            remove(draft)
    except (tf.errors.OpError, OSError) as error:
        raise unwritable(os.fspath(folder), error) from None


def _create(folder: str, draft: str) -> None:
    try:
        _move(draft, folder)
    except BaseException:
        # A local rename is all or nothing, so a local folder that is there now is someone else's.
        if is_remote(folder):
            remove(folder)
        raise


def _exchange(folder: str, draft: str) -> None:
    """Sets the folder's contents aside, and drops them only when the draft's are all in place."""
    earlier, arriving = hidden_sibling(join(folder, "earlier")), _in_landing_order(draft)
    try:
        _move_entries(folder, earlier, _in_landing_order(folder)[::-1])
        try:
            _move_entries(draft, folder, arriving)
        except BaseException:
            for name in reversed(arriving):
                remove(join(folder, name))
            raise
    except BaseException:
        _move_entries(earlier, folder, _in_landing_order(earlier))
        remove(earlier)
        raise
    remove(earlier)


def _in_landing_order(folder: str) -> list[str]:
    return sorted(contents(folder), key=lambda name: name == MODEL_FILE)


def _move_entries(old: str, new: str, names: list[str]) -> None:
    tf.io.gfile.makedirs(new)
    for name in names:
        _move(join(old, name), join(new, name))


def _move(old: str, new: str) -> None:
    if is_remote(old) and tf.io.gfile.isdir(old):
        # Remote file systems have no real folders, so their files move one by one.
        _move_entries(old, new, _in_landing_order(old))
        remove(old)
    else:
        tf.io.gfile.rename(old, new, overwrite=True)


def unwritable(path: str, error: BaseException) -> DataError:
    return DataError(
        f"Cannot write to {quote(path)}: {reason(error)}. Choose a writable place with free space."
    )
