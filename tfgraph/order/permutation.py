"""Permutations that are computed and not stored, so that any position can be looked up at once."""

import numpy as np

from tfgraph.splitmix import hashes

# Up to this size it sorts hashes. A cipher on so few bits would favour some orders.
_LARGEST_SORTED = 2**12
_ROUNDS = 6


def subkeys(key: int, count: int) -> list[int]:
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
        return np.argsort(hashes(subkeys(key, 1)[0], np.arange(total)))[positions]
    keys, bits = subkeys(key, _ROUNDS), (total - 1).bit_length()
    numbers = _enciphered(keys, bits, positions)
    # The cipher permutes up to twice as many. Following a number's cycle leads back among the wanted ones.
    outside = np.flatnonzero(numbers >= total)
    while len(outside):
        numbers[outside] = found = _enciphered(keys, bits, numbers[outside])
        outside = outside[found >= total]
    return numbers
