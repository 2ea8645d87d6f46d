"""The lengths that several features have in the same record, counted in bounded memory."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tfgraph.errors import SchemaError, quote, quote_all, suggest
from tfgraph.splitmix import hashes

# One list of keys, or several.
Together: TypeAlias = Iterable[str] | Iterable[Iterable[str]]
Group: TypeAlias = tuple[str, ...]

MOST_CELLS = 2**14
SAMPLED = 2**14
_ALL_BITS = 62
# With these bits, every length rounds to the same number.
_NO_BITS = -5


def groups_of(together: Together, known: Collection[str]) -> list[Group]:
    """Checks a user's argument."""
    listed: list[Any] = list(together) if isinstance(together, Iterable) else [together]
    if isinstance(together, str) or (listed and all(isinstance(each, str) for each in listed)):
        listed = [together if isinstance(together, str) else listed]
    groups: dict[frozenset[str], Group] = {}
    for each in listed:
        group = tuple(each) if isinstance(each, Iterable) and not isinstance(each, str) else (each,)
        if not all(isinstance(key, str) for key in group) or not 2 <= len(set(group)) == len(group):
            raise SchemaError(
                f'together takes two or more different keys, as in ["inputs", "targets"] (--together '
                f"inputs,targets), or a list of such lists, not {quote_all(group)}."
            )
        if unknown := [key for key in group if key not in known]:
            raise SchemaError(
                f"together names {quote(unknown[0])}, which is no feature. {suggest(unknown[0], known)}"
            )
        groups.setdefault(frozenset(group), group)
    return list(groups.values())


def rounded_up(lengths: np.ndarray, bits: int) -> np.ndarray:
    """To so many significant bits. Below one, the exponent loses bits too. Each grid is part of the finer ones."""
    exponents = np.frexp(np.maximum(lengths - 1, 0))[1].astype(np.int64)
    if bits > 0:
        shifts = np.maximum(exponents - bits, 0)
        return -(-lengths >> shifts) << shifts
    step = 2 ** (1 - bits)
    return 1 << np.minimum(-(-np.maximum(exponents, 1) // step) * step, _ALL_BITS)


def _merged(cells: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(cells.T[::-1])
    cells = cells[order]
    firsts = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]).any(axis=1)))
    return cells[firsts], np.add.reduceat(counts[order], firsts)


@dataclass(eq=False)
class JointLengths:
    """Its arrays have a column for each key."""

    keys: Group
    # Each combination of lengths, rounded up to `bits`, and its records. A width on that grid holds a record
    # exactly if it holds its cell.
    cells: np.ndarray
    counts: np.ndarray
    # Records as they are, in their order: all, or those whose positions have the least hashes.
    sample: np.ndarray
    bits: int = _ALL_BITS
    # How many records had each length as that of their longest feature.
    longest: Counter[int] = field(default_factory=Counter)

    def in_order_of(self, keys: Group) -> "JointLengths":
        columns = [self.keys.index(key) for key in keys]
        return JointLengths(
            keys, self.cells[:, columns], self.counts, self.sample[:, columns], self.bits, self.longest
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "keys": list(self.keys),
            "longest": sorted(self.longest.items()),
            "bits": self.bits,
            "cells": self.cells.tolist(),
            "counts": self.counts.tolist(),
            "sample": self.sample.tolist(),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], known: Collection[str]) -> "JointLengths":
        keys, counts, bits = tuple(stored["keys"]), np.array(stored["counts"], np.int64), int(stored["bits"])
        cells, sample = (
            np.array(stored[name], np.int64).reshape(len(stored[name]), len(keys))
            for name in ("cells", "sample")
        )
        longest = Counter({int(length): int(count) for length, count in stored["longest"]})
        if (
            not 2 <= len(set(keys) & set(known)) == len(keys)
            or counts.shape != cells.shape[:1]
            or counts.sum() != longest.total()
            or bool(len(sample)) != bool(len(cells))
            or min(cells.min(initial=0), sample.min(initial=0), counts.min(initial=1) - 1) < 0
            or not _NO_BITS <= bits <= _ALL_BITS
        ):
            raise ValueError("its joint lengths do not fit its features")
        return cls(keys, cells, counts, sample, bits, longest)


class JointCollector:
    """Its result does not depend on how the records were cut into blocks."""

    def __init__(self, keys: Group) -> None:
        nothing = np.zeros((0, len(keys)), np.int64)
        self.joint = JointLengths(keys, nothing, np.zeros(0, np.int64), nothing)
        self._records, self._draws = 0, np.zeros(0, np.uint64)

    def add(self, lengths: Sequence[np.ndarray]) -> None:
        """Takes each feature's lengths in the same records."""
        block = np.stack(lengths, axis=1)
        if len(block):
            longest, times = np.unique(block.max(axis=1), return_counts=True)
            self.joint.longest.update(dict(zip(longest.tolist(), times.tolist(), strict=True)))
            self._count(block)
            self._draw(block)

    def _count(self, block: np.ndarray) -> None:
        joint = self.joint
        cells, counts = _merged(
            np.concatenate([joint.cells, rounded_up(block, joint.bits)]),
            np.concatenate([joint.counts, np.ones(len(block), np.int64)]),
        )
        while len(cells) > MOST_CELLS:
            joint.bits = min(joint.bits, int(cells.max()).bit_length()) - 1
            cells, counts = _merged(rounded_up(cells, joint.bits), counts)
        joint.cells, joint.counts = cells, counts

    def _draw(self, block: np.ndarray) -> None:
        draws = np.concatenate([self._draws, hashes(0, self._records + np.arange(len(block)))])
        kept = np.sort(np.argpartition(draws, min(SAMPLED, len(draws)) - 1)[:SAMPLED])
        self.joint.sample, self._draws = np.concatenate([self.joint.sample, block])[kept], draws[kept]
        self._records += len(block)
