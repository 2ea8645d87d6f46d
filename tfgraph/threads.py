"""Work on several items at once, with the results in their order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

THREAD_NAME = "tfgraph"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parallel_map(fn: Callable[[_Item], _Result], items: Iterable[_Item], width: int) -> Iterator[_Result]:
    """Gives the results and errors of `map`, in its order, with up to `width` calls under way."""
    if width == 1:
        yield from map(fn, items)
        return
    pool, pending = ThreadPoolExecutor(width, THREAD_NAME), deque[Future[_Result]]()
    try:
        for call in _submitted(pool, fn, items):
            pending.append(call)
            while pending and (len(pending) > width or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Any thread may be the one that drops this generator, so it waits for nothing.
        pool.shutdown(wait=False, cancel_futures=True)


def _submitted(
    pool: ThreadPoolExecutor, fn: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[Future[_Result]]:
    """An error in making an item waits its turn behind the earlier results."""
    try:
        yield from (pool.submit(fn, item) for item in items)
    except Exception as error:
        failed = Future[_Result]()
        failed.set_exception(error)
        yield failed


def prefetched(items: Iterator[_Item], count: int = 4) -> Iterator[_Item]:
    """The same items, of which another thread makes up to `count` ahead. None of them may be None."""
    pool = ThreadPoolExecutor(1, THREAD_NAME)
    try:
        pending = deque(pool.submit(next, items, None) for _ in range(count))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class HeadStart(Generic[_Item]):
    """Another thread makes the first items, until their sizes reach `most` or somebody iterates."""

    def __init__(self, items: Iterator[_Item], size_of: Callable[[_Item], int], most: int) -> None:
        self._items, self._made, self.stop = items, deque[_Item](), threading.Event()

        def make(room: int) -> None:
            while room > 0 and not self.stop.is_set() and (item := next(items, None)) is not None:
                self._made.append(item)
                room -= size_of(item)

        pool = ThreadPoolExecutor(1, THREAD_NAME)
        self._call = pool.submit(make, most)
        pool.shutdown(wait=False)

    def __iter__(self) -> Iterator[_Item]:
        self.stop.set()
        failure = self._call.exception()
        while self._made:
            yield self._made.popleft()
        if failure:
            raise failure
        yield from self._items
