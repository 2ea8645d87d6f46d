"""A quick hash of integers, for NumPy. Orders and profiles depend on it, so it must stay."""

import numpy as np


def hashes(key: int, numbers: np.ndarray) -> np.ndarray:
    """SplitMix64. Different numbers never collide."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
