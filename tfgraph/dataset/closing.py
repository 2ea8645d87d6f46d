"""Freeing an iterator waits for the Python that it is calling. These see to it that such a wait ends."""

import _thread
import atexit
import gc
import threading
from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import chain, compress
from operator import call

from tfgraph import private_tf
from tfgraph.exits import in_this_process
from tfgraph.threads import THREAD_NAME

_held: list[object] = []
# Each is locked until a thread has let go of some iterators.
_releases: list[_thread.LockType] = []


@cache
def guard() -> None:
    atexit.register(in_this_process(_close_all))
    gc.callbacks.append(_spare_iterators)


def _iterators(generation: int | None = None) -> list[object]:
    """The collector also lists tuples that other threads are still building, which fail to grow while they are held.

    So the objects are listed, sifted and let go of in one call that runs no Python, and no other thread gets a turn.
    """
    objects: list[object] = []
    found: list[object] = []
    listed = chain.from_iterable(map(gc.get_objects, [generation]))
    sifted = [
        compress(objects, map(partial(type.__subclasscheck__, kind), map(type, objects)))
        for kind in private_tf.ITERATORS
    ]
    steps: list[Callable[[], None]]
    steps = [partial(objects.extend, listed), partial(found.extend, chain(*sifted)), objects.clear]
    list(map(call, steps))
    return found


def _close_all() -> None:
    """A thread that calls Python while that shuts down is killed, and its iterator would wait for it for ever."""
    for each in _iterators():
        vars(each).clear()
    for release in _releases.copy():
        with release:
            pass


def _release(iterators: list[object], done: _thread.LockType) -> None:
    iterators.clear()
    _releases.remove(done)
    done.release()


def _spare_iterators(phase: str, details: Mapping[str, int]) -> None:
    """The collector runs on any thread, and one that works for an iterator would wait for itself.

    So on tfgraph's threads, and on TensorFlow's, which Python calls dummies, it leaves iterators for another time.
    """
    if phase == "start" and threading.current_thread().name.startswith((THREAD_NAME, "Dummy-")):
        for generation in range(details["generation"] + 1):
            _held.extend(_iterators(generation))
    elif phase == "stop" and _held:
        # Its user may have let go of one meanwhile.
        last = _held.copy()
        _held.clear()
        (done := _thread.allocate_lock()).acquire()
        _releases.append(done)
        try:
            _thread.start_new_thread(_release, (last, done))
        except RuntimeError:
            _release([], done)
