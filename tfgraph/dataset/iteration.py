"""One iteration over a dataset: what it has handed to the graph, and its position as a checkpoint holds it."""

import threading
import weakref
from collections import deque
from collections.abc import Sequence

import tensorflow as tf

from tfgraph.dataset import keras_fit
from tfgraph.dataset.driver import Driver, Handed
from tfgraph.dataset.passes import PEEKED_BATCHES, Position, Progress, Start
from tfgraph.errors import DataError

# Far more handovers than are ever read ahead.
_REMEMBERED = 4096
_OTHER_RECORDS = (
    "The records have changed since this iterator's checkpoint was saved, or the arguments of `dataset` have, so its "
    "position no longer holds. Restore them, or start a new iterator."
)
_NO_FIXED_ORDER = (
    "A checkpoint holds an iterator's position, which says nothing where the records have no fixed order, as from a "
    "service or from a tf.data dataset that shuffles. Use tg.read(files), with shuffle= and seed=."
)


class Iteration:
    """It begins the next pass, or goes on from a `state` that another gave. A state is a row of int64 numbers."""

    STATE_SIZE = 6

    def __init__(self, driver: Driver, state: Sequence[int] | None = None) -> None:
        self._driver, self._identity = driver, 0
        if state is None:
            start = driver.passes.next_start()
        else:
            start, self._identity = Start((state[0], state[1]), Position(*state[2:5])), state[5]
        self._is_restored, self._is_checked, self._batches = state is not None, False, driver.run(start)
        self.progress = progress = Progress(start.seed, start.position.until, counts=self._is_restored)
        weakref.finalize(self, setattr, progress, "is_alive", False)
        if not keras_fit.is_building():
            driver.passes.watch(progress)
        # After each handover: the batches so far, and the position.
        self._marks = deque([(0, start.position)], _REMEMBERED)
        self._ready, self._lock = deque[Handed](), threading.Lock()
        self.failure: Exception | None = None

    def state(self, given: int | None = None) -> list[int]:
        """After so many batches; by default, after all that it has handed over."""
        marks = list(self._marks)
        handed, position = next((each for each in marks if given is not None and each[0] >= given), marks[-1])
        unused = 0 if given is None else max(handed - given, 0)
        return [
            *self.progress.seed,
            position.epoch,
            position.batches - unused,
            position.until,
            self._identity,
        ]

    def advance(self, state: list[int]) -> tuple[list[object], list[int]] | None:
        """What the graph needs for the next batches, and the state after them. None if it is not at `state`.

        It raises StopIteration at the end, and after a failure that same error for ever.
        """
        with self._lock:
            if state[:5] != self.state()[:5]:
                return None
            if not self._ready:
                self._read()
            if not self._ready:
                raise self.failure or StopIteration
            values, batches, position = self._ready.popleft()
            self._marks.append((handed := self._marks[-1][0] + batches, position))
            self.progress.until = position.until
            # Where the next pass begins may depend on whether these are the last.
            if handed <= PEEKED_BATCHES or self._driver.options.remainder == "carry":
                self._read()
            return values, self.state()

    def _read(self) -> None:
        if self.failure or self.progress.total is not None:
            return
        try:
            with tf.device("CPU:0"):
                if self._is_restored and not self._is_checked and not self._driver.can_resume():
                    raise DataError(_NO_FIXED_ORDER)
                try:
                    handed = next(self._batches)
                except StopIteration as end:
                    self._check()
                    self.progress.following, self.progress.total = end.value, self._marks[-1][0]
                else:
                    self._check()
                    self._ready.append(handed)
        except Exception as error:
            self.failure = error

    def _check(self) -> None:
        """Only once an epoch has begun is it known what the files hold now."""
        if not self._is_checked:
            identity = self._driver.identity()
            if self._identity not in (0, identity):
                raise DataError(_OTHER_RECORDS)
            self._identity, self._is_checked = identity, True
