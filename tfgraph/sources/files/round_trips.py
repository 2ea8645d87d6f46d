"""Waits for several files at once, since on a remote file system each call is a round trip."""

from collections.abc import Iterable

from tfgraph import storage

# How many wait side by side. Reads are fewer, since each open file may hold a buffer of 64 MiB.
LOOKUPS, READS = 32, 8


def at_once(paths: Iterable[str], remote: int) -> int:
    """Threads would only slow the work on local files."""
    return remote if any(map(storage.is_remote, paths)) else 1
