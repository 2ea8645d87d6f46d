"""Whole-file reads and all-or-nothing writes, on any file system that TensorFlow knows."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import tensorflow as tf

from tfgraph.errors import DataError, printable, quote

PathLike = str | os.PathLike[str]


def reason(error: BaseException) -> str:
    """An exception's message on one line."""
    return printable(" ".join(str(getattr(error, "message", None) or error).split()))


def hidden_sibling(path: str) -> str:
    """A fresh name beside `path` that readers of the folder pass over."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name}.{uuid.uuid4().hex[:12]}.tmp")


def remove(path: str) -> None:
    """Removes a file or folder if it can; for clean-up, where an error would hide the first one."""
    with suppress(tf.errors.OpError):
        (tf.io.gfile.rmtree if tf.io.gfile.isdir(path) else tf.io.gfile.remove)(path)


def read_bytes(path: PathLike) -> bytes:
    try:
        with tf.io.gfile.GFile(os.fspath(path), "rb") as file:
            return file.read()
    except tf.errors.OpError as error:
        raise DataError(f"Cannot read {quote(path)}: {reason(error)}. Check the path.") from None


def appending(path: str) -> BinaryIO:
    """Python's own files report a full disk reliably, so local paths use them."""
    return tf.io.gfile.GFile(path, "ab") if "://" in path else open(path, "ab")


def write_bytes(path: PathLike, data: bytes) -> None:
    """Replaces `path` with `data`, or leaves it as it was."""
    final = os.fspath(path)
    draft = hidden_sibling(final)
    try:
        tf.io.gfile.makedirs(posixpath.dirname(final) or ".")
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(data)
        tf.io.gfile.rename(draft, final, overwrite=True)
    except tf.errors.OpError as error:
        remove(draft)
        raise unwritable(final, error) from None


def contents(folder: str) -> list[str]:
    """The names in a folder that is about to be written, which need not exist."""
    if not tf.io.gfile.exists(folder):
        return []
    if not tf.io.gfile.isdir(folder):
        raise DataError(f"{quote(folder)} is a file, but a folder is to be written. Choose another path.")
    return sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))


@contextmanager
def replacing(folder: str) -> Iterator[str]:
    """Gives a hidden folder to fill, which then takes the place of `folder`. A failure leaves that as it was."""
    folder = folder if "://" in folder else os.path.realpath(folder)
    draft, earlier = hidden_sibling(folder), hidden_sibling(folder)
    try:
        tf.io.gfile.makedirs(draft)
        yield draft
        if tf.io.gfile.exists(folder):
            move_folder(folder, earlier)
        try:
            move_folder(draft, folder)
        except BaseException:
            if tf.io.gfile.exists(earlier):
                move_folder(earlier, folder)
            raise
        remove(earlier)
    except (tf.errors.OpError, OSError) as error:
        raise unwritable(folder, error) from None
    finally:
        remove(draft)


def move_folder(old: str, new: str) -> None:
    if "://" not in old:
        tf.io.gfile.rename(old, new)
        return
    # Remote file systems have no real folders, so their files move one by one.
    tf.io.gfile.makedirs(new)
    for name in contents(old):
        source, target = posixpath.join(old, name), posixpath.join(new, name)
        (move_folder if tf.io.gfile.isdir(source) else tf.io.gfile.rename)(source, target)
    remove(old)


def unwritable(path: str, error: BaseException) -> DataError:
    return DataError(
        f"Cannot write to {quote(path)}: {reason(error)}. Choose a writable place with free space."
    )
