"""Clean-up that belongs to one process. A forked child inherits it, and would undo what its parent still uses."""

import ctypes
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable

_spared: weakref.WeakSet[object] = weakref.WeakSet()


def in_this_process(fn: Callable[..., object], *arguments: object) -> Callable[[], None]:
    """The call, for `atexit` or `weakref.finalize`. It does nothing in a forked child."""
    owner = os.getpid()

    def call() -> None:
        if os.getpid() == owner:
            fn(*arguments)

    return call


def spare_in_children(threaded: object) -> None:
    """A forked child never frees it. That would wait for TensorFlow's threads, which the child does not have."""
    _spared.add(threaded)


def _hold_spared() -> None:
    for each in _spared:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))


if os.name == "posix":
    os.register_at_fork(after_in_child=_hold_spared)


class TemporaryFolder:
    """It is removed with this object, or when the process that made it ends."""

    def __init__(self, prefix: str) -> None:
        self.path = tempfile.mkdtemp(prefix=prefix)
        weakref.finalize(self, in_this_process(shutil.rmtree, self.path, True))
