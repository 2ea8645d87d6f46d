"""Tells the versions of a file apart without reading all of it."""

import hashlib
import os
import time
from typing import NamedTuple

import tensorflow as tf

from tfgraph import storage

# A digest covers this many bytes at a file's start, or at its end.
END_BYTES = 2**16

# The coarsest clocks of file systems count in steps of this many nanoseconds.
_LONGEST_TICK = 2 * 10**9


class FileVersion(NamedTuple):
    """What a file's status and ends were at one time. 0 means unknown."""

    size: int
    # In a store it is a digest of the ETag, which as a time lies long ago: every write shows in it.
    modified: int = 0
    # Every write moves this time, but so do chmod and a new hard link.
    status_changed: int = 0
    inode: int = 0
    start_digest: int = 0
    end_digest: int = 0

    def with_digests(self, start: bytes, end: bytes) -> "FileVersion":
        return self._replace(start_digest=digest(start), end_digest=digest(end) if end else 0)

    def same_status(self, other: "FileVersion") -> bool:
        """Whether the file system says the same of both."""
        return self[:4] == other[:4]

    def same_content(self, other: "FileVersion") -> bool:
        """Whether one could be a copy of the other."""
        ends = {self.end_digest, other.end_digest} - {0}
        return (self.size, self.start_digest) == (other.size, other.start_digest) and len(ends) <= 1

    def same_version(self, other: "FileVersion") -> bool:
        """Whether nothing wrote or replaced the file in between."""
        # Some network file systems give a file another inode number when nothing has happened to it.
        replaced = self.inode != other.inode and self.status_changed != other.status_changed
        return self.same_content(other) and self.modified == other.modified and not replaced

    def is_settled(self) -> bool:
        """Whether a write from now on must show in the times. One within the same tick of the clock does not."""
        latest = max(self.modified, self.status_changed)
        return 0 < latest < time.time_ns() - _LONGEST_TICK


# That of a file which is gone, or cannot be read.
ABSENT = FileVersion(-1)


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:7], "little")


def status(path: str) -> FileVersion:
    """A version without digests, so it reads nothing."""
    if store := storage.store_of(path):
        if (entry := store.entry(path)) is None:
            raise FileNotFoundError("it does not exist")
        return FileVersion(entry.size or 0, digest(entry.tag.encode()) if entry.tag else entry.modified)
    if storage.is_remote(path):
        remote = tf.io.gfile.stat(path)
        return FileVersion(remote.length, remote.mtime_nsec)
    # TensorFlow's has whole seconds only.
    local = os.stat(path)
    return FileVersion(
        *(each % 2**63 for each in (local.st_size, local.st_mtime_ns, local.st_ctime_ns, local.st_ino))
    )
