"""Permutations that are computed and not stored, so that any position can be looked up at once.

Stored runs resume by this arithmetic, so a change here changes the order that releases promise to keep.
"""

import numpy as np

# Up to this size it sorts hashes. A cipher on so few bits would favour some orders.
_LARGEST_SORTED = 2**12
_ROUNDS = 6
# Records are taken from a cache in runs of this many, which a disk reads quickly.
SEGMENT_ROWS = 1024


def hashes(key: int, numbers: np.ndarray) -> np.ndarray:
    """SplitMix64. Different numbers never collide."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def _keys(key: int, count: int) -> list[int]:
    return [int(each) for each in hashes(key, np.arange(1, count + 1))]


def _enciphered(keys: list[int], bits: int, numbers: np.ndarray) -> np.ndarray:
    """A Feistel network: each round changes one half of the bits by a hash of the other, so it can be undone."""
    widths = [bits // 2, bits - bits // 2]
    halves = [(numbers >> widths[1]).astype(np.uint32), (numbers & (2 ** widths[1] - 1)).astype(np.uint32)]
    for number, key in enumerate(keys):
        changed = number % 2
        mixed = halves[1 - changed] ^ np.uint32(key % 2**32)
        mixed *= np.uint32(0x9E3779B1)
        mixed ^= mixed >> np.uint32(15)
        mixed *= np.uint32(key >> 32 | 1)
        halves[changed] ^= mixed >> np.uint32(32 - widths[changed])
    return halves[0].astype(np.int64) << widths[1] | halves[1]


def permuted(key: int, total: int, positions: np.ndarray) -> np.ndarray:
    """What stands at `positions` in a random order of the numbers below `total`."""
    if total <= _LARGEST_SORTED:
        return np.argsort(hashes(_keys(key, 1)[0], np.arange(total)))[positions]
    keys, bits = _keys(key, _ROUNDS), (total - 1).bit_length()
    numbers = _enciphered(keys, bits, positions)
    # The cipher permutes up to twice as many. Following a number's cycle leads back among the wanted ones.
    outside = np.flatnonzero(numbers >= total)
    while len(outside):
        numbers[outside] = found = _enciphered(keys, bits, numbers[outside])
        outside = outside[found >= total]
    return numbers


def windowed(key: int, total: int, window: int, start: int, stop: int) -> np.ndarray:
    """The same for an order that needs few seeks: segments in a random order, mixed within each window.

    `stop` is the end of a window, or `total`.
    """
    of_windows, of_segments, turn = _keys(key, 3)
    first = start // window * window
    mixed = hashes(of_windows, np.arange(first, stop))
    whole = len(mixed) // window * window
    within = np.argsort(mixed[:whole].reshape(-1, window)) + np.arange(0, whole, window)[:, None]
    positions = np.concatenate([within.ravel(), np.argsort(mixed[whole:]) + whole])[start - first :] + first
    segments, full = np.arange(first // SEGMENT_ROWS, -(-stop // SEGMENT_ROWS)), total // SEGMENT_ROWS
    moves = np.zeros_like(segments)
    moves[segments < full] = (
        permuted(of_segments, full, segments[segments < full]) - segments[segments < full]
    )
    # A short segment stays last. Turning the ring of all records puts other ones in it each time.
    numbers = positions + (moves * SEGMENT_ROWS + turn % total)[positions // SEGMENT_ROWS - segments[0]]
    return numbers - total * (numbers >= total)
