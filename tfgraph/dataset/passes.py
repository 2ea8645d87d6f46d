"""A pass is what one iteration over a dataset gives. This says where the next one begins."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfgraph import seeds
from tfgraph.dataset.batching import Batcher
from tfgraph.dataset.options import Options

# An iteration that gives at most so many batches, and not its last, is a peek.
PEEKED_BATCHES = 4
_PEEKS_IN_A_ROW = 8
# The epochs that an endless pass is taken to have.
_ENDLESS = 2**40


class Position(NamedTuple):
    """So many `batches` after the start of an `epoch` into which no record was carried."""

    epoch: int
    batches: int
    # The pass ends before this epoch, or if `batches` reach further, with the pass that holds the last of them.
    until: int


class Start(NamedTuple):
    seed: tuple[int, int]
    position: Position
    # Saves reading up to the position: the epoch that begins there, and a batcher with the records that it inherits.
    carried: tuple[int, Batcher] | None = None


@dataclass(eq=False)
class Progress:
    """How far an iteration has come. It outlasts that, which may be dropped before anyone looks."""

    seed: tuple[int, int]
    until: int
    # How often its consumer has asked for a batch.
    requests: Callable[[], int] = int
    is_alive: bool = True
    # Once it is known: how many batches it has, and what comes after them.
    total: int | None = None
    following: Start | None = None
    # It is no peek, however few batches it has given.
    counts: bool = False
    was_seen: bool = False


class Passes:
    def __init__(self, options: Options) -> None:
        self.epochs = _ENDLESS if options.epochs is None else options.epochs
        with tf.device("CPU:0"):
            low, high = np.asarray(
                seeds.fresh() if options.seed is None else seeds.of_number(options.seed)
            ).tolist()
        self._next = Start((low, high), Position(0, options.start_batch, self.epochs))
        self._is_repeatable, self._peeks, self._lock = options.repeatable, 0, threading.Lock()
        self._open: list[Progress] = []

    def next_start(self) -> Start:
        with self._lock:
            self._open = [each for each in self._open if not self._settle(each)]
            return self._next

    def watch(self, progress: Progress) -> None:
        if not self._is_repeatable:
            with self._lock:
                self._open.append(progress)

    def count_latest(self) -> None:
        """For a `take` that has given its batches."""
        with self._lock:
            for progress in [each for each in self._open if each.requests()][-1:]:
                progress.counts = True

    def _settle(self, progress: Progress) -> bool:
        """Moves on if the iteration was more than a peek. Gives whether nothing more can come of it."""
        is_over, requests = not progress.is_alive, progress.requests()
        is_whole = progress.total is not None and requests >= max(progress.total, 1)
        counts = is_whole or progress.counts or requests > PEEKED_BATCHES
        if requests and not progress.was_seen:
            progress.was_seen, self._peeks = True, 0 if counts else self._peeks + 1
            counts |= self._peeks > _PEEKS_IN_A_ROW
        if counts and self._next.position.until <= progress.until + self.epochs * is_whole:
            after = Start(progress.seed, Position(progress.until, 0, progress.until + self.epochs))
            self._next = progress.following if is_whole and progress.following else after
        return is_over or is_whole
