"""Waits for several files at once, since on a remote file system each call is a round trip."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tfgraph import storage

# How many wait side by side. Reads are fewer, since each open file may hold a buffer of 64 MiB.
LOOKUPS, READS = 32, 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def at_once(paths: Iterable[str], remote: int) -> int:
    """Threads would only slow the work on local files."""
    return remote if any(map(storage.is_remote, paths)) else 1


def map_ahead(fn: Callable[[_Item], _Result], items: Iterable[_Item], width: int) -> Iterator[_Result]:
    """Gives the results and errors of `map`, in its order, with up to `width` calls under way."""
    if width == 1:
        yield from map(fn, items)
        return
    pending: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(width) as pool:
        for item in items:
            pending.append(pool.submit(fn, item))
            if len(pending) == width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
