"""Whole-file reads and all-or-nothing writes, on any file system that TensorFlow knows."""

import os
import posixpath
import uuid
from contextlib import suppress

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


def unwritable(path: str, error: BaseException) -> DataError:
    return DataError(
        f"Cannot write to {quote(path)}: {reason(error)}. Choose a writable place with free space."
    )
