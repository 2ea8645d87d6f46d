"""Warnings that point at the user's line, however deep in tfgraph they arise."""

import inspect
import threading
import warnings


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "tfgraph":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


class Once:
    """Gives its first warning alone, on whichever thread."""

    def __init__(self) -> None:
        self._spent = threading.Lock()

    def __call__(self, message: str) -> None:
        if self._spent.acquire(blocking=False):
            warn(message)
