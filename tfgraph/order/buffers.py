"""The three ways in which `shuffle=n` mixes records: those of TFRecords and tars, of tables, and of a cache.

Each suits what is cheap to move in its kind of data. Every size here shapes the order.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tfgraph import seeds
from tfgraph.order import permutation
from tfgraph.order.order import Epoch, Order
from tfgraph.seeds import Use
from tfgraph.splitmix import hashes

_LARGEST_GROUP = 32
# The fewest groups in a window, so that a batch draws on about as many groups as it has records.
_GROUPS_IN_A_WINDOW = 512
_GROUPS_IN_A_TURN = 128
_LEAST_DRAW = 4096
# A window of four buffers mixes a cache as well as one buffer does.
_BUFFERS_IN_A_WINDOW = 4
# Records are taken from a cache in runs of this many, which a disk reads quickly.
_SEGMENT_ROWS = 1024


def _group_size(buffer: int) -> int:
    return max(1, min(_LARGEST_GROUP, buffer // _GROUPS_IN_A_WINDOW))


def turn_size(buffer: int) -> int:
    """How many records a file gives before it is the next file's turn."""
    return _group_size(buffer) * _GROUPS_IN_A_TURN


class Buffer(Protocol):
    def __init__(self, order: Order, epoch: Epoch) -> None: ...

    def step(self, turns: Sequence[int], is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """Takes the sizes of some more turns. Gives the records that leave, in order, and those that stay.

        Both are positions among the records that stayed at the last step, followed by the new ones.
        """


class RecordBuffer:
    """Small groups pass through a buffer, which spreads them as far as it would single records.

    Then each window, as large as the buffer, is permuted, which takes the groups apart.
    """

    def __init__(self, order: Order, epoch: Epoch) -> None:
        self._group, self._seed = _group_size(order.buffer), order.seed_for(epoch, Use.BUFFER)
        self._capacity = -(-order.buffer // self._group)
        self._key = seeds.derive_on_host(self._seed, Use.BUFFER) + 1
        # The size of each group that stays, and how many groups have left.
        self._sizes, self._drawn = np.zeros(0, np.int64), 0

    def step(self, turns: Sequence[int], is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        group, capacity, counts = self._group, self._capacity, np.array(turns, np.int64)
        groups = -(-counts // group)
        new = np.full(groups.sum(), group)
        new[groups.cumsum()[counts > 0] - 1] = (counts[counts > 0] - 1) % group + 1
        sizes = np.concatenate([self._sizes, new])
        unit = 1 if group == 1 else capacity
        draws = len(sizes) if is_last else max(len(sizes) - capacity + 1, 0) // unit * unit
        queue = self._drawn_first(len(sizes), draws)
        starts, sizes = (sizes.cumsum() - sizes)[queue], sizes[queue]
        bounds = np.append(0, sizes.cumsum())
        positions = np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])
        for first in range(0, draws, capacity) if group > 1 else ():
            window = positions[bounds[first] : bounds[min(first + capacity, draws)]]
            seed = seeds.derive_on_host(self._seed, Use.WINDOWS, (self._drawn + first) // capacity)
            window[:] = window[seeds.permutation(seed, len(window))]
        self._sizes, self._drawn = sizes[draws:], self._drawn + draws
        return positions[: bounds[draws]], positions[bounds[draws] :]

    def _drawn_first(self, count: int, draws: int) -> np.ndarray:
        """The numbers below `count`, after each draw has swapped one from the buffer to the front."""
        fronts = np.arange(draws)
        picks = fronts + _philox(self._key, self._drawn, draws) % np.minimum(count - fronts, self._capacity)
        queue = list(range(count))
        for front, pick in enumerate(picks.tolist()):
            queue[front], queue[pick] = queue[pick], queue[front]
        return np.array(queue, np.int64)


def _philox(key: np.ndarray, start: int, count: int) -> np.ndarray:
    """Some of the 32-bit numbers of Philox 4x32-10, as `Dataset.shuffle` draws them from two small seeds."""
    low, shift = np.uint64(2**32 - 1), np.uint64(32)
    counters = np.arange(start // 4, (start + count + 3) // 4, dtype=np.uint64)
    a, b, c, d = counters & low, counters >> shift, np.full_like(counters, key[1]), np.zeros_like(counters)
    for turn in range(10):
        first, second = (
            np.uint64(each % 2**32) for each in (int(key[0]) + turn * 0x9E3779B9, turn * 0xBB67AE85)
        )
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = right >> shift ^ b ^ first, right & low, left >> shift ^ d ^ second, left & low
    return np.stack([a, b, c, d], 1).ravel()[start % 4 :][:count].astype(np.int64)


class RowBuffer:
    """Each draw of new rows is permuted with the rows that wait, and any of them may wait again."""

    def __init__(self, order: Order, epoch: Epoch) -> None:
        self._capacity, self._key = order.buffer, order.key(epoch)
        self._draw = max(order.buffer, min(_LEAST_DRAW, 4 * order.buffer))
        # Of the rows that stay: those in the buffer, and those that are too few for a draw.
        self._waiting = self._undrawn = 0

    def step(self, turns: Sequence[int], is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        waiting, new = np.split(np.arange(self._waiting + self._undrawn + sum(turns)), [self._waiting])
        leaving = [waiting[:0]]
        while len(new) >= (1 if is_last else self._draw):
            pool, new = np.concatenate([waiting, new[: self._draw]]), new[self._draw :]
            pool = pool[permutation.permuted(self._key, len(pool), np.arange(len(pool)))]
            waiting, self._key = pool[: self._capacity], self._key + 1
            leaving.append(pool[self._capacity :])
        if is_last:
            return np.concatenate([*leaving, waiting]), new
        self._waiting, self._undrawn = len(waiting), len(new)
        return np.concatenate(leaving), np.concatenate([waiting, new])


def in_windows(key: int, total: int, buffer: int, unit: int, start: int, rows: int) -> np.ndarray:
    """For a cache: which of `total` records come from the position `start` on. It gives about `rows`.

    This needs few seeks: segments come in a random order, and are mixed within windows of whole `unit`s.
    """
    window = -(-_BUFFERS_IN_A_WINDOW * buffer // unit) * unit
    first, stop = (
        start // window * window,
        min(max((start + rows) // window, start // window + 1) * window, total),
    )
    of_windows, of_segments, turn = permutation.subkeys(key, 3)
    mixed = hashes(of_windows, np.arange(first, stop))
    whole = len(mixed) // window * window
    within = np.argsort(mixed[:whole].reshape(-1, window)) + np.arange(0, whole, window)[:, None]
    positions = np.concatenate([within.ravel(), np.argsort(mixed[whole:]) + whole])[start - first :] + first
    segments, full = np.arange(first // _SEGMENT_ROWS, -(-stop // _SEGMENT_ROWS)), total // _SEGMENT_ROWS
    moves, moved = np.zeros_like(segments), segments[segments < full]
    moves[segments < full] = permutation.permuted(of_segments, full, moved) - moved
    # A short segment stays last. Turning the ring of all records puts other ones in it each time.
    numbers = positions + (moves * _SEGMENT_ROWS + turn % total)[positions // _SEGMENT_ROWS - segments[0]]
    return numbers - total * (numbers >= total)
