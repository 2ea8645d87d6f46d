"""Looks up and reads many small files, of which each is one value."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

import tensorflow as tf

from tfgraph import storage
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.sources.files.round_trips import LOOKUPS, at_once
from tfgraph.sources.files.versions import status
from tfgraph.stores.store import Store, StorePath
from tfgraph.threads import parallel_map

# Opening a pipe would wait for a writer.
_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# By the folder of a living source's file. A path that has been through a graph has lost its options.
_STORES = WeakValueDictionary[str, Store]()


class Status(NamedTuple):
    # -1 for a file that is not there.
    size: int = -1
    modified: int = 0
    is_folder: bool = False
    is_link: bool = False


class Unread(NamedTuple):
    """Why a file gave no bytes, as the end of a sentence about it, with the fix."""

    cause: str
    is_absent: bool = False

    def about(self, path: str) -> str:
        return f"{quote(path)} {self.cause}"


def keep_options(folders: Iterable[str]) -> None:
    _STORES.update({str(each): each.store for each in folders if isinstance(each, StorePath)})


def with_known_options(folder: str) -> str:
    return StorePath.of(folder, store) if (store := _STORES.get(folder)) else folder


def _local_status(path: str) -> Status:
    try:
        found = os.lstat(path)
        if is_link := stat.S_ISLNK(found.st_mode):
            found = os.stat(path)
    except (OSError, ValueError):
        return Status()
    return Status(found.st_size, found.st_mtime_ns % 2**63, stat.S_ISDIR(found.st_mode), is_link)


def _remote_status(path: str) -> Status:
    try:
        return Status(0, is_folder=True) if storage.is_folder(path) else Status(*status(path)[:2])
    except storage.FILE_ERRORS:
        return Status()


def statuses(paths: Sequence[str]) -> Iterator[Status]:
    """Of paths on one file system."""
    if paths and storage.is_remote(paths[0]):
        return parallel_map(_remote_status, paths, LOOKUPS)
    return map(_local_status, paths)


def as_stored(path: str) -> str:
    """With each accent composed as in the name that is there. A Mac stores `é` as two characters."""
    found = ""
    for name in re.split("(?<=/)", path):
        forms = dict.fromkeys([name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))])
        there = (each for each in forms if next(statuses([storage.like(found + each, path)])).size >= 0)
        found += next(there, name) if len(forms) > 1 else name
    return storage.like(found, path)


def _too_large(size: int, limits: Limits) -> Unread:
    return Unread(f"has {size} bytes, {limits.exceeded('record_bytes')}")


def _local(path: str, limits: Limits) -> bytes | Unread:
    """Each call to the system waits for Python's lock again, and `open` makes twice as many."""
    descriptor = os.open(path, _FLAGS)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            return Unread("is a folder or a device, and no file. Correct the path.")
        if found.st_size > limits.record_bytes:
            return _too_large(found.st_size, limits)
        data = os.read(descriptor, found.st_size)
        while len(data) < found.st_size and (more := os.read(descriptor, found.st_size - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def _remote(path: str, limits: Limits) -> bytes | Unread:
    with storage.reading(path) as file:
        file.seek(0, os.SEEK_END)
        if (size := file.tell()) > limits.record_bytes:
            return _too_large(size, limits)
        file.seek(0)
        return file.read(size)


def _contents(path: str, limits: Limits) -> bytes | Unread:
    try:
        return (_remote if storage.is_remote(path) else _local)(path, limits)
    except (FileNotFoundError, tf.errors.NotFoundError):
        return Unread("does not exist.", is_absent=True)
    except (*storage.FILE_ERRORS, ValueError) as error:
        cause = getattr(error, "strerror", None) or storage.reason(error)
        return Unread(f"cannot be read: {cause}. Check its path and its permissions.")


def contents(paths: Sequence[str], limits: Limits) -> list[bytes | Unread]:
    """A file that is larger than a record may be is not read."""
    return list(parallel_map(lambda path: _contents(path, limits), paths, at_once(paths, LOOKUPS)))
