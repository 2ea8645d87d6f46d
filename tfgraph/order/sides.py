"""The sides of a split by strata or by order. Groups are numbered from 0, and no number is left out."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tfgraph import seeds
from tfgraph.seeds import Use
from tfgraph.splitmix import hashes

# Takes a value of the order and an id for each record, and gives the side on which that point lies.
Cut: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]


def by_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The records' numbers, group by group and by ascending value. Equal values keep their order."""
    return np.lexsort((values, groups.astype(np.min_scalar_type(groups.max(initial=0)))))


def stratified(
    groups: np.ndarray, ids: np.ndarray, bounds: Sequence[float], seed: int, depth: int
) -> np.ndarray:
    """Each group is shuffled, and cut at the `bounds`, which are fractions.

    A group rounds all its cuts by one random amount. So each side is off by less than one record, and rare values
    do not all fall on the largest side.
    """
    high, low = seeds.derive_on_host(seeds.of_number(seed), Use.SPLIT, depth).tolist()
    key, sizes = high * 2**30 + low, np.bincount(groups)
    shuffled, starts = by_group(groups, hashes(key, ids)), sizes.cumsum() - sizes
    rounding = ((hashes(key + 1, ids[shuffled[starts]]) >> np.uint64(40)) + 0.5) / 2**24
    sides, positions = np.zeros(len(ids), np.int32), np.empty(len(ids), np.int64)
    positions[shuffled] = np.arange(len(ids))
    for bound in bounds:
        sides += positions >= (starts + (bound * sizes + rounding).astype(np.int64))[groups]
    return sides


def edges_of(values: np.ndarray, bounds: Sequence[float]) -> list[Any]:
    """The value that has each fraction of the records before it. A bound that is past all has none."""
    ranks = [rank for bound in bounds if (rank := int(bound * len(values) + 0.5)) < len(values)]
    return list(np.partition(values, ranks)[ranks]) if ranks else []


def at_edges(edges: Sequence[Any]) -> Cut:
    """A value that equals an edge is later."""

    def cut(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        sides = np.zeros(len(values), np.min_scalar_type(-1 - len(edges)))
        for edge in edges:
            sides += values >= edge
        return sides

    return cut


def before_last(count: int, groups: np.ndarray, values: np.ndarray, ids: np.ndarray) -> Cut:
    """Side 1 begins with a group's last `count` records, if it has more."""
    sizes, count = np.bincount(groups), min(count, len(ids))
    firsts = by_group(groups, values)[sizes.cumsum() - np.minimum(sizes, count)][groups]
    is_cut, edges, first_ids = (sizes > count)[groups], values[firsts], ids[firsts]

    def cut(values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        is_later: np.ndarray = (values > edges) | ((values == edges) & (ids >= first_ids))
        return (is_cut & is_later).astype(np.int8)

    return cut
